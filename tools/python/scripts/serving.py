"""Serves a plan with Ray Serve, in batches and replicas. See docs/python.md."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorkiln
from ray import serve
from starlette.responses import JSONResponse
from tensorkiln._serving.independence import largest_batch

MOST_REQUESTS = 256


@serve.deployment(max_ongoing_requests=MOST_REQUESTS)
class Replica:
    def __init__(self, plan: bytes) -> None:
        self.engine = tensorkiln.load(plan)
        self.infer.set_max_batch_size(min(largest_batch(self.engine), MOST_REQUESTS))

    @serve.batch(batch_wait_timeout_s=0.005)
    async def infer(self, samples: list[dict[str, np.ndarray]]) -> list[dict[str, Any]]:
        outputs = self.engine.run({name: np.stack([sample[name] for sample in samples]) for name in samples[0]})
        return [{name: batch[index].tolist() for name, batch in outputs.items()} for index in range(len(samples))]

    async def __call__(self, request: Any) -> Any:
        # Checked one by one, so that a bad request cannot fail the others of its batch.
        try:
            body = await request.json()
            sample = {each.name: np.array(body[each.name], each.dtype) for each in self.engine.inputs}
            for each in self.engine.inputs:
                if sample[each.name].shape != each.shape[1:]:
                    raise ValueError(f"'{each.name}' has the shape {sample[each.name].shape}, not {each.shape[1:]}")
        except (KeyError, OverflowError, TypeError, ValueError) as error:
            return JSONResponse({"error": repr(error)}, status_code=400)
        replica = serve.get_replica_context().replica_id.unique_id
        return JSONResponse(await self.infer(sample), headers={"replica": replica})


def application(arguments: dict[str, str]) -> Any:
    """Takes `plan`, `replicas` (2) and each replica's share of `gpus` (0). The plan travels to them as bytes."""
    deployment = Replica.options(  # type: ignore[attr-defined]
        num_replicas=int(arguments.get("replicas", 2)),
        ray_actor_options={"num_gpus": float(arguments.get("gpus", 0))},
    )
    return deployment.bind(Path(arguments["plan"]).read_bytes())
