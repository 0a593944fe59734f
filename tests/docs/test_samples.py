"""The manual's samples and links. The shell samples of the README and of plugins.md have tests of their own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLE = re.compile(r"^(?:<!-- needs (\w+) -->\n)?```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "language"),
    [("README.md", "python"), ("docs/python.md", "python"), ("docs/trtexec.md", "sh")],
)
def test_samples_run(kiln, digits, page, language):
    if language == "python":
        pytest.importorskip("tensorkiln")
    shutil.copy(digits, "model.onnx")
    Path("tools").symlink_to(ROOT / "tools")
    path = os.pathsep.join([str(kiln.path.parent), str(kiln.path.parent / "trtexec"), os.environ["PATH"]])
    found = SAMPLE.findall((ROOT / page).read_text())
    samples = [code for needed, kind, code in found if kind == language and (not needed or os.environ.get(needed))]
    assert samples
    for code in samples:
        interpreter = [sys.executable, "-c"] if language == "python" else ["bash", "-ec"]
        subprocess.run([*interpreter, code], env=os.environ | {"PATH": path}, check=True)


def test_the_sample_of_kiln_toml_is_valid(kiln):
    (code,) = [code for _, kind, code in SAMPLE.findall((ROOT / "docs/command-line.md").read_text()) if kind == "toml"]
    if "cuda" not in [plugin["name"] for plugin in kiln.json("plugins")["plugins"]]:
        pytest.skip("the sample has a table of the cuda plugin")
    Path("kiln.toml").write_text(code)
    kiln("plugins", "--config", "kiln.toml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+\.\w+|LICENSE)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
