"""What links, exports and includes what."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VENDOR = re.compile(r"cuda|cublas|cudnn|nvrtc|nvJitLink|dnnl|OpenCL", re.IGNORECASE)

# The rooms of libkiln. Each may include itself and those before it.
ROOMS = ["core/loader/", "core/graph/", "core/plan/", "core/schedule/", "core/runtime/", "core/builder/"]
# Any file may include the installed headers. Beyond those: the longest entry that a file's path starts with.
ARROWS = {
    "core/include/": [],
    "core/lowering/": ["core/lowering/"],
    "core/api/": ["core/api/", "core/lowering/", "core/loader/adoption.h", "core/calibration_cache/"],
    "core/calibration_cache/": ["core/calibration_cache/"],
    **{room: ROOMS[: index + 1] for index, room in enumerate(ROOMS)},
    "core/builder/calibration/": [*ROOMS, "core/calibration_cache/"],
    "core/host.cpp": ROOMS,
    "parsers/": ["parsers/", "core/lowering/"],
    "layers/": ["layers/"],
    "calibrators/": ["calibrators/"],
    "kernels/cpu/": ["kernels/cpu/"],
    "kernels/cuda/": ["kernels/cuda/"],
    "backends/cpu/": ["backends/cpu/", "kernels/cpu/"],
    "backends/onednn/": ["backends/onednn/", "backends/cpu/support/", "kernels/cpu/"],
    "backends/cuda/": ["backends/cuda/", "kernels/cuda/"],
    "backends/vendor/": [
        "backends/vendor/",
        "backends/cuda/handles.h",
        "backends/cuda/kernel_cache.h",
        "backends/cuda/masks.h",
        "backends/cuda/status.h",
    ],
    "backends/cublas/": ["backends/cublas/", "backends/vendor/", "backends/cuda/owner.h"],
    "backends/cudnn/": ["backends/cudnn/", "backends/vendor/", "backends/cuda/owner.h", "kernels/cuda/"],
    "subprojects/": [],
    "tools/lib/driver/tensor_files/": [
        "tools/lib/driver/tensor_files/",
        "tools/lib/driver/files.h",
        "tools/lib/driver/text.h",
    ],
    "tools/lib/driver/": ["tools/lib/driver/", "parsers/", "core/loader/built_in_keys.h"],
    "tools/lib/console/": ["tools/lib/"],
    "tools/benchmarks/": ["tools/benchmarks/"],
    "tools/conformance/": ["tools/conformance/"],
    "tools/command/": ["tools/command/", "tools/conformance/", "tools/lib/", "parsers/"],
    **{
        f"tools/{product}/": [f"tools/{product}/", "tools/lib/", "parsers/"]
        for product in ("onnxruntime", "python", "triton", "trtexec")
    },
    "tools/": [],
}
# Kernels know no graph type, and the binary interface nothing of the layer above it.
FORBIDDEN = {
    "kernels/": r"kiln/(ops/|cuda\.h|(abi|sdk)/(graph|layer|tactic|plugin|host|attributes)\.h)",
    "core/include/kiln/abi/": r"kiln/(sdk|ops)/",
}


def wrong_includes(path, source):
    allowed = tuple(ARROWS[max((folder for folder in ARROWS if path.startswith(folder)), key=len)])
    for name in re.findall(r'^#\s*include ["<](.*?)[">]', source, re.MULTILINE):
        # Device code gets only the enums of such a header: see kernels/cuda/embed.py.
        if path.endswith(".cuh") and name.startswith("kiln/ops/"):
            continue
        target = os.path.normpath(Path(path).parent / name) if name.startswith("..") else name
        is_private = (ROOT / target).exists() and not target.startswith("core/include/")
        is_forbidden = any(path.startswith(folder) and re.match(names, name) for folder, names in FORBIDDEN.items())
        if is_forbidden or (is_private and not target.startswith(allowed)):
            yield f"{path} includes {name}"


def test_includes_follow_the_arrows():
    folders = {folder.split("/")[0] for folder in ARROWS}
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in (".h", ".cpp", ".cuh")]
    assert len(files) > 100
    assert [wrong for file in files for wrong in wrong_includes(str(file.relative_to(ROOT)), file.read_text())] == []


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("layers/a.cpp", '"kernels/cpu/gemm.h"'),
        ("backends/cuda/a.cpp", '"../../core/graph/graph.h"'),
        ("core/builder/a.cpp", '"core/lowering/term.h"'),
        ("core/runtime/a.cpp", '"core/builder/builder.h"'),
        ("core/schedule/a.cpp", '"core/runtime/engine.h"'),
        ("core/plan/a.cpp", '"core/schedule/schedule.h"'),
        ("core/api/a.cpp", '"core/builder/calibration/ranges.h"'),
        ("tools/lib/console/a.cpp", '"tools/command/job.h"'),
        ("kernels/cpu/a.cpp", "<kiln/sdk/graph.h>"),
        ("kernels/cuda/a.h", "<kiln/ops/window.h>"),
    ],
)
def test_an_include_against_the_arrows_is_found(path, name):
    assert list(wrong_includes(path, f"#include {name}\n"))


def test_libkiln_stays_small():
    sources = [ROOT / "core/host.cpp"]
    sources += [file for room in [*ROOMS, "core/calibration_cache/"] for file in (ROOT / room).rglob("*.cpp")]
    assert sum(len(file.read_text().splitlines()) for file in sources) < 12_000


def test_only_tests_link_the_private_objects_of_libkiln():
    recipes = [file for folder in ("core", "parsers", "tools") for file in (ROOT / folder).rglob("meson.build")]
    assert recipes and [file for file in recipes if "libkiln.extract_" in file.read_text()] == []


def output_of(*command):
    return subprocess.check_output(command, text=True)


def test_libkiln_has_no_cuda_or_vendor_library(build_folder):
    library = build_folder / "core/libkiln.so"
    needed = [line.split()[0] for line in output_of("ldd", library).splitlines()]
    assert "libc.so.6" in needed and not any(map(VENDOR.search, needed))
    # A static runtime would leave its symbols.
    assert not re.search(r" (cu[A-Z]|cuda[A-Z]|cublas|cudnn|nvrtc|dnnl_)", output_of("nm", library))


def test_each_plugin_exports_one_symbol_and_does_not_link_libkiln(build_folder):
    targets = json.loads((build_folder / "meson-info/intro-targets.json").read_text())
    examples = [target["filename"][0] for target in targets if target["subproject"]]
    built_in = list((build_folder / "core/kiln").rglob("*.so"))
    assert examples and built_in
    for plugin in built_in + examples:
        assert output_of("nm", "--dynamic", "--defined-only", "--just-symbols", plugin).split() == ["kilnPlugin"], (
            plugin
        )
        assert "libkiln" not in output_of("patchelf", "--print-needed", plugin), plugin


def test_a_cpu_run_maps_no_cuda_library(kiln, adder):
    log = kiln("inspect", adder, "--backend", "cpu", env=os.environ | {"LD_DEBUG": "files"}).stderr
    libraries = set(re.findall(r"file=(?:\S*/)?(lib\S+)", log))
    assert "libkiln.so.1" in libraries and not any(re.match("lib(cu[db]|nv)", name) for name in libraries)
