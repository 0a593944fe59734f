"""What compiled programs, plugins and plans rely on, as facts: a method's slot, a field's offset, a number, a default.

A fact is a subject, such as a class, and a statement about it. Clang works the layouts out for this machine.
"""

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Fact = tuple[str, str]

# Only Kiln implements these, so they may get more methods. Any other class has its number of slots pinned.
GROWING_CLASSES = set(
    """VCodeStore VContext VDimPool VEngine VFunction VGraph VHost VInference VManifest VOfferSink VRanges VRegistrar
    VRun VServices VSite VSteps VTimingCache IBinaryProtoBlob IBlobNameToTensor ICaffeParser ILoggerFinder IParser
    IParserError IParserRefitter IPluginRegistry IPluginResourceContext IUffParser""".split()
)
NAMESPACES = """kiln kiln::cuda nvinfer1 nvinfer1::apiv nvinfer1::impl nvinfer1::plugin nvcaffeparser1 nvonnxparser
    nvuffparser""".split()
# The numbers that rise when something is added.
VERSIONS = ("kAbiMinor", "kServicesVersion")
# The safety runtime's are left out: no object of it is ever made.
SHARED_HEADERS = ("NvInfer.h", "NvInfer[LPRV]*.h", "nvinfer/[!v]*.h")
LIBRARIES = (
    "libkiln",
    "libkiln_parsers",
    "libkiln_nvinfer",
    "libkiln_nvparsers",
    "libkiln_nvinfer10",
    "libkiln_nvonnxparser10",
)


def of_version(text: str, version: int) -> str:
    """The TensorRT headers without what only the other version has, and without the macros that tell them apart."""

    def branch(found: re.Match[str]) -> str:
        return found[2] if (found[1] == "ifdef") == (version == 10) else found[3] or ""

    text = re.sub(r"(?ms)^#(ifn?def) KILN_TENSORRT_10\n(.*?)(?:^#else\n(.*?))?^#endif\n", branch, text)
    text = text.replace(" KILN_VERSIONED_BASE", " : public IVersionedInterface" * (version == 10))
    return text.replace("KILN_VERSIONED ", "")


class Headers:
    def __init__(self, include: Path, *patterns: str, version: int = 8) -> None:
        self.include = include
        self.defines = ["-DKILN_TENSORRT_10"] * (version == 10)
        self.paths = sorted(path for pattern in patterns for path in include.glob(pattern))
        self.text = re.sub(r"//.*", "", of_version("".join(path.read_text() for path in self.paths), version))
        # Each as its name, what stands between that and its body, and its body.
        self.classes: list[tuple[str, str, str]] = re.findall(
            r"(?<!>\n)^(?:class|struct) (\w+)([^;{\n]*)\{(\}|.*?^\});", self.text, re.MULTILINE | re.DOTALL
        )

    def dump(self, what: str, probes: list[str]) -> str:
        lines = [f"#include <{path.relative_to(self.include)}>" for path in self.paths]
        for name in NAMESPACES:
            lines += [f"namespace {name} {{}}", f"using namespace {name};"]
        command = [
            "clang++-19",
            "-std=c++11",
            *self.defines,
            f"-I{self.include}",
            "-xc++",
            "-",
            "-S",
            "-emit-llvm",
            "-o/dev/null",
            "-w",
        ]
        dump = subprocess.check_output([*command, "-Xclang", what], input="\n".join(lines + probes), text=True)
        return re.sub(r"\b(kiln|cuda|nv\w+|apiv|impl|plugin)::|\b(class|struct|enum) ", "", dump)


def slots(headers: Headers) -> Iterator[Fact]:
    classes = {
        name: bases for name, bases, body in headers.classes if re.search(r"virtual|\) noexcept override \{", body)
    }
    # Clang lays a vtable out when it has to emit one.
    probes = [f"struct Of{name} : {name} {{ virtual void last(); }}; void Of{name}::last() {{}}" for name in classes]
    dump = headers.dump("-fdump-vtable-layouts", probes)
    for name, table in re.findall(r"Vtable for 'Of(\w+)'.*?\n(.*?)\n\n", dump, re.DOTALL):
        methods = [entry.removesuffix(" [pure]") for entry in re.findall(r"\| (.*)", table)[2:-1]]
        for slot, method in enumerate(methods):
            # Its bases have their own facts.
            if re.search(rf"\b{name}::\w+\(", method):
                yield name, f"slot {slot} " + re.sub(rf"\b{name}::", "", method)
        if name not in GROWING_CLASSES and "VRoot" not in classes[name]:
            yield name, f"{len(methods)} slots"


