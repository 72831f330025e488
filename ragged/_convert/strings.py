"""Turns text into numbers, so that Python has to look at each distinct string only once."""

from typing import Any

import numpy as np

from ragged import _core
from ragged._types import HostArray, Integers


def numbered(values: HostArray) -> tuple[Integers, list[Any]]:
    """The distinct elements in the order that they first come, and each element's number there."""
    flat = values.ravel()
    if flat.dtype.kind == "T" and (found := _core.number_strings(flat)) is not None:
        return found[0].reshape(values.shape), found[1]
    seen: dict[Any, int] = {}
    numbers = [seen.setdefault(element, len(seen)) for element in flat.tolist()]
    return np.array(numbers, np.int64).reshape(values.shape), list(seen)


def ranks_of_text(values: HostArray) -> HostArray:
    """Numbers that sort as the text does, with NaN for what is missing."""
    # NumPy's own comparison stops at a NUL, and merges what is missing with what is not.
    numbers, distinct = numbered(values)
    present = [i for i, text in enumerate(distinct) if isinstance(text, str | bytes)]
    ranks = np.full(len(distinct), np.nan)
    ranks[sorted(present, key=distinct.__getitem__)] = np.arange(len(present))
    return ranks.take(numbers)
