"""Builds a plan for one case, times it, and checks the outputs of the very runs that were timed."""

import argparse
import tempfile
from pathlib import Path
from typing import TypeVar

import numpy as np

from benchmarks.arrays import relative_error, shape_text
from benchmarks.cases import Case
from benchmarks.kiln import Kiln
from benchmarks.programs import Row
from benchmarks.results import Result

Choice = TypeVar("Choice")

# Relative L2 errors. The second is that of two vectors with a cosine of 0.999.
FP32_TOLERANCE = 1e-4
REDUCED_TOLERANCE = 0.045
EIGHT_BIT = ("int8", "fp8")


def assignment(word: str) -> tuple[str, str]:
    """NAME=VALUE, or VALUE with an empty name."""
    name, _, value = word.rpartition("=")
    return name, value


def tolerance(word: str) -> tuple[str, float]:
    name, value = assignment(word)
    return name, float(value)


def add_arguments(parser: argparse.ArgumentParser, precision: str) -> None:
    parser.add_argument("--effort", default="1", help="(default: 1)")
    parser.add_argument(
        "--tolerance",
        action="append",
        default=[],
        type=tolerance,
        metavar="[START=]ERROR",
        help="the relative L2 error to allow, in all cases or those whose name has that start; the last wins",
    )
    parser.add_argument(
        "--precision",
        action="append",
        default=[("", precision)],
        type=assignment,
        metavar="[START=]NAME",
        help=f"as --tolerance (default: {precision}); int8 and fp8 calibrate on the timed inputs",
    )


def for_case(choices: list[tuple[str, Choice]], name: str) -> Choice:
    """The last choice whose start the name has."""
    return [value for start, value in choices if name.startswith(start)][-1]


def fixed_shapes(case: Case) -> dict[str, str]:
    return {name: shape_text(array.shape) for name, array in case.inputs.items() if array.ndim}


class Plan:
    def __init__(self, kiln: Kiln, case: Case, precision: str, parent: Path) -> None:
        self.kiln, self.case, self.precision = kiln, case, precision
        self.shapes = fixed_shapes(case)
        self.figures: Row = {"error": 0.0}
        folder = Path(tempfile.mkdtemp(dir=parent))
        self.file, self.inputs, self.outputs = (folder / name for name in ("model.plan", "in.npz", "out.npz"))
        np.savez(self.inputs, allow_pickle=False, **case.inputs)

    def build(self, effort: str) -> None:
        flags: list[object] = ["--precision", self.precision, "--effort", effort]
        flags += [f"--shape={name}={shape}" for name, shape in self.shapes.items()]
        flags += ["--calibration-data", self.inputs] if self.precision in EIGHT_BIT else []
        self.figures["build_seconds"] = self.kiln.build(self.case.model, self.file, *flags).seconds
        steps = self.kiln.report("inspect", self.file)["profiles"][0]["steps"]
        self.figures["host_steps"] = sum(bool(step.get("host")) for step in steps)

    def bench(self, *flags: object) -> float:
        """Gives the median time, and notes the largest error so far, the launches and any profile."""
        report = self.kiln.report("bench", self.file, "--inputs", self.inputs, "--outputs", self.outputs, *flags)
        with np.load(self.outputs) as outputs:
            errors = [relative_error(outputs[name], wanted) for name, wanted in self.case.expected.items()]
        self.figures["error"] = max(self.figures["error"], *errors)
        self.figures |= {key: report[key] for key in ("launches", "steps") if key in report}
        return float(report["median_ms"])

    def usual_tolerance(self) -> float:
        return FP32_TOLERANCE if self.precision == "fp32" else REDUCED_TOLERANCE

    def result(self, kiln_ms: float, peers_ms: dict[str, float], tolerances: list[tuple[str, float]]) -> Result:
        error, limit = self.figures["error"], for_case([("", self.usual_tolerance()), *tolerances], self.case.name)
        fault = "" if error <= limit else f"has an error of {error:.3g}, above {limit:.3g}"
        return Result(self.case.name, kiln_ms, peers_ms, self.figures, fault)
