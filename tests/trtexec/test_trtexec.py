import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorkiln
from caffe.test_caffe import INPUT, X, layer
from caffe.test_caffe import save as save_caffe
from uff.test_uff import save as save_uff

RANGE = ["--minShapes=image:1x1x20x20", "--optShapes=image:4x1x20x20", "--maxShapes='image':16x1x20x20"]
QUICK = ["--duration=0", "--warmUp=0"]


@pytest.fixture
def trtexec(kiln):
    def run(*words, state="PASSED"):
        done = subprocess.run([kiln.path.parent / "trtexec/trtexec", *words], capture_output=True, text=True)
        assert done.returncode == (state != "PASSED"), done.stdout + done.stderr
        assert done.stdout.splitlines()[-1].startswith(f"&&&& {state} TensorRT.trtexec [TensorRT v8601] # ")
        return done

    return run


@pytest.fixture
def infer(trtexec):
    """The first output, for one raw input."""

    def run(name, array, *words):
        array.tofile("input.bin")
        trtexec(*words, *QUICK, f"--loadInputs='{name}':input.bin", "--exportOutput=output.json")
        output = exported("output.json")[0]
        return np.reshape(output["values"], [*map(int, output["dimensions"].split("x"))])

    return run


def exported(name):
    return json.loads(Path(name).read_text())


def test_a_saved_engine_runs_another_shape(trtexec, infer, kiln, digits, pictures, read_digits):
    limits = ["--memPoolSize=workspace:1.5G", "--tacticSources=-CUDNN,+cublas_lt", "--timingCacheFile=timings"]
    built = trtexec(f"--onnx={digits}", *RANGE, *limits, "--noTF32", "--saveEngine=m.plan", "--skipInference")
    assert "Throughput" not in built.stdout and Path("timings").stat().st_size > 0
    found = infer("image", pictures[:7], "--loadEngine=m.plan", "--shapes=image:7x1x20x20", "--device=0")
    np.testing.assert_allclose(found, read_digits(pictures[:7]), atol=1e-5)
    np.testing.assert_allclose(kiln.run("m.plan", image=pictures[:7])["probabilities"], found, atol=1e-6)


def test_the_summary_and_the_files_agree(trtexec, digits):
    files = ["--exportTimes=times.json", "--exportProfile=profile.json", "--exportLayerInfo=layers.json"]
    words = ["--iterations=7", "--streams=2", "--dumpProfile", "--dumpOutput", "--avgRuns=7"]
    done = trtexec(f"--onnx={digits}", "--builderOptimizationLevel=0", *QUICK, *files, *words)
    assert "no shape is given for the dynamic input 'image'" in done.stderr
    times, (count, *steps) = exported("times.json"), exported("profile.json")
    assert len(times) == count["count"] == 14 and done.stdout.count("Average on 7 runs") == 2
    for label, key in [("Latency", "latencyMs"), ("GPU Compute Time", "computeMs"), ("H2D Latency", "h2dMs")]:
        line = rf"\[I\] {label}: min = (\S+) ms, max = (\S+) ms, mean = (\S+) ms, median = (\S+) ms, percentile\(90%\)"
        expected = [measure([run[key] for run in times]) for measure in (min, max, np.mean, np.median)]
        np.testing.assert_allclose([*map(float, re.search(line, done.stdout).groups())], expected, rtol=1e-5)
    span = max(run["endD2hMs"] for run in times) - times[0]["startH2dMs"]
    assert float(re.search(r"Throughput: (\S+) qps", done.stdout)[1]) == pytest.approx(14e3 / span, rel=1e-5)
    assert [step["name"] for step in steps] == exported("layers.json")["Layers"]
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)
    assert "probabilities: (1x10)" in done.stdout and "=== Profile (14 iterations ) ===" in done.stdout


def test_the_flags_that_8_6_renamed_and_chosen_percentiles(trtexec, adder):
    done = trtexec(f"--onnx={adder}", *QUICK, "--infStreams=3", "--threads", "--percentile=0,99.9", "--heuristic")
    line = r"Latency: min = (\S+) ms, .* median = \S+ ms, percentile\(0%\) = \1 ms, percentile\(99.9%\) = \S+ ms\n"
    assert "has 30 queries" in done.stdout and re.search(line, done.stdout)


def test_one_of_several_profiles_runs_with_rests(trtexec, adder):
    profiles = ["--profile=0", "--optShapes=a:1x3,b:1x3", "--profile=1", "--optShapes=a:5x3,b:5x3", "--useProfile=1"]
    files = ["--exportOutput=output.json", "--exportTimes=times.json", "--idleTime=5"]
    done = trtexec(f"--onnx={adder}", *QUICK, *profiles, *files, "--dumpOptimizationProfile")
    assert "Profile 1, input b: min=[5, 3]" in done.stdout and exported("output.json")[0]["dimensions"] == "5x3"
    assert np.diff([run["startH2dMs"] for run in exported("times.json")]).min() >= 5


