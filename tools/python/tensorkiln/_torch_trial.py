"""Runs a captured graph once in PyTorch, to learn what an engine would have to do besides computing values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from ._torch_weights import is_weight

LARGEST_ELEMENT_BYTES = 16


class Obstacle(Exception):
    """Why an engine could not do as PyTorch does."""


@dataclass(frozen=True)
class Layout:
    """How PyTorch lays a result out. Other results are named by their position."""

    dtype: torch.dtype
    strides: tuple[int, ...]
    offset: int
    #: The first result that is this very tensor.
    original: int
    #: The first result in the same storage, or None if no other tensor is in it.
    storage: int | None
    storage_bytes: int


def try_graph(graph: torch.fx.GraphModule, arguments: Sequence[Any]) -> list[Layout]:
    """Gives the layouts of the results, or raises an Obstacle. It works on copies, and draws no random numbers."""
    tensors = only_tensors(arguments)
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        raise Obstacle("it needs gradients; call the model under torch.no_grad()")
    if any(torch.is_autocast_enabled(each.device.type) for each in tensors):
        raise Obstacle('autocast is on; pass options={"precision": "fp16"} instead')
    if all(map(is_weight, tensors)):
        raise Obstacle("it has no input")
    gpus = list({each.device for each in tensors if each.is_cuda})
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(gpus):
        copies = [strided_copy(each) if isinstance(each, torch.Tensor) else each for each in arguments]
        copied = only_tensors(copies)
        versions, generators = [each._version for each in copied], generator_states(gpus)
        results = graph(*copies)
        if not all(map(torch.equal, generators, generator_states(gpus))):
            raise Obstacle("it draws random numbers; is the model in eval() mode?")
    if not all(isinstance(each, torch.Tensor) for each in results):
        raise Obstacle("it gives something other than tensors")
    if len({each.device for each in [*tensors, *results]}) > 1:
        raise Obstacle("its tensors are on several devices")
    # Running statistics change without a new version.
    if versions != [each._version for each in copied] or not all(map(has_same_bits, tensors, copied)):
        raise Obstacle("it changes an input or a buffer in place; is the model in eval() mode?")
    if {each.untyped_storage() for each in results} & {each.untyped_storage() for each in copied}:
        raise Obstacle("it gives a view of an input")
    if any(free_unbacked_symbols(node.meta["example_value"]) for node in graph.graph.output_node().all_input_nodes):
        raise Obstacle("the shape of a result depends on data")
    return layouts_of(results)


def layouts_of(results: Sequence[torch.Tensor]) -> list[Layout]:
    identities = [id(each) for each in results]
    layouts = []
    for result in results:
        storage = result.untyped_storage()
        sharers = [index for index, each in enumerate(results) if each.untyped_storage() is storage]
        first = sharers[0] if any(results[index] is not result for index in sharers) else None
        original = identities.index(id(result))
        layouts.append(
            Layout(result.dtype, result.stride(), result.storage_offset(), original, first, storage.nbytes())
        )
    return layouts


def laid_out(outputs: Sequence[torch.Tensor], layouts: Sequence[Layout]) -> list[torch.Tensor]:
    """An engine's outputs, which are dense and apart, with PyTorch's strides and sharing memory as its results do."""
    results: list[torch.Tensor] = []
    storages: dict[int, torch.Tensor] = {}
    for output, layout in zip(outputs, layouts, strict=True):
        if layout.original < len(results):
            result = results[layout.original]
        elif layout.storage is not None:
            if layout.storage not in storages:
                padding = -layout.storage_bytes % LARGEST_ELEMENT_BYTES
                storages[layout.storage] = output.new_empty(layout.storage_bytes + padding, dtype=torch.uint8)
            elements = storages[layout.storage].view(layout.dtype)
            result = filled(elements.as_strided(output.shape, layout.strides, layout.offset), output)
        elif (output.stride(), output.dtype) != (layout.strides, layout.dtype):
            result = filled(output.new_empty_strided(output.shape, layout.strides, dtype=layout.dtype), output)
        else:
            result = output
        results.append(result)
    return results


def filled(target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    # copy_ refuses to write along a broadcast axis.
    once = tuple(slice(1 if stride == 0 else None) for stride in target.stride())
    target[once].copy_(source[once])
    return target


def strided_copy(tensor: torch.Tensor) -> torch.Tensor:
    return filled(tensor.new_empty_strided(tensor.shape, tensor.stride()), tensor)


def has_same_bits(one: torch.Tensor, other: torch.Tensor) -> bool:
    dense = (each.detach().clone(memory_format=torch.contiguous_format) for each in (one, other))
    return torch.equal(*(each.view(-1).view(torch.uint8) for each in dense))


def generator_states(gpus: Sequence[torch.device]) -> list[torch.Tensor]:
    return [torch.get_rng_state(), *map(torch.cuda.get_rng_state, gpus)]


def only_tensors(arguments: Sequence[Any]) -> list[torch.Tensor]:
    return [each for each in arguments if isinstance(each, torch.Tensor)]
