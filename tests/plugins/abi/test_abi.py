"""What was built against a pinned version of the binary interfaces keeps working."""

import shutil

import numpy as np
import pytest
from facts import HEADER_FACTS, exported_symbols
from pin import HERE, INCLUDE, read

ADVICE = "see docs/internals/binary-interface.md"


def pinned(name):
    facts = set().union(*map(read, HERE.glob(f"*/{name}.txt")))
    assert facts
    return facts


def broken(name, facts):
    return sorted(f"{subject}: {statement}" for subject, statement in pinned(name) - set(facts))


def check_pins(name, facts):
    assert broken(name, facts) == [], ADVICE
    assert set(facts) - pinned(name) == set(), f"these are new, so run pin.py; {ADVICE}"


@pytest.mark.parametrize("name", HEADER_FACTS)
def test_the_headers_keep_every_pinned_fact_and_have_no_other(name):
    check_pins(name, HEADER_FACTS[name](INCLUDE))


def test_the_libraries_keep_their_names_and_symbols(build_folder):
    check_pins("symbols", list(exported_symbols(INCLUDE, build_folder)))


NAME = "    virtual char const* name() const noexcept = 0;\n"
MORE = "    virtual void more() noexcept {}\n"

# For each set of facts: a header, a text there, what takes its place, and the fact that this breaks, if any.
CHANGES = {
    "plugins": [
        ("kiln/abi/tactic.h", NAME, MORE + NAME, "VTactic: slot 2"),
        ("kiln/abi/tactic.h", "protected:\n    ~VKernel", MORE + "protected:\n    ~VKernel", "VKernel: 4 slots"),
        ("kiln/abi/tactic.h", "bool runsOnHost;", "bool runsOnHost, inThePadding;", "Offer: at 64"),
        ("kiln/sdk/tactic.h", "made.runsOnHost,", "made.runsOnHost, false,", "Offer: at 64"),
        ("kiln/abi/run.h", "int32_t rank", "int64_t rank", "TensorShape: at 8"),
        ("kiln/abi/base.h", "kFloat32, kFloat16", "kFloat16, kFloat32", "Type: kFloat32"),
        ("kiln/abi/graph.h", "protected:\n    ~VGraph", MORE + "protected:\n    ~VGraph", None),
        ("kiln/abi/host.h", "Span<char> bytes;", "Span<char> bytes, more;", None),
    ],
    "ops": [
        ("kiln/ops/reduction.h", "centered = true", "centered = false", "Normalize: member 2"),
        ("kiln/ops/window.h", "kMax, kAverage", "kAverage, kMax", "Pooling: kMax"),
        ("kiln/ops/window.h", '"deconv"', '"transposedConv"', "Deconv: op"),
        ("kiln/ops/indexing.h", "largest = true;", "largest = true;\n    bool more = false;", None),
    ],
    "tensorrt": [
        ("nvinfer/tensor.h", "    virtual void setName", MORE + "    virtual void setName", "VTensor: slot 2"),
        (
            "nvinfer/context.h",
            "~IProfiler() noexcept = default;",
            "~IProfiler() = default;" + MORE,
            "IProfiler: 3 slots",
        ),
        (
            "nvinfer/engine.h",
            "    apiv::VCudaEngine* mImpl",
            "    int mMore;\n    apiv::VCudaEngine* mImpl",
            "ICudaEngine: at 8",
        ),
        ("nvinfer/layer.h", "    kText,", "    kMore,\n    kText,", "Field: kText"),
        ("nvinfer/window_layers.h", "set(Field::kEpsilon", "set(Field::kPower", "ILRNLayer: setK"),
        ("NvInferRuntimePlugin.h", "float scale;", "float scale, more;", "PluginTensorDesc: 48 bytes"),
        ("nvinfer/object.h", "DataType type() const noexcept = 0;", "DataType type() const noexcept = 0;" + MORE, None),
    ],
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_noticed_unless_it_is_compatible(tmp_path, name):
    include = shutil.copytree(INCLUDE, tmp_path / "include")

    def broken_after(changes):
        for header, old, new, _ in changes:
            assert old in (include / header).read_text()
            (include / header).write_text((include / header).read_text().replace(old, new))
        return broken(name, HEADER_FACTS[name](include))

    assert broken_after([change for change in CHANGES[name] if not change[3]]) == []
    breaking = [change for change in CHANGES[name] if change[3]]
    found = broken_after(breaking)
    assert [fact for *_, fact in breaking if not any(line.startswith(fact) for line in found)] == []


def test_a_plugin_of_the_kept_headers_runs(kiln, drop_in, save_model):
    words = [*drop_in("tests/plugins/veteran.so"), "--backend", "cpu"]
    model = save_model("(float[n] x) => (float[n] y) { y = example.Twice(x) }")
    x = np.float32([1, 2, 3])
    assert kiln.run(model, *words, x=x)["y"].tolist() == [2, 4, 6]
    assert kiln.run(model, *words, "--set", "reference=true", x=x)["y"].tolist() == [102, 104, 106]
    matrix = save_model("(float[2, 2] x) => (float[2, 2] y) { y = example.Twice(x) }")
    assert "it takes a vector" in kiln.error("inspect", matrix, *words)
