#!/usr/bin/env python3
"""Runs clang-tidy on the C++ sources of a finished build: tidy.py BUILD_FOLDER [SOURCE_PREFIX...].

Most of clang-tidy's time goes into the standard headers, so sources with the same flags are read as one
translation unit. A source that passed is skipped until it, a header of it or the configuration changes.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "kiln" / "tidy"
TIDY = "clang-tidy-19"
LARGEST_UNIT = 16
GCC_ONLY_FLAGS = ("-W", "-fdiagnostics", "-fsched")


@dataclass(frozen=True)
class Source:
    path: str
    flags: tuple[str, ...]
    stamp: Path


@functools.cache
def digest(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def files_by_object() -> dict[str, list[str]]:
    """What the compiler read for each object file."""
    listing = subprocess.check_output(["ninja", "-t", "deps"], text=True)
    blocks = [block.splitlines() for block in listing.strip().split("\n\n")]
    return {heading.partition(": #deps")[0]: [line.strip() for line in lines] for heading, *lines in blocks}


def compile_flags(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    first = next(index for index, word in enumerate(words) if word.startswith("-"))
    return tuple(word for word in words[first : words.index("-MD")] if not word.startswith(GCC_ONLY_FLAGS))


def members(path: str) -> list[str]:
    """The sources that Meson joined in a unity file, or else the file itself."""
    if not re.search(r"-unity\d+\.cpp$", path):
        return [path]
    return [os.path.relpath(member) for member in re.findall(r"#include<(.*)>", Path(path).read_text())]


def find_sources(prefixes: tuple[str, ...]) -> list[Source]:
    """Generated sources are left out: they lie within the build folder."""
    files = files_by_object()
    common = [subprocess.check_output([TIDY, "--version"], text=True), digest(str(CONFIG)), digest(__file__)]
    sources: dict[tuple[str, tuple[str, ...]], Source] = {}
    for entry in json.loads(Path("compile_commands.json").read_text()):
        for path in members(entry["file"]):
            if path.endswith(".cpp") and path.startswith(prefixes):
                flags = compile_flags(entry["command"])
                key = "\n".join([*common, path, *flags, *map(digest, files[entry["output"]])]).replace(str(ROOT), "")
                # Of a source that is compiled twice, only conditions make a second look worth its time.
                variant = path, flags if "\n#if" in Path(path).read_text() else ()
                sources.setdefault(variant, Source(path, flags, PASSED / hashlib.sha256(key.encode()).hexdigest()))
    return list(sources.values())


def run_tidy(unit: list[Source]) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", dir=".") as joined:
        joined.writelines(f'#include "{source.path}" // NOLINT\n' for source in unit)
        joined.flush()
        main_file = joined.name if len(unit) > 1 else unit[0].path
        command = [TIDY, "--quiet", f"--config-file={CONFIG}", main_file, "--", *unit[0].flags, "-ferror-limit=0"]
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def lint(unit: list[Source]) -> str:
    """The findings. Sources whose private names clash are parted and tried again."""
    result = run_tidy(unit)
    if result.returncode == 0:
        for source in unit:
            source.stamp.touch()
        return ""
    broken = re.findall(r"^(\S+):\d+:\d+: error: .*\[clang-diagnostic-error\]", result.stdout, re.MULTILINE)
    if not broken or len(unit) == 1:
        return result.stdout or result.stderr
    clashing = [source for source in unit if any(Path(source.path).samefile(path) for path in broken)]
    if len(clashing) in (0, len(unit)):
        clashing = unit[len(unit) // 2 :]
    return lint([source for source in unit if source not in clashing]) + lint(clashing)


def main() -> None:
    os.chdir(sys.argv[1])
    PASSED.mkdir(parents=True, exist_ok=True)
    sources = find_sources(tuple(f"../{prefix}" for prefix in sys.argv[2:] or [""]))
    if not sources:
        sys.exit("the build has no such sources")
    by_flags = defaultdict(list)
    for source in sources:
        if not source.stamp.exists():
            by_flags[source.flags].append(source)
    units = [
        group[start : start + LARGEST_UNIT]
        for group in by_flags.values()
        for start in range(0, len(group), LARGEST_UNIT)
    ]
    print(f"{sum(map(len, units))} of {len(sources)} sources to check, as {len(units)} units", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        findings = "".join(pool.map(lint, sorted(units, key=len, reverse=True)))
    sys.exit(findings or None)


if __name__ == "__main__":
    main()
