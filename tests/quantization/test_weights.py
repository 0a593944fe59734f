"""--quantize-weights."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

RANDOM = np.random.default_rng(0)


def save_dense(weights, tokens="3"):
    depth, columns = weights.shape
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        graph (float[2, {tokens}, {depth}] x) => (float[2, {tokens}, {columns}] y) {{
            p = MatMul(x, w) q = Add(p, b) y = Relu(q) }}""")
    bias = np.linspace(-1, 1, columns, dtype=np.float32)
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [weights, bias], "wb"))
    onnx.save(model, "model.onnx")
    return bias


def rounded(weights, kind, group):
    groups = np.pad(weights.T, [(0, 0), (0, -len(weights) % 32)]).reshape(weights.shape[1], -1, group)
    low, high = np.minimum(groups.min(-1, keepdims=True), 0), np.maximum(groups.max(-1, keepdims=True), 0)
    if kind == "fp8":
        scales = np.maximum(-low, high) / 448 + np.float32(1e-30)
        levels = (groups / scales).astype(ml_dtypes.float8_e4m3fn).astype(np.float32)
    else:
        top = 15 if kind == "int4" else 255
        scales = high / top - low / top + np.float32(1e-30)
        zeros = np.rint(-low / scales)
        levels = np.clip(np.rint(groups / scales) + zeros, 0, top) - zeros
    return (levels * scales).reshape(len(groups), -1).T[: len(weights)]


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("kind", "depth", "group", "flags"),
    [
        ("int8", 70, 32, []),
        ("int8", 70, 96, ["--set=quantize.group=0"]),
        ("fp8", 256, 256, []),
        ("int4", 256, 128, []),
        ("int4", 192, 64, []),
        ("int4", 256, 32, ["--set=quantize.group=32"]),
    ],
)
def test_each_weight_takes_the_nearest_level(kiln, backend, kind, depth, group, flags):
    kiln.skip_without(backend)
    weights, x = (RANDOM.standard_normal(shape, np.float32) for shape in [(depth, 21), (2, 3, depth)])
    weights[:, 5] = 0
    bias = save_dense(weights)
    y = kiln.run("model.onnx", "--backend", backend, "--quantize-weights", kind, *flags, x=x)["y"]
    np.testing.assert_allclose(y, np.maximum(x @ rounded(weights, kind, group) + bias, 0), rtol=0, atol=1e-4)


@pytest.mark.parametrize(("kind", "bits"), [("int8", 8), ("fp8", 8), ("int4", 4)])
def test_the_plan_keeps_them_packed(kiln, kind, bits):
    save_dense(RANDOM.standard_normal((1024, 512), np.float32))
    kiln("build", "model.onnx", "-o", "model.plan", "--backend=cpu", "--quantize-weights", kind)
    assert Path("model.plan").stat().st_size < 1024 * 512 * (bits + 0.6) / 8
    assert [step["tactic"] for step in kiln.json("inspect", "model.plan")["profiles"][0]["steps"]] == ["cpu.linear"]


def test_refusals(kiln):
    def refusal(*settings):
        return kiln.error("inspect", "model.onnx", "--backend=cpu", *(f"--set=quantize.{one}" for one in settings))

    save_dense(np.full((32, 4), np.inf, np.float32))
    assert "cannot be rounded, as some are infinite or NaN" in refusal("weights=int4")
    assert "it must be int8, fp8 or int4" in refusal("weights=int3")
    assert "it must be a multiple of 32" in refusal("weights=int4", "group=48")
    assert "no plugin rounds weights by 'best'" in refusal("weights=int4", "rounding=best")


@pytest.mark.parametrize(("kind", "zeros"), [(ml_dtypes.int4, ""), (ml_dtypes.uint4, ", z"), (np.int8, ", z")])
def test_blocked_weights_stay_packed(kiln, kind, zeros):
    w, z = (RANDOM.integers(0, 256, (rows, 512), np.uint8).astype(kind) for rows in (576, 9))
    s, x = RANDOM.standard_normal((9, 512), np.float32) / 256, RANDOM.standard_normal((3, 576), np.float32)
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        graph (float[3, 576] x) => (float[] y) {{
        d = DequantizeLinear<axis = 0, block_size = 64>(w, s{zeros}) y = MatMul(x, d) }}""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, [w, s, z], "wsz"))
    onnx.save(model, path := "model.onnx")
    levels = w.astype(np.float64) - z.astype(np.float64).repeat(64, 0) * bool(zeros)
    np.testing.assert_allclose(kiln.run(path, "--backend=cpu", x=x)["y"], x @ (levels * s.repeat(64, 0)), atol=1e-4)
    (step,) = kiln.json("inspect", path, "--backend=cpu")["profiles"][0]["steps"]
    assert step["op"] == "linear" and step["inputs"][1]["shape"] == [512, 640 if kind is np.int8 else 352]
