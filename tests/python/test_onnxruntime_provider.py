"""Kiln inside ONNX Runtime, against ONNX Runtime alone."""

import json
import os
import runpy
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from gates import needs
from manual import ROOT

tensorkiln = pytest.importorskip("tensorkiln")
onnxruntime = pytest.importorskip("onnxruntime")

from tensorkiln.onnxruntime_provider import NAME, add_to  # noqa: E402

LOTS = np.random.default_rng(0)
SPLIT = """(float[n, 3] x) => (float[n, 3] y, float[n, 3] early) {
    early = Relu(x) a = Neg(early)
    s = ai.onnx.ml.Scaler<offset = [1.0, 2.0, 3.0], scale = [2.0, 3.0, 4.0]>(a)
    t = Tanh(s) y = Add(t, early) }"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture(params=["cpu", "cuda", "cuda tensors", "opencl tensors"])
def keywords(request, kiln, build_folder):
    """The example back end for OpenCL has memory of its own on any machine."""
    backend, *on_device = request.param.split()
    folder = build_folder / "subprojects/opencl"
    if backend == "cuda":
        kiln.skip_without(backend)
    if backend == "opencl" and not (folder / "opencl.so").exists():
        pytest.skip("the back end for OpenCL is not built")
    settings = {"plugin-dirs": folder} if backend == "opencl" else {}
    return {"backend": backend, "device_tensors": bool(on_device), "effort": 0, "settings": settings}


def model_of(graph):
    header = '<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 3, "com.microsoft": 1]> graph '
    return onnx.parser.parse_model(header + graph).SerializeToString()


def open_on_kiln(model, **keywords):
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    add_to(options, **keywords)
    return onnxruntime.InferenceSession(model, options)


def who_ran(session):
    """Kiln's pieces, and ONNX Runtime's nodes by their types."""
    events = [each for each in json.loads(Path(session.end_profiling()).read_text()) if each["cat"] == "Node"]
    nodes = {each["name"]: each["args"] for each in events}.values()
    names = [
        "kiln" if each["provider"] == NAME else each["op_name"] for each in nodes if "Memcpy" not in each["op_name"]
    ]
    return Counter(names)


def assert_same(session, model, **inputs):
    expected = onnxruntime.InferenceSession(model).run(None, inputs)
    for found, right in zip(session.run(None, inputs), expected, strict=True):
        if right.dtype.kind == "f":
            np.testing.assert_allclose(found, right, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, right, strict=True)


def floats(*shape):
    return LOTS.standard_normal(shape, np.float32)


def plans():
    return {plan: plan.stat().st_ino for plan in Path("kiln/plans").glob("*")}


def test_a_whole_model_runs_on_one_engine_for_any_batch(digits, pictures, keywords):
    session = open_on_kiln(digits, **keywords)
    for rows in (1, 16, 5):
        assert_same(session, digits, image=pictures[:rows])
    assert who_ran(session) == {"kiln": 1}


def test_a_node_that_kiln_lacks_splits_the_model_with_one_warning(keywords, capfd):
    session = open_on_kiln(model_of(SPLIT), **keywords)
    warnings = capfd.readouterr().err
    for rows in (2, 0, 7):
        assert_same(session, model_of(SPLIT), x=floats(rows, 3))
    assert who_ran(session) == {"kiln": 2, "Scaler": 1}
    assert warnings.count("kiln leaves to ONNX Runtime") == 1 and "1 Scaler" in warnings


@pytest.mark.parametrize(
    ("graph", "inputs", "runners"),
    [
        pytest.param(
            "(float[n] x) => (int64[1, m] y) { y = NonZero(x) }",
            {"x": np.float32([0, 2, 0, 3])},
            {"kiln": 1},
            id="a shape that depends on data",
        ),
        pytest.param(
            """(float[1, 3, 128] x, int32[1] last, int32 total) => (float[1, 3, 64] y) { y, keys, values =
                com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(x, "", "", "", "", last, total) }""",
            {"x": floats(1, 3, 128), "last": np.int32([2]), "total": np.array(3, np.int32)},
            {"kiln": 1},
            id="attributes that ONNX Runtime fills in",
        ),
        pytest.param(
            "(float[n] x, int64[2] s) => (float[a, b] y) { r = Reshape(x, s) y = Softmax(r) }",
            {"x": floats(6), "s": np.int64([-1, 3])},
            {"kiln": 1},
            id="an input that decides a shape",
        ),
        pytest.param(
            """(float[n] x, bool c, int64 k) => (float[n] y) <float[1] w = {3}> { o = Abs(x) y = If(c) <
                then_branch = a () => (float[n] p) { p = Loop(k, , x) <body = l (int64 i, bool g, float[n] v) =>
                    (bool h, float[n] u) <float[1] own = {2}> { h = Identity(g) m = Mul(v, own) u = Add(m, o) }> },
                else_branch = b () => (float[n] q) { q = Mul(x, w) }> }""",
            {"x": floats(4), "c": np.array(True), "k": np.array(3)},
            {"kiln": 1},
            id="subgraphs that read outer values",
        ),
        pytest.param(
            """(float[n] x) => (float[n] y) { s = Shape(x) c = ConstantOfShape<value = float[1] {7}>(s)
                l = LeakyRelu<alpha = 0.25>(x) m = Clip(l, , ) y = Add(c, m) }""",
            {"x": floats(5)},
            {"kiln": 1},
            id="attributes and absent inputs",
        ),
        pytest.param(
            "(float[n] x) => (string[n] y) { a = Abs(x) i = Cast<to = 7>(a) y = Cast<to = 8>(i) }",
            {"x": np.float32([-2, 3])},
            {"kiln": 1, "Cast": 1},
            id="strings",
        ),
        pytest.param(
            "(uint16[n] x) => (float[n] y) { f = Cast<to = 1>(x) y = Sqrt(f) }",
            {"x": np.uint16([4, 65535])},
            {"kiln": 1, "Cast": 1},
            id="an input of a type that Kiln lacks",
        ),
    ],
)
def test_kinds_of_graphs(graph, inputs, runners, keywords):
    session = open_on_kiln(model_of(graph), **keywords)
    assert_same(session, model_of(graph), **inputs)
    assert who_ran(session) == runners


def test_a_weight_that_is_also_an_input_can_be_replaced():
    model = model_of("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Mul(x, w) }")
    session = open_on_kiln(model)
    assert_same(session, model, x=floats(2))
    assert_same(session, model, x=floats(2), w=floats(2))


def test_external_data_and_functions(scattered_model):
    session = open_on_kiln(scattered_model[0])
    for condition, expected in ((True, [4, 6]), (False, [6, 7])):
        assert session.run(None, {"x": np.ones(2, "f"), "c": np.array(condition)})[0].tolist() == expected
    assert who_ran(session) == {"kiln": 1}


def test_shapes_that_the_model_does_not_declare_get_their_own_engines(keywords, capfd):
    model = model_of("(float[n] a, float[n] b) => (float[m] y) { y = Concat<axis = 0>(a, b) }")
    session = open_on_kiln(model, **keywords)
    for length in (2, 3, 4, 3):
        assert_same(session, model, a=floats(2), b=floats(length))
    assert capfd.readouterr().err.count("was not declared") == 1


def test_an_input_without_a_shape_gets_one_engine_for_each_rank():
    model = model_of("(float[] x) => (float[] y) { y = Softmax(x) }")
    session = open_on_kiln(model)
    for shape in ((2, 3), (4, 5), (6,), (1, 2, 3), (7,)):
        assert_same(session, model, x=floats(*shape))
    assert who_ran(session) == {"kiln": 1} and len(plans()) == 3


def test_a_bad_input_fails_its_run_alone():
    model = model_of(
        "(int64[n] i, float[m] x) => (float[n] y) <float[2] t = {1, 2}> { g = Gather(t, i) y = Add(g, x) }"
    )
    session = open_on_kiln(model)
    with pytest.raises(Exception, match="kiln: .*index 2 is out of range"):
        session.run(None, {"i": np.int64([2]), "x": floats(1)})
    with pytest.raises(Exception, match="do not broadcast"):
        session.run(None, {"i": np.int64([0, 1]), "x": floats(3)})
    assert_same(session, model, i=np.int64([1, 0]), x=floats(2))
    assert session.get_providers()[0] == NAME


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [({"precision": "fp7"}, "fp7"), ({"settings": {"output": "a"}}, "no meaning"), ({"backend": "x"}, "'x'")],
)
def test_a_wrong_setting_is_an_error(digits, keywords, cause):
    with pytest.raises(Exception, match=cause):
        open_on_kiln(digits, **keywords)


def test_stated_shapes_go_to_the_piece_that_has_the_input(capfd):
    session = open_on_kiln(model_of(SPLIT), shape={"x": (2, 3), "z": (1,)})
    assert "no input 'z'" in capfd.readouterr().err
    assert_same(session, model_of(SPLIT), x=floats(2, 3))
    assert "not declared" not in capfd.readouterr().err
    assert_same(session, model_of(SPLIT), x=floats(4, 3))
    assert "not declared" in capfd.readouterr().err


def test_plans_are_kept_by_model_and_settings():
    def model_with(weight):
        return model_of(f"(float[n] x) => (float[n] y) <float[1] w = {{{weight}}}> {{ y = Mul(x, w) }}")

    open_on_kiln(model_with(2))
    first = plans()
    assert_same(open_on_kiln(model_with(2)), model_with(2), x=floats(3))
    assert plans() == first and len(first) == 1
    assert_same(open_on_kiln(model_with(3)), model_with(3), x=floats(3))
    open_on_kiln(model_with(2), effort=0)
    assert len(plans()) == 3


def test_threads_share_a_session(keywords):
    session, plain = open_on_kiln(model_of(SPLIT), **keywords), onnxruntime.InferenceSession(model_of(SPLIT))
    inputs = [{"x": floats(1 + number % 9, 3)} for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        for each, found in zip(inputs, pool.map(lambda each: session.run(["y"], each), inputs), strict=True):
            np.testing.assert_allclose(found, plain.run(["y"], each), atol=1e-5)


def test_tensors_stay_on_the_device_from_one_run_to_the_next(keywords):
    if not keywords["device_tensors"]:
        pytest.skip("its tensors are on the host")
    session = open_on_kiln(model_of("(float[n] x) => (float[n] y) { y = Add(x, x) }"), **keywords)
    memory = onnxruntime.OrtDevice.make("gpu", 0, 0x10DE if keywords["backend"] == "cuda" else 0)
    value = onnxruntime.OrtValue.ortvalue_from_numpy(np.float32([1, 2]))
    for _ in range(3):
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding._iobinding.bind_output("y", memory._get_c_device())
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
        assert value.device_name() != "cpu"
    assert binding.copy_outputs_to_cpu()[0].tolist() == [8, 16]


def test_every_session_of_a_process(digits):
    script = f"""
import onnxruntime, tensorkiln.onnxruntime_provider
tensorkiln.onnxruntime_provider.add_to_every_session(effort=0)
print(onnxruntime.InferenceSession("{digits}", providers=["CPUExecutionProvider"]).get_providers()[0])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == NAME


@needs("KILN_TEST_DATA")
@pytest.mark.parametrize("name", ["basic_pitch_nmp", "ppocr_cls", "silero_vad", "ultraface_rfb320", "yunet_n_dynamic"])
def test_trained_models(name):
    agrees = runpy.run_path(ROOT / "tests/onnx/closeness.py")["agrees"]
    folder = Path(os.environ["KILN_TEST_DATA"], "cases/onnx", name)
    session, expected = open_on_kiln(folder / "model.onnx", effort=0), np.load(folder / "expected.npz")
    for output, found in zip(expected, session.run([*expected], dict(np.load(folder / "inputs.npz"))), strict=True):
        assert agrees(found, expected[output])
    assert who_ran(session) == {"kiln": 1}
