"""Brings the graph that PyTorch captured down to the operators that Kiln has rules for."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule

from .rules import RULES


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """PyTorch's own. An operator that draws random numbers stays whole, so that it draws the same ones."""
    return {
        operator: function
        for operator, function in torch.export.default_decompositions().items()
        if str(operator) not in RULES and torch.Tag.nondeterministic_seeded not in operator.tags
    }


@contextlib.contextmanager
def flagged_as_compiling() -> Iterator[None]:
    """Without this flag, PyTorch refuses the calls of compiled models on all other threads while one traces."""
    before, torch.compiler._is_compiling_flag = torch.compiler.is_compiling(), True
    try:
        yield
    finally:
        torch.compiler._is_compiling_flag = before


def spell_out_fused_layers(module: GraphModule) -> None:
    """In eval mode, PyTorch's transformer modules call operators that have no decomposition."""
    spelt_out = {"_transformer_encoder_layer_fwd": encoder_layer, "_native_multi_head_attention": multi_head_attention}
    for node in module.graph.nodes:
        if node.op == "call_function" and getattr(node.target, "__module__", None) == "torch":
            node.target = spelt_out.get(node.target.__name__, node.target)
    module.recompile()


def multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    embed_dim: int,
    num_head: int,
    qkv_weight: torch.Tensor,
    qkv_bias: torch.Tensor,
    proj_weight: torch.Tensor,
    proj_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[torch.Tensor, torch.Tensor | None]:
    if query is key is value:
        projected = F.linear(query, qkv_weight, qkv_bias).chunk(3, -1)
    else:
        projected = tuple(map(F.linear, (query, key, value), qkv_weight.chunk(3), qkv_bias.chunk(3)))
    queries, keys, values = (each.unflatten(-1, (num_head, -1)).transpose(1, 2) for each in projected)
    # Any number but zero hides a key. Type 1 is a mask of padding, with a row for each sample.
    visible = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0
    weights = None
    if need_weights:
        scores = queries @ keys.mT * (embed_dim // num_head) ** -0.5
        weights = (scores if visible is None else scores.where(visible, -torch.inf)).softmax(-1)
        heads = weights @ values
        weights = weights.mean(1) if average_attn_weights else weights
    else:
        heads = F.scaled_dot_product_attention(queries, keys, values, visible)
    return F.linear(heads.transpose(1, 2).flatten(2), proj_weight, proj_bias), weights


def encoder_layer(x: torch.Tensor, embed_dim: int, num_heads: int, *rest: Any) -> torch.Tensor:
    projections, (use_gelu, norm_first, epsilon), norms, dense = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: torch.Tensor) -> torch.Tensor:
        options: dict[str, Any] = {"mask": mask, "need_weights": False, "mask_type": mask_type}
        return multi_head_attention(x, x, x, embed_dim, num_heads, *projections, **options)[0]

    def feed_forward(x: torch.Tensor) -> torch.Tensor:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(x, *dense[:2])), *dense[2:])

    for block, affine in ((attend, norms[:2]), (feed_forward, norms[2:])):
        normalize = functools.partial(
            F.layer_norm, normalized_shape=[embed_dim], weight=affine[0], bias=affine[1], eps=epsilon
        )
        x = x + block(normalize(x)) if norm_first else normalize(x + block(x))
    return x.contiguous()


# Without the shape of its result PyTorch captures no graph around the layer. A release that knows it refuses this.
with contextlib.suppress(RuntimeError):
    torch.library.register_fake("aten::_transformer_encoder_layer_fwd", lambda x, *_, **__: x.new_empty(x.shape))
