"""Every sample of the manual is run, compiled or read by Kiln."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import manual
import pytest
import stand_ins
from manual import PAGES, ROOT, SAMPLES

#: The one thing that is changed before a sample runs: how long it goes on.
LONG_COUNT = re.compile(r"(?<=_COUNT=)\d+")


def written_in(language):
    return [sample for sample in SAMPLES if sample.language == language and not sample.runner]


def skip_unless_asked_for(variable):
    if variable and not os.environ.get(variable):
        pytest.skip(f"needs {variable}")


@pytest.fixture
def checkout(kiln, build_folder, digits, monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    manual.stage_checkout(build_folder)
    shutil.copy(digits, "model.onnx")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_sample_escapes(page):
    unfenced = re.findall(r"(?<=\n\n)(?: {4}|\t).*|^ *(?:```|~~~).*", manual.prose_of(page), re.MULTILINE)
    assert unfenced == [], "fence each sample at the margin, and name its language"
    for sample in manual.samples_of(page):
        assert sample.language in ("sh", "python", "toml", "cpp", "text"), f"{sample}: no test knows its language"
        if sample.language == "text":
            assert not re.search(r"^ *(\$|kiln|trtexec|tools/\S+ +-)", sample.code, re.MULTILINE), f"{sample} is sh"
        if sample.needs:
            assert f"| `{sample.needs}=" in (ROOT / "CONTRIBUTING.md").read_text()
        if sample.runner:
            assert re.search(r"(script|samples)_for\(__file__\)", (ROOT / sample.runner).read_text())


@pytest.mark.parametrize(("page", "needs"), [*{(each.page, each.needs): None for each in written_in("sh")}])
def test_the_commands_of_a_page_run_in_order(kiln, checkout, page, needs):
    skip_unless_asked_for(needs)
    if page in stand_ins.BY_PAGE:
        stand_ins.BY_PAGE[page](kiln)
    samples = [sample for sample in written_in("sh") if (sample.page, sample.needs) == (page, needs)]
    printed = manual.run("sh", LONG_COUNT.sub("3", "".join(sample.code for sample in samples)))
    assert all(sample.is_shown_in(printed) for sample in samples), printed


@pytest.mark.parametrize("sample", written_in("python"), ids=str)
def test_python_runs(checkout, sample):
    skip_unless_asked_for(sample.needs)
    pytest.importorskip("tensorkiln")
    printed = manual.run("python", sample.code)
    assert sample.output in (None, printed)


@pytest.mark.parametrize("sample", written_in("toml"), ids=str)
def test_kiln_takes_the_settings(kiln, build_folder, sample):
    examples = [word for file in build_folder.glob("subprojects/*/*.so") for word in ("--plugin-dir", file.parent)]
    loaded = {plugin["name"] for plugin in kiln.json("plugins", *examples)["plugins"]}
    if absent := {"cuda", "opencl"}.intersection(tomllib.loads(sample.code)) - loaded:
        pytest.skip(f"it has a table of {absent}, which was not built")
    Path("kiln.toml").write_text(sample.code)
    for folder in tomllib.loads(sample.code).get("plugin-dirs", []):
        Path(folder).mkdir()
    kiln("plugins", "--config", "kiln.toml", *examples)


@pytest.mark.parametrize("sample", written_in("cpp"), ids=str)
def test_cpp_compiles_or_is_quoted_from_what_does(sample):
    if sample.code.startswith("#include"):
        command = ["c++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/core/include", "-xc++", "-"]
        subprocess.run(command, input=sample.code, text=True, check=True)
    else:
        folders = (folder for folder in ROOT.iterdir() if not folder.name.startswith(("build", ".")))
        sources = (file for folder in folders for file in folder.rglob("*.cpp"))
        assert any(" ".join(sample.code.split()) in " ".join(file.read_text().split()) for file in sources)
