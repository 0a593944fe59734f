"""ONNX models whose past and present are bound to one buffer."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorkiln

HEADS, WIDTH = 2, 16
GROUPED = """({0}[b, n, 128] x, {0}[b, 2, p, 16] k, {0}[b, 2, p, 16] v, int32[b] last, int32 total)
    => ({0}[] y, {0}[] keys, {0}[] values) {{
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {1}>
        (x, "", "", k, v, last, total, cos, sin) }}"""
CONCATENATED = """(float[a, p, 4] past, float[a, n, 4] new) => (float[] present, float[] sum) {
    present = Concat<axis = 1>(past, new)
    sum = ReduceSum(present) }"""
random = np.random.default_rng(0)


def floats(*shape):
    return random.standard_normal(shape).astype(np.float32)


def model_of(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1]> graph {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def grouped(attributes="do_rotary = 1", kind="float"):
    tables = {name: floats(40, WIDTH // 2).astype("f2" if kind == "float16" else "f4") for name in ("cos", "sin")}
    return model_of(GROUPED.format(kind, attributes), **tables)


def step_inputs(ends, count, total=None):
    lengths = {"last": np.int32(ends) - 1, "total": np.array(total or max(ends), np.int32)}
    return lengths | {"x": floats(len(ends), count, 128)}


@pytest.mark.parametrize("attributes", ["do_rotary = 1", "do_rotary = 1, local_window_size = 3, softcap = 2.0"])
@pytest.mark.parametrize("prompts", [[5], [2, 5, 4]])
def test_a_buffer_with_room_is_updated_in_place(attributes, prompts):
    model = grouped(attributes)
    engine, session = tensorkiln.build(model, backend="cpu"), onnxruntime.InferenceSession(model.SerializeToString())
    room, ends = 12, np.array(prompts)
    keys, values = np.full((2, len(prompts), HEADS, room, WIDTH), np.nan, np.float32)
    past = dict.fromkeys("kv", np.zeros_like(keys))
    for count in (5, 1, 1, 1, 1):
        inputs = step_inputs(ends, count)
        y, past["k"], past["v"] = session.run(None, inputs | past)
        actual = engine.run(inputs | {"k": keys, "v": values}, out={"keys": keys, "values": values})
        for sequence, end in enumerate(ends):
            np.testing.assert_allclose(actual["y"][sequence, :end], y[sequence, :end], atol=2e-5)
            np.testing.assert_allclose(keys[sequence, :, :end], past["k"][sequence, :, :end], atol=1e-5)
            np.testing.assert_array_equal(values[sequence, :, :end], past["v"][sequence, :, :end])
        # A present that was made anew would have zeros here.
        assert np.isnan(keys[:, :, max(ends) :]).all() and np.isnan(values[:, :, max(ends) :]).all()
        ends += 1


def test_one_context_takes_shared_and_separate_buffers_in_turn():
    model = grouped()
    engine, session = tensorkiln.build(model, backend="cpu"), onnxruntime.InferenceSession(model.SerializeToString())
    inputs = step_inputs([4, 6], 1) | {name: floats(2, HEADS, 8, WIDTH) for name in "kv"}
    y, keys, values = session.run(None, inputs)
    for shared in ["kv", "", "k", "v", "kv", ""]:
        given = {name: inputs[name].copy() for name in "kv"}
        out = {output: given[output[0]] for output in ("keys", "values") if output[0] in shared}
        actual = engine.run(inputs | given, out=out)
        np.testing.assert_allclose(actual["y"], y, atol=2e-5)
        for name, expected in {"keys": keys, "values": values}.items():
            if name in out:
                np.testing.assert_allclose(actual[name][1, :, :6], expected[1, :, :6], atol=1e-5)
                np.testing.assert_array_equal(actual[name][:, :, 6:], inputs[name[0]][:, :, 6:])
            else:
                np.testing.assert_allclose(actual[name], expected, atol=1e-5)
                np.testing.assert_array_equal(given[name[0]], inputs[name[0]])


def test_a_present_may_outgrow_its_past_in_one_buffer():
    model = grouped()
    engine, session = tensorkiln.build(model, backend="cpu"), onnxruntime.InferenceSession(model.SerializeToString())
    buffers = np.zeros((2, 2 * HEADS * 5 * WIDTH), np.float32)

    def views(length):
        return [buffer[: 2 * HEADS * length * WIDTH].reshape(2, HEADS, length, WIDTH) for buffer in buffers]

    for past, total in [(0, 3), (3, 4), (4, 5)]:
        inputs = step_inputs([total, total], total - past) | dict(zip("kv", views(past), strict=True))
        expected = session.run(None, inputs)
        actual = engine.run(inputs, out=dict(zip(("keys", "values"), views(total), strict=True)))
        for found, wanted in zip(actual.values(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, atol=2e-5)


@pytest.mark.parametrize("attributes", ["do_rotary = 1", "do_rotary = 1, softcap = 2.0"])
def test_a_float16_cache_is_updated_in_place(attributes):
    model = grouped(attributes, "float16")
    engine, session = tensorkiln.build(model, backend="cpu"), onnxruntime.InferenceSession(model.SerializeToString())
    inputs = step_inputs([6], 1) | {name: floats(1, HEADS, 8, WIDTH) for name in "kv"}
    inputs |= {name: inputs[name].astype(np.float16) for name in "xkv"}
    room = inputs["k"][:, :, 6:].copy()
    expected = session.run(None, inputs)
    actual = engine.run(inputs, out={"keys": inputs["k"], "values": inputs["v"]})
    for found, wanted in zip(actual.values(), expected, strict=True):
        np.testing.assert_allclose(found[..., :6, :], wanted[..., :6, :], atol=4e-3)
    np.testing.assert_array_equal(inputs["k"][:, :, 6:], room)


@pytest.mark.parametrize(("backend", "precision"), [("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "fp16")])
def test_tensors_on_the_device_are_updated_in_place(kiln, backend, precision):
    """Each step is repeated, with one buffer and with two, until a GPU replays it from a recording."""
    kiln.skip_without(backend)
    torch = pytest.importorskip("torch")
    kind, dtype, tolerance = ("float16", torch.half, 1e-2) if precision == "fp16" else ("float", torch.float, 2e-5)
    model = grouped(kind=kind)
    engine = tensorkiln.build(model, backend=backend, precision=precision)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    cache = {name: torch.full((2, HEADS, 40, WIDTH), np.nan, dtype=dtype, device=backend) for name in "kv"}
    one_buffer = {"keys": cache["k"], "values": cache["v"]}
    two_buffers = {name: torch.empty_like(tensor) for name, tensor in one_buffer.items()}
    for ends, count in [([20, 20], 20), ([21, 18], 1), ([22, 19], 1)]:
        inputs = step_inputs(ends, count)
        inputs["x"] = torch.from_numpy(inputs["x"]).to(dtype).numpy()
        expected = session.run(["y"], inputs | {name: past.nan_to_num().cpu().numpy() for name, past in cache.items()})
        for out in [two_buffers] * 5 + [one_buffer] * 5 + [two_buffers]:
            y = engine.run(inputs | cache, out=out)["y"]
            np.testing.assert_allclose(torch.as_tensor(y).cpu(), expected[0], atol=tolerance)
        assert cache["k"][:, :, 22:].isnan().all() and not two_buffers["keys"].isnan().any()


@pytest.mark.parametrize(("last", "total"), [(8, 8), (6, 6), (-2, 6)])
def test_a_sequence_that_does_not_fit_is_refused_and_spoils_no_other(last, total):
    engine = tensorkiln.build(grouped("do_rotary = 0"), backend="cpu")
    keys, values = floats(2, 2, HEADS, 8, WIDTH)
    before = keys.copy()
    inputs = step_inputs([last + 1, 3], 1, total) | {"k": keys, "v": values}
    with pytest.raises(tensorkiln.Error, match="past the end of the cache"):
        engine.run(inputs, out={"keys": keys, "values": values})
    np.testing.assert_array_equal(keys[1, :, :2], before[1, :, :2])


@pytest.mark.parametrize("heads", [1, 3])
def test_a_concat_grows_in_one_buffer(heads):
    engine = tensorkiln.build(model_of(CONCATENATED), backend="cpu")
    buffer, expected = np.zeros(heads * 6 * 4, np.float32), np.zeros((heads, 0, 4), np.float32)
    for count in (2, 1, 3):
        past, new = buffer[: expected.size].reshape(expected.shape), floats(heads, count, 4)
        expected = np.concatenate([expected, new], 1)
        present = buffer[: expected.size].reshape(expected.shape)
        total = engine.run({"past": past, "new": new}, out={"present": present})["sum"]
        np.testing.assert_array_equal(present, expected)
        np.testing.assert_allclose(total, expected.sum(), atol=1e-5)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_a_gpu_writes_the_presents_and_attends_to_them_where_they_lie(kiln, architecture):
    kiln.skip_unless_built("cuda")
    onnx.save(grouped(kind="float16"), "model.onnx")
    flags = ["--backend=cuda", f"--set=cuda.offline={architecture}", "--precision=fp16", "--effort=0"]
    steps = kiln.json("inspect", "model.onnx", *flags, "--values=total=1:20:40")["profiles"][0]["steps"]
    writes = [step for step in steps if step["tactic"] == "cuda.cacheWrite"]
    (attention,) = [step for step in steps if step["tactic"].startswith("cuda.attention")]
    assert len(writes) == 3 and all(step["inputs"][0]["buffer"] == step["outputs"][0]["buffer"] for step in writes)
    assert {each["buffer"] for each in attention["inputs"][1:3]} == {step["outputs"][0]["buffer"] for step in writes}
    assert not any(step["host"] for step in steps)
