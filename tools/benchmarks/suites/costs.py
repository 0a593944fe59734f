"""Measures what a network costs beside its inferences: the build, the load, an enqueue and the memory."""

import argparse
import os
import re
from pathlib import Path

from benchmarks.cases import Case, load_case
from benchmarks.kiln import Kiln
from benchmarks.plans import fixed_shapes
from benchmarks.programs import ask_pytorch, output_of
from benchmarks.results import Measure, Result

MIB = 2**20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", metavar="NETWORK:BATCH")


def enqueue_us(kiln: Kiln, plan: Path) -> float:
    variables = os.environ | {"KILN_BACKEND": kiln.backend}
    printed = output_of(kiln.program("trtexec"), f"--loadEngine={plan}", "--duration=0.5", env=variables)
    return 1000 * float(re.findall(r"Enqueue Time: .*?median = (\S+) ms", printed)[0])


def measure_case(case: Case, kiln: Kiln, folder: Path) -> Result:
    plan, caching = folder / "model.plan", kiln.with_kernel_cache(folder / case.name)
    flags = ["--precision", "fp16", *(f"--shape={name}={shape}" for name, shape in fixed_shapes(case).items())]
    hasty = kiln.with_kernel_cache("").build(case.model, plan, *flags, "--effort", 0)
    first = caching.build(case.model, plan, *flags)
    again = caching.build(case.model, plan, *flags)
    profile = kiln.report("inspect", plan)["profiles"][0]
    figures = {
        "effort_0_seconds": hasty.seconds,
        "build_seconds": first.seconds,
        "cached_build_seconds": again.seconds,
        "build_mib": first.peak_bytes / MIB,
        "model_mib": sum(file.stat().st_size for file in case.model.parent.glob("model.onnx*")) / MIB,
        "load_ms": caching.report("bench", plan, "--runs", 1)["load_ms"],
        "enqueue_us": enqueue_us(kiln, plan),
        "arena_mib": profile["arena_bytes"] / MIB,
        "live_mib": profile["live_bytes"] / MIB,
    }
    return Result(case.name, figures=figures)


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    ask_pytorch("export", models, *args.cases, is_trial=args.trial)
    cases = [load_case(models, name) for name in args.cases]
    return lambda kiln, folder: [measure_case(case, kiln, folder) for case in cases]
