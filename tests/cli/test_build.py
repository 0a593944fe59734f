"""kiln build: plans, profiles, kiln.toml, the timing cache and the files that it writes."""

import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

IMAGE = ["--shape", "image=1x1x20x20"]


def inputs_of(kiln, *words):
    bindings = kiln.json("inspect", *words)["profiles"][0]["bindings"]
    return {binding["name"]: (binding["min"], binding["max"]) for binding in bindings if binding["input"]}


def test_one_plan_serves_its_whole_range(kiln, adder):
    kiln("build", adder, "-o", "p.plan", "--shape", "a=1x3:2x3:5x3")
    for batch in (1, 5):
        a = np.arange(batch * 3, dtype=np.float32).reshape(batch, 3)
        np.testing.assert_array_equal(kiln.run("p.plan", a=a, b=a)["total"], 2 * a)
    np.savez("large.npz", a=np.ones((6, 3)), b=np.ones((6, 3)))
    message = kiln.error("run", "p.plan", "--inputs", "large.npz")
    assert "input 'a' has the shape [6, 3], but the engine takes [1, 3] to [5, 3]" in message


@pytest.mark.parametrize(("shape", "ends"), [("2x3", ([2, 3], [2, 3])), ("1x3:2x3:5x3", ([1, 3], [5, 3]))])
def test_inputs_that_share_an_axis_share_its_range(kiln, adder, shape, ends):
    assert inputs_of(kiln, adder, "--shape", f"a={shape}") == {"a": ends, "b": ends}


@pytest.mark.parametrize(
    ("flags", "causes"),
    [
        (["--shape", "c=1x3"], ["no input 'c'", "'a', 'b'"]),
        (["--shape", "a=1x4"], ["'a'", "3", "4"]),
        (["--shape", "a=1x3x1"], ["'a'"]),
        (["--shape", "a=1x3", "--keep-fp32", "sum"], ["'sum'"]),
    ],
)
def test_flags_that_do_not_fit_the_model_are_explained(kiln, adder, flags, causes):
    message = kiln.error("build", adder, "-o", "p.plan", *flags)
    assert all(cause in message for cause in causes), message
    assert os.listdir() == [adder]


def test_values_give_the_range_of_a_shape_input(kiln, save_model):
    model = save_model("(float[12] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }")
    kiln("build", model, "-o", "p.plan", "--values", "to=2x2:3x4:6x6")
    x = np.arange(12, dtype=np.float32)
    np.testing.assert_array_equal(kiln.run("p.plan", x=x, to=[6, 2])["y"], x.reshape(6, 2))


def test_build_flags_are_refused_for_a_plan(kiln, digits):
    kiln("build", digits, "-o", "p.plan", *IMAGE)
    assert "--precision" in kiln.error("bench", "p.plan", "--precision", "fp16", status=2)
    for command in ("run", "inspect"):
        assert "--shape cannot change" in kiln.error(command, "p.plan", *IMAGE, status=2)
    assert "is a plan" in kiln.error("verify", "p.plan")


def test_flags_without_effect_are_named(kiln, digits):
    np.save("x.npy", np.zeros((1, 1, 20, 20)))
    assert "--image-mean: no effect" in kiln("run", digits, "--input", "x.npy", "--image-mean", "0.5").stderr
    warnings = kiln("build", digits, "-o", "p.plan", *IMAGE, "--calibration-data", "x.npy", "--max-error", "1").stderr
    assert "'calibration.data' has no effect" in warnings and "'max-error' has no effect" in warnings


def test_plan_that_is_cut_short_is_refused(kiln, digits):
    kiln("build", digits, "-o", "p.plan", *IMAGE)
    os.truncate("p.plan", 5000)
    assert "p.plan" in kiln.error("inspect", "p.plan")


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_config_gives_flags_and_a_flag_wins(kiln, adder, start, line_end):
    Path("été 1").mkdir()
    lines = ['shape = ["a=1x3:2x3:4x3", "b=1x3:2x3:4x3"]', "effort = 0", 'timing-cache = "timings"', ""]
    Path("été 1/kiln.toml").write_bytes((start + line_end.join(lines)).encode())
    config = ["--config", "été 1/kiln.toml"]
    assert inputs_of(kiln, adder, *config)["a"] == ([1, 3], [4, 3])
    assert Path("été 1/timings").exists()
    assert inputs_of(kiln, adder, *config, "--shape", "a=7x3")["a"] == ([7, 3], [7, 3])
    assert inputs_of(kiln, adder, *config, "--set", "shape=a=6x3")["a"] == ([6, 3], [6, 3])


