"""Valid files for each fuzz target to start from: those that the readers' own tests use, and the golden files.

Usage: python tests/fuzz/seeds.py FOLDER
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / folder) for folder in ("", "caffe", "golden", "onnx", "uff")]

import test_caffe as caffe  # noqa: E402
import test_operators as operators  # noqa: E402
import test_shapes_and_control as shapes  # noqa: E402
import test_uff as uff  # noqa: E402
from checkpoints import safetensors_of  # noqa: E402
from recipes import RECIPES, Recipe, waves  # noqa: E402
from stored import saved_graph_in  # noqa: E402
from test_node_suite import by_name, plain_cases  # noqa: E402
from text_models import build_model  # noqa: E402
from wire import field  # noqa: E402

GOLDEN = TESTS / "golden/files"
#: Large files are slow to change and to read.
MAX_MODEL_BYTES = 3000


def pruned(model):
    """Without the initializers that no node reads."""
    read = {name for node in model.graph.node for name in node.input}
    kept = [tensor for tensor in model.graph.initializer if tensor.name in read]
    model.graph.ClearField("initializer")
    model.graph.initializer.extend(kept)
    return model


def node_suite():
    """Integer inputs become constants, as in real models, so that changes reach the lengths and axes in them."""
    for case in plain_cases():
        model = onnx.load_from_string(case.model.SerializeToString())
        for name, array in list(by_name(model.graph.input, case.data_sets[0][0]).items())[1:]:
            if array.nbytes <= 64:
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        if model.ByteSize() <= MAX_MODEL_BYTES:
            yield model


def onnx_seeds():
    def around(shape, nodes, opset=18, **weights):
        return pruned(build_model(f"(float{shape} x) => (float[] y) {{ {nodes} }}", opset, **weights))

    models = [
        *node_suite(),
        *(around("[2, 4, 5, 6]", nodes, opset) for opset, nodes in operators.OPSET_NODES),
        *(around("[2, 3, 8]", nodes, **operators.microsoft_weights(waves)) for nodes in operators.MICROSOFT_NODES),
        *(around("[1, 2, h, w]", nodes, opset, **shapes.CONSTANTS) for opset, nodes in shapes.SHAPE_NODES),
        build_model(shapes.BRANCHES, w=waves(2)),
        build_model(shapes.FUNCTIONS),
    ]
    recipes = [recipe for recipe in RECIPES.values() if isinstance(recipe, Recipe)]
    return [model.SerializeToString() for model in models] + [recipe.model() for recipe in recipes]


def caffe_file(text, **blobs):
    prototxt, _, weights = caffe.save(text, **blobs)
    return field(1, Path(prototxt).read_bytes()) + field(2, Path(weights).read_bytes())


def caffe_seeds():
    return [
        *(caffe_file(caffe.INPUT + caffe.layer(kind, settings), it=blobs) for kind, settings, blobs, _ in caffe.LAYERS),
        *(caffe_file(caffe.INPUT + net) for net in (caffe.BRANCHING_NET, caffe.PRIORS_NET)),
        *(caffe_file(caffe.detector(tops)) for tops in ("y", "y counts")),
        *(caffe_file(caffe.OLD_NET.encode(encoding), fc=[caffe.MATRIX]) for encoding in ("utf-8-sig", "utf-16")),
    ]


def uff_file(operation, *constants, **fields):
    return Path(uff.save(operation, *constants, **fields)).read_bytes()


def uff_seeds():
    return [uff_file(operation, *constants, **fields) for operation, constants, fields, _ in uff.OPERATIONS]


def plan_seeds():
    plans = [plan.read_bytes() for plan in sorted(GOLDEN.glob("*.plan"))]
    graph = saved_graph_in((GOLDEN / "api-batch.plan").read_bytes())
    # Only the TensorRT classes can open a plan with a V2 plugin.
    return [graph, *(plan for plan in plans if b"tensorrt.plugin" not in plan)]


def saved(save, *arguments, **arrays):
    file = io.BytesIO()
    save(file, *arguments, **arrays)
    return file.getvalue()


def npy_seeds():
    matrix = np.arange(6).reshape(2, 3)
    arrays = [matrix.astype(code) for code in ("f2", ">f4", "f8", "?", "i1", ">i2", "u4", "u8")]
    arrays += [np.asfortranarray(matrix), np.float32(1), np.zeros((0, 3))]
    return [saved(np.save, array) for array in arrays] + [saved(np.lib.format.write_array, matrix, (3, 0))]


def npz_seeds():
    return [saved(save, x=waves(2, 3), été=np.arange(3)) for save in (np.savez, np.savez_compressed)]


def safetensors_seeds():
    mixed = {"a": waves(2, 3), "été": waves(5).astype(np.float16), "none": waves(0, 4), "bytes": np.int8([1, 2, 3])}
    return [safetensors_of(mixed), safetensors_of({})]


SEEDS = {
    "caches": lambda: [cache.read_bytes() for cache in sorted(GOLDEN.glob("*.cache"))],
    "caffe": caffe_seeds,
    "npy": npy_seeds,
    "npz": npz_seeds,
    "onnx": onnx_seeds,
    "plan": plan_seeds,
    "safetensors": safetensors_seeds,
    "uff": uff_seeds,
}


def write_files(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / str(index) for index in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    return paths


if __name__ == "__main__":
    seeds = Path(sys.argv[1]).resolve()
    # The tests' helpers write into the working folder.
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        for target, make in SEEDS.items():
            write_files(seeds / target, make())
