"""Runs the programs that a benchmark is made of."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

Row = dict[str, Any]

#: What can go wrong in one case without a fault in the benchmark itself.
FAILURES = (OSError, ValueError, subprocess.CalledProcessError)


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def output_of(*command: object, **options: Any) -> str:
    words = [str(word) for word in command]
    printed: str = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout
    return printed


def cost_of(*command: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def rows_of_python(*words: object, folders: tuple[Path, ...] = ()) -> list[Row]:
    """The JSON lines that a Python program prints. It can import this package, and what lies in `folders`."""
    path = [*map(str, folders), str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    printed = output_of(sys.executable, *words, env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, path))})
    return [json.loads(line) for line in printed.splitlines() if line.startswith('{"')]


def ask_pytorch(program: str, *words: object, is_trial: bool) -> list[Row]:
    return rows_of_python("-m", f"benchmarks.pytorch.{program}", *words, *(["--trial"] if is_trial else []))


def times_in(row: Row) -> dict[str, float]:
    """In a line of a peer's script, each floating-point member is a time."""
    return {label: time for label, time in row.items() if isinstance(time, float)}
