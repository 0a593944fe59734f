"""Each check is given the released plan, and one that is built now."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
pytest.importorskip("tensorkiln.tensorrt10")

from tensorrt10_recipes import RECIPES, build, check  # noqa: E402


@pytest.mark.parametrize("name", RECIPES)
def test_plan_keeps_what_it_was_built_with(name, monkeypatch):
    monkeypatch.setenv("KILN_BACKEND", "cpu")
    check(name, (Path(__file__).parent / "files" / name).read_bytes())
    check(name, build(name))
