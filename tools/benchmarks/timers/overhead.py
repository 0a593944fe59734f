"""Times Engine.run on a plan. Then times a session of ONNX Runtime, in turns with Engine.run on the session's plan."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import tensorkiln
from tensorkiln.onnxruntime_provider import add_to

from benchmarks.arrays import Arrays
from benchmarks.programs import Row
from benchmarks.timers.turns import median_times


def run_in_place(engine: tensorkiln.Engine, inputs: Arrays) -> Callable[[], object]:
    """With the tensors where the engine computes, as in `kiln bench`."""
    if engine.backend != "cuda":
        return partial(engine.run, inputs)
    import torch

    tensors = {name: torch.from_numpy(each).cuda() for name, each in inputs.items()}
    stream = torch.cuda.current_stream()
    return lambda: (engine.run(tensors), stream.synchronize())


def time_session(args: argparse.Namespace, inputs: Arrays, backend: str, settings: dict[str, str]) -> Row:
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        options = onnxruntime.SessionOptions()
        add_to(options, backend=backend, precision=args.precision, effort=args.effort, settings=settings)
        session = onnxruntime.InferenceSession(args.model, options)
        plans = list(Path(os.environ["XDG_CACHE_HOME"], "kiln/plans").glob("*"))
        if len(plans) != 1:
            raise SystemExit(f"the session runs {len(plans)} engines, and only one can be compared")
        engine = tensorkiln.load(plans[0], settings=settings)
    expected = engine.run(inputs)
    is_same = all(map(np.array_equal, session.run(list(expected), inputs), expected.values()))
    calls = {"session": partial(session.run, None, inputs), "engine": partial(engine.run, inputs)}
    return {"is_same": is_same, **median_times(calls, args.runs, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for file in ("model", "plan", "inputs"):
        parser.add_argument(file)
    parser.add_argument("--precision", required=True)
    parser.add_argument("--effort", type=int, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--set", action="append", default=[])
    args = parser.parse_args()
    inputs, settings = dict(np.load(args.inputs)), dict(setting.split("=", 1) for setting in args.set)
    engine = tensorkiln.load(args.plan, settings=settings)
    alone = median_times({"python": run_in_place(engine, inputs)}, 1, args.runs)
    print(json.dumps(alone | time_session(args, inputs, engine.backend, settings)))


if __name__ == "__main__":
    main()
