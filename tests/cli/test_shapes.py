"""Free axes, ranges and profiles on the command line."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

NO_LIMIT = 2**63 - 1
TWO = ["--shape", "a=1x3@single", "--shape", "a=2x3:32x3:64x3@bulk"]


def ranges_of(kiln, *words):
    """For each profile, the first axis of each input."""
    return [
        [(each["min"][0], each["opt"][0], each["max"][0]) for each in profile["bindings"] if each["input"]]
        for profile in kiln.json("inspect", *words)["profiles"]
    ]


def assert_adds(kiln, batches, *words):
    for batch in batches:
        a = np.arange(batch * 3, dtype=np.float32).reshape(batch, 3)
        np.testing.assert_array_equal(kiln.run(*words, a=a, b=a + 1)["total"], 2 * a + 1, strict=True)


def test_plan_without_a_range_serves_every_command(kiln, adder):
    assert kiln("build", adder, "-o", "p.plan").stderr == ""
    assert_adds(kiln, (0, 1, 7, 100_000), "p.plan")
    assert "from [0, 3] to [any, 3]" in kiln("inspect", "p.plan").stdout
    report = kiln.json("bench", "p.plan", "--runs=2", "--shape=a=5000x3", "--html=report.html")
    assert report["shapes"] == {"a": [5000, 3], "b": [5000, 3]}
    assert "total  ok" in kiln("verify", adder, "--plan", "p.plan").stdout


def test_shape_input_needs_no_range(kiln, save_model):
    model = save_model("(float[n] x, int64[2] to) => (float[?, ?] y) { y = Reshape(x, to) }")
    for shape, flags in (((6, 2), []), ((1, 300), []), ((4, 5), ["--values", "to=2x2:anyxany:anyx9"])):
        kiln("build", model, "-o", "p.plan", *flags)
        x = np.arange(np.prod(shape), dtype=np.float32)
        np.testing.assert_array_equal(kiln.run("p.plan", x=x, to=shape)["y"], x.reshape(shape))


def test_any_leaves_a_length_open(kiln, adder):
    assert ranges_of(kiln, adder, "--shape", "a=2xany:5x3:anyxany") == [[(2, 5, NO_LIMIT)] * 2]
    [[(least, _, most), _]] = ranges_of(kiln, adder, "--shape", "b=anyx3:anyx3:9x3")
    assert (least, most) == (0, 9)


def test_range_on_a_shared_axis_holds_beside_inputs(kiln, adder):
    assert_adds(kiln, (4,), adder, "--shape", "a=1x3:2x3:8x3")
    np.savez("in.npz", a=np.ones((9, 3)), b=np.ones((9, 3)))
    assert "takes [1, 3] to [8, 3]" in kiln.error("run", adder, "--inputs", "in.npz", "--shape", "b=1x3:2x3:8x3")


def test_different_ranges_of_one_axis_name_are_not_narrowed(kiln, adder):
    kiln("build", adder, "-o", "model.plan", "--shape", "a=1x3:2x3:8x3", "--shape", "b=4x3:4x3:9x3")
    a, b, _ = kiln.json("inspect", "model.plan")["profiles"][0]["bindings"]
    assert (a["min"], a["max"], b["min"], b["max"]) == ([1, 3], [8, 3], [4, 3], [9, 3])
    assert kiln.run("model.plan", a=np.ones((1, 3), "f"), b=np.ones((9, 3), "f"))["total"].tolist() == [[2] * 3] * 9
    np.savez("unequal", a=np.ones((8, 3), "f"), b=np.ones((9, 3), "f"))
    assert "do not broadcast" in kiln.error("run", "model.plan", "--inputs", "unequal.npz")


def test_values_for_a_plain_input_are_named(kiln, adder):
    assert "input 'a' decide no shape" in kiln("inspect", adder, "--values", "a=1").stderr


def test_each_run_picks_the_profile_that_fits(kiln, adder):
    kiln("build", adder, "-o", "p.plan", *TWO)
    assert ranges_of(kiln, "p.plan") == [[(1, 1, 1)] * 2, [(2, 32, 64)] * 2]
    assert_adds(kiln, (1, 2, 64), "p.plan")
    assert_adds(kiln, (1, 5), adder, *TWO)
    assert kiln.json("bench", "p.plan", "--runs=1", "--profile", "--shape=b=7x3")["shapes"]["a"] == [7, 3]
    assert "in the next profile" in kiln.error("bench", "p.plan", "--shape=a=65x3")
    for words in (TWO, ["--plan", "p.plan"]):
        report = kiln("verify", adder, *words).stdout
        assert "on a [1, 3], b [1, 3]" in report and "on a [32, 3], b [32, 3]" in report


def test_entry_without_a_label_serves_every_profile(kiln, save_model):
    model = save_model('(float[n] "a@0", float[m] b) => (float[?] y) { y = Concat<axis = 0>("a@0", b) }')
    Path("kiln.toml").write_text('shape = ["a@0=2", "b=1@x", "b=3:4:5@y", "a@0=6@y"]')
    assert ranges_of(kiln, model, "--config", "kiln.toml") == [[(2, 2, 2), (1, 1, 1)], [(6, 6, 6), (3, 4, 5)]]
    assert "@LABEL" in kiln.error("inspect", model, "--shape", "b=1", "--shape", "b=2")
    assert "numbers of axes" in kiln.error("inspect", model, "--shape", "b=1@x", "--shape", "b=1x1@y")


def save_convolution(save_model, shape, nodes="y = Conv(x, w)"):
    model = onnx.load(save_model(f"(float{shape} x) => (float[?, ?, ?, ?] y) {{ {nodes} }}"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((16, 3, 1, 1), "f4"), "w"))
    onnx.save(model, "model.onnx")
    return ["model.onnx", "--precision=int8", "--backend=cpu", "--calibrator=minmax", "--calibration-data=samples"]


def test_shapes_of_calibration_data_are_only_hints(kiln, save_model):
    words = save_convolution(save_model, "[n, 3, h, w]")
    Path("samples").mkdir()
    np.save("samples/a.npy", np.ones((3, 3, 5, 6), "f4"))
    np.save("samples/b.npy", np.full((1, 3, 9, 2), 2, "f4"))
    kiln("build", *words, "-o", "p.plan")
    binding = kiln.json("inspect", "p.plan")["profiles"][0]["bindings"][0]
    assert binding["opt"][1:] == [3, 5, 6] and binding["max"] == [NO_LIMIT, 3, NO_LIMIT, NO_LIMIT]
    for engine in (["p.plan"], words):
        np.testing.assert_allclose(kiln.run(*engine, x=np.full((2, 3, 40, 7), 2.0))["y"], 6, rtol=0.02)


def test_calibration_pictures_keep_their_size_and_colour(kiln, save_model):
    Path("samples").mkdir()
    Image.new("RGB", (2, 2)).save("samples/a.png")
    picture = Image.new("RGB", (30, 30))
    picture.putpixel((9, 9), (0, 0, 255))
    picture.save("samples/b.png")
    unbatched = "k = Constant<value = int64[1] {0}>() u = Unsqueeze(x, k) y = Conv(u, w)"
    for model in (["[n, 3, h, w]"], ["[3, h, w]", unbatched]):
        words = save_convolution(save_model, *model)
        assert abs(kiln.json("inspect", *words)["ranges"]["x"] - 1) < 0.01


@pytest.mark.parametrize(
    "inputs", ["float[a, 3, h, w] x, float[b] t", "float[b] t, float[a, 3, h, w] x", "float[n] t, float[n, 3, h, w] x"]
)
def test_a_number_for_each_sample_leaves_the_guessed_batch_at_one(kiln, save_model, inputs):
    path = save_model(f"""({inputs}) => (float[] y) <int64[2] pixels = {{2, 3}}, int64[1] one = {{1}}> {{
        means = ReduceMean<keepdims = 0>(x, pixels)
        column = Unsqueeze(t, one) y = Concat<axis = 1>(means, column) }}""")
    bindings = kiln.json("inspect", path, "--effort", "0")["profiles"][0]["bindings"]
    assert {each["name"]: each["opt"] for each in bindings if each["input"]} == {"x": [1, 3, 256, 256], "t": [1]}