def fields(headers: Headers) -> Iterator[Fact]:
    names = [name for name, _, _ in headers.classes] + ["Span<char>"] * ("struct Span" in headers.text)
    dump = headers.dump("-fdump-record-layouts", [f"int size{n} = sizeof({name});" for n, name in enumerate(names)])
    for name, body, size, alignment in re.findall(r" 0 \| (\S+)\n(.*?)\[sizeof=(\d+).*?align=(\d+)", dump, re.DOTALL):
        own = [pair for pair in re.findall(r"(\d+) \|   (\S.*)", body) if not pair[1].endswith(("base)", "pointer)"))]
        if name not in names or not own:
            continue
        # Those of one word make one fact: a field that is added in the padding would leave the size as it is.
        words = defaultdict(list)
        for offset, field in own:
            words[int(offset) // int(alignment)].append(f"at {offset} {field}")
        yield from ((name, ", ".join(word)) for word in words.values())
        # One that starts with its size may grow, but for the descriptor, which DescribedPlugin extends.
        if name == "PluginDescriptor" or own[0] != ("0", "uint32_t size"):
            yield name, f"{size} bytes"


def numbers(headers: Headers) -> Iterator[Fact]:
    for name, base, body in re.findall(r"enum class (\w+) : (\w+) \{(.*?)\}", headers.text, re.DOTALL):
        yield name, base
        number = -1
        for member, stated in re.findall(r"(\w+)(?: = (\d+))?", body):
            number = int(stated) if stated else number + 1
            yield name, f"{member}={number}"
    for name, value in re.findall(r"constexpr [^=;(]* (k[A-Z][a-z]\w+) = ([^;]*);", headers.text):
        if name not in VERSIONS:
            yield "constants", f"{name}={value}"


def functions(headers: Headers) -> Iterator[Fact]:
    for declaration in re.findall(r'^(?:extern "C" )?(?:KILN_EXPORT|TENSORRTAPI) ([^;]*);', headers.text, re.MULTILINE):
        yield "functions", " ".join(declaration.split())


def layer_fields(headers: Headers) -> Iterator[Fact]:
    """Which fields a layer's inline setter, or a network's add method, has compiled into programs."""
    for name, _, body in headers.classes:
        for method, code in re.findall(r"^    \S.*? ((?:set|add)\w+)\((.*(?:\n     .*)*)", body, re.MULTILINE):
            if used := re.findall(r"Field::(k\w+)", code):
                yield name, f"{method}={','.join(used)}"


def schemas(headers: Headers) -> Iterator[Fact]:
    """A plan leaves out the attributes that are at their default, and sources give a schema's members in order."""
    for name, _, body in headers.classes:
        for op in re.findall(r'(?:SCHEMA\(|return )("\w+"|k\w+Op)', body):
            yield name, f"op {op}"
        for position, member in enumerate(re.findall(r"^    (\w+\*? \w+(?: = [^;]+)?);", body, re.MULTILINE)):
            yield name, f"member {position} {member}"


def binary_facts(headers: Headers) -> list[Fact]:
    return [*slots(headers), *fields(headers), *numbers(headers), *functions(headers)]


def plugin_facts(include: Path) -> list[Fact]:
    return binary_facts(Headers(include, "kiln/abi/*.h", "kiln/cuda.h"))


def op_facts(include: Path) -> list[Fact]:
    headers = Headers(include, "kiln/ops/*.h")
    return [*schemas(headers), *numbers(headers)]


def tensorrt_facts(include: Path) -> list[Fact]:
    headers = Headers(include, "Nv[!I]*.h", *SHARED_HEADERS)
    return [*binary_facts(headers), *layer_fields(headers)]


def tensorrt10_facts(include: Path) -> list[Fact]:
    headers = Headers(include, "NvOnnx*.h", *SHARED_HEADERS, "nvinfer/v10/*.h", version=10)
    return [*binary_facts(headers), *layer_fields(headers)]


HEADER_FACTS = {"plugins": plugin_facts, "ops": op_facts, "tensorrt": tensorrt_facts, "tensorrt10": tensorrt10_facts}


def exported_symbols(include: Path, build: Path) -> Iterator[Fact]:
    """By SONAME. Those that no installed header declares are between Kiln's own libraries."""
    declared = set(
        re.findall(r"(\w+)\(", " ".join(text for _, text in functions(Headers(include, "**/*.h", version=10))))
    )
    for library in LIBRARIES:
        path = next(build.rglob(f"{library}.so"))
        soname = subprocess.check_output(["patchelf", "--print-soname", path], text=True).strip()
        for symbol in subprocess.check_output(["nm", "-DCj", "--defined-only", path], text=True).splitlines():
            if (name := symbol.partition("(")[0]).rpartition(":")[2].removesuffix("_10") in declared:
                yield soname, name
