"""What ONNX Runtime adds to an inference on Kiln: provider_overhead.py MODEL.onnx INPUTS.npz.

Both sides run the same plan, in turns.
"""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorkiln

RUNS = 300


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    from tensorkiln.onnxruntime_provider import add_to

    model, inputs = sys.argv[1], dict(np.load(sys.argv[2]))
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        options = onnxruntime.SessionOptions()
        add_to(options)
        session = onnxruntime.InferenceSession(model, options)
        (plan,) = Path(os.environ["XDG_CACHE_HOME"], "kiln/plans").iterdir()
        engine = tensorkiln.load(plan)
    ratios = []
    for _ in range(RUNS):
        start = time.perf_counter()
        session.run(None, inputs)
        middle = time.perf_counter()
        engine.run(inputs)
        ratios.append((middle - start) / (time.perf_counter() - middle))
    print(f"A session on {engine.backend} takes {statistics.median(ratios):.3f} times as long as Engine.run")


if __name__ == "__main__":
    main()
