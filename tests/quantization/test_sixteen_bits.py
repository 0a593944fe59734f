"""--max-error with FP16 and BF16."""

import numpy as np
import onnx
import pytest

RANDOM = np.random.default_rng(0)
DEVICES = {"cpu": ["--backend=cpu", "--set=emulate-16-bit=true"], "cuda": ["--backend=cuda"]}


@pytest.fixture(params=DEVICES)
def outcome(request, kiln):
    """The error on inputs that the build has not seen, and the types of the steps' results."""
    kiln.skip_without(request.param)

    def build(nodes, *flags, **weights):
        model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
            graph (float[n, 32] x) => (float[n, 32] y) {{
                p = MatMul(x, w0) q = Tanh(p) a = MatMul(q, w1) {nodes}
                e = MatMul(d, w2) f = Tanh(e) y = MatMul(f, w0) }}""")
        weights |= {f"w{number}": np.random.default_rng(number).standard_normal((32, 32)) / 6 for number in range(3)}
        model.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), name) for name, w in weights.items())
        onnx.save(model, "model.onnx")
        np.save("data.npy", RANDOM.standard_normal((40, 32), np.float32))
        device = DEVICES[request.param]
        kiln("build", "model.onnx", "-o", "model.plan", "--effort=0", "--calibration-data=data.npy", *device, *flags)
        x = RANDOM.standard_normal((50, 32), np.float32)
        actual, exact = kiln.run("model.plan", *device, x=x)["y"], kiln.run("model.onnx", "--backend=cpu", x=x)["y"]
        steps = kiln.json("inspect", "model.plan", *device)["profiles"][0]["steps"]
        types = {tensor["type"] for step in steps for tensor in step["outputs"]}
        return np.nan_to_num(np.linalg.norm(actual - exact) / np.linalg.norm(exact), nan=1), types

    return build


def test_tensors_that_overflow_are_kept(outcome):
    nodes = "b = Relu(a) c = MatMul(b, big) d = LayerNormalization(c, gains)"
    weights = {"big": RANDOM.uniform(-6e4, 6e4, (32, 32)), "gains": np.ones(32)}
    assert outcome(nodes, "--precision=fp16", **weights)[0] > 0.1
    error, types = outcome(nodes, "--precision=fp16", "--max-error=0.01", **weights)
    assert error < 0.01 and "float16" in types


@pytest.mark.parametrize(("precision", "offset", "name"), [("fp16", 2000, "float16"), ("bf16", 300, "bfloat16")])
def test_tensors_whose_digits_cancel_are_kept(outcome, precision, offset, name):
    nodes = "b = Add(a, offset) c = MatMul(b, turn) d = LayerNormalization(c, gains)"
    weights = {"offset": np.full(32, offset), "turn": np.eye(32)[::-1], "gains": np.ones(32)}
    assert outcome(nodes, f"--precision={precision}", **weights)[0] > 0.1
    error, types = outcome(nodes, f"--precision={precision}", "--max-error=0.02", **weights)
    assert error < 0.02 and name in types
    assert outcome(nodes, f"--precision={precision}", "--max-error=0", **weights)[1] == {"float32"}


def test_it_needs_data(kiln, adder):
    warnings = kiln("inspect", adder, *DEVICES["cpu"], "--precision=fp16", "--max-error=0.1").stderr
    assert "'max-error' has no effect without calibration data" in warnings
