"""What was built against a pinned version of the binary interface keeps working."""

import shutil

import numpy as np
import pytest
from pin import HERE, INCLUDE, layout


def broken_facts(include):
    facts = set(layout(include))
    pinned = [fact for file in HERE.glob("1.*/layout.txt") for fact in file.read_text().splitlines()]
    return [fact for fact in pinned if fact not in facts]


def test_the_headers_keep_every_pinned_fact():
    assert broken_facts(INCLUDE) == [], "see 'The binary interface' in docs/plugins.md"


@pytest.fixture(scope="module")
def kept_facts():
    return set(layout(HERE / "1.0"))


NAME = "    virtual char const* name() const noexcept = 0;\n"
OP = "    virtual char const* op() const noexcept = 0;\n"
MORE = "    virtual void more() noexcept = 0;\n"


@pytest.mark.parametrize(
    ("header", "old", "new", "broken"),
    [
        ("tactic.h", NAME + OP, OP + NAME, "VTactic slot 2"),
        ("tactic.h", "\nprotected:\n    ~VTactic", MORE + "protected:\n    ~VTactic", "VTactic has"),
        ("tactic.h", "int32_t inPlaceInput", "int64_t inPlaceInput", "Offer offset"),
        ("base.h", "kFloat32, kFloat16", "kFloat16, kFloat32", "Type::kFloat32"),
        ("graph.h", "\nprotected:\n    ~VGraph", MORE + "protected:\n    ~VGraph", None),
    ],
    ids=["reordered", "frozen class grown", "field widened", "renumbered", "growing class grown"],
)
def test_a_change_is_noticed_unless_it_is_compatible(tmp_path, kept_facts, header, old, new, broken):
    shutil.copytree(HERE / "1.0/kiln", tmp_path / "kiln")
    file = tmp_path / "kiln/abi" / header
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    lost = kept_facts - set(layout(tmp_path))
    assert any(fact.startswith(broken) for fact in lost) if broken else not lost


def test_a_plugin_of_the_kept_headers_runs(kiln, drop_in, save_model):
    words = [*drop_in("tests/plugins/veteran.so"), "--backend", "cpu"]
    model = save_model("(float[n] x) => (float[n] y) { y = example.Twice(x) }")
    x = np.float32([1, 2, 3])
    assert kiln.run(model, *words, x=x)["y"].tolist() == [2, 4, 6]
    assert kiln.run(model, *words, "--set", "reference=true", x=x)["y"].tolist() == [102, 104, 106]
    matrix = save_model("(float[2, 2] x) => (float[2, 2] y) { y = example.Twice(x) }")
    assert "it takes a vector" in kiln.error("inspect", matrix, *words)
