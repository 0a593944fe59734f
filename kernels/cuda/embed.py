"""Writes a C++ file that holds the given files, as kernels/cuda/embedded.h declares them."""

import sys
from pathlib import Path


def string_literal(content: bytes) -> str:
    rows = (content[start : start + 64] for start in range(0, len(content), 64))
    return "\n".join('"' + "".join(f"\\{byte:03o}" for byte in row) + '"' for row in rows)


def main(output: Path, files: list[Path]) -> None:
    entries = "".join(
        f'{{"{file.name}", {{{string_literal(file.read_bytes())}, {file.stat().st_size}}}}},\n' for file in files
    )
    output.write_text(
        '#include "kernels/cuda/embedded.h"\n'
        f"static constexpr kiln::cuda::EmbeddedFile kFiles[] = {{\n{entries}}};\n"
        "std::span<kiln::cuda::EmbeddedFile const> kiln::cuda::embeddedFiles() { return kFiles; }\n"
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]])
