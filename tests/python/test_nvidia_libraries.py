"""The NVIDIA libraries of the Python environment win over those of the system."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("tensorkiln")

START = "import ctypes, sys, tensorkiln\n"
BUILD = "tensorkiln.build(sys.argv[1], shape={'a': (1, 3)}, effort=0, %s)\n"
LIST = "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libcudnn' in line or 'libcublas' in line})"


@pytest.fixture
def mapped(tmp_path, adder):
    """Runs a program whose environment and system each have a cuDNN of two parts, and gives the files that it maps."""
    for folder in ("site/nvidia/cudnn/lib", "system"):
        (tmp_path / folder).mkdir(parents=True)
        for name in ("libcudnn.so.1", "libcudnn_graph.so.1"):
            command = ["g++", "-shared", "-xc++", os.devnull, f"-Wl,-soname,{name}", "-o", tmp_path / folder / name]
            subprocess.run(command, check=True)

    def run(program):
        paths = {"PYTHONPATH": f"{tmp_path}/site:{os.environ['PYTHONPATH']}", "LD_LIBRARY_PATH": f"{tmp_path}/system"}
        command = [sys.executable, "-c", START + program + LIST, tmp_path / adder]
        files = subprocess.check_output(command, env=os.environ | paths, text=True).split()
        return sorted(os.path.relpath(each, tmp_path) for each in files if each.startswith(str(tmp_path)))

    return run


OPEN = "ctypes.CDLL('libcudnn.so.1'), ctypes.CDLL('libcudnn_graph.so.1')\n"
PREFER = "tensorkiln._nvidia.prefer_environment({'cuda.offline': 'sm_90'})\n"


def test_a_name_then_means_the_library_of_the_environment(mapped):
    assert mapped(PREFER + OPEN) == [f"site/nvidia/cudnn/lib/libcudnn{part}.so.1" for part in ("", "_graph")]


def test_releases_are_not_mixed(mapped):
    assert mapped("ctypes.CDLL('libcudnn.so.1')\n" + PREFER) == ["system/libcudnn.so.1"]


def test_a_build_for_the_cpu_opens_none(mapped):
    assert mapped(BUILD % "backend='cpu', settings={'cuda.offline': 'sm_90'}") == []


@pytest.mark.parametrize("is_kiln_first", [True, False])
def test_pytorch_keeps_its_own(kiln, adder, is_kiln_first):
    pytest.importorskip("nvidia.cudnn")
    pytest.importorskip("torch")
    devices = {each["backend"]: "identity" in each for each in kiln.json("plugins")["devices"]}
    if "cuda" not in devices:
        pytest.skip("no CUDA back end")
    offline = "" if devices["cuda"] else "settings={'cuda.offline': 'sm_90'}"
    parts = [BUILD % f"backend='cuda', {offline}", "import torch\nassert torch.backends.cudnn.version()\n"]
    program = START + "".join(parts if is_kiln_first else reversed(parts)) + LIST
    files = subprocess.check_output([sys.executable, "-c", program, adder], text=True).split()
    assert files and all("/nvidia/" in each for each in files), files
