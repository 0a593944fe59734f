"""Whatever a plan can store is in a golden plan. When one of these fails, add a recipe and run write.py."""

import re
from pathlib import Path

import pytest
from stored import metadata_of, saved_graph_in, schema_fields, tables_in

CORE = Path(__file__).resolve().parents[2] / "core"
HEADERS = CORE / "include/kiln"
FILES = Path(__file__).parent / "files"
OPS = "".join(header.read_text() for header in sorted(HEADERS.glob("ops/*.h")))
ABI = "".join(header.read_text() for header in sorted(HEADERS.glob("abi/*.h")))
#: Core adds them itself, while it schedules and while it calibrates.
NEVER_STORED = {"convert", "histogram", "compactHistogram", "channelPeaks", "channelSums", "deviation", "moments"}


@pytest.fixture(scope="module")
def tables():
    """Every stored table, by its type."""
    roots = [("Plan", plan.read_bytes()) for plan in FILES.glob("*.plan")]
    roots += [("Timings", cache.read_bytes()) for cache in FILES.glob("*timing.cache")]
    roots += [("Graph", saved_graph_in((FILES / "api-plugin.plan").read_bytes()))]
    schema = schema_fields()
    found = {table: [] for table in schema}
    for root, file in roots:
        for table, entry in tables_in(metadata_of(file), root, schema):
            found[table].append(entry)
    return found


def enumerators(enum):
    """By number."""
    body = re.search(rf"enum class {enum} : int32_t \{{(.*?)\}}", re.sub("//.*", "", OPS + ABI), re.DOTALL)[1]
    names, number = {}, -1
    for name, given in re.findall(r"(k\w+)(?: = (\d+))?", body):
        number = int(given) if given else number + 1
        names[number] = name
    return names


def unused(enum, numbers):
    return {name for number, name in enumerators(enum).items() if number not in numbers}


def schemas():
    """Each op that has attributes of its own, with its struct's body."""
    bodies = re.findall(r"^struct \w+[^\n]*\{(.*?)^\};", OPS, re.MULTILINE | re.DOTALL)
    found = {op[1]: body for body in bodies if (op := re.search(r'KILN_SCHEMA\("(\w+)"', body))}
    assert sum(body.count("KILN_FIELD(") for body in found.values()) == OPS.count("KILN_FIELD(") - 1  # Its #define.
    return found


def attributes_of(tables, op):
    return [{each["name"]: each for each in node["attributes"]} for node in tables["Node"] if node["op"] == op]


def test_every_op(kiln, tables):
    ops = {op for plugin in kiln.json("plugins")["plugins"] for op in plugin["ops"]}
    assert ops >= schemas().keys()
    ops |= {"tensorrt.pluginV2", "tensorrt.pluginCall"}
    assert ops - {node["op"] for node in tables["Node"]} <= NEVER_STORED


def test_every_attribute(tables):
    """One that is at its default is not stored."""
    missing = [
        f"{op}.{name}"
        for op, body in schemas().items()
        for name in re.findall(r"KILN_FIELD\((\w+)\)", body)
        if not any(name in attributes for attributes in attributes_of(tables, op))
    ]
    assert missing == []


@pytest.mark.parametrize("enum", re.findall(r"enum class (\w+)", OPS))
def test_every_choice_of_an_attribute(tables, enum):
    number_of = {name: number for number, name in enumerators(enum).items()}
    stored = {
        attributes[name]["dims"][0]["value"] if name in attributes else number_of[default]
        for op, body in schemas().items()
        for name, default in re.findall(rf"(\w+) = {enum}::(\w+);", body)
        for attributes in attributes_of(tables, op)
    }
    assert unused(enum, stored) == set()


def test_every_stored_number(tables):
    assert unused("Opcode", {step["opcode"] for step in tables["Instruction"]}) == set()
    assert unused("Type", {step["type"] for step in tables["Instruction"]}) == set()
    assert unused("AttributeKind", {attribute.get("kind", 0) for attribute in tables["Attribute"]}) == set()
    # A difference is stored as a sum.
    assert unused("DimOp", {each.get("op", 0) for each in tables["Expression"] if "left" in each}) == {"kSubtract"}


def test_every_field_of_the_format(tables):
    missing = [
        f"{table}.{name}"
        for table, fields in schema_fields().items()
        for name in fields
        if all(entry.get(name, []) == [] for entry in tables[table])
    ]
    assert missing == []
    assert max(len(plan["profiles"]) for plan in tables["Plan"]) > 1


def test_every_attribute_of_a_stored_plugin(tables):
    schema = (CORE / "api/plugins/v2_schema.h").read_text().partition('KILN_SCHEMA("tensorrt.pluginV2"')[2]
    names = set(re.findall(r'(?:KILN_FIELD\(|visit\(")(\w+)', schema))
    assert "state" in names and names - set().union(*attributes_of(tables, "tensorrt.pluginV2")) == set()


def test_every_key_of_the_tensorrt_notes():
    """Each has two values, so one that is not its default. In CBOR, a short key follows a byte with its length."""
    lists = re.findall(r"DEFINE_TYPE\w+\(\w+,(.*?)\)", (CORE / "api/common/notes.cpp").read_text(), re.DOTALL)
    # The recipe is a record, whose own keys are among these.
    keys = set(re.findall(r"\w+", " ".join(lists))) - {"recipe"}
    plans = b"".join(file.read_bytes() for file in FILES.glob("api*"))

    def values_of(key):
        """A text's first letters, or the byte that has the kind and the size of anything else."""
        start = re.escape(b"%c%b" % (0x60 + len(key), key.encode()))
        return set(re.findall(start + rb"(?s:[\x65-\x77].{5}|[\x61-\x64].|.)", plans))

    assert "tensors" in keys and [key for key in keys if len(values_of(key)) < 2] == []


def test_every_kind_of_line_of_a_calibration_cache():
    marks = re.findall(r'Mark = "( \[[a-z]+)', (CORE / "calibration_cache/cache.cpp").read_text())
    caches = b"".join(file.read_bytes() for file in FILES.glob("*.cache"))
    assert " [mean" in marks and [mark for mark in [*marks, " [axis"] if mark.encode() not in caches] == []


def test_every_record_of_a_calibration_cache():
    source = (CORE / "calibration_cache/cache.cpp").read_text()
    records = set(re.findall(r'\{"(\w+)", &Origin::', source) + re.findall(r'recordEntry\("(\w+)"', source))
    caches = b"".join(file.read_bytes() for file in FILES.glob("*.cache"))
    assert "data" in records and records == {key.decode() for key in re.findall(rb"\[kiln (\w+) ", caches)}
