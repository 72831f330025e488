"""Keeps pickles and tracebacks apart from the layout of the package."""

import sys
from inspect import isfunction


def use_public_names(name: str) -> None:
    """Places a package's functions and errors in the package itself, so that they can move.

    Other classes keep their true module, by which `inspect` and editors find their source.
    """
    for value in map(vars(sys.modules[name]).get, sys.modules[name].__all__):
        is_error = isinstance(value, type) and issubclass(value, Exception)
        if (isfunction(value) or is_error) and value.__module__.startswith("ragged."):
            value.__module__ = name
