"""Loops and conditionals, and the layers at their boundaries."""

from typing import Any

from . import _settings as kind
from ._enums import LoopOutput, TripLimit
from ._nvinfer import ITensor
from ._settings import Field as _Field
from ._settings import ILayer


class ILoopBoundaryLayer(ILayer):
    @property
    def loop(self) -> "ILoop":
        return ILoop(self._network, self._loop())


class IRecurrenceLayer(ILoopBoundaryLayer):
    pass


class IIteratorLayer(ILoopBoundaryLayer):
    axis = kind.integer(_Field.AXIS)
    reverse = kind.flag(_Field.REVERSE)


class ILoopOutputLayer(ILoopBoundaryLayer):
    axis = kind.integer(_Field.AXIS)
    kind = kind.choice(_Field.MODE, LoopOutput)


class ITripLimitLayer(ILoopBoundaryLayer):
    kind = kind.choice(_Field.MODE, TripLimit)


class IIfConditionalBoundaryLayer(ILayer):
    @property
    def conditional(self) -> "IIfConditional":
        return IIfConditional(self._network, self._conditional())


class IConditionLayer(IIfConditionalBoundaryLayer):
    pass


class IIfConditionalInputLayer(IIfConditionalBoundaryLayer):
    pass


class IIfConditionalOutputLayer(IIfConditionalBoundaryLayer):
    pass


class _Construct:
    def __init__(self, network: Any, native: Any) -> None:
        self._network, self._native = network, native

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Construct) and other._native is self._native

    def __hash__(self) -> int:
        return id(self._native)

    name = property(lambda self: self._native.name, lambda self, name: setattr(self._native, "name", name))


class ILoop(_Construct):
    def add_recurrence(self, initial_value: ITensor) -> IRecurrenceLayer:
        return self._network._newest(IRecurrenceLayer, self._native.add_recurrence(initial_value))

    def add_iterator(self, tensor: ITensor, axis: int = 0, reverse: bool = False) -> IIteratorLayer:
        return self._network._newest(IIteratorLayer, self._native.add_iterator(tensor, axis, bool(reverse)))

    def add_trip_limit(self, tensor: ITensor, kind: TripLimit) -> ITripLimitLayer:
        return self._network._newest(ITripLimitLayer, self._native.add_trip_limit(tensor, kind))

    def add_loop_output(self, tensor: ITensor, kind: LoopOutput, axis: int = 0) -> ILoopOutputLayer:
        return self._network._newest(ILoopOutputLayer, self._native.add_loop_output(tensor, kind, axis))


class IIfConditional(_Construct):
    def set_condition(self, condition: ITensor) -> IConditionLayer:
        return self._network._newest(IConditionLayer, self._native.set_condition(condition))

    def add_input(self, input: ITensor) -> IIfConditionalInputLayer:
        return self._network._newest(IIfConditionalInputLayer, self._native.add_input(input))

    def add_output(self, true_subgraph_output: ITensor, false_subgraph_output: ITensor) -> IIfConditionalOutputLayer:
        is_added = self._native.add_output(true_subgraph_output, false_subgraph_output)
        return self._network._newest(IIfConditionalOutputLayer, is_added)
