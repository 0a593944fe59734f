"""Adds to the wheel that meson-python made what a portable one has besides: the SDK, and the licences of its libraries.

complete.py WHEEL INSTALLED_LIBRARIES TOOLCHAIN ONEDNN
"""

import importlib.metadata
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

#: Where the extra `cuda` puts NVIDIA's libraries, beside the package.
NVIDIA_FOLDERS = ("nvidia/cu13/lib", "nvidia/cudnn/lib")
CUDA_PLUGINS = ("cuda.so", "cublas.so", "cudnn.so")


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def add_installation(installed: Path, libraries: Path) -> None:
    """A wheel cannot hold links, so it lists them for tensorkiln/_commands.py."""
    links = {
        str(each.relative_to(installed)): str(each.readlink()) for each in installed.rglob("*") if each.is_symlink()
    }
    shutil.rmtree(libraries)
    shutil.copytree(
        installed, libraries, ignore=lambda folder, names: [name for name in names if Path(folder, name).is_symlink()]
    )
    (libraries / "links.json").write_text(json.dumps(links, indent=1, sort_keys=True))


def forget_this_machine(root: Path) -> None:
    """Only the search paths within the wheel stay."""
    for file in filter(Path.is_file, root.rglob("*")):
        with file.open("rb") as opened:
            is_binary = opened.read(4) == b"\x7fELF"
        if is_binary:
            folders = output_of("patchelf", "--print-rpath", file).split(":")
            own = dict.fromkeys(folder for folder in folders if folder.startswith("$ORIGIN"))
            output_of("patchelf", "--remove-rpath", file)
            if own:
                output_of("patchelf", "--set-rpath", ":".join(own), file)


def point_at_nvidia_packages(root: Path) -> None:
    """For programs that load Kiln without Python, such as Triton."""
    for plugin in (each for name in CUDA_PLUGINS for each in root.rglob(name)):
        folders = (f"$ORIGIN/{os.path.relpath(root / each, plugin.parent)}" for each in NVIDIA_FOLDERS)
        output_of("patchelf", "--add-rpath", ":".join(folders), plugin)


def add_licences(toolchain: Path, onednn: Path, folder: Path) -> None:
    nanobind_files = importlib.metadata.files("nanobind") or []
    sources: dict[str, list[Path]] = {
        "highway": [Path("/usr/share/doc/libhwy-dev/copyright")],
        "nanobind": [Path(each.locate()) for each in nanobind_files if each.name == "LICENSE"],
        "onednn": [*onednn.glob("share/doc/onednn/*")],
        "stb": [Path("/usr/share/doc/libstb-dev/copyright")],
    }
    for record in toolchain.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if any(".so" in name or "include/" in name for name in package["files"]):
            sources[package["name"]] = [*Path(package["extracted_package_dir"]).glob("info/licenses/**/*")]
    for name, files in sources.items():
        for file in filter(Path.is_file, files):
            (folder / name).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder / name)


def main() -> None:
    wheel, installed, toolchain, onednn = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        output_of(sys.executable, "-m", "wheel", "unpack", "--dest", folder, wheel)
        (root,) = Path(folder).iterdir()
        add_installation(installed, root / installed.name)
        for second_copy in root.glob("*.data"):  # Of the command, which would replace its entry point.
            shutil.rmtree(second_copy)
        forget_this_machine(root)
        point_at_nvidia_packages(root)
        add_licences(toolchain, onednn, next(root.glob("*.dist-info")) / "licenses")
        output_of(sys.executable, "-m", "wheel", "pack", "--dest-dir", wheel.parent, root)


if __name__ == "__main__":
    main()
