"""The arguments of `serve`, and its start."""

import argparse
import socket

from . import startup

#: How long the requests at hand get after a signal to stop.
SHUTDOWN_SECONDS = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"If {startup.KEY_VARIABLE} is set, clients must send it as 'Authorization: Bearer KEY'."
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")
    startup.add_arguments(parser)
    parser.set_defaults(run=serve)


def serve(arguments: argparse.Namespace) -> None:
    uvicorn = startup.package("uvicorn")
    application = startup.application_for(arguments, startup.sources_of(arguments), startup.key_of_environment())
    config = uvicorn.Config(application, log_level="warning", timeout_graceful_shutdown=SHUTDOWN_SECONDS)
    is_ipv6 = ":" in arguments.host
    family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
    with socket.create_server((arguments.host, arguments.port), family=family) as listener:
        # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        host, port = listener.getsockname()[:2]
        print(f"Serving at http://{f'[{host}]' if is_ipv6 else host}:{port}", flush=True)
        uvicorn.Server(config).run([listener])
