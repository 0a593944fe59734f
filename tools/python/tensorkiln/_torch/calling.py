"""Runs a segment's engine on PyTorch's tensors."""

from collections.abc import Callable
from typing import Any

import torch

from .._engine import Engine
from .export import SIZES_INPUT, Export


def engine_call(engine: Engine, export: Export) -> Callable[..., list[torch.Tensor]]:
    """A function of the segment's inputs and then its sizes, which gives its results."""
    names = [each.value.name for each in export.inputs]
    permuted = [(each.value.name, each.order) for each in export.inputs if each.order != sorted(each.order)]
    outputs = [
        (name, None if order == sorted(order) else [order.index(axis) for axis in range(len(order))])
        for name, order in zip(export.output_names, export.orders, strict=True)
    ]

    def run_engine(*arguments: Any) -> list[torch.Tensor]:
        inputs = dict(zip(names, arguments, strict=False))
        for name, order in permuted:
            inputs[name] = inputs[name].permute(order)
        if sizes := arguments[len(names) :]:
            inputs[SIZES_INPUT] = torch.empty((0, *sizes), dtype=torch.float32, device="cpu")
        found = engine.run(inputs)
        return [found[name] if order is None else found[name].permute(order) for name, order in outputs]

    return run_engine
