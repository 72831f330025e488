"""Checks on arguments that are plain Python values."""

import operator
from collections.abc import Iterable
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np

from ragged._errors import RaggedError

_BOOLS = bool, np.bool_
_SYMBOLS = {"SymInt": int, "SymFloat": float}


def as_integer(value: Any, name: str, minimum: int | None = None) -> int:
    if isinstance(value, _BOOLS) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    number = operator.index(value)
    if minimum is not None and number < minimum:
        raise RaggedError(f"{name} must be at least {minimum}, not {number}")
    return number


MAX_SIZE = 2**59  # more than any memory holds, and safe to add up or count in bytes


def as_size(value: Any, name: str) -> int:
    number = as_integer(value, name, minimum=0)
    if number > MAX_SIZE:
        raise RaggedError(f"{name} is {number}, more than any array could hold")
    return number


def as_finite(value: Any, name: str) -> float:
    if not isinstance(value := settled(value), (int, float, Real)):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not isfinite(value):
        raise RaggedError(f"{name} must be finite, not {value}")
    return float(value)


def as_columns(columns: Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = [columns] if isinstance(columns, str) else list(columns)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a list of names, not {columns!r}")
    return list(dict.fromkeys(names))


def check_side(side: str) -> None:
    if side not in ("left", "right"):
        raise RaggedError(f"side must be 'left' or 'right', not {side!r}")


def is_symbol(value: object) -> bool:
    """Whether it is what `torch.compile` has in place of a number that may change."""
    return type(value).__name__ in _SYMBOLS


def settled(value: Any) -> Any:
    """One of `torch.compile`'s symbols as the number that it is now. Anything else is left alone.

    The graph then holds for that number only, and is compiled again for another.
    """
    kind = _SYMBOLS.get(type(value).__name__)
    return value if kind is None else kind(value)
