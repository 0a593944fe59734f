"""What 8-bit engines are made of, and what they compute."""

import numpy as np
import onnx.reference
import pytest
from small_networks import (
    CPU_INT8,
    INT8,
    calibrate_on,
    dense,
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
    return ["--backend", request.param, "--set=cpu.emulate-fp8=true"]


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
    # Only the projection, which has no ReLU, is signed. The CPU keeps it with a zero point.
    projected = "int8" if "cuda" in device else "uint8"
    inputs = [["uint8"], ["uint8"], ["uint8", projected], ["uint8", "uint8"]]
    assert sorted(types_of(step["inputs"]) for step in convolutions) == inputs
    assert sorted(types_of(step["outputs"]) for step in convolutions[:-1]) == [[projected], ["uint8"], ["uint8"]]
    (stem,) = (step for step in steps if step["op"] in ("conv", "fusedConv"))
    assert "fewer than 8 input channels" in stem["reason"]
    total = 16 * 16 * 32 * 27 + 8 * 8 * 32 * 32 * 28 + 32 * 16
    share = kiln.json("inspect", "model.plan")["profiles"][0]["eight_bit_share"]
    # On a GPU, the classifier is too small to pay for rounding the mean before it.
    assert share == pytest.approx(1 - (16 * 16 * 32 * 27 + (32 * 16 if "cuda" in device else 0)) / total)


def test_sums_are_exact_at_the_ends_of_the_range(kiln, device):
    x = np.array([[127] * 64, [-127] * 64, [127, -127] * 32, [1] * 64], "f4")
    w = np.array([[127] * 64, [-127] * 64, [127, -127] * 32, [127, 1] * 32] * 4, "f4").T
    model = save("(float[n, 64] x) => (float[n, 16] y) { y = MatMul(x, w) }", w=w)
    for given in (x, abs(x)):
        y, steps = build_and_run(kiln, model, given, *INT8, *device, "--calibrator=minmax", *calibrate_on(x=x))
        assert "quantizedMatmul" in [step["op"] for step in steps]
        np.testing.assert_array_equal(y, given @ w)


def test_what_follows_a_relu_has_255_steps(kiln, device):
    x = np.resize(np.arange(-1, 256, dtype="f4"), (5, 64))
    w = np.array([[127] * 64, [-127] * 64, [127, -127] * 32, [127, 1] * 32] * 4, "f4").T
    model = save("(float[n, 64] x) => (float[n, 16] y) { r = Relu(x)  y = MatMul(r, w) }", w=w)
    y, _ = build_and_run(kiln, model, x, *INT8, *device, "--calibrator=minmax", *calibrate_on(x=x))
    np.testing.assert_array_equal(y, np.maximum(x, 0) @ w)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ("t = Clip(x, zero, six)", "uint8"),
        ("t = Clip(x, minus, six)", "int8"),
        ("t = LeakyRelu(x)", "int8"),
        ("t = Min(r, minus)", "int8"),
        ("t = Add(r, minus)", "int8"),
        ("t = Mul(r, signs)", "int8"),
        ("s = Sigmoid(x)  t = Mul(r, s)", "uint8"),
        ("s = Tanh(x)  t = Mul(r, s)", "int8"),
        ("a = AveragePool<kernel_shape=[2,2]>(r)  t = Concat<axis=2>(a, a)", "uint8"),
        ("t = Concat<axis=2>(r, x)", "int8"),
        ("t = Pad(r, pads, minus)", "int8"),
        ('t = Resize<mode="linear">(r, , scales)', "uint8"),
        ('t = Resize<mode="cubic">(r, , scales)', "int8"),
    ],
)
def test_only_what_cannot_be_negative_is_unsigned(kiln, nodes, expected):
    model = save(
        f"(float[1, 16, 4, 4] x) => (float[1, 16, h, v] y) {{ r = Relu(x)  {nodes}  y = Conv(t, w) }}",
        **{name: np.float32(number) for name, number in dict(zero=0, six=6, minus=-1).items()},
        w=normal(16, 16, 1, 1),
        signs=np.float32([1, 1, 1, -1]),
        pads=np.array([0, 0, 1, 1] * 2),
        scales=np.float32([1, 1, 2, 2]),
    )
    # These samples give no hint of a sign.
    engine = kiln.json("inspect", model, *INT8, "--backend=cpu", *calibrate_on(x=abs(normal(2, 16, 4, 4))))
    (product,) = (step for step in engine["profiles"][0]["steps"] if "onv" in step["op"] and step["op"] != "convert")
    assert types_of(product["inputs"]) == [expected]


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.parametrize(
    ("nodes", "shape", "weights"),
    [
        ("Conv(x, w, b)", (32, 2, 2), (16, 32, 2, 2)),
        ("Conv<pads=[1,3,1,3], dilations=[1,3]>(x, w, b)", (32, 1, 3), (16, 32, 3, 3)),
        ("MatMul(x, w)", (32,), (32, 16)),
    ],
    ids=["conv", "mostly_padding", "matmul"],
)
def test_the_bias_takes_out_the_mean_error_of_the_weights(kiln, device, precision, nodes, shape, weights):
    lengths = ", ".join("klm"[: len(shape)])
    model = save(
        f"(float{[64, *shape]} x) => (float[64, {lengths}] y) {{ y = {nodes} }}", w=normal(*weights), b=normal(16)
    )
    # Whole numbers up to 16 and the range are exact in both types, which leaves only the weights' error.
    means = np.resize([12, -9, 0, 7, -12], 32).reshape(-1, *[1] * (len(weights) - 2))
    x = (means + np.random.default_rng(1).integers(-2, 3, (64, *shape))).astype("f4")
    x[0].flat[0] = 127 if precision == "int8" else 448
    flags = ["--precision", precision, "--effort=0", *device, "--calibrator=minmax", "--calibration-cache=ranges.cache"]

    def error(*more):
        return relative_error(build_and_run(kiln, model, x, *flags, *more)[0][1:], reference(model, x)[1:])

    corrected = error(*calibrate_on(x=x))
    assert corrected < 0.4 * error("--set=calibration.correct-bias=false")
    assert error() == corrected


