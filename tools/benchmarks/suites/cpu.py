"""Times models on the CPU, against ONNX Runtime and perhaps OpenVINO."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import plans
from benchmarks.arrays import Arrays
from benchmarks.cases import Case, load_case
from benchmarks.kiln import Kiln
from benchmarks.programs import ask_pytorch
from benchmarks.results import Measure, Result

TURNS = 3
WARMUP_RUNS = 10
LEAST_RUNS = 10

Inference = Callable[[], object]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="an ONNX file, or NETWORK:BATCH")
    parser.add_argument("--inputs", type=Path, metavar="FILE.npz", help="a file's inputs (default: made up)")
    parser.add_argument("--shape", action="append", default=[], type=plans.assignment, metavar="NAME=1x3x224x224")
    parser.add_argument("--threads", type=int, default=2, help="for Kiln and its peers (default: 2)")
    parser.add_argument("--seconds", type=float, default=1, help="the length of each turn (default: 1)")
    parser.add_argument("--openvino", action="store_true", help="time it too")
    plans.add_arguments(parser, "fp32")


def open_session(model: Path, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def in_onnx_runtime(case: Case, threads: int) -> Inference:
    return partial(open_session(case.model, threads).run, None, case.inputs)


def in_openvino(case: Case, threads: int) -> Inference:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # It then reports nothing to anyone.
    import openvino

    network = openvino.Core().read_model(case.model)
    network.reshape({name: list(array.shape) for name, array in case.inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.compile_model(network, "CPU", settings).create_infer_request()
    return partial(request.infer, case.inputs, share_inputs=True, share_outputs=True)


def median_ms(inference: Inference, seconds: float) -> float:
    for _ in range(WARMUP_RUNS):
        inference()
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while len(samples) < LEAST_RUNS or time.perf_counter() < end:
        start = time.perf_counter()
        inference()
        samples.append(time.perf_counter() - start)
    return 1000 * statistics.median(samples)


def make_inputs(session: Any, model: Path, shapes: dict[str, str]) -> Arrays:
    """Seeded noise for floating inputs. The others get ones, which are valid as indices and as masks."""
    generator = np.random.default_rng(0)
    inputs = {}
    for port in session.get_inputs():
        shape = [int(length) for length in shapes[port.name].split("x")] if port.name in shapes else port.shape
        if not all(isinstance(length, int) for length in shape):
            raise ValueError(f"input '{port.name}' of {model} has the shape {shape}: give --shape {port.name}=...")
        name = port.type.removeprefix("tensor(").removesuffix(")")
        dtype = np.dtype("float32" if name == "float" else name)
        inputs[port.name] = (generator.standard_normal(shape) if dtype.kind == "f" else np.ones(shape)).astype(dtype)
    return inputs


def case_of_file(model: Path, args: argparse.Namespace) -> Case:
    if not model.is_file():
        raise ValueError(f"there is no file {model}")
    session = open_session(model, args.threads)
    inputs = dict(np.load(args.inputs)) if args.inputs else make_inputs(session, model, dict(args.shape))
    names = [port.name for port in session.get_outputs()]
    return Case(str(model), model, inputs, dict(zip(names, session.run(None, inputs), strict=True)))


def measure_case(args: argparse.Namespace, case: Case, kiln: Kiln, folder: Path) -> Result:
    plan = plans.Plan(kiln.on_cpu(args.threads), case, plans.for_case(args.precision, case.name), folder)
    plan.build(args.effort)
    peers = {"onnxruntime": in_onnx_runtime} | ({"openvino": in_openvino} if args.openvino else {})
    seconds = 0 if args.trial else args.seconds
    turns: dict[str, list[float]] = {label: [] for label in [*peers, "kiln"]}
    # Taking turns spreads a noisy spell over all. A peer's threads spin, so it ends before the next one's turn.
    for _ in range(TURNS):
        for label, start in peers.items():
            turns[label].append(median_ms(start(case, args.threads), seconds))
        turns["kiln"].append(plan.bench("--seconds", seconds))
    times = {label: statistics.median(each) for label, each in turns.items()}
    return plan.result(times.pop("kiln"), times, args.tolerance)


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    networks = [name for name in args.models if ":" in name and not Path(name).exists()]
    if networks:
        ask_pytorch("export", models, *networks, is_trial=args.trial)
    cases = [load_case(models, name) if name in networks else case_of_file(Path(name), args) for name in args.models]
    return lambda kiln, folder: [measure_case(args, case, kiln, folder) for case in cases]
