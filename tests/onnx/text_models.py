import numpy as np
import onnx


def build_model(text, opset=18, **weights):
    """A model from ONNX's text form, with arrays as its initializers."""
    imports = f'"": {opset}, "com.microsoft": 1, "example": 1, "TRT": 1, "trt": 1, "mmdeploy": 1'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> graph {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in weights.items())
    return model