def test_bad_config_is_named(kiln, adder):
    assert "absent.toml" in kiln.error("inspect", adder, "--config", "absent.toml")
    Path("kiln.toml").write_text('shape = ["a=1xq"]')
    assert "shape: 'a=1xq'" in kiln.error("inspect", adder, "--config", "kiln.toml")


def test_timing_cache_makes_builds_repeat_and_is_rebuilt_when_damaged(kiln, digits):
    def build(plan):
        return kiln("build", digits, "-o", plan, "--effort", "3", "--timing-cache", "timings", *IMAGE).stderr

    build("first.plan")
    timings = Path("timings").read_bytes()
    build("second.plan")
    assert Path("timings").read_bytes() == timings
    assert Path("first.plan").read_bytes() == Path("second.plan").read_bytes()

    Path("timings").write_bytes(timings[:-3])
    assert "rebuilding the timing cache 'timings'" in build("third.plan")
    assert "rebuilding" not in build("fourth.plan")


def test_link_is_written_through(kiln, digits):
    Path("p.plan").write_text("old")
    Path("link.plan").symlink_to("p.plan")
    kiln("build", digits, "-o", "link.plan", *IMAGE)
    assert Path("link.plan").is_symlink() and Path("p.plan").read_bytes().startswith(b"KILN")


@pytest.mark.parametrize("target", ["absent/p.plan", "."])
def test_place_that_cannot_be_written_is_named(kiln, digits, target):
    assert f"cannot write '{target}'" in kiln.error("build", digits, "-o", target, *IMAGE)


@pytest.mark.parametrize("flags", [["-o", "./model.onnx"], ["-o", "p.plan", "--timing-cache", "model.onnx"]])
def test_model_is_never_overwritten(kiln, adder, flags):
    before = Path(adder).read_bytes()
    assert "would overwrite" in kiln.error("build", adder, "--shape", "a=1x3", *flags, status=2)
    assert Path(adder).read_bytes() == before


@pytest.mark.parametrize(
    "words", ["build -o", "bench --html", "bench --outputs", "inspect --timing-cache", "inspect --calibration-cache"]
)
def test_external_data_is_never_overwritten(kiln, scattered_model, words):
    model, data_files = scattered_model
    for path in data_files:
        before = Path(path).read_bytes()
        assert f"would overwrite '{path}'" in kiln.error(*words.split(), path, model, status=2)
        assert Path(path).read_bytes() == before


def test_plan_beside_external_data_is_replaced(kiln, scattered_model):
    Path("parts/p.plan").write_text("old")
    kiln("build", scattered_model[0], "-o", "parts/p.plan")
    assert kiln.run("parts/p.plan", x=[1.0, 1.0], c=False)["y"].tolist() == [6, 7]


def test_other_files_that_are_read_indirectly_are_never_overwritten(kiln, adder):
    def assert_refused(path, *words, **options):
        assert "would overwrite" in kiln.error("run", adder, "--outputs", path, *words, status=2, **options)

    Path("samples").mkdir()
    np.savez("samples/first.npz", a=np.ones((1, 3)))
    assert_refused("samples/first.npz", "--calibration-data", "samples")

    tensor = onnx.numpy_helper.from_array(np.ones((1, 3), np.float32))
    Path("a.bin").write_bytes(tensor.raw_data)
    onnx.external_data_helper.set_external_data(tensor, "a.bin")
    onnx.save_tensor(tensor, "a.pb")
    assert_refused("a.bin", "--input", "a=a.pb")

    Path("kiln.toml").write_text("effort = 0")
    assert_refused("kiln.toml", env=os.environ | {"KILN_CONFIG": "kiln.toml"})


def test_two_results_cannot_share_a_file(kiln, digits):
    assert "would overwrite" in kiln.error("build", digits, *IMAGE, "-o", "p", "--timing-cache", "./p", status=2)
    assert "would overwrite" in kiln.error("bench", digits, "--html", "p", "--outputs", "p", status=2)


def test_long_build_shows_progress_only_on_a_terminal(kiln, save_model):
    nodes = " ".join(f"x{index + 1} = Softmax<axis = {index % 2}>(x{index})" for index in range(4))
    model = save_model(f"(float[2, 3] x0) => (float[2, 3] x4) {{ {nodes} }}")
    words = ["build", model, "-o", "p.plan", *kiln.faulty_plugin, "--set", "faulty.fault=slow"]
    assert kiln(*words).stderr == ""

    screen, terminal = pty.openpty()
    subprocess.run([kiln.path, *words], stderr=terminal, check=True)
    os.set_blocking(screen, False)
    shown = os.read(screen, 1 << 16)
    assert b"#." in shown and shown.endswith(b"\r\x1b[K")
