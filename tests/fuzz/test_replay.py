"""The fuzz targets without a fuzzer: they still reach their readers, and what they once found stays mended."""

import subprocess
from pathlib import Path

import pytest
from findings import FINDINGS
from seeds import SEEDS, write_files


@pytest.fixture
def refusals(kiln, build_folder):
    def of(target, files):
        program = build_folder / "tests/fuzz" / target
        done = subprocess.run([program, *write_files(Path(target), files)], capture_output=True, timeout=60)
        assert done.returncode == 0, done.stderr
        reasons = done.stdout.decode(errors="replace").split("\0")[:-1]
        assert len(reasons) == len(files)
        return reasons

    return of


@pytest.mark.parametrize("target", [source.stem for source in Path(__file__).parent.glob("targets/*.cpp")])
def test_seeds_are_read(refusals, target):
    reasons = refusals(target, SEEDS[target]())
    # Kiln refuses a few of ONNX's node tests.
    assert reasons and len([*filter(None, reasons)]) <= len(reasons) // 50, [*filter(None, reasons)]


@pytest.mark.parametrize("name", FINDINGS)
def test_finding_is_refused_for_its_cause(refusals, name):
    target, make, cause = FINDINGS[name]
    assert cause in refusals(target, [make()])[0]
