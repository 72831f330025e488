"""The dtype of values with no items, which they may take from the other operands.

Where arrays are joined, any array with no rows does. Elsewhere, only one of the dtype `UNDECIDED`
does, which is what lists and files get when they have no item to infer a dtype from. A dtype that
somebody chose must stay, or an empty batch of float16 would come out unlike the batches around it.
"""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from ragged._backend import dtype_of, is_array
from ragged._convert.casting import array_of
from ragged._types import Array

# Equal to float64, as NumPy has it for an empty list. The mark survives slicing and pickling.
UNDECIDED = np.dtype(np.float64, metadata={"ragged.undecided": True})


def is_undecided(values: Array) -> bool:
    is_empty = type(values) is ndarray and values.size == 0
    return is_empty and values.dtype.metadata == UNDECIDED.metadata


def deciding_index(arrays: Sequence[Array]) -> int:
    """Which of the arrays that are to be joined gives its dtype to those with no rows."""
    return max(range(len(arrays)), key=lambda i: (len(arrays[i]) > 0, not is_undecided(arrays[i])))


def decided_by(values: Array, *others: object) -> Array:
    """`values`, with the dtype of these arrays or scalars if its own is undecided."""
    if not is_undecided(values):
        return values
    for other in others:
        if is_array(other) and not is_undecided(other):
            return values.astype(dtype_of(other))
    scalars = [other for other in others if np.isscalar(other)]
    # Text beside a number is refused later, by a message that can name the argument.
    scalars = [scalar for scalar in scalars if isinstance(scalar, str)] or scalars
    return values.astype(array_of(scalars, None, str).dtype) if scalars else values
