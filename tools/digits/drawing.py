"""Makes pictures of digits: strokes that are bent, turned, moved and covered with noise."""

import numpy as np
from numpy.typing import NDArray

SIZE = 20

# One stroke for each digit, as x and y in tenths of its box, with y pointing down.
STROKES = [
    [(5, 0), (1, 2), (1, 8), (5, 10), (9, 8), (9, 2), (5, 0)],
    [(3, 2), (5, 0), (5, 10)],
    [(1, 2), (5, 0), (9, 2), (8, 5), (1, 10), (9, 10)],
    [(1, 1), (6, 0), (9, 2), (4, 5), (9, 7), (6, 10), (1, 9)],
    [(7, 10), (7, 0), (0, 7), (10, 7)],
    [(9, 0), (2, 0), (1, 4), (7, 4), (9, 7), (6, 10), (1, 9)],
    [(8, 0), (3, 2), (1, 7), (4, 10), (9, 8), (7, 5), (2, 6)],
    [(1, 0), (9, 0), (4, 10)],
    [(5, 0), (1, 2), (9, 7), (5, 10), (1, 7), (9, 2), (5, 0)],
    [(8, 4), (3, 5), (1, 2), (6, 0), (9, 3), (7, 8), (2, 10)],
]


def draw_digit(digit: int, random: np.random.Generator) -> NDArray[np.floating]:
    points = np.array(STROKES[digit]) / 10 - 0.5 + random.normal(0, 0.05, (len(STROKES[digit]), 2))
    warp = np.diag([0.5, 0.7]) + random.normal(0, 0.07, (2, 2))
    points = (points @ warp + random.normal(0.5, 0.04, 2)) * SIZE

    starts, spans = points[:-1], np.diff(points, axis=0)
    offsets = np.mgrid[:SIZE, :SIZE].T[:, :, None, :] + 0.5 - starts
    along = ((offsets * spans).sum(-1) / (spans * spans).sum(-1)).clip(0, 1)
    distance = np.linalg.norm(offsets - along[..., None] * spans, axis=-1).min(-1)
    ink = (random.uniform(1.1, 1.8) - distance).clip(0, 1)
    return (ink + random.normal(0, 0.12, ink.shape)).clip(0, 1)


def draw_digits(count: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Pictures of shape [count, 1, SIZE, SIZE], light on dark from 0 to 1, and the digits that they show."""
    random = np.random.default_rng(seed)
    digits = random.integers(len(STROKES), size=count)
    return np.array([draw_digit(digit, random) for digit in digits], np.float32)[:, None], digits
