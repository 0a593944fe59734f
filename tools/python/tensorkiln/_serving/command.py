"""The arguments of `serve`, and its start."""

import argparse
import logging
import os
import socket
from pathlib import Path

from .._building import LOG, build, load
from .._engine import Engine
from .._native import Error

KEY_VARIABLE = "KILN_API_KEY"
#: How long the requests at hand get after a signal to stop.
SHUTDOWN_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"If {KEY_VARIABLE} is set, clients must send it as 'Authorization: Bearer KEY'."
    parser.add_argument("models", nargs="+", metavar="[NAME=]FILE", help="a plan, or a model to build")
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    parser.add_argument("--backend", help="as for kiln build")
    parser.add_argument("--precision", help="as for kiln build")
    parser.add_argument(
        "--max-batch", type=positive, default=32, help="rows that requests share (default: %(default)s)"
    )
    parser.add_argument("--max-queue", type=positive, default=256, help="open requests (default: %(default)s)")
    parser.add_argument("--max-request-mib", type=positive, default=32, help="a request's size (default: %(default)s)")
    parser.set_defaults(run=serve)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError
    return int(text)


def serve(arguments: argparse.Namespace) -> None:
    try:
        import uvicorn

        from .application import Limits, Server
    except ModuleNotFoundError as error:
        raise Error(f"serving needs {error.name}, which the extra 'serve' installs") from None
    if (key := os.environ.get(KEY_VARIABLE)) == "":
        raise Error(f"{KEY_VARIABLE} is empty; give it a key, or unset it to serve without one")
    logging.basicConfig(format="%(message)s")
    LOG.setLevel(logging.INFO)
    limits = Limits(arguments.max_batch, arguments.max_queue, arguments.max_request_mib << 20, key)
    application = Server(engines_of(arguments), limits).application()
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    is_ipv6 = ":" in arguments.host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((arguments.host, arguments.port), family=family) as listener:
        # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        print(f"Serving at http://{f'[{host}]' if is_ipv6 else host}:{port}", flush=True)
        uvicorn.Server(config).run([listener])


def engines_of(arguments: argparse.Namespace) -> dict[str, Engine]:
    engines: dict[str, Engine] = {}
    for word in arguments.models:
        name, _, file = ("", "", word) if "=" not in word or Path(word).exists() else word.partition("=")
        name = name or Path(file).stem
        if name in engines or "/" in name:
            raise Error(f"the name '{name}' is taken or has a slash; give another as NAME={file}")
        with open(file, "rb") as opened:
            is_plan = opened.read(4) == b"KILN"
        if is_plan:
            engines[name] = load(file, backend=arguments.backend, settings={"precision": arguments.precision})
        else:
            engines[name] = build(file, backend=arguments.backend, precision=arguments.precision)
    return engines
