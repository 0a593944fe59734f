"""What 8-bit engines are made of, and what they compute."""

import numpy as np
import onnx.reference
import pytest
from small_networks import (
    INT8,
    calibrate_on,
    encoder_layer,
    normal,
    relative_error,
    residual_network,
    save,
    steps_of,
)


@pytest.fixture(params=["cpu", "cuda"])
def device(kiln, request):
    kiln.skip_without(request.param)
    return ["--backend", request.param]


def reference(model, x):
    return onnx.reference.ReferenceEvaluator(model).run(None, {"x": x})[0]


def build_and_run(kiln, model, x, *flags):
    kiln("build", model, "-o", "model.plan", f"--shape=x={'x'.join(map(str, x.shape))}", *flags)
    return kiln.run("model.plan", x=x)["y"], steps_of(kiln, "model.plan")


def types_of(tensors):
    return [tensor["type"] for tensor in tensors if not tensor["constant"]]


def test_tensors_stay_in_8_bits_from_convolution_to_convolution(kiln, device):
    model, x = residual_network(), normal(2, 3, 16, 16, seed=9)
    y, steps = build_and_run(kiln, model, x, *INT8, *device, *calibrate_on(x=normal(16, 3, 16, 16)))
    assert 0 < relative_error(y, reference(model, x)) < 0.02
    convolutions = [step for step in steps if step["op"] == "quantizedConv"]
    assert sorted(types_of(step["inputs"]) for step in convolutions) == [["int8"]] * 2 + [["int8", "int8"]] * 2
    assert [types_of(step["outputs"]) for step in convolutions[:-1]] == [["int8"]] * 3
    (stem,) = (step for step in steps if step["op"] == "conv")
    assert "fewer than 8 input channels" in stem["reason"]
    total = 16 * 16 * 32 * 27 + 8 * 8 * 32 * 32 * 28 + 32 * 16
    share = kiln.json("inspect", "model.plan")["profiles"][0]["eight_bit_share"]
    assert share == pytest.approx(1 - 16 * 16 * 32 * 27 / total)


def test_sums_are_exact_at_the_ends_of_the_range(kiln, device):
    x = np.array([[127] * 64, [-127] * 64, [127, -127] * 32, [1] * 64], "f4")
    w = np.array([[127] * 64, [-127] * 64, [127, -127] * 32, [127, 1] * 32] * 4, "f4").T
    model = save("(float[n, 64] x) => (float[n, 16] y) { y = MatMul(x, w) }", w=w)
    for given in (x, abs(x)):
        y, steps = build_and_run(kiln, model, given, *INT8, *device, "--calibrator=minmax", *calibrate_on(x=x))
        assert "quantizedMatmul" in [step["op"] for step in steps]
        np.testing.assert_array_equal(y, given @ w)


@pytest.mark.parametrize(("precision", "tolerance"), [("int8", 0.015), ("fp8", 0.04)])
def test_a_transformer_layer(kiln, device, precision, tolerance):
    model, x = encoder_layer(), normal(4, 16, 64, seed=9)
    flags = ["--precision", precision, "--effort=0", *device, *calibrate_on(x=normal(32, 16, 64))]
    y, _ = build_and_run(kiln, model, x, *flags)
    assert relative_error(y, reference(model, x)) < tolerance


def test_float8_is_made_inside_the_norm_the_attention_and_the_activation(kiln):
    if "cuda" not in [device["backend"] for device in kiln.json("plugins")["devices"]]:
        pytest.skip("built without CUDA")
    common = [encoder_layer(), "--shape=x=4x16x64", "--calibration-cache=ranges.cache"]
    kiln("inspect", *common, *INT8, "--backend=cpu", *calibrate_on(x=normal(4, 16, 64)))
    engine = kiln.json("inspect", *common, "--precision=fp8", "--backend=cuda", "--set=cuda.offline=sm_90")
    assert [(step["op"], types_of(step["outputs"])) for step in engine["profiles"][0]["steps"]] == [
        ("normalize", ["float16", "float8"]),
        ("quantizedMatmul", ["float16"]),
        ("attention", ["float8"]),
        ("quantizedMatmul", ["float16"]),
        ("normalize", ["float16", "float8"]),
        ("quantizedMatmul", ["float8"]),
        ("quantizedMatmul", ["float32"]),
    ]


