"""The README's first commands. The second is the one that runs these tests."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from manual import ROOT, script_for


def test_the_demo_reads_digits(build_folder):
    if (build_folder, Path(sys.prefix)) != (ROOT / "build", ROOT / ".venv"):
        pytest.skip("it would install and build on its own")
    demo, test = [line.split()[0] for line in script_for(__file__).splitlines()]
    assert f"\n{test}\n" in (ROOT / ".ci/run").read_text()
    printed = subprocess.run([demo], cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    right, drawn = map(int, re.search(r"(\d+) of (\d+) new pictures are read correctly", printed).groups())
    assert right > 0.95 * drawn
