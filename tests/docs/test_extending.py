"""The op, the fusion and the tactic of docs/internals/extending.md, built into one plugin."""

from pathlib import Path

import manual
from commands import call
from manual import ROOT, samples_for


def test_the_example_fuses_and_is_right(kiln, build_folder, monkeypatch):
    schema, *sources, trial = samples_for(__file__)
    Path("kiln/ops").mkdir(parents=True)
    Path("kiln/ops/spread.h").write_text(schema.code)
    ending = '#include "layers/rewrites/support/rewrite.cpp"\nKILN_PLUGIN("spread");\n'
    Path("spread.cpp").write_text("".join(source.code for source in sources) + ending)
    flags = ["-std=c++20", "-shared", "-fPIC", "-I.", f"-I{ROOT}", f"-I{ROOT}/core/include"]
    call("c++", *flags, "spread.cpp", build_folder / "layers/liblayer_common.a", "-o", "spread.so")

    manual.stage_checkout(build_folder)
    monkeypatch.setenv("KILN_PLUGIN_PATH", str(Path.cwd()))
    printed = manual.run("sh", trial.code)
    assert trial.is_shown_in(printed), printed
