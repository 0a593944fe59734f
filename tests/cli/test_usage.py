"""Help, exit statuses and the messages for bad models."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

COMMANDS = ["build", "run", "bench", "verify", "inspect", "plugins"]
MANUAL = Path(__file__).resolve().parents[2] / "docs/command-line.md"


def test_overview_lists_every_command(kiln):
    assert re.findall(r"^  kiln (\w+) [A-Z ]", kiln("--help").stdout, re.MULTILINE) == COMMANDS
    assert kiln("help", "build").stdout == kiln("build", "--help").stdout
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+\n", kiln("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_manual_has_every_flag_of_the_help(kiln, command):
    flags = set(re.findall(r"--[a-z0-9-]+", kiln(command, "--help").stdout))
    assert {"--help"} < flags <= set(re.findall(r"--[a-z0-9-]+", MANUAL.read_text()))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("", "no command"),
        ("bake m.onnx", "'bake'"),
        ("serve m.plan", "python -m tensorkiln serve"),
        ("generate m", "python -m tensorkiln generate"),
        ("run", "file is missing"),
        ("run m.onnx other.onnx", "'other.onnx'"),
        ("run m.onnx --prec fp16", "--prec"),
        ("run m.onnx --precision", "--precision"),
        ("run m.onnx --precision fp17", "fp32, tf32, fp16"),
        ("run m.onnx --effort 4", "--effort"),
        ("run m.onnx --effort 1 --effort 2", "twice"),
        ("run m.onnx --threads 0", "--threads"),
        ("run m.onnx --threads two", "'two'"),
        ("run m.onnx --set threads", "KEY=VALUE"),
        ("run m.onnx --json", "--json"),
        ("run m.onnx --output r.npz", "--outputs r.npz"),
        ("build m.onnx", "-o FILE.plan"),
        ("build m.onnx -o p --shape 1x3", "NAME="),
        ("build m.onnx -o p --shape a=1x?", "'?'"),
        ("build m.onnx -o p --shape a=-1x3", "negative"),
        ("build m.onnx -o p --shape a=1x3:4x3", "three parts"),
        ("build m.onnx -o p --shape a=1:2x3:4x3", "same number of axes"),
        ("build m.onnx -o p --shape a=4x3:2x3:8x3", "MIN <= OPT <= MAX"),
        ("bench m.onnx --runs 0", "--runs"),
        ("verify m.onnx --tolerance nan", "--tolerance"),
    ],
)
def test_wrong_usage_gives_status_2(kiln, words, cause):
    assert cause in kiln.error(*words.split(), status=2)


@pytest.mark.parametrize("command", ["build -o p", "run", "bench", "verify", "inspect"])
def test_missing_model_is_named(kiln, command):
    assert "'no such.onnx': No such file" in kiln.error(*command.split(), "no such.onnx")


@pytest.mark.parametrize(
    ("contents", "kind"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n", "LFS"),
        (b"ptrt" + bytes(64), "TensorRT"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19." + bytes(64), "PyTorch"),
        (b"", "empty"),
    ],
)
def test_file_of_another_kind_is_named_for_what_it_is(kiln, contents, kind):
    Path("model.onnx").write_bytes(contents)
    message = kiln.error("inspect", "model.onnx")
    assert kind in message and "model.onnx" in message


def test_unsupported_operator_is_named(kiln, save_model):
    model = save_model("(float[2] x) => (float[2] y) { [odd] y = example.Frobnicate(x) }")
    message = kiln.error("build", model, "-o", "p")
    assert "Frobnicate" in message and "odd" in message


def test_unknown_backend_is_named(kiln, adder):
    assert "abacus" in kiln.error("inspect", adder, "--backend", "abacus")


def test_names_cannot_steer_the_terminal(kiln, adder):
    np.savez("in.npz", a=np.ones((1, 3)), b=np.ones((1, 3)), **{"\x1b[2J": np.ones(1)})
    warning = kiln("run", adder, "--inputs", "in.npz").stderr
    assert "\x1b" not in warning and r"\x1b[2J" in warning


def test_results_that_cannot_be_printed_are_a_failure(kiln):
    with open("/dev/full", "w") as full:
        done = subprocess.run([kiln.path, "plugins"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "standard output" in done.stderr


@pytest.mark.parametrize(
    ("words", "link"), [(["tensorrt-root", "10"], "kiln-tensorrt-10/lib"), (["triton-backends"], "kiln-triton/kiln")]
)
def test_a_build_of_the_command_alone_prints_no_empty_folder(kiln, build_folder, words, link):
    for folder in ("tools", "empty", Path("lib", link).parent):
        Path(folder).mkdir(parents=True)
    for folder in ("core", "parsers"):
        Path(folder).symlink_to(build_folder / folder)
    Path("lib", link).symlink_to(Path("empty").resolve())
    kiln.path = Path(shutil.copy(kiln.path, "tools")).resolve()
    assert f"is not compiled yet; run 'ninja -C {Path.cwd()}'" in kiln.error(*words)


def test_an_installation_without_the_sdk_says_so(kiln, build_folder):
    for folder in ("tools", "lib/kiln-tensorrt-10"):
        Path(folder).mkdir(parents=True)
    for folder in ("core", "parsers"):
        Path(folder).symlink_to(build_folder / folder)
    assert kiln("tensorrt-root", 10).stderr == ""
    kiln.path = Path(shutil.copy(kiln.path, "tools")).resolve()
    done = kiln("tensorrt-root", 10)
    assert done.stdout == f"{Path.cwd()}/lib/kiln-tensorrt-10\n" and "has no headers" in done.stderr
    assert "has no SDK" in kiln.error("plugins", "new", "acme")
