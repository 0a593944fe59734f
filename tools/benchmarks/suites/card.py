"""Measures the limits of the GPU in PyTorch: its arithmetic, its memory and the cost of a launch."""

import argparse
from pathlib import Path

from benchmarks.programs import ask_pytorch
from benchmarks.results import Measure, Result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    (figures,) = ask_pytorch("card", is_trial=args.trial)
    name = figures.pop("device")
    return lambda kiln, folder: [Result(name, figures=figures)]
