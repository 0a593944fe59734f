"""Times Kiln and its peers in one run, checks the outputs of what it timed, and prints the ratios.

A ratio above 1 means that Kiln is faster. The exit status is 1 when a case fails or gives a wrong output.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import chart, recorded
from benchmarks.kiln import Kiln
from benchmarks.programs import FAILURES
from benchmarks.published import SECTIONS
from benchmarks.results import Result, bars_of, failed, table_of
from benchmarks.suites import (
    attention,
    card,
    costs,
    cpu,
    cpu_generation,
    generation,
    gpu,
    overhead,
    serving,
    shapes,
    torch_compile,
    zoo,
)

SUITES = {
    "cpu": cpu,
    "gpu": gpu,
    "zoo": zoo,
    "attention": attention,
    "shapes": shapes,
    "costs": costs,
    "generation": generation,
    "cpu-generation": cpu_generation,
    "card": card,
    "torch-compile": torch_compile,
    "overhead": overhead,
    "serving": serving,
}
COMMON_FLAGS = ("kiln", "baseline", "set", "trial")


def make_parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--kiln", default="kiln", metavar="PATH", help="the command (default: kiln)")
    common.add_argument("--baseline", metavar="PATH", help="the command of another build, to compare with")
    common.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Kiln")
    common.add_argument("--trial", action="store_true", help="try it on the CPU at small sizes; its times mean nothing")
    common.add_argument("--json", action="store_true", help="print a JSON object for each case")
    common.add_argument("--out", type=Path, metavar="DIR", help="write results.json and speed.svg there")

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    published = commands.add_parser("published", parents=[common], help="Measures what docs/performance.md says.")
    published.add_argument("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    for name, suite in SUITES.items():
        suite.add_arguments(commands.add_parser(name, parents=[common], help=suite.__doc__, description=suite.__doc__))
    drawing = commands.add_parser("chart", help="Prints the README's chart, from the figures that a page records.")
    drawing.add_argument("page", type=Path, metavar="performance.md")
    return parser


def runs_of(parser: argparse.ArgumentParser, args: argparse.Namespace) -> dict[str, argparse.Namespace]:
    """The arguments of each suite to run, by its title."""
    if args.command != "published":
        return {args.command: args}
    if unknown := [name for name in args.sections if name not in SECTIONS]:
        parser.error(f"there is no section '{unknown[0]}'; there are {', '.join(SECTIONS)}")
    runs = {name: parser.parse_args(SECTIONS[name].split()) for name in args.sections or SECTIONS}
    for run in runs.values():
        vars(run).update({flag: getattr(args, flag) for flag in COMMON_FLAGS})
    return runs


def run_suite(args: argparse.Namespace) -> list[Result]:
    def measure_build(command: str) -> list[Result]:
        with tempfile.TemporaryDirectory() as plans:
            return measure(Kiln(command, "cpu" if args.trial else "cuda", tuple(args.set)), Path(plans))

    with tempfile.TemporaryDirectory() as models:
        try:
            measure = SUITES[args.command].prepare(args, Path(models))
            results = measure_build(args.kiln)
        except FAILURES as problem:
            return [failed(args.command, problem)]
        try:
            baselines = {each.case: each for each in measure_build(args.baseline)} if args.baseline else {}
        except FAILURES as problem:
            baselines = {each.case: failed(each.case, problem) for each in results}
    for result in results:
        result.baseline = baselines.get(result.case)
    return results


def save(sections: dict[str, list[Result]], folder: Path) -> None:
    data = {title: [each.as_data() for each in results] for title, results in sections.items()}
    groups = {title: bars for title, results in sections.items() if (bars := bars_of(results))}
    (folder / "results.json").write_text(json.dumps(data, indent=1))
    (folder / "speed.svg").write_text(chart.draw(groups))


def faults_of(results: list[Result]) -> list[str]:
    baselines = [each.baseline for each in results if each.baseline]
    faults = [f"benchmark: {each.case} {each.fault}" for each in results if each.fault]
    return faults + [f"benchmark: in the baseline, {each.case} {each.fault}" for each in baselines if each.fault]


def run_all(runs: dict[str, argparse.Namespace], args: argparse.Namespace) -> list[str]:
    """Gives the faults. Each suite's results are saved at once, so that a run that is cut short keeps them."""
    if args.out:
        args.out.mkdir(parents=True, exist_ok=True)
    sections: dict[str, list[Result]] = {}
    for title, run in runs.items():
        results = sections[title] = run_suite(run)
        if args.json:
            print(*(json.dumps(each.as_data()) for each in results), sep="\n", flush=True)
        else:
            print(f"== {title}", table_of(results), sep="\n", flush=True)
        if args.out:
            save(sections, args.out)
    return [fault for results in sections.values() for fault in faults_of(results)]


def main() -> None:
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", USE_HUB_KERNELS="NO")
    parser = make_parser()
    args = parser.parse_args()
    try:
        if args.command == "chart":
            print(chart.draw(recorded.headline_bars(args.page.read_text(encoding="utf-8"))), end="")
        else:
            sys.exit("\n".join(run_all(runs_of(parser, args), args)) or None)
    except FAILURES as problem:
        sys.exit(f"benchmark: {problem}")