def test_smoothing_rescues_a_matmul_with_outlier_channels(kiln, device):
    sizes = np.where(np.arange(64) % 32 == 0, 300, 1).astype("f4")
    model = save("(float[n, 8, 64] x) => (float[n, 8, 32] y) { y = MatMul(x, w) }", w=normal(64, 32) / sizes[:, None])
    x = normal(4, 8, 64, seed=9) * sizes
    flags = [*INT8, *device, "--calibration-cache=ranges.cache"]
    smoothed, _ = build_and_run(kiln, model, x, *flags, *calibrate_on(x=normal(64, 8, 64) * sizes))
    assert relative_error(smoothed, reference(model, x)) < 0.03
    np.testing.assert_array_equal(build_and_run(kiln, model, x, *flags)[0], smoothed)
    plain, _ = build_and_run(kiln, model, x, *flags, "--set=disable-rewrites=smooth-quant")
    assert relative_error(plain, reference(model, x)) > 0.3


def test_max_error_keeps_just_the_harmful_layer_in_float(kiln, device):
    sizes = np.where(np.arange(32) == 0, 300, 1).astype("f4")
    model = save(
        "(float[n, 32] x) => (float[n, 32] y) { a = MatMul(x, w1)  b = MatMul(a, w2)  y = MatMul(b, w3) }",
        w1=normal(32, 32, seed=1, scale=0.2) * sizes,
        w2=normal(32, 32, seed=2, scale=0.2) / sizes[:, None],
        w3=normal(32, 32, seed=3, scale=0.2),
    )
    x = normal(40, 32)
    flags = [*INT8, *device, *calibrate_on(x=x)]

    def outcome(*limit):
        y, steps = build_and_run(kiln, model, x, *flags, *limit)
        # A step that is part of a layer has a number after its name.
        kept = {step["name"].split("/")[0]: step["reason"] for step in steps if step["op"] == "matmul"}
        return relative_error(y, reference(model, x)), kept

    assert outcome()[0] > 0.3
    assert outcome("--max-error=1")[1] == {}
    error, kept = outcome("--max-error=0.03")
    assert error < 0.03 and list(kept) == ["b_layer"]
    assert kept["b_layer"].startswith("in float, as max-error is 0.03 and it alone adds 0.")
    assert len(outcome("--max-error=0")[1]) == 3


def with_scales(op, shapes, activation, weights):
    """`op` between quantize and dequantize nodes. Scales are powers of two, so that every product is exact."""
    (x_type, x_zero), (w_type, w_zeros) = activation, weights
    limits = np.iinfo(w_type)
    axis = 1 if op == "MatMul" else 0
    channels = shapes[1][axis]
    return save(
        f"""(float{list(shapes[0])} x) => (float{list(shapes[2])} y) {{
            q = QuantizeLinear(x, xs, xz)  d = DequantizeLinear(q, xs, xz)
            w = DequantizeLinear<axis={axis}>(wq, ws, wz)
            product = {op}(d, w)  r = QuantizeLinear(product, ys, xz)  y = DequantizeLinear(r, ys, xz)
        }}""",
        xs=np.float32(2**-5),
        xz=x_type(x_zero),
        ys=np.float32(2**-2),
        wq=np.random.default_rng(1).integers(limits.min, limits.max, shapes[1], w_type, endpoint=True),
        ws=np.resize(np.float32([2**-7, 2**-8]), channels),
        wz=np.resize(np.array(w_zeros, w_type), channels),
    )


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        ("Conv<pads=[1,1,1,1]>", ((2, 16, 6, 6), (32, 16, 3, 3), (2, 32, 6, 6))),
        ("Conv<pads=[0,1,2,1], strides=[2,2]>", ((1, 3, 7, 7), (8, 3, 3, 3), (1, 8, 4, 4))),
        ("Conv<pads=[1,1,1,1], group=16>", ((1, 16, 5, 5), (16, 1, 3, 3), (1, 16, 5, 5))),
        ("MatMul", ((2, 5, 48), (48, 24), (2, 5, 24))),
    ],
    ids=["conv", "stem", "depthwise", "matmul"],
)
@pytest.mark.parametrize(
    ("activation", "weights"),
    [((np.int8, 0), (np.int8, [0])), ((np.uint8, 113), (np.uint8, [90, 128, 201])), ((np.int8, -20), (np.int8, [5]))],
    ids=["symmetric", "unsigned", "signed"],
)
def test_a_models_own_scales_fuse_and_give_its_exact_result(kiln, device, op, shapes, activation, weights):
    model, x = with_scales(op, shapes, activation, weights), normal(*shapes[0], scale=2)
    y, steps = build_and_run(kiln, model, x, *INT8, *device)
    np.testing.assert_array_equal(y, reference(model, x))
    if "group" not in op:
        assert not {"conv", "matmul", "quantize", "dequantize"} & {step["op"] for step in steps}
