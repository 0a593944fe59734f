"""Runs a segment's engine on PyTorch's tensors."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._engine import Engine, hold
from .._native import Error
from .export import SIZES_INPUT, Export
from .model import is_fixed
from .nodes import example_of, shape_of
from .translation import Input

#: Sets of addresses, of which each instance of a block has one.
KEPT_LOANS = 1024


class Loan(NamedTuple):
    #: Those of the engine, with None for all but the weights.
    inputs: list[Any]
    #: The positions of those that are not held.
    tensors: list[int]
    #: Of the weights, when they were lent.
    layouts: list[Any]


class LentWeights:
    """Lending hundreds of tensors takes longer than a network's run, so it is done once for each set of addresses.

    PyTorch's guards skip a weight while its module holds the same object, even if its type, shape or strides change.
    """

    def __init__(self, inputs: dict[int, Input], lent: Collection[int], positions: dict[str, int]) -> None:
        """`inputs` are by their indices among the arguments, and `positions` are those of the engine's inputs.

        Those that are not among `lent` are only watched.
        """
        self._inputs = inputs
        self._lent = {index: inputs[index] for index in lent}
        self._positions = positions
        self._loans: dict[tuple[int, ...], Loan] = {}

    def among(self, arguments: Sequence[Any]) -> Loan:
        addresses = tuple([arguments[index].data_ptr() for index in self._inputs])
        if (loan := self._loans.get(addresses)) is None:
            for index, each in self._inputs.items():
                check_unchanged(arguments[index], example_of(each.node))
            weights = {each.value.name: arguments[index].permute(each.order) for index, each in self._lent.items()}
            # Any other is copied when it is lent.
            held = {name: hold(each) for name, each in weights.items() if each.is_contiguous() and not each.is_neg()}
            tensors = [position for name, position in self._positions.items() if name not in held]
            loan = Loan([*map((weights | held).get, self._positions)], tensors, self._layouts_among(arguments))
            if len(held) == len(weights):
                if len(self._loans) >= KEPT_LOANS:
                    self._loans.clear()
                self._loans[addresses] = loan
        return loan

    def confirm(self, loan: Loan, arguments: Sequence[Any]) -> bool:
        """False if a weight has changed its layout at its old address. The weights are then lent anew."""
        if loan.layouts == self._layouts_among(arguments):
            return True
        self._loans.clear()
        return False

    def _layouts_among(self, arguments: Sequence[Any]) -> list[Any]:
        return [(each.dtype, each.shape, each.stride()) for each in map(arguments.__getitem__, self._inputs)]


def check_unchanged(weight: torch.Tensor, traced: torch.Tensor) -> None:
    if (weight.dtype, tuple(weight.shape)) != (traced.dtype, shape_of(traced)):
        raise Error(
            f"a weight was compiled as {traced.dtype} {[*shape_of(traced)]} and is now {weight.dtype} "
            f"{[*weight.shape]}, which PyTorch has not noticed; call torch.compiler.reset() after such a change"
        )


def engine_call(
    engine: Engine, export: Export, weights: Collection[Node], device: torch.device
) -> Callable[..., list[torch.Tensor]]:
    """A function of the segment's inputs and then its sizes, which gives its results."""
    inputs = dict(enumerate(export.inputs))
    fixed = {
        index: each for index, each in inputs.items() if each.node in weights and all(map(is_fixed, each.value.shape))
    }
    steady = {*fixed}
    on_device = [index for index, each in inputs.items() if example_of(each.node).device == device]
    # One must come as a tensor, to tell the stream and where the results go.
    if steady >= {*on_device}:
        steady.remove(on_device[0])
    positions = {each.name: position for position, each in enumerate(engine.inputs)}
    lent = LentWeights(fixed, steady, positions)
    others = [
        (index, positions[each.value.name], unless_plain(each.order))
        for index, each in inputs.items()
        if index not in steady
    ]
    outputs = [
        (name, unless_plain([order.index(axis) for axis in range(len(order))]))
        for name, order in zip(export.output_names, export.orders, strict=True)
    ]
    input_count = len(inputs)

    def run_engine(*arguments: Any) -> list[torch.Tensor]:
        loan = lent.among(arguments)
        given = loan.inputs.copy()
        for index, position, order in others:
            given[position] = arguments[index] if order is None else arguments[index].permute(order)
        if sizes := arguments[input_count:]:
            given[positions[SIZES_INPUT]] = torch.empty((0, *sizes), dtype=torch.float32, device="cpu")
        found = engine._run_in_order(given, loan.tensors, {})
        # This takes as long as all else in a call, so it is done while a GPU is at work.
        if not lent.confirm(loan, arguments):
            return run_engine(*arguments)
        return [found[name] if order is None else found[name].permute(order) for name, order in outputs]

    return run_engine


def unless_plain(order: list[int]) -> list[int] | None:
    return None if order == sorted(order) else order
