import numpy as np


def agrees(actual, expected):
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype) or expected.dtype.kind != "f":
        return actual.dtype == expected.dtype and np.array_equal(actual, expected)
    tolerance = 4e-3 if expected.dtype == np.float16 else 1e-3
    # Sums cancel, so a small element may be as far off as a typical one. Masks are not typical.
    magnitudes = np.abs(expected[(expected != 0) & (np.abs(expected) < 1e4)].astype(np.float64))
    typical = np.median(magnitudes) if magnitudes.size else 0
    return np.allclose(actual.astype(np.float64), expected, tolerance, tolerance * typical + 1e-6, equal_nan=True)
