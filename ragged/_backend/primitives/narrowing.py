"""The primitive that casts to an integer dtype, and never wraps around."""

import numpy as np

from ragged._backend.dtypes import UINT64, is_float
from ragged._backend.primitives import Backend, Spec, primitive
from ragged._errors import RaggedError
from ragged._types import Array, Dtype


@primitive(
    result=lambda _, values, dtype: [Spec(values.shape, dtype)],
    accepts=lambda _, __, dtype: dtype.kind in "iu",
)
def narrow(backend: Backend, values: Array, dtype: Dtype, /) -> Array:
    """A copy of the integers or floats in an integer dtype. It raises if one is out of range.

    It is a primitive so that a compiled graph makes the check too.
    """
    with backend.using(values):
        if out_of_range(backend, values, dtype).any():
            raise RaggedError(f"a value is out of range for {dtype}")
        return backend.astype(values, dtype, True)


def out_of_range(backend: Backend, values: Array, dtype: Dtype) -> Array:
    """Which elements the integer dtype cannot hold, even with their fractions dropped."""
    source, limits = backend.dtype_of(values), np.iinfo(dtype)
    if is_float(source):
        whole = backend.xp.trunc(backend.astype(values, backend.widest_float(values)))
        return ~((whole >= float(limits.min)) & (whole < float(limits.max + 1)))
    own, ordered = np.iinfo(source), backend.ordered(values)
    shift = 2**63 if source == UINT64 else 0  # by which `ordered` has moved them
    low, high = max(own.min, limits.min) - shift, min(own.max, limits.max) - shift
    return (ordered < low) | (ordered > high)
