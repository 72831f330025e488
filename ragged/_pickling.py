"""Keeps pickles apart from the layout of the package, so that its files are free to move."""

import sys

# Pickles made by version 0.1.0 name the module that defined a class or function. These two are
# gone. Every other module that defines a public name must keep it, or else be added here.
_FORMER_MODULES = ("ragged._construct", "ragged._text.jagged")


def use_public_names(name: str) -> None:
    """Has pickles and tracebacks place a package's exports in the package itself."""
    for value in map(vars(sys.modules[name]).get, sys.modules[name].__all__):
        if hasattr(value, "__qualname__") and value.__module__.startswith("ragged."):
            value.__module__ = name
    sys.modules.update(dict.fromkeys(_FORMER_MODULES, sys.modules["ragged"]))
