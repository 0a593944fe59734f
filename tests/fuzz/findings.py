"""Files that once got past a reader: the target, what makes the file, and the cause that its refusal names."""

import struct

import numpy as np
from seeds import build_model


def timings_out_of_line():
    """A list of structs at an address that is 4 past a multiple of 8. The target seals the header."""
    table = struct.pack("<IHHHxxiI4xI24x", 12, 6, 8, 4, 8, 8, 1)
    return struct.pack("<4sIQQQ", b"KLNT", 1, 0, len(table), 0) + table.ljust(256 - 32, b"\0")


def mel_without_a_frequency():
    text = "(float[1] x) => (float[] y) { y = MelWeightMatrix(n, n, n, none, none) }"
    return build_model(text, n=4, none=np.float32([])).SerializeToString()


FINDINGS = {
    "misaligned list": ("caches", timings_out_of_line, "out of place"),
    "cut scale": ("caches", lambda: b"TRT-8601-MinMaxCalibration\nx: 3c01", "cut short in line 2"),
    "lost digit": ("caches", lambda: b"TRT-8601-MinMaxCalibration\nx: 3cf65ea\ny: 0\n", "cut short in line 2"),
    "cut list": ("caches", lambda: b"TRT-8601-MinMaxCalibration\nx [channel 0]: 0\n", "lacks its last line"),
    "LFS pointer": ("plan", lambda: b"version https://git-lfs", "a Git LFS pointer"),
    "empty frequency": ("onnx", mel_without_a_frequency, "must be one frequency"),
}
