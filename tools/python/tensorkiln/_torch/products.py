"""Rules for matrix products and attention."""

from typing import Any

from .model import Value, is_fixed, require
from .rules import require_fast_type, rule, wide


@rule("mm bmm")
def multiply(out: Value, left: Value, right: Value) -> Value:
    require_fast_type(left)
    return left.apply("MatMul", right)


@rule("addmm")
def multiply_and_add(out: Value, bias: Value, left: Value, right: Value, beta: Any = 1, alpha: Any = 1) -> Value:
    if alpha == beta == 1:
        return multiply(out, left, right) + bias
    # A 16-bit product could overflow before it is scaled.
    product = multiply(out, left.to(wide(out.dtype)), right.to(wide(out.dtype))) * alpha
    return product if beta == 0 else product + bias.to(product.dtype) * beta


def attend(query: Value, key: Value, value: Value, mask: Any, dropout: float, is_causal: bool, scale: Any) -> list[Any]:
    require_fast_type(query)
    require(dropout == 0, "it draws random numbers; is the model in eval() mode?")
    require(query.rank == 4 and is_fixed(query.shape[-1]), "the width of its heads varies")
    require(scale is None or (is_fixed(scale) and scale != 0), "its scale varies or is 0")
    operands = [key, value] if mask is None else [key, value, mask.to(query.dtype)]
    scale = query.shape[-1] ** -0.5 if scale is None else float(scale)
    return [query.apply("Attention", *operands, is_causal=int(is_causal), scale=scale)]


@rule("_scaled_dot_product_flash_attention_for_cpu")
def cpu_attention(
    out: Value,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> list[Any]:
    return attend(query, key, value, attn_mask, dropout_p, is_causal, scale)


@rule("_scaled_dot_product_flash_attention")
def flash_attention(
    out: Value,
    query: Value,
    key: Value,
    value: Value,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: Any = None,
) -> list[Any]:
    require(not is_causal or query.shape[2] == key.shape[2], "its causal mask ends at the last key")
    return attend(query, key, value, None, dropout_p, is_causal, scale)


@rule("_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention")
def masked_attention(
    out: Value,
    query: Value,
    key: Value,
    value: Value,
    attn_bias: Any,
    compute_log_sumexp: bool,
    dropout_p: float = 0,
    is_causal: bool = False,
    return_debug_mask: bool = False,
    scale: Any = None,
) -> list[Any]:
    return attend(query, key, value, attn_bias, dropout_p, is_causal, scale)
