"""The commands that a wheel installs. The programs themselves lie among its libraries."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

LIBRARIES = Path(__file__).parents[1] / ".tensorkiln.mesonpy.libs"
#: Only the wheels of tools/wheel have it, with the SDK.
LINKS = LIBRARIES / "links.json"


def sdk_folder() -> Path:
    """Gives it its symbolic links, such as libnvinfer.so, which a wheel cannot hold."""
    if not LINKS.exists():
        raise OSError("this package has no SDK; install a wheel of tools/wheel, or use `meson install`")
    for name, target in json.loads(LINKS.read_text()).items():
        if not (link := LIBRARIES / name).is_symlink():
            with contextlib.suppress(FileExistsError):  # Another process was faster.
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(target)
    return LIBRARIES


def execute(program: str) -> None:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    # As in Python, NVIDIA's packages in this environment come before the system's libraries.
    folders = [*map(str, sorted(LIBRARIES.parent.glob("nvidia/*/lib"))), os.environ.get("LD_LIBRARY_PATH")]
    variables = {"LD_LIBRARY_PATH": ":".join(filter(None, folders))} if any(folders) else {}
    os.execve(LIBRARIES / program, sys.argv, os.environ | variables)


def kiln() -> None:
    if sys.argv[1:2] == ["tensorrt-root"] and LINKS.exists():
        try:
            sdk_folder()
        except OSError as error:
            sys.exit(f"kiln: error: run this once as the user who installed the package: {error}")
    execute("bin/kiln")


def trtexec() -> None:
    execute("kiln-tensorrt/trtexec")
