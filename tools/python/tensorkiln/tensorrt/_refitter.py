"""The refitter, which takes arrays for weights."""

import functools
from typing import Any

from . import _nvinfer
from ._enums import VERSION_10, TensorLocation, WeightsRole
from ._values import Weights, _as_weights


class Refitter(_nvinfer.BaseRefitter):
    @functools.cached_property
    def _borrowed(self) -> dict[object, Weights]:
        """What the library may still read, by name or by layer and role."""
        return {}

    def _hold_if(self, is_set: bool, key: object, weights: Weights) -> bool:
        if is_set:
            self._borrowed[key] = weights
        return is_set

    def set_weights(self, layer_name: str, role: WeightsRole, weights: Any) -> bool:
        held = _as_weights(weights)
        return self._hold_if(self._set_weights(layer_name, role, held), (layer_name, role), held)

    def set_named_weights(self, name: str, weights: Any, location: TensorLocation | None = None) -> bool:
        held = _as_weights(weights)
        return self._hold_if(self._set_named_weights(name, held, *[location] if location else []), name, held)

    if VERSION_10:

        def get_named_weights(self, weights_name: str) -> Weights:
            weights = self._get_named_weights(weights_name)
            weights._owner = list(self._borrowed.values())
            return weights
