"""kiln run: tensors as users save them, and what comes back."""

import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from wire import field, packed

MATRIX = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 4


@pytest.fixture
def identity(save_model):
    def of(element="float", shape="[2, 3, 4]"):
        return save_model(f"({element}{shape} x) => ({element}{shape} y) {{ y = Identity(x) }}")

    return of


def test_trained_model_agrees_with_onnx_runtime(kiln, digits):
    image = np.random.default_rng(0).random((5, 1, 20, 20), np.float32)
    expected = onnxruntime.InferenceSession(digits).run(None, {"image": image})[0]
    np.testing.assert_allclose(kiln.run(digits, image=image)["probabilities"], expected, rtol=1e-4, atol=1e-7)


def test_outputs_are_shown(kiln, adder):
    np.savez("in.npz", a=[[1.0, 2, 3]], b=[[0.5, 0, -4]])
    done = kiln("run", adder, "--inputs", "in.npz")
    assert (done.stdout, done.stderr) == ("total  float32[1, 3]  1.5 2 -1\n", "")


@pytest.mark.parametrize(
    "array",
    [MATRIX, np.asfortranarray(MATRIX), MATRIX.astype(">f4"), MATRIX.astype("f8"), MATRIX.astype("f2")]
    + [np.asfortranarray(MATRIX.astype(">f8"))],
    ids=["plain", "fortran", "big-endian", "float64", "float16", "all at once"],
)
def test_npy_forms_give_the_same_values(kiln, identity, array):
    np.save("mes données=1.npy", array)
    np.testing.assert_array_equal(kiln.run(identity(), "--input", "x=mes données=1.npy")["y"], MATRIX, strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(kiln, identity, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, MATRIX, version)
    np.testing.assert_array_equal(kiln.run(identity(), "--input", "x.npy")["y"], MATRIX)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz_forms_give_the_same_values(kiln, identity, save):
    save("named.npz", x=MATRIX)
    save("unnamed.npz", MATRIX)
    for file in ("named.npz", "unnamed.npz"):
        np.testing.assert_array_equal(kiln.run(identity(), "--inputs", file)["y"], MATRIX)


@pytest.mark.parametrize("key", ["x", "arr_0"])
def test_what_else_an_archive_holds_is_passed_over(kiln, identity, key):
    others = {"names": ["a.jpg"], "notes": [{}], "when": np.datetime64("2020"), "table": np.zeros(2, "i4,f4")}
    np.savez("in.npz", **others, **{key: MATRIX})
    with zipfile.ZipFile("in.npz", "a") as archive:
        for name in ("__MACOSX/", f"__MACOSX/._{key}.npy", ".DS_Store", "README.txt"):
            archive.writestr(name, "" if name.endswith("/") else "\0\5\x16\7")
    warnings = kiln("run", identity(), "--inputs", "in.npz", "--outputs", "out.npz").stderr
    np.testing.assert_array_equal(np.load("out.npz")["y"], MATRIX)
    assert all(f"array '{name}'" in warnings for name in others) and "MACOSX" not in warnings
    kiln("build", identity(), "-o", "p.plan", "--precision", "int8", "--calibration-data", "in.npz")


def test_unreadable_array_that_is_needed_is_named(kiln, adder):
    np.savez("in.npz", a=np.ones((1, 3)), b=["text"])
    for words in (["run", "--inputs"], ["inspect", "--precision=int8", "--shape=a=1x3", "--calibration-data"]):
        assert "error: 'in.npz': array 'b': its element type" in kiln.error(*words, "in.npz", adder)


def test_misspelt_single_input_does_not_leave_the_archive_to_run(kiln, adder):
    np.savez("in.npz", a=np.ones((1, 3)), b=np.ones((1, 3)))
    np.save("b.npy", np.zeros((1, 3)))
    assert "no input 'B'" in kiln.error("run", adder, "--inputs", "in.npz", "--input", "B=b.npy")


def test_tensor_proto(kiln, identity):
    onnx.save_tensor(onnx.numpy_helper.from_array(MATRIX), "input_0.PB")
    np.testing.assert_array_equal(kiln.run(identity(), "--input", "x=input_0.PB")["y"], MATRIX)


def test_caffe_blob(kiln, identity):
    Path("MEAN.BINARYPROTO").write_bytes(field(7, field(1, packed(MATRIX.shape))) + field(5, MATRIX.tobytes()))
    np.testing.assert_array_equal(kiln.run(identity(), "--input", "MEAN.BINARYPROTO")["y"], MATRIX)


@pytest.mark.parametrize("saved", ["i1", "i2", ">i2", "i4", ">i8", "u1", "u2", "u4", ">u8"])
def test_integers_of_any_width(kiln, identity, saved):
    values = [0, 100, np.iinfo(saved).min if np.dtype(saved).itemsize < 8 else 7]
    result = kiln.run(identity("int32", "[3]"), x=np.array(values, saved))["y"]
    np.testing.assert_array_equal(result, np.array(values, np.int32), strict=True)


@pytest.mark.parametrize(
    ("element", "shape", "array"),
    [
        ("bool", "[2]", np.array([True, False])),
        ("int64", "", np.array(2**62 + 1)),
        ("float16", "[1]", np.array([0.5], np.float16)),
        ("double", "[1]", np.array([1e-300])),
        ("float", "[n, 3]", np.zeros((0, 3), np.float32)),
    ],
)
def test_outputs_keep_the_type_and_shape(kiln, identity, element, shape, array):
    np.testing.assert_array_equal(kiln.run(identity(element, shape), x=array)["y"], array, strict=True)


def test_bfloat16_travels_as_float32(kiln, identity):
    result = kiln.run(identity("bfloat16", "[2]"), x=np.float32([1.001, -3]))["y"]
    np.testing.assert_array_equal(result, np.float32([1, -3]), strict=True)


@pytest.mark.parametrize(
    ("element", "array", "cause"),
    [
        ("float", np.uint8([1, 2]), "input 'x': it holds uint8, but the model takes float32"),
        ("int64", np.array([1.0, 2.0]), "input 'x': it holds float64"),
        ("int32", np.array([1, 2**31]), "input 'x': its element 1 is beyond"),
        ("bool", np.array([1, 2]), "input 'x': its element 1 is beyond"),
        ("float", np.array([1, 1e300]), "input 'x': its element 1 is beyond"),
        ("float8e4m3fn", np.array([448, 500.0]), "input 'x': its element 1 is beyond"),
        ("int64", np.array([1, 2**63], np.uint64), "array 'x': its element 1 is beyond"),
        ("float", np.array(["a", "b"]), "array 'x': its element type is '<U1'"),
        ("float", np.array([1j, 2]), "array 'x': its element type is '<c16'"),
        ("float", np.array([{}, {}]), "array 'x': its element type is '|O'"),
        ("float", np.ones(3), "'x'"),
        ("float", np.ones((1, 2)), "'x'"),
    ],
)
def test_input_that_does_not_fit_is_refused(kiln, identity, element, array, cause):
    np.savez("in.npz", x=array)
    assert cause in kiln.error("run", identity(element, "[2]"), "--inputs", "in.npz", "--outputs", "out.npz")
    assert not Path("out.npz").exists()


@pytest.mark.parametrize(("flag", "file"), [("--input", "x.npy"), ("--inputs", "x.npz")])
@pytest.mark.parametrize("length", [0, 7, 40, 140, -1])
def test_file_that_is_cut_short_is_named(kiln, identity, flag, file, length):
    np.save("x.npy", MATRIX)
    np.savez("x.npz", x=MATRIX)
    Path(file).write_bytes(Path(file).read_bytes()[:length])
    assert f"'{file}'" in kiln.error("run", identity(), flag, file)


def test_flipped_bit_in_an_archive_is_noticed(kiln, identity):
    np.savez("x.npz", x=MATRIX)
    archive = bytearray(Path("x.npz").read_bytes())
    archive[archive.index(MATRIX.tobytes()) + 9] ^= 1
    Path("x.npz").write_bytes(archive)
    assert "array 'x': it is damaged" in kiln.error("run", identity(), "--inputs", "x.npz")


@pytest.mark.parametrize("shape", [(2**40,), (2**62, 2**62), (-1,)])
def test_false_size_in_a_header_allocates_nothing(kiln, identity, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    Path("x.npy").write_bytes(header.getvalue())
    assert f"the shape {list(shape)}" in kiln.error("run", identity(), "--input", "x=x.npy")


def test_file_under_the_wrong_flag_gets_advice(kiln, identity):
    np.save("x.npy", MATRIX)
    np.savez("x.npz", x=MATRIX)
    with zipfile.ZipFile("x.pt", "w") as checkpoint:
        checkpoint.writestr("archive/data.pkl", "")
    assert "--input NAME=FILE" in kiln.error("run", identity(), "--inputs", "x.npy")
    assert "--inputs" in kiln.error("run", identity(), "--input", "x=x.npz")
    assert "numpy.savez" in kiln.error("run", identity(), "--inputs", "x.pt")
    assert "would overwrite" in kiln.error("run", identity(), "--inputs", "x.npz", "--outputs", "x.npz", status=2)


def test_inputs_that_are_missing_or_unclear_are_named(kiln, adder):
    np.save("a.npy", np.ones((1, 3)))
    assert "no value for the inputs 'a', 'b'" in kiln.error("run", adder)
    assert "no value for the input 'b'" in kiln.error("run", adder, "--input", "a=a.npy")
    assert "inputs are 'a', 'b'" in kiln.error("run", adder, "--input", "a.npy")
    assert "twice" in kiln.error("run", adder, "--input", "a=a.npy", "--input", "a=a.npy")
    assert "'b.npy': No such file" in kiln.error("run", adder, "--input", "a=b.npy")


def test_single_input_wins_over_the_archive(kiln, adder):
    np.save("b.npy", np.full((1, 3), 5.0))
    assert kiln.run(adder, "--input", "b=b.npy", a=np.ones((1, 3)), b=np.ones((1, 3)))["total"].tolist() == [[6, 6, 6]]


def test_any_tensor_name_is_a_key(kiln, save_model):
    model = save_model('(float[1] "in/put:0") => (float[1] "/é b.npy") { "/é b.npy" = Neg("in/put:0") }')
    assert kiln.run(model, **{"in/put:0": [2.0]}) == {"/é b.npy": [-2]}


def test_output_flag_gives_an_inner_tensor(kiln, save_model):
    model = save_model("(float[1] x) => (float[1] y) { inner = Neg(x) y = Relu(inner) }")
    assert kiln.run(model, "--output", "inner", x=[2.0]) == {"inner": [-2]}
    np.save("x.npy", [2.0])
    message = kiln.error("run", model, "--output", "outer", "--input", "x.npy")
    assert "'outer'" in message and "x.npy" not in message


def test_input_that_decides_a_rank_is_bound(kiln, save_model):
    model = save_model("(float[2, 3, 4] x, int64[1] axes) => (float[?, ?] y) { y = ReduceSum<keepdims = 0>(x, axes) }")
    np.testing.assert_array_equal(kiln.run(model, x=MATRIX, axes=np.int32([1]))["y"], MATRIX.sum(1))


def test_output_whose_size_depends_on_data(kiln, save_model):
    model = save_model("(float[4] x) => (int64[1, ?] y) { y = NonZero(x) }")
    assert kiln.run(model, x=[0.0, 5, 0, 7])["y"].tolist() == [[1, 3]]
    assert kiln.run(model, x=np.zeros(4))["y"].shape == (1, 0)
