"""The Arrow types that stand in for the dtypes that Arrow lacks. Metadata then names the dtype.

Other programs ignore that, so a stand-in has the same values wherever Arrow has a type that can.
Format 1 always stored the bits instead, as format 2 still does where there is no such type.
"""

from typing import Any

import numpy as np

from ragged._backend.dtypes import FLOAT32, OBJECT
from ragged._io.arrow.library import pa
from ragged._types import Dtype, HostArray

_DAYS = "Y", "M", "W", "D"
_SECONDS = "h", "m", "s"


def bits_type(dtype: Dtype) -> Any:
    """The Arrow type that holds the bits of a dtype."""
    if dtype.name == "bfloat16":
        return pa.uint16()
    return pa.int64() if dtype.kind in "mM" else pa.binary(dtype.itemsize)


def may_have_stand_in(dtype: Dtype) -> bool:
    return dtype.kind in "mMS" or dtype.type.__name__ == "bfloat16"


def can_stand_in(stored: Dtype, declared: Dtype) -> bool:
    """Whether a column that is read as `stored` may have been written from `declared`."""
    if declared.name == "bfloat16":
        return stored == FLOAT32
    return stored == OBJECT if declared.kind == "S" else stored.kind == declared.kind in "mM"


def to_stand_in(values: HostArray, has_seconds: bool) -> HostArray | None:
    """The same values in a dtype that Arrow has, or None if there is none that holds them."""
    dtype = values.dtype
    if dtype.name == "bfloat16":  # the upper half of a float32, so this keeps every NaN
        return (values.view(np.uint16).astype(np.uint32) << 16).view(FLOAT32)
    if dtype.kind not in "mM":
        return None
    unit = np.datetime_data(dtype)[0]
    if unit == "generic" or (dtype.kind == "m" and unit in ("Y", "M")):  # which have no length
        return None
    if unit in _DAYS and dtype.kind == "M":
        days = _exactly(values, np.dtype("M8[D]"))
        fits = days is not None and ((days.view("i8") == days.astype("i4")) | np.isnat(days)).all()
        return days if fits else None
    if unit in _DAYS + _SECONDS:
        unit = "s" if has_seconds else "ms"
    return _exactly(
        values, np.dtype(f"{dtype.kind}8[{unit if unit in ('s', 'ms', 'us') else 'ns'}]")
    )


def from_stand_in(values: HostArray, declared: Dtype) -> HostArray | None:
    """The values as they were declared, or None if that would change any."""
    if declared.name == "bfloat16":
        bits = values.view(np.uint32)
        return None if (bits & 0xFFFF).any() else (bits >> 16).astype(np.uint16).view(declared)
    if declared.kind == "S":
        fixed = values.astype(declared)
        return fixed if fixed.tolist() == values.tolist() else None
    return _exactly(values, declared)


def _exactly(times: HostArray, dtype: Dtype) -> HostArray | None:
    if times.dtype == dtype:
        return times
    try:
        converted = times.astype(dtype)
        is_same = converted.astype(times.dtype).view("i8") == times.view("i8")
    except OverflowError:
        return None
    return converted if is_same.all() else None
