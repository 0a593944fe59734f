"""torch.compile(model, backend="kiln"): engines compute what they can of the graphs that PyTorch captures."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from functorch.compile import aot_module_simplified, make_boxed_func
from torch.fx import GraphModule

from ._building import build
from ._native import Error
from ._torch.compiled import FrozenGraph, LiveGraph
from ._torch.program import Source
from ._torch.tracing import decompositions, flagged_as_compiling, spell_out_fused_layers

__all__ = ["compile_graph"]

MODES = (None, "default", "lite", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs")


def compile_graph(
    graph: GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str | None = None
) -> Callable[..., Any]:
    """`options` are `freeze` and keywords of tensorkiln.build. A `mode` is for Inductor, and changes nothing."""
    keywords = dict(options or {})
    freezes = keywords.pop("freeze", False)
    inspect.signature(build).bind(None, shape=None, **keywords)
    if mode not in MODES:
        raise Error(f"there is no mode '{mode}'; PyTorch has {', '.join(map(str, MODES[1:]))}")
    if keywords.get("calibration") is not None and not freezes:
        raise Error('calibration needs constant weights; add the option "freeze": True')
    if needs_gradients(graph):
        message = "kiln leaves a graph to PyTorch, because it needs gradients; call the model under torch.no_grad()"
        warnings.warn(message, stacklevel=2)
        return graph.forward

    def compile_operators(module: GraphModule, _: Sequence[Any]) -> Any:
        # PyTorch takes a subclass of Tensor apart, and then the positions of the weights are lost.
        is_aligned = len(module.graph.find_nodes(op="placeholder")) == len(examples)
        weights = [index for index, each in enumerate(examples) if is_aligned and is_weight(each)]
        return make_boxed_func((FrozenGraph if freezes else LiveGraph)(Source(module, weights, keywords)))

    spell_out_fused_layers(graph)
    with flagged_as_compiling():
        return aot_module_simplified(graph, examples, compile_operators, decompositions=decompositions())


def needs_gradients(graph: GraphModule) -> bool:
    results = [each.meta.get("example_value") for each in graph.graph.output_node().all_input_nodes]
    return any(torch.is_tensor(each) and each.grad_fn is not None for each in results)


def is_weight(example: Any) -> bool:
    # Nothing public tells a buffer from an input.
    return isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


# An installed package is found by its entry point. This serves one that is imported from a build folder.
if "kiln" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(compile_graph, "kiln")
