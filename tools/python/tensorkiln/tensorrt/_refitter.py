"""The refitter, which takes arrays for weights."""

import functools
from typing import Any

from . import _nvinfer
from ._enums import VERSION_10, TensorLocation, WeightsRole
from ._values import Weights, _as_weights


class Refitter(_nvinfer.BaseRefitter):
    @functools.cached_property
    def _borrowed(self) -> list[Weights]:
        """The library reads these until the refit ends."""
        return []

    def _hold(self, weights: Any) -> Weights:
        self._borrowed.append(_as_weights(weights))
        return self._borrowed[-1]

    def _release_if(self, is_done: bool) -> bool:
        if is_done:
            self._borrowed.clear()
        return is_done

    def set_weights(self, layer_name: str, role: WeightsRole, weights: Any) -> bool:
        return self._set_weights(layer_name, role, self._hold(weights))

    def set_named_weights(self, name: str, weights: Any, location: TensorLocation | None = None) -> bool:
        return self._set_named_weights(name, self._hold(weights), *[location] if location else [])

    def refit_cuda_engine(self) -> bool:
        return self._release_if(self._refit())

    if VERSION_10:

        def refit_cuda_engine_async(self, stream_handle: int) -> bool:
            return self._release_if(self._refit_async(stream_handle))

        def get_named_weights(self, weights_name: str) -> Weights:
            weights = self._get_named_weights(weights_name)
            weights._owner = list(self._borrowed)
            return weights
