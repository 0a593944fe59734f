"""docs/getting-started.md, from the export to the server's answer."""

import os
import re
import shlex
import subprocess
import sys
import tomllib

import manual
import pytest
from manual import ROOT, samples_for

INSTALL, *STEPS, SERVE, CLIENT = samples_for(__file__)


def test_the_extras_exist():
    extras = re.search(r"\.\[(.*)\]", INSTALL.code)[1].split(",")
    assert {*extras} <= {*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]}


def test_every_step_gives_what_the_page_shows(kiln, build_folder, monkeypatch):
    for module in ("tensorkiln", "torch", "onnxscript"):
        pytest.importorskip(module)
    manual.stage_checkout(build_folder)
    with open("kiln.toml", "w") as settings:
        settings.write('backend = "cpu"\nthreads = 1\n')
    monkeypatch.setenv("KILN_CONFIG", os.path.abspath("kiln.toml"))
    for step in STEPS:
        printed = manual.run(step.language, step.code)
        assert step.is_shown_in(printed), printed
    (fp32_share, fp32_error), (int8_share, int8_error) = (
        map(float, figures) for figures in re.findall(r"reads (.*)% right, and is within (\S+)", printed)
    )
    assert min(fp32_share, int8_share) > 95 and fp32_error < 1e-4 < int8_error < 0.5

    command = [sys.executable, *shlex.split(SERVE.code.replace("8000", "0"))[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = server.stdout.readline().strip().rpartition(":")[2]
            assert manual.run("python", CLIENT.code.replace("8000", port)) == CLIENT.output
        finally:
            server.terminate()
