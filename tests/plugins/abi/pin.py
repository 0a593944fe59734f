#!/usr/bin/env python3
"""Pins the binary interfaces: keeps today's facts, and the plugins' headers, in the folder named for today's version.

Later releases may add facts, and must keep every pinned one.
"""

import argparse
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from facts import HEADER_FACTS, Fact, exported_symbols

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[2] / "core/include"
LINE_WIDTH = 160


def write(path: Path, facts: Iterable[Fact]) -> None:
    """A line is a subject and some of its statements."""
    lines: list[str] = []
    for subject, statement in sorted(dict.fromkeys(facts), key=lambda fact: fact[0]):
        if lines and lines[-1].startswith(f"{subject}: ") and len(lines[-1]) + len(statement) < LINE_WIDTH:
            lines[-1] += f"; {statement}"
        else:
            lines.append(f"{subject}: {statement}")
    path.write_text("".join(f"{line}\n" for line in lines))


def read(path: Path) -> set[Fact]:
    lines = (line.split(": ", 1) for line in path.read_text().splitlines())
    return {(subject, statement) for subject, statements in lines for statement in statements.split("; ")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parents[2] / "build", help="the Meson build folder")
    pins = {"symbols": list(exported_symbols(INCLUDE, parser.parse_args().build))}
    pins |= {name: facts_of(INCLUDE) for name, facts_of in HEADER_FACTS.items()}
    folder = HERE / ".".join(re.findall(r"kAbiM\w+ = (\d+)", (INCLUDE / "kiln/abi/base.h").read_text()))
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(INCLUDE / "kiln/abi", folder / "kiln/abi")
    for name, facts in pins.items():
        write(folder / f"{name}.txt", facts)
        print(f"Pinned {len(set(facts))} facts in {folder.name}/{name}.txt")


if __name__ == "__main__":
    main()
