"""Measures what shapes that change from call to call cost, and what one plan for many shapes does."""

import argparse
import json
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.kiln import Kiln
from benchmarks.programs import Row, ask_pytorch, output_of
from benchmarks.results import Measure, Result

CALLS = 110
#: One more than traffic_benchmark takes to warm up.
TRIAL_CALLS = 11
CPU_THREADS = 2
ELEMENT_BYTES = {"fp16": 2, "fp32": 4}


def random_shapes(*axes: int | tuple[int, int]) -> list[str]:
    """An axis is a length, or the least and the greatest one."""
    lots = random.Random(0)
    bounds = [(axis, axis) if isinstance(axis, int) else axis for axis in axes]
    return ["x".join(str(lots.randint(*each)) for each in bounds) for _ in range(CALLS)]


def weight_count(model: Path) -> int:
    import onnx

    return sum(math.prod(each.dims) for each in onnx.load(model, load_external_data=False).graph.initializer)


@dataclass
class Plan:
    """The plan of a network whose free inputs all have one shape."""

    kiln: Kiln
    model: Path
    inputs: list[str]
    file: Path
    figures: Row
    #: In the plan's precision.
    model_weight_bytes: int
    is_trial: bool

    def stream(self, label: str, shapes: list[str], *flags: str) -> Result:
        calls = shapes[:TRIAL_CALLS] if self.is_trial else shapes
        lines = "\n".join(" ".join(f"{name}={shape}" for name in self.inputs) for shape in calls)
        settings = [f"--set={each}" for each in self.kiln.settings]
        times = json.loads(output_of(self.kiln.program("traffic_benchmark"), self.file, *flags, *settings, input=lines))
        figures = {"repeated_ms": times["repeated_ms"], "over_repeated": times["ratio"]}
        figures["device_weights_over_model"] = times["device_weight_bytes"] / self.model_weight_bytes
        return Result(f"{self.model.parent.name}, {label}", times["changing_ms"], figures=figures)

    def median_ms(self, shape: str) -> float:
        flags = ["--runs", 1, "--warmup", 0] if self.is_trial else ["--runs", 50]
        flags += [f"--shape={name}={shape}" for name in self.inputs]
        return float(self.kiln.report("bench", self.file, *flags)["median_ms"])

    def against(self, static: "Plan", label: str, shape: str) -> Result:
        own, fixed = self.median_ms(shape), static.median_ms(shape)
        figures = {"static_ms": fixed, "over_static": own / fixed} | self.figures
        return Result(f"{self.model.parent.name}, {label} at {shape}", own, figures=figures)


@dataclass
class Builder:
    kiln: Kiln
    export: Path
    folder: Path
    is_trial: bool

    def build(self, shape: str, precision: str = "fp16") -> Plan:
        """`shape` is a value of --shape, or empty for a plan with no ranges. No kernel comes from a cache."""
        inputs = [name for name in np.load(self.export / "inputs.npz") if name != "new_token"]
        flags = [f"--shape={name}={shape}" for name in inputs if shape]
        model, file = self.export / "model.onnx", self.folder / f"{self.export.name}-{shape}.plan"
        cost = self.kiln.with_kernel_cache("").build(model, file, "--precision", precision, *flags)
        weight_bytes = weight_count(model) * ELEMENT_BYTES[precision]
        return Plan(self.kiln, model, inputs, file, {"build_seconds": cost.seconds}, weight_bytes, self.is_trial)


def bert_base(builder: Builder) -> Iterator[Result]:
    ranged, unranged = builder.build("1x8:8x128:32x512"), builder.build("")
    yield ranged.stream("batch 1", random_shapes(1, (8, 128)))
    yield unranged.stream("batch 1, no ranges", random_shapes(1, (8, 128)))
    yield ranged.stream("batch 1 to 8", random_shapes((1, 8), (8, 128)))
    yield ranged.stream("new addresses", random_shapes(1, 128), "--new-addresses")
    yield ranged.stream("the whole range", random_shapes((1, 2 if builder.is_trial else 32), (8, 512)))
    for shape in ("1x16", "1x128", "8x128", "32x512"):
        static = builder.build(shape)
        yield ranged.against(static, "ranges", shape)
        yield unranged.against(static, "no ranges", shape)


def resnet50(builder: Builder) -> Iterator[Result]:
    plan = builder.build("1x3x160x160:1x3x320x320:1x3x512x512")
    for sides in ((400, 512), (160, 480)):
        yield plan.stream(f"sides of {sides[0]} to {sides[1]}", random_shapes(1, 3, sides, sides))


def llama_step(builder: Builder) -> Iterator[Result]:
    plan = builder.build("1x8x1x64:1x8x1024x64:1x8x4096x64")
    yield plan.stream("a growing past", [f"1x8x{length}x64" for length in range(994, 1044)])


def minilm(builder: Builder) -> Iterator[Result]:
    builder.kiln = builder.kiln.on_cpu(CPU_THREADS)
    plan = builder.build("", "fp32")
    yield plan.stream("on the CPU", random_shapes(1, (8, 128)))
    for shape in ("1x8", "8x256"):
        yield plan.against(builder.build(shape, "fp32"), "no ranges", shape)


NETWORKS = {"bert-base": bert_base, "resnet50": resnet50, "llama-1b-step": llama_step, "minilm": minilm}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("networks", nargs="+", choices=NETWORKS)


def prepare(args: argparse.Namespace, models: Path) -> Measure:
    ask_pytorch("export", models, *(f"{name}:1" for name in args.networks), "--any-size", is_trial=args.trial)
    return lambda kiln, folder: [
        result for name in args.networks for result in NETWORKS[name](Builder(kiln, models / name, folder, args.trial))
    ]
