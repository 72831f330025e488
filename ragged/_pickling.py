"""Keeps pickles apart from the layout of the package, so that its files are free to move."""

import sys

# Pickles made by version 0.1.0 name the module in which a class or function was defined. These two
# no longer exist. The others still do, and must keep what they had.
_FORMER_MODULES = ("ragged._construct", "ragged._text.jagged")


def use_public_names() -> None:
    """Has pickles and tracebacks say `ragged.Name` for everything that the package exports."""
    package = sys.modules["ragged"]
    for value in (package.LoD.from_offsets, *(getattr(package, name) for name in package.__all__)):
        if hasattr(value, "__qualname__") and value.__module__.startswith("ragged."):
            value.__module__ = "ragged"
    sys.modules.update(dict.fromkeys(_FORMER_MODULES, package))
