"""kiln.toml: what it says of plugins, and how it is checked against them."""

from pathlib import Path

import pytest


@pytest.fixture
def configure(kiln, drop_in):
    drop_in("tests/plugins/misfit.so", folder="project/plugins")

    def write(lines):
        Path("project/kiln.toml").write_text('plugin-dirs = ["plugins"]\n' + lines)
        return ["--config", "project/kiln.toml"]

    return write


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("precison = 'fp16'", "2: unknown key 'precison'; the nearest valid one is 'precision'"),
        ("effort = '1'", "2: 'effort' must be a whole number"),
        ("backend-order = [\n'cpu',\n3]", "4: 'backend-order' must be a list of strings"),
        ("[misfti]\ntile = 1", "2: unknown key 'misfti'; the nearest valid one is 'misfit'"),
        ("[misfit]\n\ntlie = 1", "4: unknown key 'misfit.tlie'; the nearest valid one is 'misfit.tile'"),
        ("[misfit]\ntile = 1.5", "3: 'misfit.tile' must be a whole number"),
        ("misfit = 1", "2: 'misfit' must be a table"),
        ("[cpu]\nthreads = 1", "3: unknown key 'cpu.threads'; the nearest valid one is 'threads', above the first"),
        ("[calibration]\ndate = 'x'", "3: unknown key 'calibration.date'; the nearest valid one is 'calibration.data'"),
        (
            "[calibration]\nalgorithm = 'misfit'\noptions = { shar = 1 }",
            "4: unknown key 'calibration.options.shar'; the nearest valid one is 'calibration.options.share'",
        ),
        ("[calibration.options]\nshare = 'all'", "3: 'calibration.options.share' must be a number"),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(kiln, adder, configure, lines, message):
    assert f"project/kiln.toml:{message}" in kiln.error("inspect", adder, *configure(lines))


def test_options_reach_their_plugin(kiln, adder, configure, monkeypatch):
    monkeypatch.setenv("MISFIT", "options")
    config = configure("[misfit]\ntable = 'values.txt'\ntile = 0x10")
    assert "table project/values.txt, tile 16" in kiln("inspect", adder, *config).stderr
    assert "tile 8" in kiln("inspect", adder, *config, "--set", "misfit.tile=8").stderr


def test_a_disabled_plugin_may_keep_its_table(kiln, configure):
    listing = kiln.json("plugins", *configure("disable-plugins = ['mis*']\n[misfit]\ntile = 1"))
    assert "misfit" not in [plugin["name"] for plugin in listing["plugins"]]
    assert "it is listed in disable-plugins" in [entry["reason"] for entry in listing["skipped"]]


def test_the_options_of_a_back_ends_own_plugin_are_checked_too(kiln, adder, configure):
    Path("project/plugins/cpu").mkdir()
    Path("project/plugins/misfit.so").rename("project/plugins/cpu/misfit.so")
    kiln("inspect", adder, *configure("[misfit]\ntile = 1"))
    assert "nearest valid one is 'misfit.tile'" in kiln.error("inspect", adder, *configure("[misfit]\ntiles = 1"))


def test_back_ends_are_tried_in_the_given_order(kiln, adder, configure):
    assert kiln.json("inspect", adder, *configure("backend-order = ['absent', 'cpu']"))["backend"] == "cpu"
    assert "no back end 'absent'" in kiln.error("inspect", adder, *configure("backend-order = ['absent']"))
