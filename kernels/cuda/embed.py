"""Writes a C++ file that holds the given files, as kernels/cuda/embedded.h declares them."""

import re
import sys
from pathlib import Path


def string_literal(content: bytes) -> str:
    rows = (content[start : start + 64] for start in range(0, len(content), 64))
    return "\n".join('"' + "".join(f"\\{byte:03o}" for byte in row) + '"' for row in rows)


def entry(file: Path) -> str:
    name, content = file.name, file.read_bytes()
    if file.suffix == ".h":
        enums = re.findall(rb"enum class (\w+) : int32_t (\{.*?\};)", content, re.DOTALL)
        name, content = f"kiln/ops/{name}", b"".join(b"enum %s %s\n" % enum for enum in enums)
    return f'{{"{name}", {{{string_literal(content)}, {len(content)}}}}},\n'


def main(output: Path, files: list[Path]) -> None:
    entries = "".join(map(entry, files))
    output.write_text(
        '#include "kernels/cuda/embedded.h"\n'
        f"static constexpr kiln::cuda::EmbeddedFile kFiles[] = {{\n{entries}}};\n"
        "std::span<kiln::cuda::EmbeddedFile const> kiln::cuda::embeddedFiles() { return kFiles; }\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
