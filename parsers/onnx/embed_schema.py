#!/usr/bin/env python3
"""Prints the descriptor that protoc wrote into the given file, as the items of a C++ array."""

import sys
from pathlib import Path

print(", ".join(map(str, Path(sys.argv[1]).read_bytes())))
