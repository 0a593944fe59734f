"""A setting that has no effect says so."""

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
