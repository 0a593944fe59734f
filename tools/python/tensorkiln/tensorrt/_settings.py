"""A layer's settings. The library keeps each as a numbered field, and a descriptor shows one in Python's form."""

import enum
import operator
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from . import _nvinfer
from ._values import Dims, DimsHW, Permutation, _as_weights

T = TypeVar("T")
E = TypeVar("E", bound=enum.Enum)


class Field(enum.IntEnum):
    """As `apiv::Field` of the headers."""

    OPERATION, SECOND_OPERATION, MODE, AXIS, SECOND_AXIS, AXES, COUNT, GROUPS, WINDOW, STRIDE, DILATION = range(11)
    PRE_PADDING, POST_PADDING, KERNEL, BIAS, SCALE, SHIFT, POWER, CONSTANT, ALPHA, BETA, EPSILON = range(11, 22)
    DIMENSIONS, START, FIRST_ORDER, SECOND_ORDER, SCALES, KEEPS_DIMENSIONS, ZERO_IS_PLACEHOLDER = range(22, 29)
    EXCLUDES_OUTSIDE, ALIGNS_CORNERS, MAPPING, SELECTOR, ROUNDING, REVERSE, LENGTH, HIDDEN_SIZE, TYPE = range(29, 38)
    TEXT, SLICED_AXES, WIDE_ALPHA, WIDE_BETA, BLOCK_SHAPE, SECOND_TYPE, EXCLUSIVE, IS_V2, CAUSALITY = range(38, 47)
    DECOMPOSABLE, QUERY_FORM, KEY_FORM, INTERLEAVED, RANKS, LIMIT = range(47, 53)


class ILayer(_nvinfer.Layer):
    """As `get_layer` gives it. Set its `__class__` to that of its type to reach the settings."""

    _TYPE: Any = None
    _network: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ILayer) and other._address == self._address

    def __hash__(self) -> int:
        return hash(self._address)


class Setting(Generic[T]):
    """`read` takes the layer and the first field. All of `fields` get what `convert` makes of a new value."""

    def __init__(self, read: Callable[[Any, int], T], convert: Callable[[Any], Any], *fields: Field) -> None:
        self._read, self.convert, self.fields = read, convert, fields

    @overload
    def __get__(self, layer: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(self, layer: object, owner: type | None = None) -> T: ...
    def __get__(self, layer: object, owner: type | None = None) -> Self | T:
        return self if layer is None else self._read(layer, self.fields[0])

    def __set__(self, layer: Any, value: Any) -> None:
        for field in self.fields:
            layer._set(int(field), layer._network._hold(self.convert(value)))


def integer(field: Field) -> Setting[int]:
    return Setting(ILayer._integer, lambda value: int(operator.index(value)), field)


def flag(field: Field) -> Setting[bool]:
    return Setting(lambda layer, field: layer._integer(field) != 0, lambda value: int(bool(value)), field)


def real(field: Field) -> Setting[float]:
    return Setting(ILayer._real, float, field)


def text(field: Field) -> Setting[str]:
    return Setting(ILayer._text, str.__str__, field)


def choice(field: Field, among: type[E]) -> Setting[E]:
    def number(member: object) -> int:
        if not isinstance(member, among):
            raise TypeError(f"a {among.__name__} is needed, not {member!r}")
        return member.value

    return Setting(lambda layer, field: among(layer._integer(field)), number, field)


def lengths(*fields: Field) -> Setting[Dims]:
    return Setting(ILayer._dims, Dims, *fields)


def two_lengths(*fields: Field) -> Setting[DimsHW]:
    return Setting(lambda layer, field: DimsHW(*[*(layer._dims(field) or ()), 0, 0][:2]), DimsHW, *fields)


def order(field: Field) -> Setting[Permutation]:
    return Setting(lambda layer, field: Permutation(layer._dims(field) or ()), Permutation, field)


def as_array(layer: Any, found: Any) -> Any:
    found._owner = layer._network
    return found.numpy()


def elements(field: Field) -> Setting[Any]:
    """Weights, which are read as an array."""
    return Setting(lambda layer, field: as_array(layer, layer._weights(field)), _as_weights, field)


def reals(field: Field) -> Setting[list[float]]:
    def read(layer: Any, field: int) -> list[float]:
        return layer._weights(field).numpy().tolist()

    return Setting(read, lambda values: _as_weights(np.array(values, np.float32)), field)


def optional_input(index: int) -> Any:
    return property(
        lambda layer: layer.get_input(index) if index < layer.num_inputs else None,
        lambda layer, tensor: layer._clear_input(index) if tensor is None else layer.set_input(index, tensor),
    )
