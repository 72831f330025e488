"""Fails early, with instructions, if the native core has not been built."""

import os
from importlib import import_module

try:
    import_module("ragged._core")
except ModuleNotFoundError as error:
    if error.name != "ragged._core":
        raise
    checkout = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    raise ImportError(
        f"ragged was imported from {checkout}, where its native core is not built for this Python. "
        "Build it with `python -m pip install -e .` in that folder. "
        "To use a copy that is already installed, start Python from another folder."
    ) from None
