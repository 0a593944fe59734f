"""Weights in blocks, as ONNX Runtime's quantizers write them, run packed and give what it gives."""

import numpy as np
import pytest

RANDOM = np.random.default_rng(0)


def weights_of_products(kiln, path):
    steps = kiln.json("inspect", path, "--backend=cpu", "--effort=0")["profiles"][0]["steps"]
    return [step["inputs"][1]["shape"] for step in steps if step["op"] == "linear"]


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
@pytest.mark.parametrize(("bits", "row_bytes"), [(2, 128), (4, 128), (8, 224)])
@pytest.mark.parametrize("rest", ["", ', zeros, "", bias', ", fractions", ', "", blocks'])
def test_matmul_n_bits(kiln, model, floats, matches_onnx_runtime, backend, bits, row_bytes, rest):
    kiln.skip_without(backend)
    if bits != 4 and ("fractions" in rest or "blocks" in rest):
        pytest.skip("ONNX Runtime has these for 4 bits alone")
    depth = 192 if "blocks" in rest else 150
    path = model(
        f"""(float[2, 3, {depth}] x) => (float[] y) {{
        y = com.microsoft.MatMulNBits<K = {depth}, N = 21, bits = {bits}, block_size = 64>(x, w, scales{rest}) }}""",
        w=RANDOM.integers(0, 256, (21, 3, 8 * bits), np.uint8), scales=floats(21, 3) / 2**bits / 4, bias=floats(21),
        zeros=RANDOM.integers(0, 256, (21, -(-3 * bits // 8)), np.uint8), fractions=floats(21, 3) * 5 + 8,
        blocks=RANDOM.permutation(192).astype(np.int32) // 64,
    )  # fmt: skip
    matches_onnx_runtime(path, None, backend, x=floats(2, 3, depth))
    assert weights_of_products(kiln, path) == [[21, row_bytes]]


def test_weights_of_the_wrong_size_are_refused(kiln, model, floats):
    node = "y = com.microsoft.MatMulNBits<K = 64, N = 2, bits = 4, block_size = 32>(x, w, scales)"
    path = model(f"(float[64] x) => (float[] y) {{ {node} }}", w=np.zeros((2, 2, 15), np.uint8), scales=floats(2, 2))
    assert "does not fit K, N, bits and block_size" in kiln.error("inspect", path)


@pytest.mark.parametrize("product", ["t = Transpose(d) y = MatMul(x, t)", "y = Gemm<transB = 1>(x, d)"])
def test_dequantized_rows(kiln, model, floats, matches_onnx_runtime, product):
    depth, blocks = 150, 3
    path = model(
        f"""(float[3, {depth}] x) => (float[] y) {{
        d = DequantizeLinear<axis = -1, block_size = 64>(w, s, z) {product} }}""",
        21, w=RANDOM.integers(-8, 8, (5, depth), np.int8), s=floats(5, blocks) / 16,
        z=RANDOM.integers(-8, 8, (5, blocks), np.int8),
    )  # fmt: skip
    matches_onnx_runtime(path, x=floats(3, depth))
    assert weights_of_products(kiln, path) == [[5, 128]]