def test_no_data_transfers(trtexec, adder):
    trtexec(f"--onnx={adder}", *QUICK, "--noDataTransfers", "--exportTimes=times.json")
    assert all(run["latencyMs"] == run["computeMs"] > 0 for run in exported("times.json"))


def test_caffe_with_an_implicit_batch(infer):
    deploy, _, weights = save_caffe(INPUT + layer("ReLU"))
    found = infer("x", X, f"--deploy={deploy}", f"--model={weights}", "--output=y", "--maxBatch=4", "--batch=2")
    np.testing.assert_array_equal(found, np.maximum(X, 0))


def test_uff(infer):
    x = X[:1].reshape(1, 6, 4, 6)[..., :3].copy()
    words = [f"--uff={save_uff('Activation', func='relu')}", "--uffInput=x,6,4,3", "--uffNHWC", "--output=y"]
    np.testing.assert_array_equal(infer("x", x, *words), np.maximum(x, 0))


def test_io_formats(infer, save_model):
    model = save_model("(float[n, 4, 6, 6] x) => (float[n, 4, 6, 6] y) { y = Neg(x) }")
    half = X.astype(np.float16)
    words = [f"--onnx={model}", "--shapes=x:2x4x6x6", "--inputIOFormats=fp16:hwc", "--outputIOFormats=fp16:chw"]
    np.testing.assert_array_equal(infer("x", half.transpose(0, 2, 3, 1).copy(), *words), -half)


def test_int8_takes_its_ranges_from_the_cache(trtexec, infer, kiln, digits, pictures, read_digits):
    np.savez("samples.npz", image=pictures)
    calibration = ["--precision", "int8", "--calibration-data", "samples.npz", "--calibration-cache", "ranges"]
    kiln("build", digits, "--shape", "image=16x1x20x20", "--effort", "0", "-o", "m.plan", *calibration)
    words = [f"--onnx={digits}", "--shapes=image:16x1x20x20", "--builderOptimizationLevel=0"]
    error = np.abs(infer("image", pictures, *words, "--int8", "--calib=ranges") - read_digits(pictures)).max()
    assert 1e-5 < error < 0.1
    assert "made-up ranges" in trtexec(*words, "--best", "--skipInference").stderr

    entries = (line.split(": ") for line in Path("ranges").read_text().splitlines()[1:])
    scales = {name: np.uint32(int(bits, 16)).view(np.float32) for name, bits in entries}
    words += ["--int8", "--calib=ranges", "--inputIOFormats=int8:chw", "--outputIOFormats=int8:chw"]
    steps = np.clip(np.rint(pictures / scales["image"]), -128, 127).astype(np.int8)
    found = infer("image", steps, *words) * scales["probabilities"]
    assert np.abs(found - read_digits(steps * scales["image"])).max() < 0.1


def test_a_cache_of_other_weights_is_refused(trtexec, kiln, save_model):
    def model(weight):
        weights = f"<float[16, 16] w = {{{', '.join([str(weight)] * 256)}}}>"
        return save_model(f"(float[1, 16] x) => (float[1, 16] y) {weights} {{ y = MatMul(x, w) }}")

    np.save("samples.npy", np.ones((1, 16), "f4"))
    kiln("inspect", model(1), "--precision=int8", "--calibration-data=samples.npy", "--calibration-cache=ranges")
    words = ["--int8", "--calib=ranges", "--skipInference"]
    trtexec(f"--onnx={model(1)}", *words)
    assert "made with other weights" in trtexec(f"--onnx={model(2)}", *words, state="FAILED").stderr


def test_made_up_ranges_are_only_good_for_timing(trtexec, kiln, digits, pictures, monkeypatch):
    build = [f"--onnx={digits}", "--shapes=image:16x1x20x20", "--builderOptimizationLevel=0", "--int8", *QUICK]
    trtexec(*build, "--saveEngine=m.plan")
    trtexec("--loadEngine=m.plan", *QUICK)
    kiln("bench", "m.plan")
    np.savez("in.npz", image=pictures)
    for words in (["run", "--inputs=in.npz"], ["bench", "--outputs=out.npz"], ["inspect"]):
        assert "ranges were made up" in kiln.error(*words, "m.plan")
    for words in (["--loadEngine=m.plan", "--exportOutput=out.json"], [*build, "--dumpOutput"]):
        assert "ranges were made up" in trtexec(*words, state="FAILED").stderr
    with pytest.raises(tensorkiln.Error, match="ranges were made up"):
        tensorkiln.load("m.plan")

    kiln("run", "m.plan", "--inputs=in.npz", "--set=allow-made-up-ranges=true")
    Path("kiln.toml").write_text("allow-made-up-ranges = true")
    monkeypatch.setenv("KILN_CONFIG", "kiln.toml")
    trtexec("--loadEngine=m.plan", *QUICK, "--dumpOutput")


