"""What Python adds to an inference on PyTorch CUDA tensors: overhead.py KILN PLAN, for a plan of fixed shapes."""

import json
import statistics
import subprocess
import sys
import time

import tensorkiln
import torch

RUNS = 2000


def main() -> None:
    kiln, plan = sys.argv[1:]
    engine = tensorkiln.load(plan)
    inputs = {each.name: torch.ones(each.shape, dtype=getattr(torch, each.dtype)).cuda() for each in engine.inputs}
    stream = torch.cuda.current_stream()
    calls, waits = [], []
    for _ in range(RUNS):
        start = time.perf_counter()
        engine.run(inputs)
        calls.append(time.perf_counter() - start)
        stream.synchronize()
        waits.append(time.perf_counter() - start)
    bench = json.loads(subprocess.check_output([kiln, "bench", plan, "--json", "--runs", str(RUNS)]))
    device, call, wait = bench["median_ms"] * 1e3, statistics.median(calls) * 1e6, statistics.median(waits) * 1e6
    print(f"run() returns after {call:.1f} us, and its result is there after {wait:.1f} us")
    print(f"That is {wait - device:.1f} us over the {device:.1f} us of device time that kiln bench gives")


if __name__ == "__main__":
    main()
