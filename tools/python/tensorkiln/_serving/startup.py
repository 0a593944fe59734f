"""From arguments to the application, for one process or for each replica of Ray Serve."""

import argparse
import importlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._building import LOG, build, load
from .._engine import Engine
from .._generator import Generator, is_hub_name
from .._native import Error
from .._settings import as_text

KEY_VARIABLE = "KILN_API_KEY"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", nargs="+", metavar="[NAME=]MODEL", help="a plan, a model to build, or a language model on the Hub"
    )
    for name in ("backend", "precision", "quantize-weights"):
        parser.add_argument(f"--{name}", help="as for kiln build")
    parser.add_argument(
        "--set", action="append", default=[], type=setting, metavar="KEY=VALUE", help="as for kiln build"
    )
    parser.add_argument("--tokenizer", help="for the plan of a language model: the model's folder or name")
    parser.add_argument("--cache-tokens", type=positive, help="of each language model (default: 32768)")
    parser.add_argument(
        "--max-batch", type=positive, default=32, help="rows that requests share (default: %(default)s)"
    )
    parser.add_argument("--max-queue", type=positive, default=256, help="open requests (default: %(default)s)")
    parser.add_argument("--max-request-mib", type=positive, default=32, help="a request's size (default: %(default)s)")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def setting(text: str) -> tuple[str, str]:
    key, value = text.split("=", 1)
    return key, value


def package(name: str) -> Any:
    try:
        return importlib.import_module(name, __package__)
    except ModuleNotFoundError as error:
        raise Error(f"serving needs {error.name}, which the extra 'serve' installs") from None


def key_of_environment() -> str | None:
    if (key := os.environ.get(KEY_VARIABLE)) == "":
        raise Error(f"{KEY_VARIABLE} is empty; give it a key, or unset it to serve without one")
    return key


def sources_of(arguments: argparse.Namespace) -> dict[str, str]:
    """By the names that they are served under."""
    sources: dict[str, str] = {}
    for word in arguments.models:
        name, _, source = ("", "", word) if "=" not in word or Path(word).exists() else word.partition("=")
        if Path(source).is_dir():
            name = name or os.path.basename(os.path.abspath(source))
        elif is_on_hub(source):
            name = name or source
        elif "/" in (name := name or Path(source).stem):
            raise Error(f"the name '{name}' has a slash; give another as NAME={source}")
        if name in sources:
            raise Error(f"the name '{name}' is taken; give another as NAME={source}")
        sources[name] = source
    return sources


def is_on_hub(source: str) -> bool:
    """A model's file that is not there is a mistake, and no name to look up."""
    return is_hub_name(source) and Path(source).suffix not in (".onnx", ".prototxt", ".uff")


def is_plan(source: str) -> bool:
    if is_on_hub(source) or Path(source).is_dir():
        return False
    with open(source, "rb") as opened:
        return opened.read(4) == b"KILN"


def open_model(source: str | bytes, arguments: argparse.Namespace) -> Engine | Generator:
    generating = {"tokenizer": arguments.tokenizer, "cache_tokens": arguments.cache_tokens}
    settings = {key: [value for other, value in arguments.set if other == key] for key, _ in arguments.set}
    if isinstance(source, bytes) or is_plan(source):
        flags = {"precision": arguments.precision, "quantize.weights": arguments.quantize_weights}
        engine = load(source, backend=arguments.backend, settings=as_text(settings, flags))
        return Generator(engine, **generating) if any(each.name == "cache.0" for each in engine.inputs) else engine
    building = {name: getattr(arguments, name) for name in ("backend", "precision", "quantize_weights")}
    if Path(source).is_file():
        return build(source, settings=settings, **building)
    return Generator(source, cache_tokens=arguments.cache_tokens, settings=settings, **building)


def application_for(arguments: argparse.Namespace, sources: Mapping[str, str | bytes], key: str | None) -> Any:
    """A source of bytes is a plan."""
    routes = package(".application")
    logging.basicConfig(format="%(message)s")
    LOG.setLevel(logging.INFO)
    limits = routes.Limits(arguments.max_batch, arguments.max_queue, arguments.max_request_mib << 20, key)
    models = {name: open_model(source, arguments) for name, source in sources.items()}
    return routes.Server(models, limits).application()
