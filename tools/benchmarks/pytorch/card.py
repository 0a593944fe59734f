"""Prints the limits of the GPU as a JSON line."""

import argparse
import json

import torch

from benchmarks.pytorch.timing import Stopwatch

LAUNCHES = 1000


def bytes_read_per_ms(watch: Stopwatch) -> float:
    data = torch.randn(2**10 if watch.is_trial else 2**30, device=watch.device, dtype=torch.float)
    return float(data.nbytes / watch.graph_ms(data.sum, 20))


def flops_per_ms(watch: Stopwatch) -> float:
    side = 64 if watch.is_trial else 8192
    left, right = torch.randn(2, side, side, device=watch.device, dtype=torch.half)
    return 2 * side**3 / watch.graph_ms(lambda: left @ right, 20)


def launch_ms(watch: Stopwatch) -> float:
    counter = torch.zeros(1, device=watch.device)
    return watch.graph_ms(lambda: [counter.add_(1) for _ in range(LAUNCHES)], 20) / LAUNCHES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trial", action="store_true")
    watch = Stopwatch(parser.parse_args().trial)
    limits = {
        "device": watch.device_name,
        "fp16_tflop_per_second": flops_per_ms(watch) / 1e9,
        "read_tb_per_second": bytes_read_per_ms(watch) / 1e9,
        "launch_us": launch_ms(watch) * 1000,
    }
    print(json.dumps(limits))


if __name__ == "__main__":
    main()
