"""The table of the ATen operators that Kiln takes.

A rule gets what PyTorch knows of the node's first result, and then the operator's arguments under ATen's names. It
gives a value, or a list of as many first results as it computes. It raises Unsupported to leave a case.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from .model import Value, require

Rule = Callable[..., Any]
AnyRule = TypeVar("AnyRule", bound=Rule)

RULES: dict[str, Rule] = {}
HALVES = (torch.float16, torch.bfloat16)


def rule(names: str) -> Callable[[AnyRule], AnyRule]:
    """`names` are overloads, such as "add.Tensor". Without a dot the default one is meant."""

    def register(function: AnyRule) -> AnyRule:
        for name in names.split():
            namespace, _, rest = name.rpartition("::")
            RULES[f"{namespace or 'aten'}.{rest if '.' in rest else rest + '.default'}"] = function
        return function

    return register


def wide(dtype: torch.dtype) -> torch.dtype:
    """The type in which PyTorch computes a result of `dtype`. Kiln has no arithmetic on bool."""
    return torch.float32 if dtype in HALVES else torch.int32 if dtype == torch.bool else dtype


def require_fast_type(value: Value) -> None:
    """For products and windows, where any other type would run on Kiln's plain reference."""
    require(value.dtype in (torch.float32, *HALVES), f"it computes in {value.dtype}")
