"""Keeps pickles and tracebacks apart from the layout of the package.

A pickle names a function, an error or a `Collator` by its public name, so those are free to move.
It names any other class by its home, so these may not be renamed or moved:

- `RaggedTensor`, `LoD`, `Padded`, `TopK`, `Spans`, `Records`, `Fault`, `Report`, `Windows`,
  `Packed`, `PrefixTree` and the sampler.
- The private attributes of the last five, and of `Collator`.
- The classes of `_errors.py`.
- What a pickled model names: the switches and `LayerConfig` of `transformers/`, with their
  attributes, and the two functions of its `_hooks.py`.
"""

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
