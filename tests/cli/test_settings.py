"""A setting that has no effect says so."""

import re

import pytest


@pytest.mark.parametrize(
    ("key", "nearest"),
    [
        ("efort", "effort"),
        ("faulty.falt", "faulty.fault"),
        ("fautly.fault", "faulty.fault"),
        ("calibration.algoritm", "calibration.algorithm"),
        ("calibration.options.percentil", "calibration.options.percentile"),
    ],
)
def test_misspelt_key(kiln, digits, key, nearest):
    errors = kiln("inspect", digits, *kiln.faulty_plugin, "--set", f"{key}=1").stderr
    assert f"there is no setting '{key}', so it has no effect; the nearest valid one is '{nearest}'" in errors


@pytest.mark.parametrize(
    ("key", "name", "nearest"),
    [("disable-rewrites", "fold-constant", "fold-constants"), ("disable-tactics", "cpu.matmull", "cpu.matmul")],
)
def test_misspelt_name(kiln, digits, key, name, nearest):
    errors = kiln("inspect", digits, "--backend", "cpu", "--set", f"{key}={name}").stderr
    assert f"'{name}' in {key} matches nothing, so it has no effect; the nearest name is '{nearest}'" in errors


@pytest.mark.parametrize(
    "setting",
    ["faulty.fault=none", "calibration.options.percentile=99", "disable-rewrites=fold-*", "disable-tactics=cudnn.*"],
)
def test_valid_setting_is_silent(kiln, digits, setting):
    errors = kiln("inspect", digits, *kiln.faulty_plugin, "--set", setting).stderr
    assert "no setting" not in errors and "matches nothing" not in errors


def test_settings_of_a_build_are_named_beside_a_plan(kiln, adder):
    kiln("build", adder, "--shape", "a=1x3", "-o", "p.plan")
    idle = ["tf32=true", "disable-rewrites=*", "timing-cache=t", "max-error=1", "calibration.options.percentile=99"]
    errors = kiln("inspect", "p.plan", *(f"--set={each}" for each in [*idle, "threads=1", "image-scale=2"])).stderr
    assert set(re.findall(r"'(\S+)' has no effect on a plan", errors)) == {each.split("=")[0] for each in idle}


@pytest.mark.parametrize("setting", ["calibration.smoothing=0.5", "calibration.correct-bias=false"])
def test_settings_of_calibration_are_named_in_a_float_build(kiln, adder, setting):
    assert (
        f"'{setting.split('=')[0]}' has no effect, as the precision" in kiln("inspect", adder, "--set", setting).stderr
    )


@pytest.mark.parametrize("setting", ["image-crop=-1", "image-resize=70000", "image-scale=nan"])
def test_picture_setting_that_cannot_be_used_is_named(kiln, adder, setting):
    key, value = setting.split("=")
    assert f"the setting '{key}' is '{value}'; it must be" in kiln.error("inspect", adder, "--set", setting)
