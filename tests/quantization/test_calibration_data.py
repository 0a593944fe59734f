"""Where ranges come from: files, folders, pictures and caches."""

import os
from pathlib import Path

import numpy as np
import pytest
from small_networks import CPU_INT8, cached_ranges, calibrate_on, dense, normal, residual_network, save, steps_of

SAMPLES = normal(37, 16) * np.linspace(1, 3, 37, dtype="f4")[:, None]


def ranges(kiln, *flags, batch=4):
    return kiln.json("inspect", dense(), f"--shape=x={batch}x16", *CPU_INT8, *flags)["ranges"]


def test_ranges_do_not_depend_on_the_batch_size_or_the_order(kiln):
    def found(samples, batch):
        flags = ["--calibrator=percentile", "--set=calibration.options.percentile=90", *calibrate_on(x=samples)]
        return ranges(kiln, *flags, batch=batch)["x"]

    assert {found(SAMPLES, batch) for batch in (1, 5, 32, 37, 100)} == {found(SAMPLES[::-1], 8)}


@pytest.mark.parametrize("batch", [1, 5, 100])
def test_cached_means_count_each_sample_once(kiln, batch):
    ranges(kiln, "--calibration-cache=ranges.cache", *calibrate_on(x=SAMPLES), batch=batch)
    cached = cached_ranges("ranges.cache")
    assert [cached[f"x [mean {channel} of axis 1]"] for channel in range(16)] == pytest.approx(
        SAMPLES.mean(0), abs=1e-6
    )


def test_every_way_to_save_the_samples_gives_the_same_ranges(kiln):
    Path("folder/more").mkdir(parents=True)
    np.save("folder/one.npy", SAMPLES[0])
    np.save("folder/columns.npy", np.asfortranarray(SAMPLES[1:9]))
    np.save("folder/more/batches.npy", SAMPLES[9:15].reshape(2, 3, 16).astype(">f8"))
    np.savez_compressed("folder/unnamed.npz", SAMPLES[15:20])
    np.savez("folder/labelled.npz", x=SAMPLES[20:], labels=np.arange(17))
    Path("folder/._one.npy").write_text("a resource fork")
    Path("folder/labels.txt").write_text("cat")
    expected = ranges(kiln, "--calibrator=percentile", *calibrate_on(x=SAMPLES))
    assert ranges(kiln, "--calibrator=percentile", "--calibration-data=folder") == pytest.approx(expected, rel=1e-5)


def test_linked_folders_are_read_once_and_a_link_to_nothing_is_an_error(kiln):
    for folder, samples in (("folder", SAMPLES[:20]), ("elsewhere", SAMPLES[20:])):
        os.mkdir(folder)
        np.save(f"{folder}/part.npy", samples)
    for link, target in (("folder/more", "../elsewhere"), ("folder/again", "more"), ("elsewhere/back", "../folder")):
        os.symlink(target, link)
    flags = ["--calibrator=percentile", "--set=calibration.options.percentile=60"]
    assert ranges(kiln, *flags, "--calibration-data=folder") == ranges(kiln, *flags, *calibrate_on(x=SAMPLES))
    os.rename("elsewhere", "moved")
    assert "cannot read 'folder/again'" in kiln.error("inspect", dense(), *CPU_INT8, "--calibration-data=folder")


def test_pictures_are_resized_cropped_and_normalized(kiln):
    pixels = np.full((40, 60, 3), 255, "u1")
    pixels[6:34, 16:44] = 153
    Path("pictures").mkdir()
    Path("pictures/A.PPM").write_bytes(b"P6 60 40 255 " + pixels.tobytes())
    Path("kiln.toml").write_text("image-std = 0.25\nimage-resize = 20\nimage-crop = 10")
    flags = ["--calibration-data=pictures", "--calibrator=minmax", "--image-mean=0.1", "--config=kiln.toml"]
    assert kiln.json("inspect", residual_network(), *CPU_INT8, *flags)["ranges"]["x"] == pytest.approx(2, rel=1e-5)


