"""Casts that a user asks for by name. They may round or drop a fraction, but not wrap around."""

from typing import Any

import numpy as np

from ragged._backend import astype, backend_of
from ragged._backend.dtypes import as_dtype, is_float
from ragged._backend.primitives.narrowing import out_of_range
from ragged._errors import RaggedError
from ragged._lod import LoD, describe_at
from ragged._types import Array, Dtype


def converted(values: Array, lod: LoD, given: Any) -> Array:
    """A copy with the dtype that was given, in any library's spelling."""
    backend, dtype = backend_of(values), as_dtype(given)
    if dtype.kind in "iu" and backend.dtype_of(values).kind in "mM":
        values = values.astype(np.int64)  # a time is a count of its unit
    if not may_wrap(backend.dtype_of(values), dtype):
        return astype(values, given, True)
    try:
        return backend.narrow(values, dtype)
    except RaggedError:
        host = backend.to_host(values)
    first = np.argwhere(out_of_range(backend_of(host), host, dtype))[0]
    raise RaggedError(
        f"{host[tuple(first)]} at {describe_at(lod, lod.depth, first[0])} is out of range for "
        f"{dtype}; use a dtype that holds it"
    )


def check_in_range(values: Array, lod: LoD, given: Any) -> None:
    """For an operand that another library's function is about to cast."""
    if may_wrap(backend_of(values).dtype_of(values), as_dtype(given)):
        converted(values, lod, given)


def may_wrap(source: Dtype, target: Dtype) -> bool:
    if target.kind not in "iu":
        return False
    return is_float(source) or (source.kind in "iu" and not np.can_cast(source, target))
