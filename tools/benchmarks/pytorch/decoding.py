"""Times one decoding step of a Llama in BF16, as fast as PyTorch makes it, and prints a JSON line for each case.

The step has merged projections, a cache that is written in place, flash attention at the exact length with no mask,
torch.compile with coordinate-descent tuning, and a CUDA graph. It pays nothing for a growing length or a scheduler.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks import llama
from benchmarks.cases import split_name
from benchmarks.programs import Row
from benchmarks.pytorch.card import bytes_read_per_ms
from benchmarks.pytorch.timing import Stopwatch

REPEATS = 50
COMPILATIONS = {"compile+graph": {}, "tuned+graph": {"coordinate_descent_tuning": True}}


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = heads.chunk(2, -1)
    return heads * cos + torch.cat([-second, first], -1) * sin


class Layer(nn.Module):
    def __init__(self, size: llama.Size) -> None:
        super().__init__()
        self.size = size
        self.first_norm, self.second_norm = nn.RMSNorm(size.width, 1e-5), nn.RMSNorm(size.width, 1e-5)
        self.qkv = nn.Linear(size.width, (size.heads + 2 * size.key_heads) * size.head_features, bias=False)
        self.out = nn.Linear(size.heads * size.head_features, size.width, bias=False)
        self.up = nn.Linear(size.width, 2 * size.inner, bias=False)
        self.down = nn.Linear(size.inner, size.width, bias=False)

    def forward(self, x: Tensor, keys: Tensor, values: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        heads = self.qkv(self.first_norm(x)).view(len(x), -1, 1, self.size.head_features)
        query, key, value = heads.split([self.size.heads, self.size.key_heads, self.size.key_heads], 1)
        keys[:, :, -1:], values[:, :, -1:] = rotate(key, cos, sin), value
        attended = functional.scaled_dot_product_attention(rotate(query, cos, sin), keys, values, enable_gqa=True)
        x = x + self.out(attended.flatten(1))
        gate, up = self.up(self.second_norm(x)).chunk(2, -1)
        return x + self.down(functional.silu(gate) * up)


@torch.no_grad()
def measure(case: str, context: int, bytes_per_ms: float, watch: Stopwatch) -> Row:
    name, batch = split_name(case)
    size = llama.size_of(name, watch.is_trial)
    layers = [Layer(size) for _ in range(size.layers)]
    table, norm = torch.randn(size.vocabulary, size.width) / 50, nn.RMSNorm(size.width, 1e-5)
    caches = [[torch.randn(batch, size.key_heads, context, size.head_features) for _ in "kv"] for _ in layers]
    angles, tokens = torch.randn(size.head_features), torch.randint(size.vocabulary, (batch,))
    cos, sin = angles.cos(), angles.sin()

    def choose(x: Tensor) -> Tensor:
        return functional.linear(norm(x), table).argmax(-1)

    def step(run_layer: Callable[..., Tensor], run_choice: Callable[[Tensor], Tensor]) -> Tensor:
        x = table[tokens]
        for layer, cache in zip(layers, caches, strict=True):
            x = run_layer(layer, x, *cache, cos, sin)
        return run_choice(x)

    read = [table, *(each for layer in layers for each in layer.parameters()), *(each for c in caches for each in c)]
    row: Row = {"case": case, "floor": {"ms": sum(tensor.nbytes for tensor in read) / bytes_per_ms}}
    row["eager+graph"] = watch.graph_ms(partial(step, Layer.forward, choose), REPEATS)
    for label, options in COMPILATIONS.items():
        torch.compiler.reset()
        compiled = [watch.compile(function, options=options) for function in (Layer.forward, choose)]
        row[label] = watch.graph_ms(partial(step, *compiled), REPEATS)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="MODEL:BATCH")
    parser.add_argument("--context", type=int, required=True)
    parser.add_argument("--trial", action="store_true")
    args = parser.parse_args()
    watch = Stopwatch(args.trial)
    bytes_per_ms = bytes_read_per_ms(watch)
    torch.set_default_device(watch.device)
    torch.set_default_dtype(torch.bfloat16)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It fails on some of these shapes.
    for case in args.cases:
        print(json.dumps(measure(case, args.context, bytes_per_ms, watch)), flush=True)


if __name__ == "__main__":
    main()
