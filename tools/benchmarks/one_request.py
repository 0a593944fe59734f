"""A user's ONNX file with one request for it, as the benchmarks of the ways into an engine take them."""

import argparse
from pathlib import Path

from benchmarks import plans
from benchmarks.cases import Case
from benchmarks.kiln import Kiln


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("inputs", type=Path, metavar="INPUTS.npz", help="one request")
    parser.add_argument("--cpu", action="store_true", help="run on the CPU, not on a GPU")
    parser.add_argument("--threads", type=int, default=2, help="on the CPU (default: 2)")
    plans.add_arguments(parser, "fp32")


def plan_for(args: argparse.Namespace, case: Case, kiln: Kiln, folder: Path) -> plans.Plan:
    chosen = kiln.on_cpu(args.threads) if args.cpu or args.trial else kiln
    return plans.Plan(chosen, case, plans.for_case(args.precision, case.name), folder)
