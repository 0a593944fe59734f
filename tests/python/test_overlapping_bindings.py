"""An output that is bound over an input, on the CPU, where NumPy's memory is device memory."""

import numpy as np
import onnx
import pytest
import tensorkiln

SIDE = 8
#: Each has a first output that would spoil the input before the second is made.
FIRST_OUTPUTS = {
    "fixed": ("first = Transpose(x)", np.transpose),
    "sized by data": ("places = NonZero(x)  first = Cast<to = 1>(places)", lambda x: np.float32(np.nonzero(x))),
}


def model_with(nodes):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        graph (float[{SIDE}, {SIDE}] x) => (float[] first, float[] second) {{ {nodes}  second = Transpose(x) }}""")


def run_in_tensorrt(module, model, tensors):
    trt = pytest.importorskip(f"tensorkiln.{module}")
    logger = trt.Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    assert trt.OnnxParser(network, logger).parse(model.SerializeToString())
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    context = trt.Runtime(logger).deserialize_cuda_engine(plan).create_execution_context()
    for name, array in tensors.items():
        assert context.set_tensor_address(name, array.ctypes.data)
    assert context.execute_async_v3(0)


@pytest.mark.parametrize("shift", [0, 16])
@pytest.mark.parametrize("kind", FIRST_OUTPUTS)
@pytest.mark.parametrize("way", ["run", "tensorrt", "tensorrt10"])
def test_the_results_are_those_of_separate_buffers(monkeypatch, way, kind, shift):
    monkeypatch.setenv("KILN_BACKEND", "cpu")
    nodes, first_of = FIRST_OUTPUTS[kind]
    x = np.float32(np.arange(SIDE * SIDE).reshape(SIDE, SIDE) % 5)
    expected = {"first": first_of(x), "second": x.T}
    memory = np.zeros(4 * x.size, np.float32)
    given = memory[: x.size].reshape(x.shape)
    given[:] = x
    first = memory[shift : shift + expected["first"].size].reshape(expected["first"].shape)
    outputs = {"first": first, "second": np.empty_like(x)}
    if way == "run":
        tensorkiln.build(model_with(nodes)).run({"x": given}, out=outputs)
    else:
        run_in_tensorrt(way, model_with(nodes), outputs | {"x": given})
    for name, array in outputs.items():
        np.testing.assert_array_equal(array, expected[name], err_msg=name)
