"""Marks for the tests that only run when they are asked for."""

import os

import pytest


def needs(*variables):
    return pytest.mark.skipif(not all(map(os.environ.get, variables)), reason=f"needs {' and '.join(variables)}")
