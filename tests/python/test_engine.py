"""tensorkiln.build, load and Engine.run, with NumPy."""

import logging
import pickle
import pickletools
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

tensorkiln = pytest.importorskip("tensorkiln")

BATCHES = {"image": [(1, 1, 20, 20), (4, 1, 20, 20), (16, 1, 20, 20)]}
TERMS = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def adding(kiln, adder):
    return tensorkiln.build(adder, shape={"a": [(0, 3), (2, 3), (8, 3)]}, effort=0)


def test_one_engine_serves_a_range_of_batches(digits, pictures, read_digits):
    engine = tensorkiln.build(digits, shape=BATCHES, effort=0)
    assert engine.inputs == [tensorkiln.Binding("image", "float32", (-1, 1, 20, 20), False)]
    results = [engine.run({"image": pictures[:count]})["probabilities"] for count in (16, 1, 5)]
    for result in results:
        np.testing.assert_allclose(result, read_digits(pictures[: len(result)]), atol=1e-5)


def test_free_axes_need_no_shapes(digits, pictures, read_digits):
    engine = tensorkiln.build(digits, effort=0)
    for batch in (pictures[:1], np.tile(pictures, (40, 1, 1, 1))):
        np.testing.assert_allclose(engine.run({"image": batch})["probabilities"], read_digits(batch), atol=1e-5)


def test_a_list_of_shapes_makes_profiles(kiln, adder):
    engine = tensorkiln.build(adder, shape=[{"a": (1, 3)}, {"b": [(2, 3), (4, 3), (None, 3)]}, {}], effort=0)
    ranges = [(each["bindings"][0]["min"][0], each["bindings"][0]["max"][0]) for each in engine.describe()["profiles"]]
    assert ranges == [(1, 1), (2, 2**63 - 1), (0, 2**63 - 1)] and engine.inputs[0].shape == (-1, 3)
    for batch in (1, 900, 0):
        terms = np.ones((batch, 3), np.float32)
        np.testing.assert_array_equal(engine.run({"a": terms, "b": terms})["total"], 2 * terms)


def test_plans_go_to_and_from_the_command_and_through_pickle(kiln, adder, adding):
    adding.save(Path("saved.plan"))
    np.testing.assert_array_equal(kiln.run("saved.plan", a=TERMS, b=TERMS)["total"], 2 * TERMS)
    kiln("build", adder, "-o", "built.plan", "--shape", "a=2x3")
    copy = pickle.loads(pickle.dumps(adding))
    assert copy.plan == Path("saved.plan").read_bytes()
    from_bytes = tensorkiln.build(Path(adder).read_bytes(), shape={"a": (2, 3)})
    for engine in (copy, from_bytes, tensorkiln.load("built.plan"), tensorkiln.load(adding.plan)):
        np.testing.assert_array_equal(engine.run({"a": TERMS, "b": TERMS + 1})["total"], 2 * TERMS + 1)


def test_a_pickle_names_only_what_is_public(adding):
    words = [word for _, word, _ in pickletools.genops(pickle.dumps(adding)) if isinstance(word, str)]
    assert [word for word in words if word.startswith("tensorkiln")] == ["tensorkiln"] and "load" in words


def test_other_ways_to_state_a_build(kiln, adder):
    engine = tensorkiln.build(onnx.load(adder), shape={"a": "1x3:2x3:4x3"}, backend="cpu", settings={"threads": None})
    assert repr(engine) == "<Engine on cpu: a: float32[-1, 3], b: float32[-1, 3] -> total: float32[-1, 3]>"
    assert engine.describe()["profiles"][0]["bindings"][0]["max"] == [4, 3]


def test_arguments_of_another_type_are_explained(kiln, adder, adding):
    with pytest.raises(TypeError, match=r"a dict with the keys \['a', 'b'\], not a list"):
        adding.run([TERMS, TERMS])
    with pytest.raises(TypeError, match="shape is a dict by input name"):
        tensorkiln.build(adder, shape=(2, 3))
    with pytest.raises(TypeError, match="a path or bytes, not a NoneType"):
        tensorkiln.load(None)


def misaligned(array):
    return np.frombuffer(b"\0" * 4 + array.tobytes(), array.dtype, offset=4).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        misaligned,
        np.ndarray.tolist,
        lambda array: array.astype(">f4"),
        lambda array: array.astype(np.float16),
        lambda array: array[::-1].copy()[::-1],
    ],
)
def test_any_form_of_an_array_gives_the_same(adding, form):
    np.testing.assert_array_equal(adding.run({"a": form(TERMS), "b": TERMS})["total"], 2 * TERMS)


