"""The dtype that each Arrow type is read as."""

from functools import lru_cache
from typing import Any

import numpy as np

from ragged._backend.dtypes import OBJECT
from ragged._io.arrow.library import pa
from ragged._io.arrow.stand_ins import bits_type, can_stand_in
from ragged._io.records.kinds import NOTHING, STRING, ValueType, family_of
from ragged._types import Dtype

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_NUMPY_NAMES = {"halffloat": "float16", "float": "float32", "double": "float64"}


@lru_cache
def item_type(kind: Any, declared: Dtype | None, shape: tuple[int, ...]) -> ValueType:
    """`declared` is the dtype that `save` noted, where the Arrow type does not imply it."""
    name = str(kind)
    name = _NUMPY_NAMES.get(name, name).removeprefix("large_")
    if declared is not None:
        name = "bfloat16" if declared.name == "bfloat16" else declared.str
    name += f" {shape}" if shape else ""
    if pa.types.is_null(kind):
        return NOTHING._replace(name=name, shape=shape)
    if (dtype := stored_dtype(kind, declared)) is not None:
        dtype = declared if declared is not None and can_stand_in(dtype, declared) else dtype
        return ValueType(family_of(dtype), name, dtype, shape)
    if kind in _TEXT:
        dtype = declared if declared is not None and declared.kind in "UO" else STRING.dtype
        return ValueType("string", name, dtype, shape)
    return unreadable(name, str(kind))


def unreadable(name: str, what: str) -> ValueType:
    return ValueType(what, name, OBJECT, obstacle=f"{what}, which NumPy cannot")


def stored_dtype(kind: Any, declared: Dtype | None) -> Dtype | None:
    """The dtype of the items as they lie in Arrow, unless they are text or NumPy has none."""
    types = pa.types
    if declared is not None and not declared.hasobject and kind == bits_type(declared):
        return declared
    if types.is_integer(kind) or types.is_floating(kind):
        code = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return np.dtype(f"{code}{kind.byte_width}")
    if types.is_boolean(kind):
        return np.dtype(bool)
    if types.is_date32(kind):
        return np.dtype("M8[D]")
    if types.is_timestamp(kind) or types.is_date64(kind) or types.is_duration(kind):
        code = "m8" if types.is_duration(kind) else "M8"
        return np.dtype(f"{code}[{getattr(kind, 'unit', 'ms')}]")
    return OBJECT if kind in _BYTES or types.is_fixed_size_binary(kind) else None
