"""Finding the outside programs that these tests drive."""

import importlib.util
import os
import shutil

import pytest


def need(*names):
    """The path of the first of these programs that is on PATH."""
    return next(filter(None, map(shutil.which, names)), None) or absent(
        f"{names[0]} is not on PATH"
    )


def need_modules(*names):
    for name in names:
        if importlib.util.find_spec(name) is None:
            absent(f"the Python package {name} is not installed")


def absent(reason):
    """Skip the test, except in CI, where everything should have been installed."""
    if os.environ.get("CI"):
        pytest.fail(f"{reason}, and CI may not skip this test", pytrace=False)
    pytest.skip(reason)
