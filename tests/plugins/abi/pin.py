#!/usr/bin/env python3
"""Pins the binary interface: keeps today's headers and their layout in the folder named for today's version.

A layout is a list of facts, such as a method's slot or a field's offset, as Clang works them out for this machine.
Later headers may add facts, and must keep every pinned one.
"""

import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).resolve().parent
INCLUDE = HERE.parents[2] / "core/include"

# Only Kiln implements these, so they may get more methods. Any other class has its number of slots pinned.
GROWING_CLASSES = set(
    """VCodeStore VContext VDimPool VEngine VFunction VGraph VHost VInference VManifest VOfferSink VRanges VRegistrar
    VRun VServices VSite VTimingCache""".split()
)


def clang_dump(include: Path, source: str, dump: str) -> str:
    command = ["clang++-19", "-std=c++11", f"-I{include}", "-xc++", "-", "-S", "-emit-llvm", "-o/dev/null", "-w"]
    return subprocess.check_output([*command, "-Xclang", dump], input=source, text=True)


def slot_facts(include: Path, source: str, classes: list[str]) -> Iterator[str]:
    # Clang lays a vtable out when it has to emit one.
    probes = [f"struct Of{name} : {name} {{ virtual void end(); }}; void Of{name}::end() {{}}" for name in classes]
    dump = clang_dump(include, source + "\n".join(probes), "-fdump-vtable-layouts")
    for name, table in re.findall(r"Vtable for 'Of(\w+)'.*?\n(.*?)\n\n", dump, re.DOTALL):
        methods = re.findall(r"\| (.*) \[pure\]", table)
        yield from (f"{name} slot {slot}: {method}" for slot, method in enumerate(methods))
        if name not in GROWING_CLASSES:
            yield f"{name} has {len(methods)} slots"


def field_facts(include: Path, source: str, structs: list[str]) -> Iterator[str]:
    probes = [f"int sizeOf{index} = sizeof({name});" for index, name in enumerate(structs)]
    dump = clang_dump(include, source + "\n".join(probes), "-fdump-record-layouts")
    for name, body, size in re.findall(r"\| struct kiln::(?:cuda::)?(\S+)\n(.*?)\[sizeof=(\d+)", dump, re.DOTALL):
        if name in structs:
            fields = re.findall(r"(\d+) \|   (\S.*)", body)
            yield from (f"{name} offset {offset}: {field}" for offset, field in fields)
            # One that starts with its size may grow, but for the descriptor, which DescribedPlugin extends.
            if name == "PluginDescriptor" or not re.search(r"^\s*0 \|\s+uint32_t size", body, re.MULTILINE):
                yield f"{name} has {size} bytes"


def number_facts(text: str) -> Iterator[str]:
    for name, base, body in re.findall(r"enum class (\w+) : (\w+) \{(.*?)\}", text, re.DOTALL):
        number = -1
        for member, stated in re.findall(r"(\w+)(?: = (\d+))?", body):
            number = int(stated) if stated else number + 1
            yield f"{name}::{member} is {base} {number}"
    for name, value in re.findall(r"constexpr [^=;(]* (k\w+) = ([^;]*);", text):
        if name not in ("kAbiMinor", "kServicesVersion"):
            yield f"{name} is {value}"
    for declaration in re.findall(r'extern "C" KILN_EXPORT ([^;]*);', text):
        yield "exported: " + " ".join(declaration.split())


def layout(include: Path) -> list[str]:
    headers = [*sorted(include.glob("kiln/abi/*.h")), *include.glob("kiln/cuda.h")]
    text = re.sub(r"//.*", "", "".join(header.read_text() for header in headers))
    source = "".join(f"#include <{header.relative_to(include)}>\n" for header in headers)
    source += "namespace kiln { namespace cuda {} }\nusing namespace kiln;\nusing namespace kiln::cuda;\n"
    classes = re.findall(r"^class (V\w+)[^;\n]*\{", text, re.MULTILINE)
    structs = [name.replace("Span", "Span<char>") for name in re.findall(r"^struct (\w+) \{", text, re.MULTILINE)]
    return [*slot_facts(include, source, classes), *field_facts(include, source, structs), *number_facts(text)]


def main() -> None:
    version = ".".join(re.findall(r"kAbiM\w+ = (\d+)", (INCLUDE / "kiln/abi/base.h").read_text()))
    facts = layout(INCLUDE)
    shutil.rmtree(HERE / version, ignore_errors=True)
    shutil.copytree(INCLUDE / "kiln/abi", HERE / version / "kiln/abi")
    (HERE / version / "layout.txt").write_text("".join(f"{fact}\n" for fact in facts))
    print(f"Pinned {len(facts)} facts of version {version}")


if __name__ == "__main__":
    main()