@pytest.mark.parametrize(("precision", "tolerance"), [("int8", 0.015), ("fp8", 0.04)])
def test_a_transformer_layer(kiln, device, precision, tolerance):
    model, x = encoder_layer(), normal(4, 16, 64, seed=9)
    flags = ["--precision", precision, "--effort=0", *device, *calibrate_on(x=normal(32, 16, 64))]
    y, _ = build_and_run(kiln, model, x, *flags)
    assert tolerance / 10 < relative_error(y, reference(model, x)) < tolerance


def test_float8_is_made_inside_the_norm_the_attention_and_the_activation(kiln):
    kiln.skip_unless_built("cuda")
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


@pytest.mark.parametrize(
    ("first", "has_data_again"),
    [(["--precision=fp8"], False), (["--precision=int8", "--set=disable-rewrites=smooth-quant"], True)],
)
def test_the_cache_of_a_build_that_did_not_smooth_does_not_stop_the_next(kiln, first, has_data_again):
    sizes = np.where(np.arange(64) % 32 == 0, 300, 1).astype("f4")
    model = save("(float[n, 8, 64] x) => (float[n, 8, 32] y) { y = MatMul(x, w) }", w=normal(64, 32) / sizes[:, None])
    x, data = normal(4, 8, 64, seed=9) * sizes, calibrate_on(x=normal(64, 8, 64) * sizes)
    flags = ["--backend=cpu", "--set=cpu.emulate-fp8=true", "--calibrator=minmax", "--calibration-cache=ranges.cache"]
    build_and_run(kiln, model, x, *flags, *data, *first)
    y, _ = build_and_run(kiln, model, x, *flags, *INT8, *(data if has_data_again else []))
    assert relative_error(y, reference(model, x)) < 0.03


@pytest.mark.parametrize("strength", ["1.5", "-0.1", "nan", "0,5"])
def test_a_wrong_smoothing_is_named_even_where_no_channel_needs_it(kiln, strength):
    flags = [*CPU_INT8, *calibrate_on(x=normal(4, 16)), f"--set=calibration.smoothing={strength}"]
    message = kiln.error("inspect", dense(), *flags)
    assert "calibration.smoothing" in message and f"'{strength}'" in message