def test_a_cache_gives_the_same_plan_without_data(kiln):
    build = ["build", residual_network(), "--shape=x=2x3x16x16", *CPU_INT8, "--calibration-cache=ranges.cache"]
    samples = normal(4, 3, 16, 16)
    kiln(*build, "-o", "first.plan", "--calibrator=minmax", *calibrate_on(x=samples))
    cache = Path("ranges.cache")
    assert cache.read_text().startswith("TRT-8601-MinMaxCalibration\n")
    assert cached_ranges(cache)["x"] == pytest.approx(abs(samples).max(), rel=1e-6)
    cache.write_bytes(b"\xef\xbb\xbf" + cache.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    kiln(*build, "-o", "second.plan")
    assert Path("first.plan").read_bytes() == Path("second.plan").read_bytes()
    cache.write_bytes(cache.read_bytes().replace(b"\n", b""))
    kiln(*build, "-o", "third.plan")
    assert Path("first.plan").read_bytes() == Path("third.plan").read_bytes()


@pytest.mark.parametrize("scale", ["0", "7f800000"])
def test_a_cached_scale_of_zero_or_infinity_leaves_its_layer_in_float(kiln, scale):
    Path("old.cache").write_text(f"1\nx: {scale}\n")
    kiln("build", dense(), "--shape=x=1x16", *CPU_INT8, "--calibration-cache=old.cache", "-o", "model.plan")
    assert steps_of(kiln, "model.plan")[0]["reason"] == "in float, as no range is known for its input 'x'"


def test_tensorrts_own_caches_are_read(kiln):
    if "KILN_TEST_DATA" not in os.environ:
        pytest.skip("needs KILN_TEST_DATA")
    caches = sorted(Path(os.environ["KILN_TEST_DATA"], "data/calibration").glob("*.cache"))
    assert caches
    for cache in caches:
        expected = {name: found for name, found in cached_ranges(cache).items() if 0 < found < 3e38}
        name = max(expected, key=len)
        model = save(f'(float[1, 16] "{name}") => (float[1, 16] y) {{ y = MatMul("{name}", w) }}', w=normal(16, 16))
        assert kiln.json("inspect", model, *CPU_INT8, "--calibration-cache", cache)["ranges"] == pytest.approx(expected)


def test_a_tensor_of_zeros_gets_a_usable_scale(kiln):
    x = normal(3, 16, scale=0.2)
    y = kiln.run(dense(), *CPU_INT8, *calibrate_on(x=np.zeros((4, 16), "f4")), x=x)["y"]
    np.testing.assert_allclose(y, x @ normal(16, 16, seed=1), atol=0.05)


def test_bad_data_gets_an_error_that_names_the_cause(kiln):
    def error(*flags):
        return kiln.error("build", dense(), "--shape=x=4x16", *CPU_INT8, "-o", "model.plan", *flags)

    assert "needs calibration data, a calibration cache" in error()
    Path("empty").mkdir()
    assert "'empty' holds no .npz file, .npy file or picture" in error("--calibration-data=empty")
    assert "absent.npz" in error("--calibration-data=absent.npz")
    assert "holds no sample" in error(*calibrate_on(x=SAMPLES[:0]))
    assert "no array for the input 'x', only [image]" in error(*calibrate_on(image=SAMPLES))
    assert "[4, 15]" in error(*calibrate_on(x=SAMPLES[:, :15]))
    assert "stacked along the first axis, not [1, 1, 37, 16]" in error(*calibrate_on(x=SAMPLES[None, None]))
    spoiled = SAMPLES.copy()
    spoiled[9, 3] = np.nan
    assert "batch 3 has NaN in the input 'x'" in error(*calibrate_on(x=spoiled))
    spoiled[9, 3] = np.inf
    assert "makes the tensor 'x' infinite" in error(*calibrate_on(x=spoiled))
    np.save("cut.npy", SAMPLES)
    os.truncate("cut.npy", 1000)
    assert "'cut.npy'" in error("--calibration-data=cut.npy")
    assert not Path("model.plan").exists()


def test_a_file_that_is_no_cache_is_refused_and_kept(kiln):
    Path("wrong.cache").write_text("x: 3c010a14\n")
    words = ["inspect", dense(), *CPU_INT8, *calibrate_on(x=SAMPLES), "--calibration-cache=wrong.cache"]
    assert "does not start with a line such as" in kiln.error(*words)
    assert Path("wrong.cache").read_text() == "x: 3c010a14\n"


@pytest.mark.parametrize(
    ("kept", "message"),
    [
        (lambda whole: 5, "is cut short"),
        (lambda whole: whole.index(b"\nx: ") + 7, "is cut short in line"),
        (lambda whole: whole.index(b": "), "line 2 of the calibration cache is not"),
        (lambda whole: whole.index(b"\n", len(whole) // 2) + 1, "is cut short"),
        (lambda whole: whole.rindex(b"\n", 0, -1) + 1, "is cut short"),
    ],
    ids=["header", "number", "name", "half the lines", "last line"],
)
def test_a_damaged_cache_is_rebuilt_where_there_is_data(kiln, kept, message):
    words = ["inspect", dense(), *CPU_INT8, "--calibration-cache=model.cache"]
    kiln(*words, *calibrate_on(x=SAMPLES))
    whole = Path("model.cache").read_bytes()
    Path("model.cache").write_bytes(whole[: kept(whole)])
    assert message in kiln.error(*words)
    assert "rebuilding the calibration cache" in kiln(*words, *calibrate_on(x=SAMPLES)).stderr
    assert Path("model.cache").read_bytes() == whole


def test_a_flipped_bit_in_the_data_is_noticed(kiln):
    np.savez("data.npz", x=SAMPLES)
    archive = bytearray(Path("data.npz").read_bytes())
    archive[archive.index(SAMPLES.tobytes())] ^= 1
    Path("data.npz").write_bytes(archive)
    assert "'data.npz': it is damaged" in kiln.error("inspect", dense(), *CPU_INT8, "--calibration-data=data.npz")
