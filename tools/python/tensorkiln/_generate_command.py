"""python -m tensorkiln generate"""

import argparse
import sys
import time

from ._generator import Generator

SAMPLING = {
    "max_tokens": (int, "the most new tokens (default: 256)"),
    "temperature": (float, "0 takes the likeliest token (default)"),
    "top_k": (int, "draw among so many tokens only"),
    "top_p": (float, "draw among the likeliest tokens that have this share of the probability"),
    "seed": (int, "makes the draws repeatable"),
}
BUILDING = {
    "tokenizer": (str, "for a plan: the model's folder or name"),
    "precision": (str, "fp32 (default), tf32, fp16 or bf16"),
    "quantize_weights": (str, "int8, fp8 or int4"),
    "calibration": (str, "a text file, from which the rounding of the weights is learned"),
    "backend": (str, "cpu or cuda (default: cuda if there is a GPU)"),
    "cache_tokens": (int, "the tokens that the cache holds (default: 32768)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", help="a Hugging Face folder, a name on the Hub, or a plan")
    parser.add_argument("--prompt", required=True, help="a message to a chat model, or text to continue")
    parser.add_argument("--raw", action="store_true", help="continue the text even if the model has a chat template")
    parser.add_argument("--stop", action="append", default=[], help="end the text before this string; repeatable")
    parser.add_argument("--threads", type=int, help="CPU threads (default: one for each core)")
    for name, (kind, meaning) in (SAMPLING | BUILDING).items():
        parser.add_argument("--" + name.replace("_", "-"), type=kind, help=meaning)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    building, sampling = (
        {name: value for name, value in vars(arguments).items() if name in names and value is not None}
        for names in (BUILDING, SAMPLING)
    )
    generator = Generator(arguments.model, settings={"threads": arguments.threads}, **building)
    is_chat = not arguments.raw and generator.tokenizer.chat_template is not None
    prompt = [{"role": "user", "content": arguments.prompt}] if is_chat else arguments.prompt
    start = time.perf_counter()
    for piece in generator.stream(prompt, stop=arguments.stop, **sampling):
        print(piece, end="", flush=True)
    seconds = time.perf_counter() - start
    print(flush=True)
    count = generator.generated_tokens
    print(f"{count} tokens in {seconds:.2f} s, prompt included: {count / seconds:.1f} tokens a second", file=sys.stderr)