def test_max_error_keeps_just_the_harmful_layer_in_float(kiln, device):
    sizes = np.where(np.arange(32) == 0, 300, 1).astype("f4")
    model = save(
        "(float[n, 32] x) => (float[n, 32] y) { a = MatMul(x, w1)  b = MatMul(a, w2)  y = MatMul(b, w3) }",
        w1=normal(32, 32, seed=1, scale=0.2) * sizes,
        w2=normal(32, 32, seed=2, scale=0.2) / sizes[:, None],
        w3=normal(32, 32, seed=3, scale=0.2),
    )
    x = normal(40, 32)
    flags = [*INT8, *device, "--set=calibration.all-layers=true", *calibrate_on(x=x)]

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


def test_max_error_finds_one_harmful_layer_among_more_than_it_measures(kiln):
    count, harmful = 100, 61
    turn = np.linalg.qr(normal(16, 16))[0]
    sizes = np.where(np.arange(16) == 0, 300, 1).astype("f4")
    weights = {f"w{n}": np.roll(turn, n, 0) for n in range(count)}
    weights[f"w{harmful - 1}"] *= sizes
    weights[f"w{harmful}"] /= sizes[:, None]
    nodes = " ".join(f"t{n + 1} = MatMul(r{n}, w{n})  r{n + 1} = Sin(t{n + 1})" for n in range(count))
    # The sines keep the matmuls from merging, and the harmful tensor has none.
    nodes = nodes.replace(f"Sin(t{harmful})", f"Abs(t{harmful})").replace("r0", "x").replace(f"r{count}", "y")
    model = save(f"(float[n, 16] x) => (float[n, 16] y) {{ {nodes} }}", **weights)
    flags = [*CPU_INT8, "--set=calibration.all-layers=true", "--max-error=0.2", *calibrate_on(x=normal(16, 16))]
    _, steps = build_and_run(kiln, model, normal(16, 16), *flags)
    assert [step["name"].split("/")[0] for step in steps if step["op"] == "matmul"] == [f"t{harmful + 1}_layer"]


def test_samples_that_did_not_rank_the_layers_must_meet_max_error_by_themselves(kiln):
    # The last samples are too small to count in the error of all.
    x = np.concatenate([normal(16, 16), normal(16, 16, seed=1, scale=0.05)])
    for samples, op in ((x[:16], "quantizedMatmul"), (x, "matmul")):
        _, steps = build_and_run(kiln, dense(), x[:16], *CPU_INT8, "--max-error=0.05", *calibrate_on(x=samples))
        assert op in [step["op"] for step in steps]


@pytest.mark.parametrize("between", ["p = Identity(r)", "p = MaxPool<kernel_shape=[2,2]>(r)"], ids=["relu", "pool"])
def test_small_channels_between_convolutions_get_finer_steps(kiln, device, between):
    sizes = np.where(np.arange(32) == 0, 12, 1).astype("f4")
    model = save(
        f"""(float[n, 3, 28, 28] x) => (float[n, 16, h, w] y) {{
            c = Conv(x, w1)  r = Relu(c)  {between}  a = Conv(p, w2)  b = Conv(p, w3)  y = Mul(a, b)
        }}""",
        w1=normal(32, 3, 3, 3, seed=1) * sizes[:, None, None, None],
        **{f"w{n}": normal(16, 32, 3, 3, seed=n, scale=0.01) / sizes[:, None, None] for n in (2, 3)},
    )
    x = normal(2, 3, 28, 28, seed=9)
    flags = [*INT8, *device, "--set=calibration.all-layers=true", "--calibration-cache=ranges.cache"]

    def outcome(*more):
        y, steps = build_and_run(kiln, model, x, *flags, *more)
        return relative_error(y, reference(model, x)), [(step["op"], types_of(step["outputs"])) for step in steps]

    plain_error, plain_steps = outcome("--set=calibration.equalize=false", *calibrate_on(x=normal(32, 3, 28, 28)))
    error, steps = outcome()
    assert error < 0.6 * plain_error and steps == plain_steps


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
