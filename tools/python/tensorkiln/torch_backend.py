"""torch.compile(model, backend="kiln"): each graph that PyTorch captures goes through ONNX into an engine."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from ._building import build

__all__ = ["compile_graph"]

KEPT_ENGINES = 16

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

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        weights = [arguments[index] for index in self._weights]
        key = (*[signature(arguments[index]) for index in self._others], *map(revision, weights))
        if key not in self._runners:
            if len(self._runners) == KEPT_ENGINES:
                del self._runners[next(iter(self._runners))]
            self._runners[key] = self._compile(arguments), weights
        return self._runners[key][0](arguments)

    def _compile(self, arguments: Sequence[Any]) -> Runner:
        if obstacle := find_obstacle(self._graph, arguments):
            warnings.warn(f"kiln leaves a graph to PyTorch, because {obstacle}", stacklevel=2)
            return lambda given: self._graph(*given)
        inputs = {f"input_{index}": index for index in self._others if isinstance(arguments[index], torch.Tensor)}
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
            return [outputs[each.name] for each in engine.outputs]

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
                self.register_buffer(f"constant_{index}", argument.detach())
            elif index not in positions:
                setattr(self, f"constant_{index}", argument)

    def forward(self, *inputs: Any) -> Any:
        given = dict(zip(self.positions, inputs, strict=True))
        return self.graph(*(given[i] if i in given else getattr(self, f"constant_{i}") for i in range(self.count)))


def is_weight(example: Any) -> bool:
    is_static = isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")
    # One made in inference mode does not count its changes.
    return is_static and not example.is_inference()


def revision(weight: torch.Tensor) -> tuple[int, int, int]:
    return id(weight), weight.data_ptr(), weight._version


def signature(argument: Any) -> Any:
    return (argument.shape, argument.dtype, argument.device) if isinstance(argument, torch.Tensor) else argument


def find_obstacle(graph: torch.fx.GraphModule, arguments: Sequence[Any]) -> str | None:
    """Tries the graph on copies, for what an engine could not do as PyTorch does."""
    tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
    if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        return "it needs gradients; call the model under torch.no_grad()"
    if any(torch.is_autocast_enabled(each.device.type) for each in tensors):
        return 'autocast is on; pass options={"precision": "fp16"} instead'
    with torch.inference_mode(False), torch.no_grad():
        copies = [each.clone() if isinstance(each, torch.Tensor) else each for each in arguments]
        gpus = {each.device for each in tensors if each.is_cuda}
        with torch.random.fork_rng(gpus):
            results = graph(*copies)
    copied = [each for each in copies if isinstance(each, torch.Tensor)]
    if not all(isinstance(each, torch.Tensor) for each in results):
        return "it gives something other than tensors"
    if len({each.device for each in [*tensors, *results]}) > 1 or all(map(is_weight, tensors)):
        return "its tensors are on several devices, or it has no input"
    if any(each._version > 0 for each in copied):
        return "it changes an input or a buffer in place; is the model in eval() mode?"
    if {each.untyped_storage().data_ptr() for each in results} & {each.untyped_storage().data_ptr() for each in copied}:
        return "it gives a view of an input"
    return None


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None
) -> CompiledGraph:
    """`options` are keywords of tensorkiln.build."""
    return CompiledGraph(graph, examples, options or {})


# An installed package is found by its entry point. This serves one that is imported from a build folder.
if "kiln" not in torch.compiler.list_backends(exclude_tags=()):
    torch._dynamo.register_backend(compile_graph, "kiln")
