"""External data, files that are no model, and the report on a model that cannot be imported."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

ADD = "(float[3] x) => (float[3] y) { y = Add(x, w) }"
X = np.float32([1, 2, 3])


def edit(path, change):
    model = onnx.load(path)
    change(model)
    Path(path).write_bytes(model.SerializeToString())
    return path


def keep_outside(path, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return edit(path, lambda model: model.graph.initializer.append(tensor))


def test_external_data_through_links_and_at_an_odd_offset(kiln, model):
    for folder in ("blobs", "snapshot/poids é"):
        os.makedirs(folder)
    Path("blobs/data").write_bytes(b"x" + X.tobytes())
    os.rename(keep_outside(model(ADD), location="poids é/w.bin", offset=1, length=12), "blobs/model")
    os.symlink("../blobs/model", "snapshot/model.onnx")
    os.symlink("../../blobs/data", "snapshot/poids é/w.bin")
    np.testing.assert_array_equal(kiln.run("snapshot/model.onnx", x=X)["y"], 2 * X)


def test_external_data_past_four_gigabytes(kiln, model):
    with open("w.bin", "wb") as sparse:
        sparse.seek(2**32 + 16)
        sparse.write(X.tobytes())
    path = keep_outside(model(ADD), location="w.bin", offset=2**32 + 16)
    np.testing.assert_array_equal(kiln.run(path, x=X)["y"], 2 * X)


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "../w.bin"}, "inside the model's folder"),
        ({"location": "a/../../w.bin"}, "inside the model's folder"),
        ({"location": "{here}/w.bin"}, "inside the model's folder"),
        ({"location": "absent.bin"}, "cannot open 'absent.bin'"),
        ({"location": "pointer.bin"}, "Git LFS pointer"),
        ({"location": "w.bin", "offset": 4}, "has only 12"),
        ({"location": "w.bin", "offset": -4}, "instead of a number"),
        ({"location": "w.bin", "length": 8}, "takes 12 bytes, but there are 8"),
    ],
)
def test_bad_external_data(kiln, model, tmp_path, entries, words):
    Path("w.bin").write_bytes(X.tobytes())
    Path("pointer.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    path = keep_outside(model(ADD), **{key: str(value).format(here=tmp_path) for key, value in entries.items()})
    assert words in kiln.error("inspect", path)


@pytest.mark.parametrize("element", ["FLOAT", "FLOAT16", "DOUBLE", "INT8", "UINT8", "INT32", "INT64", "BOOL"])
def test_tensors_in_typed_fields(kiln, model, element):
    number = getattr(TensorProto, element)
    values = np.array([1, 0, -100]).astype(helper.tensor_dtype_to_np_dtype(number))
    path = model(f"(float[3] x) => ({element.lower()}[3] y) {{ y = Identity(w) }}")
    edit(path, lambda model: model.graph.initializer.append(helper.make_tensor("w", number, [3], values)))
    np.testing.assert_array_equal(kiln.run(path, x=X)["y"], values, strict=True)


def checkpoint():
    with zipfile.ZipFile("checkpoint", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return Path("checkpoint").read_bytes()


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (lambda: b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "a Git LFS pointer"),
        (lambda: b"ptrt" + bytes(60), "a TensorRT engine"),
        (lambda: b"ftrt" + bytes(60), "a TensorRT engine"),
        (lambda: b'\x0b\0\0\0{"task": 1}ftrt' + bytes(60), "a TensorRT engine"),
        (checkpoint, "a PyTorch checkpoint"),
        (lambda: pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "a PyTorch checkpoint"),
        (lambda: b'\x20\0\0\0\0\0\0\0{"w": {"dtype": "F32"}}', "a safetensors file"),
        (lambda: b"<!DOCTYPE html><html>", "a web page"),
        (lambda: b"", "is empty"),
        (lambda: b"some text", "is not an ONNX model"),
    ],
)
def test_other_files_are_named_for_what_they_are(kiln, contents, words):
    Path("model.onnx").write_bytes(contents())
    assert words in kiln.error("build", "model.onnx", "-o", "model.plan")


def test_a_model_that_is_cut_short(kiln, model):
    path = Path(model(ADD, w=X))
    path.write_bytes(path.read_bytes()[:40])
    assert "damaged or cut short" in kiln.error("inspect", path)


@pytest.mark.parametrize("name", ["model.textproto", "model.json", "model.onnx", "model.prototxt"])
@pytest.mark.parametrize(("form", "start"), [("textproto", "# notes\n"), ("json", "")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_model_saved_as_text(kiln, model, name, form, start, encoding):
    nodes = 's = Add(x, w) r = LeakyRelu<alpha = 0.5>(s) y = Pad<mode = "edge">(r, pads)'
    onnx.save(onnx.load(model(f"(float[3] x) => (float[] y) {{ {nodes} }}", w=-2 * X, pads=[1, 0])), name, form)
    Path(name).write_text(start + Path(name).read_text(), encoding, newline="\r\n")
    assert kiln.run(name, x=X)["y"].tolist() == [-0.5, -0.5, -1, -1.5]
    Path(name).write_bytes(Path(name).read_bytes()[:150])
    assert "is not an ONNX model in " in kiln.error("inspect", name)


def test_external_data_of_a_model_saved_as_text(kiln, model):
    Path("w.bin").write_bytes(X.tobytes())
    outside = onnx.load(keep_outside(model(ADD), location="w.bin"), load_external_data=False)
    Path("model.textproto").write_text(str(outside))
    np.testing.assert_array_equal(kiln.run("model.textproto", x=X)["y"], 2 * X)


def test_onnx_s_own_syntax_is_named(kiln, model):
    Path("model.onnxtxt").write_text(onnx.printer.to_text(onnx.load(model(ADD, w=X))))
    assert "ONNX's textual syntax" in kiln.error("inspect", "model.onnxtxt")


def test_one_report_has_every_unsupported_node(kiln, model):
    path = model(
        """(float[1, 1, 4, 4] x, bool c) => (float[] y) {
            [first] a = example.Mystery(x)
            [second] b = DepthToSpace<blocksize = 1, mode = "diagonal">(a)
            [third] d = Relu<slope = 1.0>(b)
            [fourth] e = Cast<to = 14>(d)
            y = If(c) <then_branch = t () => (float[] p) { [fifth] p = StringNormalizer(e) },
                       else_branch = f () => (float[] q) { q = Neg(e) }> }"""
    )
    lines = kiln.error("build", path, "-o", "model.plan").strip().splitlines()
    assert "5 nodes" in lines[0]
    expected = [
        ["'first' (example.Mystery, opset 1)", "plugin can supply it as the op 'example.Mystery'"],
        ["'second' (DepthToSpace, opset 18)", "attribute 'mode' is 'diagonal'"],
        ["'third' (Relu, opset 18)", "attribute 'slope'"],
        ["'fourth' (Cast, opset 18)", "attribute 'to'", "complex64"],
        ["'fifth' (StringNormalizer, opset 18)", "'ai.onnx.StringNormalizer'"],
    ]
    for line, parts in zip(lines[1:], expected, strict=True):
        assert all(part in line for part in parts), line


def test_the_report_is_grouped_by_operator(kiln, model):
    nodes = " ".join(f"a{n} = example.Odd(x{n}) x{n + 1} = example.Even(a{n})" for n in range(40))
    lines = kiln.error("inspect", model(f"(float[2] x0) => (float[] x40) {{ {nodes} }}")).strip().splitlines()
    assert len(lines) == 3 and "80 nodes" in lines[0]
    assert "40 nodes (example.Odd), such as 'a0', 'a1', 'a2': Kiln has no rule" in lines[1]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(kiln, model, indices):
    def save(places):
        parts = onnx.numpy_helper.from_array(X[1:], "w"), onnx.numpy_helper.from_array(places)
        return edit(model(ADD), lambda m: m.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3])))

    assert kiln.run(save(np.int64(indices)), x=X)["y"].tolist() == [[1, 4, 3], [1, 2, 6]]
    assert "outside the shape" in kiln.error("inspect", save(np.int64(indices) + 1))


def test_an_initializer_that_is_an_input_takes_a_given_value(kiln, model):
    path = model("(float[3] x, float[3] w) => (float[3] y) { y = Add(x, w) }", w=X)
    np.testing.assert_array_equal(kiln.run(path, x=X)["y"], 2 * X)
    np.testing.assert_array_equal(kiln.run(path, x=X, w=3 * X)["y"], 4 * X)
    kiln("build", path, "-o", "model.plan", "--shape", "w=3")
    np.testing.assert_array_equal(kiln.run("model.plan", x=X, w=3 * X)["y"], 4 * X)


def doubling_functions(count):
    header = '<domain: "example", opset_import: ["": 18, "example": 1]>'
    calls = [f"{header} F{n} (x) => (y) {{ a = example.F{n + 1}(x) y = example.F{n + 1}(a) }}" for n in range(count)]
    return "(float[3] x) => (float[3] y) { y = example.F0(x) }" + " ".join(calls)


@pytest.mark.parametrize(
    ("text", "opset", "words"),
    [
        ("(float[3] x) => (float[] y) { y = Neg(x) }", 6, "reads 7 to 29"),
        ("(float[3] x) => (float[] y) { y = Neg(x) }", 30, "reads 7 to 29"),
        ("(float[3] x) => (float[] y) { a = Neg(y) y = Add(a, x) }", 18, "cycle"),
        ("(float[3] x) => (float[] y) { y = Neg(x) y = Abs(x) }", 18, "'y' is written twice"),
        ("(float[3] x) => (float[] y) { [sum] y = Add(x, nothing) }", 18, "no tensor 'nothing'"),
        ("(float[3] x, float[2] z) => (float[] y) { [sum] y = Add(x, z) }", 18, "'sum' (Add, opset 18)"),
        ("(string[3] x) => (string[] y) { y = Identity(x) }", 18, "input 'x' is of type string"),
        ("(float[] x) => (float[] y) { y = Neg(x) }", 18, "which shape its input 'x' has"),
        (doubling_functions(40), 18, "more than 250000 nodes"),
        (doubling_functions(1).replace("F1", "F0"), 18, "call themselves"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_invalid_models_name_their_fault(kiln, model, text, opset, words):
    assert words in kiln.error("build", model(text, opset), "-o", "model.plan")


def test_nodes_may_come_in_any_order(kiln, model):
    path = model("(float[3] x) => (float[] y) { y = Sub(a, x) a = Mul(x, x) }")
    np.testing.assert_array_equal(kiln.run(path, x=X)["y"], X * X - X)
