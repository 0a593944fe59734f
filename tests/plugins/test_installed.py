"""A stranger's projects, against a Kiln that was installed and then moved."""

import hashlib
import os
import re
import shutil
from pathlib import Path

import manual
import numpy as np
import onnx
import pytest
from commands import call

ROOT = Path(__file__).resolve().parents[2]
CLANG = {"CXX": "clang++-19"}
GCC_OLD_ABI = {"CXX": "g++", "CXXFLAGS": "-D_GLIBCXX_USE_CXX11_ABI=0"}


def digests(folder):
    return {file: hashlib.sha256(file.read_bytes()).digest() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, build_folder):
    folder = tmp_path_factory.mktemp("installed")
    call("meson", "install", "-C", build_folder, "--no-rebuild", "--destdir", folder / "first")
    moved = next(folder.rglob("bin/kiln")).parents[1].rename(folder / "moved")
    before = digests(moved)
    yield moved
    assert digests(moved) == before


@pytest.fixture
def kiln(kiln, prefix, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(prefix.rglob("pkgconfig"))))
    kiln.path = prefix / "bin/kiln"
    return kiln


def build(project, toolchain):
    """Gives the flags that name the folder which the plugin was dropped into."""
    call("meson", "setup", "out", project, "-Doptimization=0", env=os.environ | toolchain)
    call("ninja", "-C", "out")
    Path("dropped").mkdir()
    shutil.copy(f"out/{Path(project).name}.so", "dropped")
    return ["--plugin-dir", "dropped"]


