"""Times torch.compile on Kiln against Inductor in its reduce-overhead mode, with live and with frozen weights."""

import argparse
from pathlib import Path

from benchmarks import plans
from benchmarks.kiln import Kiln
from benchmarks.programs import FAILURES, Row
from benchmarks.results import Measure, Result, failed

CASES = [f"{network}:{batch}" for network in ("resnet50", "bert-base") for batch in (1, 32)]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "cases", nargs="*", default=CASES, metavar="NETWORK:BATCH", help=f"(default: {' '.join(CASES)})"
    )
    parser.add_argument("--runs", type=int, default=50, help="the calls in each turn (default: 50)")


def result_of(case: str, row: Row) -> Result:
    errors = {"error": row["kiln"]["error"], "peer_error": row["inductor"]["error"]}
    limit = max(2 * errors["peer_error"], plans.FP32_TOLERANCE)
    fault = "" if errors["error"] <= limit else f"has an error of {errors['error']:.3g}, above {limit:.3g}"
    return Result(f"{case}, {row['weights']}", row["kiln"]["ms"], {"inductor": row["inductor"]["ms"]}, errors, fault)


def measure_case(args: argparse.Namespace, kiln: Kiln, case: str) -> list[Result]:
    flags = ["--trial", "--runs=1"] if args.trial else [f"--runs={args.runs}"]
    try:
        return [result_of(case, row) for row in kiln.run_timer("torch_compile", case, *flags)]
    except FAILURES as problem:
        return [failed(case, problem)]


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    return lambda kiln, folder: [result for case in args.cases for result in measure_case(args, kiln, case)]
