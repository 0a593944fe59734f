"""docs/settings.md has the settings and variables that the code knows, and no others."""

import re

from manual import ROOT

FOLDERS = ("backends", "calibrators", "core", "layers", "parsers", "tools")
SOURCE = "\n".join(
    file.read_text()
    for folder in FOLDERS
    for file in (ROOT / folder).rglob("*")
    if file.suffix in (".h", ".cpp", ".py") and not {"conformance", "sdk"}.intersection(file.relative_to(ROOT).parts)
)
FIRST_CELLS = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
LISTED = set(re.findall(r"`(.*?)`", " ".join(FIRST_CELLS)))


def test_the_page_has_every_setting():
    declared = re.findall(r'"([a-z][\w.-]*)", (?:kiln::)?OptionKind::', SOURCE)
    reader = r"(?:setting|listSetting|(?i:environment|settings)(?:\(\))?\.(?:flag|integer|number|value|lists?))"
    read = re.findall(rf'\b{reader}\("([a-z][a-z0-9.-]*)"[,)]', SOURCE)
    assert {key for key in LISTED if key.islower()} == {*declared, *read}


def test_the_page_has_every_variable():
    assert {key for key in LISTED if key.startswith("KILN_")} == set(re.findall(r'"(KILN_[A-Z_]+)"', SOURCE))
