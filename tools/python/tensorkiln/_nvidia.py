"""Makes the CUDA back end use the NVIDIA libraries of the Python environment, rather than those of the system.

A process holds one library of each name, and PyTorch, JAX and CuPy need the releases that were installed with them.
So those are opened before a plugin of Kiln's can ask for the name.
"""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Mapping
from pathlib import Path

#: The members of a family come from one folder. The first tells the family's release; each needs only those before it.
FAMILIES = (
    ("libnvJitLink.so.*",),
    ("libnvrtc.so.*", "libnvrtc-builtins.so.*"),
    ("libcublasLt.so.*", "libcublas.so.*"),
    # cuDNN opens its parts by name when it needs them, and LD_LIBRARY_PATH could offer those of another release.
    ("libcudnn.so.*", "libcudnn_graph.so.*", "libcudnn_ops.so.*", "libcudnn_*.so.*"),
)


def prefer_environment(settings: Mapping[str, str]) -> None:
    """Comes before Kiln is started with `settings`. It opens nothing unless they may open the CUDA back end."""
    if settings.get("backend", "") in ("", "cuda") and ("cuda.offline" in settings or has_driver()):
        open_libraries()


@functools.cache
def has_driver() -> bool:
    return try_to_open("libcuda.so.1")


@functools.cache
def open_libraries() -> None:
    for folder in library_folders():
        for leader, *members in FAMILIES:
            # The shortest name is the one that others ask for.
            path = min(folder.glob(leader), default=None)
            if path and is_free_or_taken_by(path) and try_to_open(str(path)):
                for member in (each for pattern in members for each in sorted(folder.glob(pattern))):
                    try_to_open(str(member))


def library_folders() -> list[Path]:
    """Those of NVIDIA's wheels, of a PyTorch that carries its own, and of a conda environment."""
    folders = [each for root in sys.path for name in ("nvidia/*/lib", "torch/lib") for each in Path(root).glob(name)]
    if Path(sys.prefix, "conda-meta").is_dir():
        folders.append(Path(sys.prefix, "lib"))
    return [each.resolve() for each in folders]


def is_free_or_taken_by(path: Path) -> bool:
    """False if the process holds another library of this name, to which the rest of its family must fit."""
    return not try_to_open(path.name, os.RTLD_NOLOAD) or try_to_open(str(path), os.RTLD_NOLOAD)


def try_to_open(name: str, mode: int = os.RTLD_LOCAL) -> bool:
    with contextlib.suppress(OSError):
        return bool(ctypes.CDLL(name, mode))
    return False
