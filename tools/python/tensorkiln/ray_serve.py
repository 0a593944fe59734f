"""The application of `python -m tensorkiln serve`, in replicas on Ray Serve.

serve run tensorkiln.ray_serve:application models=model.plan replicas=2
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ray import serve

from ._serving import startup

__all__ = ["application"]


class Replica:
    def __init__(self, arguments: argparse.Namespace, sources: dict[str, str | bytes], key: str | None) -> None:
        self._application = startup.application_for(arguments, sources, key)

    def __serve_build_asgi_app__(self) -> Any:
        return self._application


def application(given: Mapping[str, object]) -> Any:
    """Takes `models`, with commas between them, `replicas`, each replica's share of `gpus`, and options of `serve`."""
    parser = argparse.ArgumentParser(prog=__name__, allow_abbrev=False)
    parser.add_argument("--replicas", type=startup.positive, default=2)
    parser.add_argument("--gpus", type=float, default=0)
    startup.add_arguments(parser)
    options = [f"--{key.replace('_', '-')}={value}" for key, value in given.items() if key != "models"]
    arguments = parser.parse_args([*options, "--", *filter(None, str(given.get("models", "")).split(","))])
    # Plans travel to the replicas. Other models may have parts beside them, so each machine must reach those.
    sources = {
        name: Path(source).read_bytes() if startup.is_plan(source) else source
        for name, source in startup.sources_of(arguments).items()
    }
    deployment = serve.deployment(
        serve.ingress()(Replica),
        name="kiln",
        num_replicas=arguments.replicas,
        ray_actor_options={"num_gpus": arguments.gpus},
        max_ongoing_requests=arguments.max_queue,
        max_queued_requests=arguments.max_queue,
    )
    return deployment.bind(arguments, sources, startup.key_of_environment())
