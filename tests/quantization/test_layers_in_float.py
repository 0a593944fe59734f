"""Layers that could run in 8 bits stay in float where that is faster, or where too little of their input is left."""

import numpy as np
import onnx.reference
import pytest
from small_networks import CPU_INT8, INT8, calibrate_on, normal, relative_error, residual_network, save, steps_of


def convolution(inputs, outputs, side):
    graph = f"(float[1, {inputs}, {side}, {side}] x) => (float[1, {outputs}, {side}, {side}] y) {{ y = Conv(x, w) }}"
    return save(graph, w=normal(outputs, inputs, 1, 1, seed=1))


def build(kiln, model, *flags):
    kiln("build", model, "-o", "model.plan", *CPU_INT8, *flags)
    (step,) = (step for step in steps_of(kiln, "model.plan") if step["op"] in ("conv", "quantizedConv"))
    return step


@pytest.mark.parametrize(("outputs", "op"), [(8, "conv"), (256, "quantizedConv")])
def test_a_product_must_save_more_than_its_conversion_costs(kiln, outputs, op):
    step = build(kiln, convolution(256, outputs, 16), *calibrate_on(x=normal(2, 256, 16, 16)))
    assert step["op"] == op
    assert op != "conv" or "faster, with the conversions counted" in step["reason"]


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.parametrize(
    ("before", "batch", "op"),
    [
        ("Relu(x)", 1, "quantizedConv"),
        ("AveragePool<kernel_shape=[2,2]>(x)", 1, "conv"),
        ("AveragePool<kernel_shape=[2,2]>(x)", 256, "quantizedConv"),
    ],
)
def test_on_a_gpu_a_product_must_pay_for_a_launch_that_only_rounds(kiln, precision, before, batch, op):
    kiln.skip_unless_built("cuda")
    graph = f"(float[n, 256, 8, 8] x) => (float[n, 256, h, v] y) {{ t = {before}  y = Conv(t, w) }}"
    common = [save(graph, w=normal(256, 256, 3, 3, seed=1)), "--calibration-cache=ranges.cache"]
    kiln("inspect", *common, *CPU_INT8, *calibrate_on(x=normal(2, 256, 8, 8)))
    flags = ["--backend=cuda", "--set=cuda.offline=sm_90", "--effort=0", f"--shape=x={batch}x256x8x8"]
    steps = kiln.json("inspect", *common, *flags, "--precision", precision)["profiles"][0]["steps"]
    (step,) = (step for step in steps if step["op"] in ("conv", "quantizedConv"))
    assert step["op"] == op and ("faster, with the conversions counted" in step["reason"]) == (op == "conv")


def test_a_fused_layer_keeps_its_reason(kiln):
    kiln.skip_unless_built("cuda")
    common = [residual_network(), "--shape=x=2x3x16x16", "--calibration-cache=ranges.cache"]
    kiln("inspect", *common, *CPU_INT8, *calibrate_on(x=normal(4, 3, 16, 16)))
    engine = kiln.json("inspect", *common, *INT8, "--backend=cuda", "--set=cuda.offline=sm_90")
    stem = engine["profiles"][0]["steps"][0]
    assert stem["op"] == "fusedConv" and "fewer than 8 input channels" in stem["reason"]


def test_an_input_whose_few_large_values_set_the_range_is_not_rounded(kiln):
    model, x = convolution(256, 64, 4), normal(8, 256, 4, 4, scale=0.1)
    x[0, 0, 0, 0] = 100
    expected = onnx.reference.ReferenceEvaluator(model).run(None, {"x": x[1:2]})[0]
    # The second build has only the cache.
    for data in (calibrate_on(x=x), []):
        step = build(kiln, model, "--calibration-cache=ranges.cache", *data)
        assert "rounding would add an error of" in step["reason"]
        assert relative_error(kiln.run("model.plan", x=x[1:2])["y"], expected) < 1e-5
    assert build(kiln, model, *calibrate_on(x=np.minimum(x, 1)))["op"] == "quantizedConv"
