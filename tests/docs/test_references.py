"""What the manual's prose names exists."""

import re
import subprocess

import pytest
from manual import PAGES, ROOT, prose_of

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def code_of(page):
    return " ".join(re.findall(r"`([^`]+)`", prose_of(page)))


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)#?([\w-]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{path}#{anchor}"


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


@each_page
def test_paths_exist(page):
    folders = "backends|calibrators|core|docs|kernels|layers|parsers|subprojects|tests|tools"
    paths = re.findall(rf"(?<![\w/.-])(?:{folders})/[\w./*-]*", code_of(page))
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def test_flags_exist(kiln):
    commands = re.findall(r"^  kiln ([a-z ]+?) [A-Z ]", kiln("--help").stdout, re.MULTILINE)
    helps = [kiln(*command.split(), "--help").stdout for command in ["", *commands]]
    for folder in ("trtexec", "packaging/tensorrt_roots"):
        helps.append(subprocess.check_output([kiln.path.parent / folder / "trtexec", "--help"], text=True))
    helps += [script.read_text() for script in (ROOT / "tools").iterdir() if script.is_file()]
    helps += [source.read_text() for source in (ROOT / "tools/python").rglob("*.py")]
    helps += [source.read_text() for kind in ("*.py", "*.cpp") for source in (ROOT / "tools/benchmarks").rglob(kind)]
    flag = re.compile(r"(?<![\w-])--(?!gtest_)\w[\w-]*")
    known = set(flag.findall(" ".join(helps)))
    assert [(page.name, name) for page in PAGES for name in flag.findall(code_of(page)) if name not in known] == []
