"""Finds out whether an engine computes each row of a batch from that row alone, so that requests may share a run."""

from typing import Any

import numpy as np

from .._engine import Engine
from .._native import Error
from .protocol import Tensors

#: How far a row may move with its place and the batch's size, which change the kernels, relative to its size.
ROUNDING = {"fp32": 1e-3}
ROUNDING_OF_FEWER_BITS = 3e-2
#: For an axis that varies, where its range allows: some models cannot take the length that they were tuned for.
TRIAL_LENGTHS = (0, 8, 64)


def largest_batch(engine: Engine) -> int:
    """1 unless the first axis of every tensor is a batch whose rows proved independent."""
    if not engine.inputs or any(
        each.shape[:1] != (-1,) or each.decides_shapes for each in engine.inputs + engine.outputs
    ):
        return 1
    description = engine.describe()
    ranges = description["profiles"][0]["bindings"][: len(engine.inputs)]
    rounding = ROUNDING.get(description["precision"], ROUNDING_OF_FEWER_BITS)
    for length in TRIAL_LENGTHS:
        try:
            shapes = [row_shape(each, length) for each in ranges]
            return min(each["max"][0] for each in ranges) if keeps_rows_apart(engine, shapes, rounding) else 1
        except Error:
            continue
    return 1


def row_shape(binding: dict[str, Any], length: int) -> list[int]:
    bounds = [*zip(binding["min"], binding["opt"], binding["max"], strict=True)][1:]
    return [1, *(min(max(length or usual, least), most) for least, usual, most in bounds)]


def keeps_rows_apart(engine: Engine, shapes: list[list[int]], rounding: float) -> bool:
    lots = np.random.default_rng(0)

    def draw(scale: float) -> Tensors:
        # 0 and 1 are valid as indices and as masks alike.
        return {
            each.name: (
                lots.standard_normal(shape) * scale if "float" in each.dtype else lots.random(shape) < scale
            ).astype(each.dtype)
            for each, shape in zip(engine.inputs, shapes, strict=True)
        }

    def result_for(place: int, *rows: Tensors) -> list[np.ndarray] | None:
        outputs = engine.run({name: np.concatenate([row[name] for row in rows]) for name in rows[0]}).values()
        return (
            [each[place].astype(np.float64) for each in outputs]
            if all(len(each) == len(rows) for each in outputs)
            else None
        )

    own, quiet, loud = draw(0.7), draw(0), draw(8)
    alone = result_for(0, own)
    for pairs in ([(own, quiet), (own, loud)], [(quiet, own), (loud, own)]):
        one, other = (result_for(int(pair[1] is own), *pair) for pair in pairs)
        if alone is None or one is None or other is None:
            return False
        # Beside another neighbour the same kernels run, so not one bit may change.
        if not all(map(np.array_equal, one, other)) or not all(map(is_near, one, alone, [rounding] * len(one))):
            return False
    return True


def is_near(found: np.ndarray, expected: np.ndarray, rounding: float) -> bool:
    return found.shape == expected.shape and np.linalg.norm(found - expected) <= rounding * np.linalg.norm(expected)
