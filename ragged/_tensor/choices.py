"""Checks the two choices of a `where`. NumPy would wrap an integer, or make text of a number."""

from typing import Any

import numpy as np

from ragged._backend import Backend, is_array, is_torch
from ragged._backend.dtypes import FLOAT64, OBJECT, is_number, meet_in_floats
from ragged._convert.casting import array_of, cast
from ragged._convert.fills import as_fill
from ragged._tensor.base import values_of
from ragged._types import Dtype


def without_loss(backend: Backend, a: Any, b: Any) -> tuple[Any, Any]:
    """The choices, with each Python number as a scalar that can join the other."""
    if type(a) in (int, float) and type(b) in (int, float):
        a, b = array_of([a, b], None, lambda index: ("a=", "b=")[index])
    left, right = values_of(a), values_of(b)
    if is_torch(left) and isinstance(b, np.generic):  # torch ignores a NumPy scalar's dtype
        b = right = b.item()
    elif is_torch(right) and isinstance(a, np.generic):
        a = left = a.item()
    a_dtype = backend.dtype_of(left) if is_array(left) else np.asarray(left).dtype
    b_dtype = backend.dtype_of(right) if is_array(right) else np.asarray(right).dtype
    if is_number(a_dtype) != is_number(b_dtype) and OBJECT not in (a_dtype, b_dtype):
        raise TypeError(f"a is {a_dtype} and b is {b_dtype}; convert one of them with astype")
    if int not in (type(a), type(b)) and meet_in_floats(a_dtype, b_dtype):
        for name, choice in (("a", left), ("b", right)):
            cast(choice.reshape(-1), FLOAT64, f"element {{}} of {name}".format)
    return _fitted(a, b_dtype, "a"), _fitted(b, a_dtype, "b")


def _fitted(choice: Any, dtype: Dtype, name: str) -> Any:
    """A Python number as a scalar that can join values of `dtype`, or an error if none can."""
    if type(choice) not in (int, float) or dtype == OBJECT:
        return choice
    if dtype.kind == "b" or (type(choice) is float and dtype.kind in "iu"):
        dtype = np.result_type(dtype, choice)
    return as_fill(choice, dtype, (), name)[0]
