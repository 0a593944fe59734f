"""Times networks on a GPU, against the fastest PyTorch set-ups."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks import plans
from benchmarks.arrays import shape_text
from benchmarks.cases import load_case, split_name
from benchmarks.kiln import Kiln
from benchmarks.plans import Plan
from benchmarks.programs import FAILURES, Row, ask_pytorch, rows_of_python, times_in
from benchmarks.results import Measure, Result, failed

CASES = [f"{network}:{batch}" for network in ("resnet50", "bert-base", "vit-b16") for batch in (1, 32)]
#: The peers run in FP16, so they are no yardstick for these.
WIDE = ("fp32", "tf32")
PRECISIONS = (*WIDE, "fp16", "bf16", *plans.EIGHT_BIT)
VARIANTS = (*PRECISIONS, "no-cudnn", "ranged")
LARGEST_RANGED_BATCH = 32


def peer_case(name: str) -> str:
    """NETWORK:BATCH, without the variant."""
    return ":".join(name.split(":")[:2])


def variant_of(name: str) -> str:
    return name.removeprefix(peer_case(name)).removeprefix(":")


def case_name(name: str) -> str:
    if variant_of(name) not in ("", *VARIANTS):
        raise argparse.ArgumentTypeError(f"there is no variant '{variant_of(name)}'; there are {', '.join(VARIANTS)}")
    return name


def add_arguments(parser: argparse.ArgumentParser, cases: list[str] = CASES, program: str = "inference") -> None:
    variants = f"a variant is one of {', '.join(VARIANTS)} (default: {' '.join(cases)})"
    parser.add_argument("cases", nargs="*", type=case_name, metavar="NAME:BATCH[:VARIANT]", help=variants)
    parser.add_argument("--peers", type=Path, metavar="SCRIPT", help="your own, which exports and times the networks")
    parser.add_argument("--export", type=Path, metavar="DIR", help="keep the exported models there")
    parser.add_argument("--jobs", type=int, help="builds at once; they disturb each other's tuning (default: all)")
    parser.add_argument("--runs", type=int, default=100, help="timed inferences (default: 100)")
    parser.add_argument("--profile", action="store_true", help="add the time of each step to the data")
    parser.set_defaults(usual_cases=cases, program=program)
    plans.add_arguments(parser, "fp16")


def plan_for(name: str, args: argparse.Namespace, exports: Path, kiln: Kiln, folder: Path) -> Plan:
    case, variant = replace(load_case(exports, peer_case(name)), name=name), variant_of(name)
    precision = variant if variant in PRECISIONS else plans.for_case(args.precision, name)
    plan = Plan(kiln.with_settings("disable-plugins=cudnn") if variant == "no-cudnn" else kiln, case, precision, folder)
    if variant == "ranged":
        for input_name, array in case.inputs.items():
            batches = (1, len(array), max(len(array), LARGEST_RANGED_BATCH))
            plan.shapes[input_name] = ":".join(shape_text((batch, *array.shape[1:])) for batch in batches)
    return plan


def build(args: argparse.Namespace, exports: Path, kiln: Kiln, folder: Path, name: str) -> list[Plan]:
    """The case's plan, and for 32 or 8 bits another in FP16."""
    built = [plan_for(name, args, exports, kiln, folder)]
    if variant_of(name) in WIDE or built[0].precision in plans.EIGHT_BIT:
        built.append(Plan(kiln, built[0].case, "fp16", folder))
    for plan in built:
        plan.build(args.effort)
    return built


def time_plans(args: argparse.Namespace, built: list[Plan], peer: Row) -> Result:
    plan, runs = built[0], ["--runs", 2 if args.trial else args.runs]
    plan.figures["kiln_fp16_ms"] = built[1].bench(*runs) if built[1:] else None
    kiln_ms = plan.bench(*runs, *(["--profile"] if args.profile else []))
    plan.figures["samples_per_second"] = 1000 * split_name(peer_case(plan.case.name))[1] / kiln_ms
    tolerances = args.tolerance
    if plan.precision == "fp16" and "accuracy" in peer:
        plan.figures["peer_error"] = peer["accuracy"]["error"]
        tolerances = [("", 2 * peer["accuracy"]["error"]), *tolerances]
    return plan.result(kiln_ms, {} if variant_of(plan.case.name) in WIDE else times_in(peer), tolerances)


def measure(
    args: argparse.Namespace, names: list[str], peers: dict[str, Row], exports: Path, kiln: Kiln, folder: Path
) -> list[Result]:
    with ThreadPoolExecutor(args.jobs or len(names)) as pool:
        builds = [pool.submit(build, args, exports, kiln, folder, name) for name in names]
    results = []
    for name, built in zip(names, builds, strict=True):
        peer = peers.get(peer_case(name), {"failure": "its script printed no times"})
        try:
            results.append(time_plans(args, built.result(), peer))
        except FAILURES as problem:
            results.append(failed(name, problem))
        if "failure" in peer:
            results[-1].fault = f"failed in the peer: {peer['failure']}"
    return results


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    exports = args.export or models
    names = args.cases or ([] if args.peers else args.usual_cases)
    words = ["--export", exports, *dict.fromkeys(map(peer_case, names))]
    rows = rows_of_python(args.peers, *words) if args.peers else ask_pytorch(args.program, *words, is_trial=args.trial)
    if not rows:
        raise ValueError(f"{args.peers} printed no timings")
    peers = {row["case"]: row for row in rows}
    return partial(measure, args, names or sorted(peers), peers, exports)