@pytest.mark.parametrize(
    "form", [np.copy, np.asfortranarray, lambda array: array.astype(">f4"), lambda array: array.copy()[::-1]]
)
def test_out_is_written_in_any_form(adding, form):
    total = form(np.zeros_like(TERMS))
    assert adding.run({"a": TERMS, "b": TERMS + 1}, out={"total": total})["total"] is total
    np.testing.assert_array_equal(total, 2 * TERMS + 1)
    adding.run({"a": TERMS, "b": TERMS})
    np.testing.assert_array_equal(total, 2 * TERMS + 1)


def test_out_may_be_an_input_and_may_leave_outputs_out(kiln, save_model):
    model = save_model("""(float[40, 40] x) => (float[40, 40] turned, float[40, 40] minus, int64[2, ?] found) {
        turned = Transpose(x)
        minus = Neg(x)
        found = NonZero(x)
    }""")
    x = np.triu(np.arange(1600, dtype=np.float32).reshape(40, 40))
    given, found = x.copy(), np.empty((2, np.count_nonzero(x)), np.int64)
    engine = tensorkiln.build(model, effort=0)
    outputs = engine.run({"x": given}, out={"turned": given, "found": found})
    np.testing.assert_array_equal(given, x.T)
    np.testing.assert_array_equal(outputs["minus"], -x)
    np.testing.assert_array_equal(found, np.nonzero(x))
    with pytest.raises(tensorkiln.Error, match="'turned' and 'minus' overlap"):
        engine.run({"x": x}, out={"turned": given, "minus": given})


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"sum": TERMS}, r"outputs are \['total'\], but out has \['sum'\]"),
        ({"total": np.zeros((3, 2), "f4")}, r"out\['total'\]: it has the shape \[3, 2\], but .* \[2, 3\]"),
        ({"total": np.zeros(6, "f4")}, r"it has the shape \[6\]"),
        ({"total": np.zeros((2, 3))}, "it holds float64, but the engine gives float32"),
        ({"total": np.broadcast_to(np.float32(0), (2, 3))}, "read-only"),
        ({"total": np.lib.stride_tricks.as_strided(np.zeros(3, "f4"), (2, 3), (0, 4))}, "it is broadcast"),
        ({"total": [[0.0] * 3] * 2}, "a list is no tensor"),
    ],
)
def test_out_that_does_not_fit_is_named(adding, out, message):
    with pytest.raises(tensorkiln.Error, match=message):
        adding.run({"a": TERMS, "b": TERMS}, out=out)


def test_a_held_input_is_read_at_each_call(adding):
    terms = TERMS.copy()
    held = tensorkiln._engine.hold(terms)
    for _ in range(2):
        terms += 1
        np.testing.assert_array_equal(adding._run_in_order([held, TERMS], [1], {})["total"], terms + TERMS)


def test_empty_batch(adding):
    assert adding.run({"a": TERMS[:0], "b": TERMS[:0]})["total"].shape == (0, 3)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": TERMS}, r"inputs are \['a', 'b'\], but it was given \['a'\]"),
        ({"a": TERMS, "b": TERMS.astype(np.uint8)}, "input 'b': it holds uint8"),
        ({"a": TERMS, "b": "text"}, "input 'b': .* no real numbers"),
        ({"a": TERMS.T, "b": TERMS}, r"input 'a' has the shape \[3, 2\]"),
        ({"a": TERMS, "b": TERMS[:1]}, "input 'b' was given the shape"),
    ],
)
def test_bad_inputs_are_named_and_do_no_harm(adding, inputs, message):
    with pytest.raises(tensorkiln.Error, match=message):
        adding.run(inputs)
    np.testing.assert_array_equal(adding.run({"a": TERMS, "b": TERMS})["total"], 2 * TERMS)


def test_failures_carry_the_message_of_the_library(kiln, adder):
    with pytest.raises(tensorkiln.Error, match="absent.onnx") as raised:
        tensorkiln.build("absent.onnx")
    assert pickle.loads(pickle.dumps(raised.value)).args == raised.value.args
    with pytest.raises(tensorkiln.Error, match="fp12"):
        tensorkiln.build(adder, shape={"a": (2, 3)}, precision="fp12")
    with pytest.raises(tensorkiln.Error, match="plan"):
        tensorkiln.load(adder)
    with pytest.raises(tensorkiln.Error, match="is a plan, not a model"):
        tensorkiln.build(tensorkiln.build(adder).plan)


def test_warnings_reach_the_logging_module(kiln, adder, caplog):
    with caplog.at_level(logging.WARNING, "tensorkiln"):
        tensorkiln.build(adder, shape={"a": (2, 3)}, backend="cpu", precision="fp16", settings={"efort": 2})
        tensorkiln.build(adder, shape={"a": (2, 3)}, calibration={"a": TERMS, "b": TERMS})
    assert "fp16" in caplog.text.lower() and "no setting 'efort'" in caplog.text
    assert "'calibration.data' has no effect" in caplog.text


