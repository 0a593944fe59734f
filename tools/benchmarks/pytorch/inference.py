"""The peers' script for whole networks: exports them, and times the fastest PyTorch set-ups in FP16.

Each case compiles in a process of its own, all side by side. Then they are timed one at a time, on a quiet GPU.
"""

import argparse
import json
import multiprocessing
import os
import traceback
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.arrays import at_batch, relative_error
from benchmarks.cases import load_case, split_name
from benchmarks.programs import Row
from benchmarks.pytorch import export
from benchmarks.pytorch.fused_resnet import FusedResNet
from benchmarks.pytorch.networks import NETWORKS, make
from benchmarks.pytorch.timing import Stopwatch

Lock = AbstractContextManager[Any]


def for_tensor_cores(tensor: Tensor, device: str) -> Tensor:
    tensor = tensor.to(device, torch.half if tensor.is_floating_point() else tensor.dtype)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def on_device(net: nn.Module, device: str) -> nn.Module:
    return net.to(device, torch.half).to(memory_format=torch.channels_last)


class Peers:
    """The set-ups of one case, compiled and ready."""

    def __init__(self, case: str, is_trial: bool, gpu: Lock) -> None:
        name, batch = split_name(case)
        self.case, self.watch, network = case, Stopwatch(is_trial), NETWORKS[name]
        net, inputs = make(network, export.SAMPLES if network.has_free_batch else batch, is_trial)
        arrays = {key: tensor.numpy() for key, tensor in inputs.items()}
        arrays = at_batch(arrays, batch) if network.has_free_batch else arrays
        self.inputs = [for_tensor_cores(torch.from_numpy(array), self.watch.device) for array in arrays.values()]
        eager = on_device(net, self.watch.device)
        with gpu:  # cuDNN picks its algorithms now.
            self.output = eager(*self.inputs).float().cpu().numpy()
        self.setups = {"eager": eager, "compile": self.watch.compile(eager)}
        self.setups["compile"](*self.inputs)
        self.watch.wait()
        self.fused = (
            on_device(FusedResNet(make(network, 1, is_trial)[0]), self.watch.device) if name == "resnet50" else None
        )

    def measure(self, exports: Path) -> Row:
        error = relative_error(self.output, load_case(exports, self.case).expected["output"])
        row: Row = {"case": self.case} | ({"accuracy": {"error": error}} if np.isfinite(error) else {})
        calls = {label: partial(setup, *self.inputs) for label, setup in self.setups.items()}
        row |= {label: self.watch.median_ms(call, 20) for label, call in calls.items()}
        if self.fused and not self.watch.is_trial:
            calls["cudnn-fused"] = partial(self.fused, *self.inputs)
        for label, call in calls.items():
            try:
                row[f"{label}+graph"] = self.watch.graph_ms(call)
            except RuntimeError:  # It cannot be captured, so its time without a graph stands.
                traceback.print_exc()
        return row


@torch.no_grad()
def serve_case(case: str, args: argparse.Namespace, gpu: Lock, parent: Connection) -> None:
    from torch._inductor import config

    config.freezing = True
    torch.backends.cudnn.benchmark = True
    torch.set_num_threads(1 if args.trial else export.THREADS)
    peers = Peers(case, args.trial, gpu)
    parent.send("compiled")
    parent.recv()
    parent.send(peers.measure(args.export))


class Worker:
    """The process of one case. Whatever ends it, it leaves its reason on standard error and spares the others."""

    def __init__(self, case: str, args: argparse.Namespace, gpu: Lock) -> None:
        spawning = multiprocessing.get_context("spawn")
        self.case = case
        self.pipe, theirs = spawning.Pipe()
        self.process = spawning.Process(target=serve_case, args=(case, args, gpu, theirs))
        self.process.start()
        theirs.close()

    def wait_until_compiled(self) -> None:
        self.pipe.poll(None)

    def measure(self, exported: Future[None]) -> Row:
        try:
            if problem := exported.exception():
                self.process.kill()
                return {"case": self.case, "failure": f"the export raised {problem!r}"}
            self.pipe.recv()
            self.pipe.send("go")
            row: Row = self.pipe.recv()
            return row
        except (EOFError, OSError):
            return {"case": self.case, "failure": "PyTorch ended early, as standard error tells"}
        finally:
            self.process.join()


def run_side_by_side(cases: list[str], args: argparse.Namespace) -> None:
    gpu = multiprocessing.get_context("spawn").Lock()
    folders = {export.folder_name(case): case for case in cases}
    with export.make_pool(len(folders), args.trial) as pool:
        exports = {
            name: pool.submit(export.export, case, args.export / name, args.trial) for name, case in folders.items()
        }
        workers = [Worker(case, args, gpu) for case in cases]
    for worker in workers:
        worker.wait_until_compiled()
    for worker in workers:
        print(json.dumps(worker.measure(exports[export.folder_name(worker.case)])), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=export.checked_case, metavar="NETWORK:BATCH")
    parser.add_argument("--export", type=Path, required=True)
    parser.add_argument("--trial", action="store_true")
    args = parser.parse_args()
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "2")
    for cases in [[case] for case in args.cases] if args.trial else [args.cases]:
        run_side_by_side(cases, args)


if __name__ == "__main__":
    main()
