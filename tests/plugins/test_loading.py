"""What cannot be loaded is skipped with a reason, and Kiln goes on."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

MISFIT = "tests/plugins/misfit.so"
ONES = np.ones((1, 3), np.float32)


def reason_for_skipping(kiln, adder, flags, file):
    listing = kiln.json("plugins", *flags)
    (reason,) = [entry["reason"] for entry in listing["skipped"] if entry["path"].endswith(file)]
    assert not any(plugin["path"].endswith(file) for plugin in listing["plugins"])
    assert kiln.run(adder, *flags, a=ONES, b=ONES)["total"].tolist() == [[2, 2, 2]]
    return reason


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("major", "built for the plugin interface 2.1, and this Kiln has 1."),
        ("minor", "built for the plugin interface 1."),
        ("taken op", "the op 'matmul' is already defined by the plugin 'matmul'"),
        ("throwing", "it failed to register: out of luck"),
        ("throwing past the boundary", "it failed to register: out of luck"),
    ],
)
def test_a_faulty_plugin_is_skipped(kiln, adder, drop_in, monkeypatch, fault, reason):
    monkeypatch.setenv("MISFIT", fault)
    # Behind the built-in ones, whose names it could otherwise take.
    monkeypatch.setenv("KILN_PLUGIN_PATH", f"{kiln.path.parents[1] / 'core/kiln'}:dropped")
    drop_in(MISFIT)
    assert reason in reason_for_skipping(kiln, adder, [], "misfit.so")


def compile_library(source, *flags):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", *flags], input=source, text=True, check=True)


def needing_a_lost_library():
    compile_library("int lost;", "-oliblost.so")
    compile_library("extern int lost; int *kilnPlugin = &lost;", "-obad.so", "-L.", "-llost")
    os.remove("liblost.so")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: compile_library("int other;", "-obad.so"), "it does not export 'kilnPlugin'"),
        (lambda: compile_library("int lost(); int f() { return lost(); }", "-obad.so"), "undefined symbol: lost"),
        (needing_a_lost_library, "liblost.so: cannot open shared object file"),
        (lambda: Path("bad.so").write_text("Not a shared object.\n" * 9), "invalid ELF header"),
        (lambda: Path("bad.so").touch(), "file too short"),
    ],
    ids=["no descriptor", "missing symbol", "missing library", "text", "empty"],
)
def test_a_file_that_is_no_plugin(kiln, adder, make, reason):
    make()
    assert reason in reason_for_skipping(kiln, adder, ["--plugin-dir", "."], "bad.so")


def test_a_plugin_that_was_cut_short(kiln, adder, drop_in):
    flags = drop_in(MISFIT)
    os.truncate("dropped/misfit.so", 8192)
    assert "cut short" in reason_for_skipping(kiln, adder, flags, "misfit.so")


def test_the_first_of_a_name_wins_in_the_order_of_search(kiln, adder, drop_in, monkeypatch):
    for folder in ("flag", "file", "variable"):
        drop_in(MISFIT, folder=folder)
    Path("kiln.toml").write_text('plugin-dirs = ["file"]')
    monkeypatch.setenv("KILN_PLUGIN_PATH", "variable")
    config = ["--config", "kiln.toml"]
    assert "flag/misfit.so" in reason_for_skipping(kiln, adder, [*config, "--plugin-dir", "flag"], "file/misfit.so")
    reason = reason_for_skipping(kiln, adder, config, "variable/misfit.so")
    assert "'misfit' is already loaded from" in reason and reason.endswith("file/misfit.so")
    assert reason in kiln("plugins", *config).stdout


def test_the_working_directory_is_not_searched(kiln, drop_in, monkeypatch):
    drop_in(MISFIT, folder=".")
    monkeypatch.setenv("KILN_PLUGIN_PATH", "::")
    assert "misfit" not in kiln("plugins").stdout


def test_a_plan_names_the_layer_that_it_lacks_and_the_folders(kiln, drop_in, save_model):
    model = save_model("(float[2] x) => (float[2] y) { y = example.Twice(x) }")
    kiln("build", model, "-o", "p.plan", "--backend", "cpu", *drop_in("tests/plugins/veteran.so"))
    message = kiln.error("inspect", "p.plan", *drop_in(folder="elsewhere"))
    assert all(part in message for part in ("'example.Twice'", "'veteran'", "/elsewhere", "core/kiln"))


def test_a_tensorrt_library_serves_an_onnx_node_and_its_plan(kiln, drop_in, save_model, build_folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_folder / "core/api"), prepend=":")
    flags = [*drop_in("tests/plugins/times.so"), "--backend", "cpu"]
    model = save_model("(float[n, 3] x) => (float[n, 3] y) { t = example.Times<factor = 2.5>(x) y = Neg(t) }")
    kiln("build", model, "-o", "p.plan", "--shape", "x=1x3:2x3:4x3", *flags)
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    np.testing.assert_array_equal(kiln.run("p.plan", *flags, x=x)["y"], -2.5 * x)
    assert "of the plugin 'times'" in kiln.error("inspect", "p.plan")
    other = save_model('(float[1, 3] x) => (float[1, 3] y) { y = example.Times<plugin_version = "2">(x) }')
    assert "no creator of the node's plugin_version" in kiln.error("inspect", other, *flags)


def test_a_v3_library_takes_shape_inputs_and_gives_lengths(kiln, drop_in, save_model, build_folder, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_folder / "core/api/v10"), prepend=":")
    flags = [*drop_in("tests/plugins/positives.so"), "--backend", "cpu"]
    model = save_model(
        """(float[n] x, float[m] room) => (float[k] y) {
            most = Shape(room)
            kept, count = example.Positives<tensorrt_plugin_shape_input_indices = [1]>(x, most)
            y = Neg(kept) }"""
    )
    kiln("build", model, "-o", "p.plan", "--shape", "x=1:4:8", "--shape", "room=1:4:8", *flags)
    x = np.float32([1, -2, 3, 4, -5])
    for room, expected in [(8, [-1, -3, -4]), (2, [-1, -3])]:
        assert kiln.run("p.plan", *flags, x=x, room=np.zeros(room, np.float32))["y"].tolist() == expected


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ("reference", "sample once: the reference leaves a part of the output 'y0' unwritten"),
        ("tactic", "tactic misfit.negate: case 'once' in fp32"),
        ("rewrite", "sample twice"),
        ("idle rewrite", "rewrite misfit.cancel: it changes no sample"),
        ("no samples", "op misfit.Negate: no sample has it"),
        ("calibrator", "calibrator misfit: it gives the range 0"),
        ("hidden NaN", "calibrator misfit: it computes NaN on the way"),
    ],
)
def test_check_finds_a_fault(kiln, build_folder, monkeypatch, fault, finding):
    monkeypatch.setenv("MISFIT", fault)
    assert f"FAILED   {finding}" in kiln("plugins", "check", build_folder / MISFIT, status=1).stdout


def test_check_passes_a_sound_plugin_and_says_why_one_does_not_load(kiln, build_folder, monkeypatch):
    assert kiln("plugins", "check", build_folder / MISFIT).stdout.count("passed") == 6
    monkeypatch.setenv("MISFIT", "major")
    assert "plugin interface 2." in kiln.error("plugins", "check", build_folder / MISFIT)
    assert "absent.so" in kiln.error("plugins", "check", "absent.so")


def test_new_keeps_what_exists_and_takes_only_plain_names(kiln):
    Path("mine").mkdir()
    assert "'mine' exists already" in kiln.error("plugins", "new", "mine")
    assert "cannot name a plugin" in kiln.error("plugins", "new", 'a"b', status=2)
    assert os.listdir() == ["mine"] and not os.listdir("mine")