@pytest.mark.parametrize("layout", ["chw", "chw32"])
def test_layers_that_read_int8_bindings_keep_their_ranges(trtexec, kiln, save_model, layout):
    weights = ", ".join(str(index % 7 - 3) for index in range(256))
    model = save_model(
        "(float[1, 16, 4, 4] x) => (float[1, 16, 4, 4] y, float[1, 16, 4, 4] z) "
        f"<float[16, 16, 1, 1] w = {{{weights}}}> {{ y = Conv(x, w) z = Conv(y, w) }}"
    )
    Path("ranges").write_text("TRT-8601-EntropyCalibration2\nx: 3c000000\ny: 3e000000\nz: 40000000\n")
    formats = [f"--inputIOFormats=int8:{layout}", f"--outputIOFormats=int8:{layout}"]
    built = trtexec(f"--onnx={model}", "--int8", "--calib=ranges", *formats, "--saveEngine=m.plan", "--skipInference")
    assert "no range is known" not in built.stderr and "no range is known" not in kiln("inspect", "m.plan").stdout


def test_an_integer_input_is_not_scaled_by_a_cache_that_lists_it(infer, save_model):
    model = save_model("(int8[3] x) => (float[3] y) { y = Cast<to = 1>(x) }")
    Path("ranges").write_text("TRT-8601-EntropyCalibration2\nx: 40000000\ny: 40000000\n")
    assert infer("x", np.int8([-3, 0, 7]), f"--onnx={model}", "--int8", "--calib=ranges").tolist() == [-3, 0, 7]


def test_a_damaged_timing_cache_is_rebuilt_and_a_foreign_one_is_kept_aside(trtexec, adder):
    words = [f"--onnx={adder}", "--buildOnly", "--timingCacheFile=timings"]
    Path("timings").write_text("KLNT cut short")
    assert trtexec(*words).stderr.count("rebuilding the timing cache") == 1
    assert "rebuilding" not in trtexec(*words).stderr
    Path("timings").write_text("foreign")
    assert "kept in 'timings.old'" in trtexec(*words).stderr
    assert Path("timings.old").read_text() == "foreign" and Path("timings").read_bytes().startswith(b"KLNT")


@pytest.mark.parametrize("flag", ["saveEngine", "timingCacheFile", "exportTimes"])
def test_external_data_is_never_overwritten(trtexec, scattered_model, flag):
    model, (path, *_) = scattered_model
    before = Path(path).read_bytes()
    assert "would overwrite" in trtexec(f"--onnx={model}", f"--{flag}={path}", *QUICK, state="FAILED").stderr
    assert Path(path).read_bytes() == before


def test_flags_without_effect_are_named(trtexec, adder):
    idle = ["--streams=2", "--sparsity=enable", "--directIO", "--avgTiming=4", "--useManagedMemory"]
    idle += ["--useDLACore=0", "--allowGPUFallback", "--hardwareCompatibilityLevel=ampere+", "--maxAuxStreams=0"]
    built = trtexec(f"--onnx={adder}", "--saveEngine=m.plan", "--buildOnly", *idle)
    assert all(cause in built.stderr for cause in ("--streams: no effect", "kSPARSE", "kDIRECT_IO", "timing iter"))
    assert "--useManagedMemory: no effect" in built.stderr and "the DLA" in built.stderr
    assert "--fp16: no effect" in trtexec("--loadEngine=m.plan", "--fp16", *QUICK).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--useDLACore=0", "there is no DLA"),
        ("--safe", "safe"),
        ("--profile=1", "counts from 0"),
        ("--optShapes=a:1x3 --optShapes=a:2x3", "once for each --profile"),
        ("--useProfile=1", "last profile is 0"),
        ("--minShapes=a:1x3", "needs all of"),
        ("--shapes=c:1x3", "'c'"),
        ("--shapes=a:1xthree", "'three' is not"),
        ("--batch=2", "batch is explicit"),
        ("--maxBatch=2", "does not go with --onnx"),
        ("--workspace=1 --memPoolSize=workspace:1", "give one"),
        ("--loadInputs=a:model.onnx", "which takes 12"),
        ("--layerPrecisions=absent:fp16", "no layer 'absent'"),
        ("--layerPrecisions=*:fp16 --precisionConstraints=obey", "float16"),
        ("--inputIOFormats=fp32:chw,fp32:chw,fp32:chw", "has 3 entries"),
        ("--plugins=absent.so", "absent.so"),
        ("--staticPlugins=absent.so", "absent.so"),
        ("--percentile=101", "from 0 to 100"),
        ("--streams=1 --infStreams=2", "give one"),
        ("--calib=absent.cache --int8", "absent.cache"),
        ("--device=99", "cuda"),
        ("--saveEngine=./model.onnx", "would overwrite"),
        ("--exportTimes=absent/times.json", "absent/times.json"),
    ],
)
def test_bad_flags_fail_with_their_cause(trtexec, adder, words, message):
    assert message in trtexec(f"--onnx={adder}", *QUICK, *words.split(), state="FAILED").stderr
