"""Times what Engine.run adds to an inference, and what ONNX Runtime adds to Engine.run."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import one_request
from benchmarks.cases import Case
from benchmarks.kiln import Kiln
from benchmarks.results import Measure, Result
from benchmarks.suites.cpu import case_of_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    one_request.add_arguments(parser)
    parser.add_argument("--runs", type=int, default=2000, help="timed inferences of each kind (default: 2000)")


def around(case: str, outer_ms: float, inner_ms: float, fault: str) -> Result:
    figures = {"inner_ms": inner_ms, "added_us": 1000 * (outer_ms - inner_ms), "over_inner": outer_ms / inner_ms}
    return Result(case, outer_ms, figures=figures, fault=fault)


def measure(args: argparse.Namespace, case: Case, kiln: Kiln, folder: Path) -> list[Result]:
    plan, runs = one_request.plan_for(args, case, kiln, folder), 2 if args.trial else args.runs
    plan.build(args.effort)
    bench = plan.result(plan_ms := plan.bench("--runs", runs), {}, args.tolerance)
    flags = [f"--precision={plan.precision}", f"--effort={args.effort}", f"--runs={runs}"]
    (row,) = plan.kiln.run_timer("overhead", case.model, plan.file, plan.inputs, *flags)
    return [
        around("python", row["python"], plan_ms, bench.fault),
        around("onnxruntime", row["session"], row["engine"], "" if row["is_same"] else "differs from Engine.run"),
    ]


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    return partial(measure, args, case_of_file(args.model, args))
