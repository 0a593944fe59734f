"""Layers as Python functions: `register` describes the outputs, and `impl` or `aot_impl` computes them."""

from .._plugins import KernelLaunchParams
from ._combinations import AutoTuneCombination
from ._definitions import aot_impl, autotune, impl, op, register
from ._lengths import (
    ShapeExpr,
    ShapeExprs,
    SizeTensorShapeExpr,
    SymExprs,
    SymInt8,
    SymInt16,
    SymInt32,
    SymIntExprs,
    cdiv,
    max,
    min,
)
from ._tensors import Shape, SizeTensorDesc, Tensor, TensorDesc, from_shape_expr, size_tensor