def random(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def steps_of(kiln, *words):
    return kiln.json("inspect", *words)["profiles"][0]["steps"]


def test_the_moved_tree_stands_alone(kiln, prefix, build_folder):
    listing = kiln.json("plugins")
    assert not listing["skipped"] and all(plugin["path"].startswith(str(prefix)) for plugin in listing["plugins"])
    for binary in [*prefix.rglob("*.so"), *prefix.glob("bin/*")]:
        libraries = call("ldd", binary.resolve())
        assert "not found" not in libraries and str(build_folder) not in libraries, binary


def test_trtexec_and_the_command_run_from_the_moved_tree(kiln, prefix, digits, pictures, read_digits):
    trtexec = next(prefix.rglob("kiln-tensorrt/trtexec"))
    call(trtexec, f"--onnx={digits}", "--shapes=image:16x1x20x20", "--noTF32", "--saveEngine=m.plan", "--duration=0")
    np.testing.assert_allclose(kiln.run("m.plan", image=pictures)["probabilities"], read_digits(pictures), atol=1e-5)


def test_a_layer_built_with_clang(kiln, save_model):
    flags = build(ROOT / "subprojects/cost_volume", CLANG)
    model = save_model(
        "(float[n, 3, 4, w] l, float[n, 3, 4, w] r) => (float[n, 5, 4, w] y)"
        "{ y = example.CostVolume<disparities = 5>(l, r) }"
    )
    left, right = random(2, 3, 4, 9), random(2, 3, 4, 10)[..., 1:]
    shifted = [np.pad(right, [(0, 0)] * 3 + [(d, 0)])[..., :9] for d in range(5)]
    expected = np.stack([(left * image).mean(1) for image in shifted], 1)
    np.testing.assert_allclose(kiln.run(model, *flags, l=left, r=right)["y"], expected, atol=1e-6)
    assert "the images differ" in kiln.error("inspect", model, *flags, "--shape", "l=2x3x4x9", "--shape", "r=1x3x4x9")


def test_a_tactic_and_fusion_built_with_the_old_abi(kiln, save_model):
    flags = [*build(ROOT / "subprojects/pruned", GCC_OLD_ABI), "--backend", "cpu", "--threads", "1"]
    columns = np.random.default_rng(2).permutation(2048)[:1024]
    for share, is_taken in ((0.002, True), (1, False)):
        weights = random(1024, 2048) * (np.random.default_rng(1).random((1024, 2048)) < share)
        model = onnx.load(
            save_model("(float[1, 1024] x) => (float[1, 1024] y) { p = MatMul(x, w) y = Gather<axis = 1>(p, c) }")
        )
        model.graph.initializer.extend(map(onnx.numpy_helper.from_array, (weights, columns), "wc"))
        onnx.save(model, "model.onnx")
        (step,) = steps_of(kiln, "model.onnx", *flags)
        assert (step["tactic"] == "pruned.matmul") == is_taken
        x = random(1, 1024)
        expected = x.astype(float) @ weights[:, columns]
        np.testing.assert_allclose(kiln.run("model.onnx", *flags, x=x)["y"], expected, atol=1e-5 * abs(expected).max())


def test_an_expansion_fuses_with_its_neighbours(kiln, save_model, build_folder):
    flags = ["--plugin-dir", build_folder / "subprojects/gated", "--backend", "cpu"]
    nodes = "{ p = gated.Gate(x, g) q = Relu(p) y = Neg(q) }"
    model = onnx.load(save_model(f"(float[3, 8] x, float[4] g) => (float[3, 4] y) {nodes}"))
    model.opset_import.append(onnx.helper.make_opsetid("gated", 1))
    onnx.save(model, "model.onnx")
    assert len(steps_of(kiln, "model.onnx", *flags)) == 1
    x, g = random(3, 8), random(4)
    expected = -np.maximum(x[:, :4] / (1 + np.exp(-x[:, 4:])) * g, 0)
    np.testing.assert_allclose(kiln.run("model.onnx", *flags, x=x, g=g)["y"], expected, atol=1e-6)


def test_a_device_built_with_the_old_abi(kiln, digits):
    flags = [*build(ROOT / "subprojects/opencl", GCC_OLD_ABI), "--backend", "opencl"]
    kiln("build", digits, "-o", "p.plan", "--shape", "image=1x1x20x20:2x1x20x20:4x1x20x20", *flags)
    steps = steps_of(kiln, "p.plan", *flags)
    assert {"opencl.conv", "opencl.matmul", "opencl.pointwise"} <= {step["tactic"] for step in steps}
    assert any(step["host"] for step in steps)
    image = abs(random(3, 1, 20, 20))
    (actual,) = kiln.run("p.plan", *flags, image=image).values()
    (expected,) = kiln.run(digits, "--set", "reference=true", image=image).values()
    np.testing.assert_allclose(actual, expected, atol=1e-5 * abs(expected).max())


def test_a_calibrator_built_with_clang(kiln, save_model):
    flags = build(ROOT / "subprojects/sigma", CLANG)
    assert re.search(r"Ok:\s+1\b", call("meson", "test", "-C", "out"))
    Path("kiln.toml").write_text("[calibration]\nalgorithm = 'sigma'\noptions = { skip-zeros = 1 }")
    message = kiln.error("plugins", "--config", "kiln.toml", *flags)
    assert "kiln.toml:3: 'calibration.options.skip-zeros' must be true or false" in message

    model = onnx.load(save_model("(float[64, 16] x) => (float[64, 16] y) { y = MatMul(x, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(16, dtype="f4"), "w"))
    onnx.save(model, "model.onnx")
    x = np.maximum(random(64, 16), 0)
    np.savez("samples.npz", x=x)
    for options, multiple, counted in (("multiple = 3", 3, x), ("multiple = 1.5, skip-zeros = true", 1.5, x[x > 0])):
        Path("kiln.toml").write_text(
            f"precision = 'int8'\n[calibration]\nalgorithm = 'sigma'\ndata = 'samples.npz'\noptions = {{ {options} }}"
        )
        kiln("build", "model.onnx", "-o", "p.plan", "--backend", "cpu", "--config", "kiln.toml", *flags)
        clip = multiple * np.sqrt(np.mean(counted**2))
        assert clip < 0.9 * x.max()
        assert kiln.json("inspect", "p.plan")["ranges"]["x"] == pytest.approx(clip, rel=0.002)
        np.testing.assert_allclose(kiln.run("p.plan", x=x)["y"], np.minimum(x, clip), atol=clip / 127)


@pytest.mark.parametrize("kind", ["calibrator", "backend"])
def test_a_new_project_passes_its_own_test(kiln, kind):
    kiln("plugins", "new", "mine", "--kind", kind)
    build("mine", {})
    assert re.search(r"Ok:\s+1\b", call("meson", "test", "-C", "out"))


def test_cmake_builds_a_plugin_and_a_program(kiln, prefix):
    Path("main.cpp").write_text(
        "#include <kiln/abi/host.h>\nint main() { return !kilnCreateHost(nullptr, 0, nullptr, nullptr); }"
    )
    Path("CMakeLists.txt").write_text(
        f"""cmake_minimum_required(VERSION 3.16)
        project(stranger CXX)
        find_package(Kiln 0.1 REQUIRED)
        kiln_add_plugin(veteran "{ROOT}/tests/plugins/abi/veteran_plugin.cpp")
        add_executable(program main.cpp)
        target_link_libraries(program Kiln::host)"""
    )
    call("cmake", "-GNinja", "-Bout", f"-DCMAKE_PREFIX_PATH={prefix}")
    call("ninja", "-C", "out")
    call("out/program")
    assert "veteran.twice" in kiln("plugins", "--plugin-dir", "out").stdout
    call("g++", "main.cpp", *call("pkg-config", "--cflags", "--libs", "kiln-host").split())


def test_the_manuals_program_goes_from_a_model_file_to_a_result(kiln, prefix, digits, read_digits):
    Path("main.cpp").write_text(manual.script_for(__file__))
    flags = call("pkg-config", "--cflags", "--libs", "kiln-host").split()
    call(
        "g++", "-std=c++11", "-Wall", "-Wextra", "-Werror", "main.cpp", *flags, f"-Wl,-rpath,{prefix}/lib", "-o", "main"
    )
    shutil.copy(digits, "model.onnx")
    printed = np.array(call("./main").split(), float)
    pictures = np.zeros((2, 1, 20, 20), np.float32)
    pictures[0, 0, 3:17, 10] = 1
    np.testing.assert_allclose(printed, read_digits(pictures)[0], atol=1e-5)
    np.testing.assert_allclose(kiln.run("model.plan", image=pictures)["probabilities"][0], printed, atol=1e-5)


@pytest.mark.parametrize("version", [8, 10])
def test_the_tensorrt_roots_moved_too(kiln, prefix, adder, version):
    root = Path(kiln("tensorrt-root", version).stdout.strip())
    assert root.is_relative_to(prefix)
    program = "#include <NvOnnxParser.h>\nint main() { return getInferLibVersion() != NV_TENSORRT_VERSION; }"
    Path("app.cpp").write_text(program)
    call("g++", "app.cpp", f"-I{root}/include", f"-L{root}/lib", f"-Wl,-rpath,{root}/lib", "-lnvinfer")
    call("./a.out")
    call(root / "bin/trtexec", f"--onnx={adder}", "--duration=0", "--warmUp=0")


def test_a_tensorrt_program_links_by_its_usual_names_without_rtti_and_in_any_locale(prefix, tmp_path, comma_locale):
    [link] = prefix.rglob("kiln-tensorrt/libnvinfer.so")
    [header] = prefix.rglob("kiln-tensorrt/NvInfer.h")
    paths = [f"-I{header.parent}", f"-L{link.parent}", f"-Wl,-rpath,{link.parent}"]
    names = ["-lnvinfer", "-lnvinfer_plugin", "-lnvonnxparser", "-lnvparsers"]
    sources = [ROOT / "tests/api/old_client.cpp", ROOT / "tests/plugins/v2_library.cpp"]
    call("g++", "-std=c++11", "-fno-rtti", *sources, *paths, *names, "-o", tmp_path / "client")
    variables = {"KILN_BACKEND": "cpu", **comma_locale}
    assert call(tmp_path / "client", env=os.environ | variables).startswith("0,5")
