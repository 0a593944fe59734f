"""torch.compile(model, backend="kiln"): each graph that PyTorch captures goes through ONNX into an engine."""

import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch._inductor

from ._building import build
from ._torch_trial import Obstacle, laid_out, try_graph
from ._torch_weights import is_weight, revision

__all__ = ["compile_graph"]

KEPT_ENGINES = 16
#: The trial and the export use state that PyTorch keeps for the whole process.
BUILDING = threading.Lock()

Runner = Callable[[Sequence[Any]], Sequence[Any]]


class CompiledGraph:
    """Keeps an engine for each set of input shapes and weights that it is called with."""

    def __init__(self, graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any]) -> None:
        self._graph = graph
        self._options = options
        # PyTorch passes parameters and buffers as arguments. As constants they can be folded and packed.
        self._weights = [index for index, example in enumerate(examples) if is_weight(example)]
        self._others = sorted(set(range(len(examples))) - set(self._weights))
        # Each entry holds its weights, so that no other tensor can take their ids.
        self._runners: dict[tuple[Any, ...], tuple[Runner, list[Any]]] = {}
        self._is_left_to_pytorch = False

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if not self._is_left_to_pytorch:
            try:
                return self._runner_for(arguments)(arguments)
            except Obstacle as obstacle:
                warnings.warn(f"kiln leaves a graph to PyTorch, because {obstacle}", stacklevel=2)
                self._is_left_to_pytorch = True
        return self._graph(*arguments)

    def _runner_for(self, arguments: Sequence[Any]) -> Runner:
        weights = [arguments[index] for index in self._weights]
        revisions = [*map(revision, weights)]
        unwatched = [index for index, each in zip(self._weights, revisions, strict=True) if each is None]
        variables = self._others + unwatched
        key = (*[signature(arguments[index]) for index in variables], *revisions)
        if (kept := self._runners.get(key)) is None:
            with BUILDING:
                kept = self._runners[key] = self._runners.get(key) or (self._compile(arguments, variables), weights)
                if len(self._runners) > KEPT_ENGINES:
                    del self._runners[next(iter(self._runners))]
        return kept[0]

    def _compile(self, arguments: Sequence[Any], variables: list[int]) -> Runner:
        layouts = try_graph(self._graph, arguments)
        inputs = {f"input_{index}": index for index in variables if isinstance(arguments[index], torch.Tensor)}
        gpus = [each.get_device() for each in arguments if isinstance(each, torch.Tensor) and each.is_cuda]
        options: dict[str, Any] = {"backend": "cuda" if gpus else "cpu", **self._options}
        options["settings"] = {**options.get("settings", {}), "cuda.device": gpus[0] if gpus else None}
        with tempfile.TemporaryDirectory(prefix="kiln-torch-") as folder, torch.no_grad():
            path = Path(folder, "model.onnx")
            module = WithConstants(self._graph, arguments, [*inputs.values()]).eval()
            examples = tuple(arguments[index].detach().clone() for index in inputs.values())
            torch.onnx.export(module, examples, path, input_names=[*inputs], dynamo=True, verbose=False)
            engine = build(path, **options)

        def run(given: Sequence[Any]) -> Sequence[Any]:
            outputs = engine.run({each.name: given[inputs[each.name]] for each in engine.inputs})
            return laid_out([outputs[each.name] for each in engine.outputs], layouts)

        return run


class WithConstants(torch.nn.Module):
    """The graph as a function of the arguments at `positions` alone."""

    def __init__(self, graph: torch.fx.GraphModule, arguments: Sequence[Any], positions: list[int]) -> None:
        super().__init__()
        self.graph = graph
        self.positions = positions
        self.count = len(arguments)
        for index, argument in enumerate(arguments):
            if index not in positions and isinstance(argument, torch.Tensor):
                # The export asks for writable pointers, which would count as a change to the original.
                self.register_buffer(f"constant_{index}", argument.detach().clone())
            elif index not in positions:
                setattr(self, f"constant_{index}", argument)

    def forward(self, *inputs: Any) -> Any:
        given = dict(zip(self.positions, inputs, strict=True))
        return self.graph(*(given[i] if i in given else getattr(self, f"constant_{i}") for i in range(self.count)))


def signature(argument: Any) -> Any:
    if isinstance(argument, torch.Tensor):
        return argument.shape, argument.stride(), argument.dtype, argument.device
    return argument


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str | None = None
) -> CompiledGraph:
    """`options` are keywords of tensorkiln.build. A `mode` tunes PyTorch's own compiler, and changes nothing."""
    torch._inductor.list_mode_options(mode)  # Refuses a misspelt one.
    return CompiledGraph(graph, examples, options or {})


# An installed package is found by its entry point. This serves one that is imported from a build folder.
if "kiln" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(compile_graph, "kiln")
