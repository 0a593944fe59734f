"""Small files in place of those that a page takes its reader to have."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from caffe import test_caffe
from checkpoints import config_of, write_checkpoint
from manual import ROOT, SAMPLES
from PIL import Image
from uff import test_uff

PEERS = """
import json, pathlib, shutil, sys, numpy
for case in sys.argv[sys.argv.index("--export") + 2 :]:
    folder = pathlib.Path(sys.argv[sys.argv.index("--export") + 1], case.partition(":")[0])
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy("model.onnx", folder)
    numpy.savez(folder / "inputs.npz", image=numpy.ones((2, 3, 224, 224), "f4"))
    numpy.savez(folder / "expected.npz", peaks=numpy.full((2, 8, 1, 1), 3, "f4"))
    print(json.dumps({"case": case, "eager": 1.0}))
"""


def save_image_model(name, batch):
    model = onnx.parser.parse_model(f"""<ir_version: 8, opset_import: ["": 18]>
        graph (float[{batch}, 3, 224, 224] image) => (float[{batch}, 8, 1, 1] peaks) {{
            features = Conv<strides = [8, 8]>(image, weights)
            peaks = GlobalMaxPool(features)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((8, 3, 1, 1), "f4"), "weights"))
    onnx.save(model, name)


def for_benchmarks(kiln):
    save_image_model("model.onnx", "batch")
    Path("peers.py").write_text(PEERS)
    Path("docs").symlink_to(ROOT / "docs")
    Path("stand-ins").mkdir()
    Path("stand-ins/kiln").write_text(f'#!/bin/bash\nexec "{kiln.path}" "${{@/#cuda/cpu}}"\n')
    Path("stand-ins/kiln").chmod(0o755)


def for_command_line(kiln):
    save_image_model("classifier.onnx", 1)
    Image.radial_gradient("L").save("photo.jpg")


def for_cpp(kiln):
    Path("main.cpp").write_text(next(sample.code for sample in SAMPLES if sample.page == "cpp.md"))


def for_models(kiln):
    deploy, _, weights = test_caffe.save(test_caffe.INPUT + test_caffe.layer("Softmax", tops="prob"))
    Path(deploy).rename("deploy.prototxt")
    Path(weights).rename("net.caffemodel")
    test_uff.save("Activation", shape=test_caffe.X.shape, func="relu")
    np.savez("in.npz", image=np.zeros((1, 1, 20, 20)), x=test_caffe.X)


def for_quantization(kiln):
    save_image_model("resnet50.onnx", 1)
    Path("pictures").mkdir()
    Image.radial_gradient("L").save("pictures/spot.jpg")


def for_tensorrt(kiln):
    shutil.copy(ROOT / "tests/api/old_client.cpp", "app.cpp")


def for_tensorrt_10(kiln):
    Path("app.cpp").write_text("#include <NvInfer.h>\nint main() { return getInferLibMajorVersion() != 10; }")


BY_PAGE = {
    "README.md": for_tensorrt_10,
    "benchmarks.md": for_benchmarks,
    "command-line.md": for_command_line,
    "cpp.md": for_cpp,
    "generation.md": lambda kiln: write_checkpoint("my-model", config_of("llama")),
    "models.md": for_models,
    "quantization.md": for_quantization,
    "tensorrt-10.md": for_tensorrt_10,
    "tensorrt.md": for_tensorrt,
}
