"""Times onnxruntime-genai on its export, and Kiln on that and on the folder, in turns. Prints a JSON line for each."""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai
import tensorkiln

#: Gives the tokens that follow a prompt, as they come.
Stream = Callable[[list[int]], Iterator[int]]


def build(args: argparse.Namespace, model: Path, weights: str | None = None) -> tensorkiln.Engine:
    settings = {"threads": args.threads} | dict(setting.split("=", 1) for setting in args.set)
    return tensorkiln.build(model, backend="cpu", quantize_weights=weights, settings=settings)


def folder_stream(args: argparse.Namespace) -> Stream:
    generator = tensorkiln.Generator(build(args, args.folder, args.weights), cache_tokens=4096)
    return lambda prompt: generator.stream(prompt, max_tokens=args.tokens)


def export_stream(args: argparse.Namespace) -> Stream:
    """Kiln on the peer's own file. As in the peer, each past shares a buffer with its present."""
    engine = build(args, args.export / "model.onnx")
    decoder = json.loads((args.export / "genai_config.json").read_text())["model"]["decoder"]
    shape = (1, decoder["num_key_value_heads"], args.prompt + args.tokens, decoder["head_size"])
    names = [port.name for port in engine.inputs if port.name.startswith("past_key_values")]
    past = {name: np.zeros(shape, np.float32) for name in names}
    present = {name.replace("past_key_values", "present"): buffer for name, buffer in past.items()}

    def stream(tokens: list[int]) -> Iterator[int]:
        for total in range(len(tokens), len(tokens) + args.tokens):
            step = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, total), int)}
            tokens = [int(engine.run(past | step, out=present)["logits"][0, -1].argmax())]
            yield tokens[0]

    return stream


def peer_stream(args: argparse.Namespace) -> Stream:
    config = genai.Config(str(args.export))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": args.threads}}}}))
    model = genai.Model(config)

    def stream(prompt: list[int]) -> Iterator[int]:
        options = genai.GeneratorParams(model)
        length = len(prompt) + args.tokens
        options.set_search_options(do_sample=False, min_length=length, max_length=length)
        generator = genai.Generator(model, options)
        generator.append_tokens(prompt)
        for _ in range(args.tokens):
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return stream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("export", type=Path)
    parser.add_argument("weights")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--cpu-time", action="store_true")
    for size in ("threads", "prompt", "tokens", "turns"):
        parser.add_argument(f"--{size}", type=int, required=True)
    args = parser.parse_args()

    streams = {"the peer": peer_stream(args), "the folder": folder_stream(args), "the export": export_stream(args)}
    turns: dict[str, list[tuple[float, float]]] = {name: [] for name in streams}
    clock = time.process_time if args.cpu_time else time.perf_counter
    random = np.random.default_rng(0)
    for _ in range(args.turns):
        # A prompt that came before would be found in the cache.
        prompt = random.integers(100, 1000, args.prompt).tolist()
        for name, stream in streams.items():
            times = np.diff([clock(), *(clock() for _ in stream(prompt))]) * 1000
            turns[name].append((times[0], float(np.median(times[1:]))))
    for name, found in turns.items():
        prompt_ms, token_ms = np.median(found, axis=0)
        print(json.dumps({"model": name, "prompt": prompt_ms, "token": token_ms}))


if __name__ == "__main__":
    main()
