"""Reads Kiln's files by docs/internals/plan-format.md and plan.fbs, without Kiln."""

import json
import re
import struct
import subprocess
import tempfile
from pathlib import Path

SCHEMA = Path(__file__).resolve().parents[2] / "core/plan/plan.fbs"
ROOT_TABLES = {b"KILN": "Plan", b"KLNG": "Graph", b"KLNT": "Timings"}
HEADER = struct.Struct("<4sIQQQ")


def metadata_of(file):
    magic, version, size, metadata_size, _ = HEADER.unpack_from(file)
    assert (version, size) == (1, len(file))
    with tempfile.TemporaryDirectory() as work:
        Path(work, "metadata.bin").write_bytes(file[HEADER.size : HEADER.size + metadata_size])
        flags = ["--json", "--strict-json", "--raw-binary", "--root-type", f"kiln.stored.{ROOT_TABLES[magic]}"]
        subprocess.run(["flatc", *flags, SCHEMA, "--", "metadata.bin"], cwd=work, check=True)
        text = Path(work, "metadata.json").read_text()
    return json.loads(re.sub(r"(?<=[ -])inf(?=,?$)", "Infinity", text, flags=re.MULTILINE))


def saved_graph_in(plan):
    """That of a refittable plan, which ends its notes."""
    start = plan.index(b"KLNG")
    return plan[start : start + HEADER.unpack_from(plan, start)[2]]


def schema_fields():
    """The type of each field, by table and name."""
    tables = re.findall(r"^(?:table|struct) (\w+) \{(.*?)^\}", SCHEMA.read_text(), re.MULTILINE | re.DOTALL)
    return {table: dict(re.findall(r"^  (\w+): \[?(\w+)", body, re.MULTILINE)) for table, body in tables}


def tables_in(entry, table, schema):
    """Every table at or below `entry`, with its type."""
    yield table, entry
    for name, value in entry.items():
        if schema[table][name] in schema:
            for item in value if isinstance(value, list) else [value]:
                yield from tables_in(item, schema[table][name], schema)
