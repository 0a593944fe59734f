"""Exports networks to ONNX, each into a folder with inputs and with the output that PyTorch gives on the CPU."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.cases import split_name
from benchmarks.pytorch.networks import NETWORKS, make

#: Exports and compilations run side by side. In a trial they share few cores and little memory, so they take turns.
THREADS = 4
#: An export for any batch has this many samples, since torch.export would take a length of 1 as fixed.
SAMPLES = 2


class Positional(nn.Module):
    """Gives every network the same signature, for `dynamic_shapes`."""

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, *inputs: Tensor) -> Any:
        return self.net(*inputs)


def checked_case(case: str) -> str:
    if split_name(case)[0] not in NETWORKS:
        raise argparse.ArgumentTypeError(f"'{case}' names no network; there are {', '.join(NETWORKS)}")
    return case


def folder_name(case: str) -> str:
    """The cases of a network with a free batch share one export."""
    name = split_name(case)[0]
    return name if NETWORKS[name].has_free_batch else case


@torch.no_grad()
def export(case: str, folder: Path, is_trial: bool, is_any_size: bool = False) -> None:
    torch.set_num_threads(1 if is_trial else THREADS)
    name, batch = split_name(case)
    network = NETWORKS[name]
    net, inputs = make(network, SAMPLES if network.has_free_batch else batch, is_trial)
    axes = ({0: "batch"} if network.has_free_batch else {}) | (network.size_axes if is_any_size else {})
    free = tuple(axes if axes and tensor.dim() > max(axes) else None for tensor in inputs.values())
    outputs = net(*inputs.values())
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "inputs", **{key: tensor.numpy() for key, tensor in inputs.items()})
    np.savez(folder / "expected", output=(outputs[0] if isinstance(outputs, tuple) else outputs).numpy())
    torch.onnx.export(
        Positional(net).eval(),
        tuple(inputs.values()),
        folder / "model.onnx",
        input_names=list(inputs),
        output_names=["output"],
        dynamic_shapes=(free,) if axes else None,
        verbose=False,
    )


def make_pool(jobs: int, is_trial: bool) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1 if is_trial else jobs, multiprocessing.get_context("spawn"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="+", type=checked_case, metavar="NETWORK:BATCH")
    parser.add_argument("--any-size", action="store_true", help="leave lengths and sides free, in a folder NETWORK")
    parser.add_argument("--trial", action="store_true")
    args = parser.parse_args()
    cases = {split_name(case)[0] if args.any_size else folder_name(case): case for case in args.cases}
    with make_pool(len(cases), args.trial) as pool:
        jobs = [
            pool.submit(export, case, args.folder / name, args.trial, args.any_size) for name, case in cases.items()
        ]
    for job in jobs:
        job.result()


if __name__ == "__main__":
    main()
