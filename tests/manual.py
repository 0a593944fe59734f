"""The manual's pages and their samples. CONTRIBUTING.md gives the rules."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from commands import call

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^(?:<!-- (?:needs (?P<needs>\w+)|run by (?P<runner>\S+)) -->\n)?```(?P<language>\w*)\n(?P<code>.*?)^```\n"
    r"(?:\n(?P<varies><!-- varies -->\n)?```text\n(?P<output>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
FIRST_WORD = re.compile(r"^ *(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Sample:
    page: str
    line: int
    language: str
    code: str
    needs: str | None
    runner: str | None
    varies: str | None
    output: str | None

    def is_shown_in(self, printed):
        """Whether it has the sample's output. Of one that varies, the lines need only start with the same words."""
        if not self.varies:
            return (self.output or "") in printed
        found = iter(FIRST_WORD.findall(printed))
        return all(word in found for word in FIRST_WORD.findall(self.output))

    def __str__(self):
        return f"{self.page}:{self.line}"


def samples_of(page):
    text = page.read_text()
    return [
        Sample(page.name, text.count("\n", 0, block.start()) + 1, **block.groupdict()) for block in BLOCK.finditer(text)
    ]


def prose_of(page):
    return BLOCK.sub("", page.read_text())


SAMPLES = [sample for page in PAGES for sample in samples_of(page)]


def samples_for(test_file):
    """The samples that name a test file as the one that runs them."""
    samples = [sample for sample in SAMPLES if sample.runner and ROOT / sample.runner == Path(test_file).resolve()]
    assert samples
    return samples


def script_for(test_file):
    return "".join(sample.code for sample in samples_for(test_file))


def stage_checkout(build_folder):
    """Makes the working directory look like a checkout after tools/test."""
    sources = {name: ROOT / name for name in ("tools", "subprojects")}
    for name, target in (sources | {"build": build_folder, ".venv": sys.prefix}).items():
        Path(name).symlink_to(target)


def run(language, code):
    """What it prints. All that it writes stays in the working directory."""
    folders = ["stand-ins", "build/tools/trtexec", "build/tools"]
    path = [*map(os.path.abspath, folders), os.path.dirname(sys.executable), os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(path), "TMPDIR": os.getcwd()}
    interpreter = [sys.executable, "-c"] if language == "python" else ["bash", "-euo", "pipefail", "-c"]
    return call(*interpreter, code, env=os.environ | variables)
