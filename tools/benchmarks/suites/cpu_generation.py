"""Times text generation on the CPU, against onnxruntime-genai on its own export of the model."""

import argparse
import sys
from pathlib import Path

from benchmarks.kiln import Kiln
from benchmarks.programs import output_of
from benchmarks.results import Measure, Result

PEER = "onnxruntime-genai"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face folder, or its name on the Hub")
    parser.add_argument("--weights", nargs="+", choices=["int4", "int8"], default=["int4", "int8"])
    parser.add_argument("--threads", type=int, default=2, help="for both (default: 2)")
    parser.add_argument("--prompt", type=int, default=128, help="its tokens (default: 128)")
    parser.add_argument("--tokens", type=int, default=64, help="to generate (default: 64)")
    parser.add_argument("--turns", type=int, default=7, help="(default: 7)")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, for a busy machine")


def locate(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    import huggingface_hub

    return Path(huggingface_hub.snapshot_download(model, allow_patterns=["*.json", "*.safetensors"]))


def measure_weights(args: argparse.Namespace, kiln: Kiln, model: Path, export: Path, weights: str) -> list[Result]:
    sizes = (8, 4, 1) if args.trial else (args.prompt, args.tokens, args.turns)
    flags = [f"--{name}={size}" for name, size in zip(("prompt", "tokens", "turns"), sizes, strict=True)]
    flags += [f"--threads={args.threads}", *(["--cpu-time"] if args.cpu_time else [])]
    peer, *rows = kiln.run_timer("cpu_generation", model, export, weights, *flags)
    return [
        Result(f"{weights}, {row['model']}, {part}", row[part], {PEER: peer[part]})
        for row in rows
        for part in ("prompt", "token")
    ]


def prepare(args: argparse.Namespace, exports: Path) -> Measure:
    model = locate(args.model)
    for weights in args.weights:
        flags = ["-i", model, "-o", exports / weights, "-c", exports / "cache", "-p", weights, "-e", "cpu"]
        output_of(sys.executable, "-m", "onnxruntime_genai.models.builder", *flags, "--extra_options", "hf_token=false")
    return lambda kiln, folder: [
        result for weights in args.weights for result in measure_weights(args, kiln, model, exports / weights, weights)
    ]