def test_a_build_setting_for_a_plan_is_named(kiln, adding, caplog):
    tensorkiln.load(adding.plan, settings={"precision": "fp16"}).save("m.plan")
    for warnings in (caplog.text, kiln("inspect", "m.plan", "--set", "precision=fp16").stderr):
        assert "'precision' has no effect on a plan" in warnings


def test_shapes_that_depend_on_values(kiln, save_model):
    model = save_model("""(float[6] x, int64[2] target) => (float[?, ?] grid, int64[1, ?] found) {
        grid = Reshape(x, target)
        found = NonZero(x)
    }""")
    engine = tensorkiln.build(model, values={"target": [(1, 1), (2, 3), (6, 6)]})
    for x, target in ((TERMS.ravel(), (3, 2)), (np.zeros(6, np.float32), (1, 6))):
        outputs = engine.run({"x": x, "target": target})
        np.testing.assert_array_equal(outputs["grid"], x.reshape(target))
        np.testing.assert_array_equal(outputs["found"], np.nonzero(x))


def test_threads_share_an_engine(adding):
    def add(number):
        terms = np.full((1 + number % 8, 3), number, np.float32)
        return np.array_equal(adding.run({"a": terms, "b": terms})["total"], 2 * terms)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add, range(200)))


def test_a_run_releases_the_gil(kiln, save_model):
    """The run reads a flag in place, over and over, until this thread clears it."""
    model = save_model("""(int64 most, float[1] flag) => (float[1] rounds) {
        zero = Constant<value = float[1] {0}>()
        start = Constant<value = bool {1}>()
        rounds = Loop(most, start, zero) <body = step (int64 i, bool on, float[1] count) => (bool goes, float[1] more) {
            more = Add(count, flag)
            total = ReduceSum<keepdims = 0>(flag)
            goes = Cast<to = 9>(total)
        }>
    }""")
    engine = tensorkiln.build(model, backend="cpu", settings={"reference": True})
    flag, most = np.ones(1, np.float32), 2_000_000
    threading.Thread(target=lambda: (time.sleep(0.05), flag.fill(0))).start()
    assert engine.run({"most": most, "flag": flag})["rounds"] < most


@pytest.fixture
def calibrate(digits):
    return lambda data, **keywords: tensorkiln.build(
        digits, shape=BATCHES, precision="int8", calibration=data, effort=0, **keywords
    )


def test_calibration_data_in_any_form(kiln, calibrate, pictures, read_digits):
    engine = calibrate(pictures[start : start + 4] for start in range(0, 16, 4))
    np.testing.assert_allclose(engine.run({"image": pictures})["probabilities"], read_digits(pictures), atol=0.1)
    ranges = engine.describe()["ranges"]
    np.save("samples.npy", pictures)
    for data in ([{"image": pictures}], {"image": pictures}, pictures, "samples.npy"):
        assert calibrate(data).describe()["ranges"] == ranges
    assert calibrate([3 * pictures]).describe()["ranges"] != ranges
    engine.save("m.plan")
    assert engine.describe() == kiln.json("inspect", "m.plan")


def test_calibration_batches_are_taken_one_at_a_time(kiln, calibrate, pictures, monkeypatch):
    def refilled():
        batch = np.empty_like(pictures[:4])
        for start in range(0, 16, 4):
            batch[:] = pictures[start : start + 4]
            yield {"image": batch, "files": ["a.png"] * 4}

    def failing():
        yield pictures
        raise KeyError("no more pictures")

    monkeypatch.setattr(tempfile, "tempdir", "absent")
    ranges = calibrate(pictures).describe()["ranges"]
    for settings in ({}, {"max-error": 1}, {"calibration.cache": "ranges.cache"}):
        assert calibrate(refilled(), settings=settings).describe()["ranges"] == ranges
    assert calibrate([3 * pictures], settings=settings).describe()["ranges"] != ranges
    with pytest.raises(KeyError, match="no more pictures"):
        calibrate(failing())


def test_a_nested_setting_is_a_table(calibrate, pictures):
    with pytest.raises(tensorkiln.Error, match="'guess'"):
        calibrate(pictures, settings={"calibration": {"algorithm": "guess"}})


def test_bad_calibration_data_is_named(calibrate, pictures):
    for data, message in [
        (iter([]), "no batch"),
        ([(pictures, np.zeros(16))], "batch 1 is a tuple"),
        ([pictures, pictures.astype(np.uint8)], "calibration batch 2: input 'image': it holds uint8"),
    ]:
        with pytest.raises(tensorkiln.Error, match=message):
            calibrate(data)
