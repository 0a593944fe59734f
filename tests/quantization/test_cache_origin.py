"""A calibration cache serves only what it was made from."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorkiln
from small_networks import CPU_INT8, calibrate_on, normal, residual_network, save

SAMPLES = normal(8, 16)
FIRST, SECOND = normal(16, 16, seed=1), normal(16, 16, seed=2)
FLAGS = [*CPU_INT8, "--calibrator=minmax", "--calibration-cache=ranges"]
CACHE = Path("ranges")


def network(first=FIRST, second=SECOND, activation="Relu", gain=1, front=False):
    start = "f = MatMul(x, c) h = MatMul(f, a)" if front else "h = MatMul(x, a)"
    nodes = f"{start} s = Mul(h, gain) r = {activation}(s) y = MatMul(r, b)"
    weights = {"a": first, "b": second, "gain": np.float32(gain)} | ({"c": 9 * SECOND} if front else {})
    return save(f"(float[n, 16] x) => (float[n, 16] y) {{ {nodes} }}", **weights)


def ranges(kiln, model, *flags):
    return kiln.json("inspect", model, *FLAGS, *flags)["ranges"]


@pytest.fixture
def data(kiln):
    """Makes the cache, and gives the flags of its data."""
    flags = calibrate_on(x=SAMPLES)
    ranges(kiln, network(), *flags)
    return flags


@pytest.mark.parametrize(
    ("change", "hidden"),
    [
        ({"first": 10 * FIRST}, np.maximum(10 * SAMPLES @ FIRST, 0)),
        ({"first": SECOND, "second": FIRST}, np.maximum(SAMPLES @ SECOND, 0)),
        ({"gain": 7}, np.maximum(7 * SAMPLES @ FIRST, 0)),
        ({"activation": "Tanh"}, np.tanh(SAMPLES @ FIRST)),
    ],
    ids=["weights", "swapped weights", "a scalar", "a layer"],
)
def test_another_network_needs_data_and_makes_it_again(kiln, data, change, hidden):
    before = CACHE.read_text()
    assert "'ranges': the calibration cache was made with other" in kiln.error("inspect", network(**change), *FLAGS)
    assert CACHE.read_text() == before
    for flags in (data, []):
        assert ranges(kiln, network(**change), *flags)["r"] == pytest.approx(abs(hidden).max(), rel=1e-5)
    assert not Path("ranges.old").exists()


def test_other_shapes_and_outputs_keep_it_but_do_not_hide_other_weights(kiln, data):
    expected = ranges(kiln, network())
    for flags in (["--shape=x=5x16"], ["--shape=x=1x16:2x16:9x16"], ["--output=r"], ["--keep-fp32=y"]):
        assert ranges(kiln, network(), *flags) == expected
        assert "other weights" in kiln.error("inspect", network(first=2 * FIRST), *FLAGS, *flags)
        for change in ({"gain": 50}, {"activation": "Tanh"}, {"front": True}):
            assert "made with other" in kiln.error("inspect", network(**change), *FLAGS, *flags)


def test_data_counts_by_its_contents(kiln, data):
    written = CACHE.stat().st_ino
    shutil.copy("calibration.npz", "copy.npz")
    ranges(kiln, network(), "--calibration-data=copy.npz", "--shape=x=3x16")
    assert CACHE.stat().st_ino == written
    times = os.stat("calibration.npz")
    calibrate_on(x=9 * SAMPLES)
    os.utime("calibration.npz", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert ranges(kiln, network(), *data)["x"] == pytest.approx(9 * abs(SAMPLES).max())
    assert "cannot read 'absent.npz'" in kiln.error("inspect", network(), *FLAGS, "--calibration-data=absent.npz")


def test_batches_from_python_count_too(kiln):
    for gain in (1, 9):
        settings = {"calibration": {"cache": "ranges", "algorithm": "minmax"}}
        keywords = {"precision": "int8", "backend": "cpu", "effort": 0, "shape": {"x": (4, 16)}, "settings": settings}
        engine = tensorkiln.build(network(), calibration=[gain * SAMPLES], **keywords)
        assert engine.describe()["ranges"]["x"] == pytest.approx(gain * abs(SAMPLES).max())


def test_picture_settings_count(kiln):
    pixels = np.full((16, 16, 3), 255, "u1")
    pixels[2:14, 2:14] = 51
    Path("a.ppm").write_bytes(b"P6 16 16 255 " + pixels.tobytes())
    model, data = residual_network(), "--calibration-data=a.ppm"
    assert ranges(kiln, model, data)["x"] == pytest.approx(1)
    assert ranges(kiln, model, data, "--image-crop=8")["x"] == pytest.approx(0.2)
    assert ranges(kiln, model, data, "--image-scale=255")["x"] == pytest.approx(255)
    assert ranges(kiln, model)["x"] == ranges(kiln, model, "--image-scale=255.0")["x"] == pytest.approx(255)
    assert "from pictures with scale 255, mean 0" in kiln.error("inspect", model, *FLAGS, "--image-scale=2")
    assert "not with scale 1, mean 0" in kiln.error("run", model, *FLAGS, "--input=a.ppm")
    kiln("run", model, *FLAGS, "--input=a.ppm", "--image-scale=255")


@pytest.mark.parametrize("tensors", [["x", "r"], ["other"]])
def test_data_wins_over_one_that_records_nothing(kiln, tensors):
    theirs = "TRT-8601-MinMaxCalibration\n" + "".join(f"{name}: 3f800000\n" for name in tensors)
    CACHE.write_text(theirs)
    if "x" in tensors:
        assert ranges(kiln, network())["x"] == 127
    else:
        assert "from another network: it lacks 2 of the 2 tensors" in kiln.error("inspect", network(), *FLAGS)
    assert ranges(kiln, network(), *calibrate_on(x=SAMPLES))["x"] == pytest.approx(abs(SAMPLES).max())
    assert Path("ranges.old").read_text() == theirs


def test_a_changed_digit_is_noticed_and_an_edit_can_be_kept(kiln, data):
    whole = CACHE.read_text()
    edited = re.sub(r"(?m)^x: \w+", "x: 3f800000", whole)
    CACHE.write_text(edited)
    assert "has changed since it was written" in kiln.error("inspect", network(), *FLAGS)
    assert "kept in 'ranges.old'" in kiln("inspect", network(), *FLAGS, *data).stderr
    assert (CACHE.read_text(), Path("ranges.old").read_text()) == (whole, edited)

    CACHE.write_text(re.sub(r"\[kiln checksum.*\n", "", edited))
    assert ranges(kiln, network())["x"] == ranges(kiln, network(), *data)["x"] == 127
    ranges(kiln, network(gain=2), *data)
    assert "x: 3f800000" in Path("ranges.old2").read_text()


def test_every_line_is_a_name_and_a_scale_as_tensorrt_wants(data):
    header, *lines = CACHE.read_text().splitlines()
    assert header == "TRT-8601-MinMaxCalibration"
    assert [line for line in lines if not re.fullmatch(r"[^:]+: (0|[0-9a-f]{8})", line)] == []
