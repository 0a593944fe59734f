"""Puts a model under load in `python -m tensorkiln serve`, and perhaps in Triton, beside `kiln bench`."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import one_request
from benchmarks.cases import Case
from benchmarks.kiln import Kiln
from benchmarks.plans import Plan
from benchmarks.programs import FAILURES, output_of
from benchmarks.results import Measure, Result, failed
from benchmarks.suites.cpu import case_of_file

LOADS = ("alone", "steady", "mixed", "overload")
#: Only the mixed load must be long, to show whether memory grows. The others get this share of its requests.
SHORT_SHARE = 0.1
TRIAL_REQUESTS = 1000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    one_request.add_arguments(parser)
    parser.add_argument("--triton", metavar="PROGRAM", help="the path of tritonserver, to put it under load too")
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=LOADS, help="(default: all)")
    parser.add_argument("--clients", type=int, default=64, help="(default: 64)")
    parser.add_argument("--requests", type=int, default=20000, help="of the mixed load (default: 20000)")


def flags_of(load: str, args: argparse.Namespace) -> list[str]:
    requests = TRIAL_REQUESTS if args.trial else args.requests
    return [
        f"--clients={1 if load == 'alone' else args.clients}",
        f"--requests={requests if load == 'mixed' else max(round(SHORT_SHARE * requests), 1)}",
        *([f"--max-queue={max(args.clients // 8, 1)}"] if load == "overload" else []),
        *(["--mixed"] if load == "mixed" else []),
    ]


def measure_load(case: str, plan: Plan, flags: list[str]) -> Result:
    try:
        (row,) = plan.kiln.run_timer("serving", plan.file, plan.inputs, f"--tolerance={plan.usual_tolerance()}", *flags)
    except FAILURES as problem:
        return failed(case, problem)
    fault = (
        f"has {row['wrong']} wrong answers and {row['right']} right ones" if row["wrong"] or not row["right"] else ""
    )
    return Result(case, row.pop("median_ms", None), figures=row, fault=fault)


def measure(args: argparse.Namespace, case: Case, kiln: Kiln, folder: Path) -> list[Result]:
    plan = one_request.plan_for(args, case, kiln, folder)
    plan.shapes = {}
    plan.build(args.effort)
    bench_ms = plan.bench("--seconds", 0 if args.trial else 2)
    bench = plan.result(bench_ms, {}, args.tolerance)
    results = [Result("kiln bench", bench_ms, figures={"per_second": 1000 / bench_ms}, fault=bench.fault)]
    servers: dict[str, list[str]] = {"serve": []}
    if args.triton:
        servers["triton"] = ["--triton", args.triton, output_of(kiln.command, "triton-backends").strip()]
    for server, flags in servers.items():
        results += [measure_load(f"{server}, {load}", plan, flags + flags_of(load, args)) for load in args.loads]
    return results


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    return partial(measure, args, case_of_file(args.model, args))
