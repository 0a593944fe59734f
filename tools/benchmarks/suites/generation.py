"""Times text generation on a GPU, with random models of Llama 3's sizes, against a tuned step in PyTorch."""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import llama
from benchmarks.kiln import Kiln
from benchmarks.programs import FAILURES, Row, ask_pytorch, times_in
from benchmarks.results import Measure, Result, failed

#: Random weights make many ties, which the two paths may break differently. By chance they would never agree.
LEAST_AGREEMENT = 0.5


class Case(NamedTuple):
    name: str
    model: str
    batch: int
    weights: str

    @property
    def peer_case(self) -> str:
        return f"{self.model}:{self.batch}"


def parse_case(name: str) -> Case:
    model, batch, *weights = name.split(":", 2)
    if model not in llama.SIZES:
        raise argparse.ArgumentTypeError(f"there is no model '{model}'; there are {', '.join(llama.SIZES)}")
    return Case(name, model, int(batch), "".join(weights))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cases", nargs="+", type=parse_case, metavar="MODEL:BATCH[:WEIGHTS]")
    parser.add_argument("--context", type=int, default=1024, help="the mean tokens behind a timed one (default: 1024)")
    parser.add_argument("--long-prompt", type=int, default=2048, help="for the first token's time (default: 2048)")
    parser.add_argument("--requests", type=int, default=256, help="for the tokens a second (default: 256)")
    parser.add_argument("--no-peer", action="store_true", help="time only Kiln, which needs no PyTorch")


def build(kiln: Kiln, model: Path, weights: str, plan: Path) -> Row:
    flags = ["--precision", "bf16", *(["--quantize-weights", weights] if weights else [])]
    cost = kiln.with_kernel_cache("").build(model, plan, *flags)
    memory = cost.peak_bytes / (model / "model.safetensors").stat().st_size
    return {"build_seconds": cost.seconds, "build_memory_over_weights": memory}


def time_plan(args: argparse.Namespace, kiln: Kiln, plan: Path, cases: list[Case]) -> list[Row]:
    vocabulary = llama.size_of(cases[0].model, args.trial).vocabulary
    sizes = [f"--context={args.context}", f"--long-prompt={args.long_prompt}", f"--requests={args.requests}"]
    rows = kiln.run_timer("generation", plan, *(case.batch for case in cases), f"--vocabulary={vocabulary}", *sizes)
    plan.unlink()
    return rows


def result_of(case: Case, figures: Row, peer: Row) -> Result:
    fault = "" if figures["agreement"] >= LEAST_AGREEMENT else "gives other tokens in decoding than from prompts"
    if peer and not case.weights:
        figures["floor_ms"] = peer["floor"]["ms"]
    return Result(case.name, figures.pop("token_ms"), times_in(peer), figures, fault)


def measure(args: argparse.Namespace, peers: dict[str, Row], models: Path, kiln: Kiln, folder: Path) -> list[Result]:
    by_plan: dict[Path, list[Case]] = {}
    for case in args.cases:
        by_plan.setdefault(folder / f"{case.model}-{case.weights}.plan", []).append(case)
    with ThreadPoolExecutor(len(by_plan)) as pool:
        builds = [
            pool.submit(build, kiln, models / cases[0].model, cases[0].weights, plan) for plan, cases in by_plan.items()
        ]
    results = []
    for (plan, cases), built in zip(by_plan.items(), builds, strict=True):
        try:
            costs = built.result()
            for case, row in zip(cases, time_plan(args, kiln, plan, cases), strict=True):
                results.append(result_of(case, row | costs, peers.get(case.peer_case, {})))
        except FAILURES as problem:
            results += [failed(case.name, problem) for case in cases]
    return results


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    if args.trial:
        args.context, args.long_prompt, args.requests = 40, 50, 2
    names = [] if args.no_peer else list(dict.fromkeys(case.peer_case for case in args.cases))
    with ThreadPoolExecutor() as pool:
        wanted = {case.model for case in args.cases}
        folders = [pool.submit(llama.write_folder, models / name, llama.size_of(name, args.trial)) for name in wanted]
        rows = ask_pytorch("decoding", *names, "--context", args.context, is_trial=args.trial) if names else []
    for folder in folders:
        folder.result()
    return partial(measure, args, {row["case"]: row for row in rows}, models)
