"""Times one network under torch.compile, on Kiln and on Inductor. Prints a JSON line for each kind of weights."""

import argparse
import copy
import json
import warnings
from collections.abc import Callable

import tensorkiln.torch_backend  # noqa: F401
import torch
from torch import Tensor, nn
from torch._inductor import config

from benchmarks.arrays import relative_error
from benchmarks.cases import split_name
from benchmarks.programs import Row
from benchmarks.pytorch.export import checked_case
from benchmarks.pytorch.inference import for_tensor_cores, on_device
from benchmarks.pytorch.networks import NETWORKS, make
from benchmarks.pytorch.timing import Stopwatch
from benchmarks.timers.turns import median_times

#: Inductor records its CUDA graph at the second call, and replays it from the third.
WARM_UP_CALLS = 4
TURNS = 5


def compare(args: argparse.Namespace, net: nn.Module, inputs: list[Tensor], expected: Tensor, freezes: bool) -> Row:
    watch = Stopwatch(args.trial)

    def waited_for(fast: Callable[..., Tensor]) -> Callable[[], Tensor]:
        def call() -> Tensor:
            output = fast(*inputs)
            watch.wait()
            return output

        return call

    torch.compiler.reset()
    options = {"freeze": freezes, "settings": dict(setting.split("=", 1) for setting in args.set)}
    calls = {
        "inductor": waited_for(watch.compile(net, mode="reduce-overhead", fullgraph=True)),
        "kiln": waited_for(torch.compile(net, backend="kiln", fullgraph=True, options=options)),
    }
    errors = {}
    for side, call in calls.items():
        # PyTorch reads this while it captures the graph, which is before it looks at the options of torch.compile.
        with config.patch(freezing=freezes and side == "inductor"):
            for _ in range(WARM_UP_CALLS):
                errors[side] = relative_error(call().float().cpu().numpy(), expected.numpy())
    return {side: {"ms": ms, "error": errors[side]} for side, ms in median_times(calls, TURNS, args.runs).items()}


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", type=checked_case)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--trial", action="store_true")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    # A node that stayed in PyTorch would make the time partly PyTorch's.
    warnings.filterwarnings("error", "kiln leaves")

    name, batch = split_name(args.case)
    exact, samples = make(NETWORKS[name], batch, args.trial)
    expected, device = exact(*samples.values()), Stopwatch(args.trial).device
    inputs = [for_tensor_cores(each, device) for each in samples.values()]
    for weights in ("live", "frozen"):
        sides = compare(args, on_device(copy.deepcopy(exact), device), inputs, expected, weights == "frozen")
        print(json.dumps({"weights": weights, **sides}), flush=True)


if __name__ == "__main__":
    main()
