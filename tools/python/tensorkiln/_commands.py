"""The commands that a wheel installs. The programs themselves lie among its libraries."""

import os
import signal
import sys
from pathlib import Path

LIBRARIES = Path(__file__).parents[1] / ".tensorkiln.mesonpy.libs"


def execute(program: str) -> None:
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(LIBRARIES / program, sys.argv)


def kiln() -> None:
    execute("bin/kiln")


def trtexec() -> None:
    execute("kiln-tensorrt/trtexec")
