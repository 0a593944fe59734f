"""The inputs and outputs of a case."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The L2 error. It is infinite where the shapes differ, or a NaN or an infinity is not in both."""
    if actual.shape != expected.shape:
        return math.inf
    finite = np.isfinite(expected)
    if not np.array_equal(np.isfinite(actual), finite) or not np.array_equal(actual[~finite], expected[~finite], True):
        return math.inf
    wanted = expected[finite].astype(np.float64)
    # np.linalg.norm would start the threads of BLAS, which spin on the cores that are being timed.
    return math.sqrt(np.square(actual[finite] - wanted).sum() / (np.square(wanted).sum() or 1))


def at_batch(arrays: Arrays, batch: int) -> Arrays:
    """Repeats or cuts the samples, which do not depend on each other."""
    return {name: np.resize(array, (batch, *array.shape[1:])) for name, array in arrays.items()}


def shape_text(lengths: tuple[int, ...]) -> str:
    return "x".join(map(str, lengths))
