"""Which dtypes can be computed on, and what comes out. The rules are NumPy's."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ragged._errors import BackendError
from ragged._types import Dtype

BOOL, INT64, UINT64 = np.dtype(np.bool_), np.dtype(np.int64), np.dtype(np.uint64)
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
OBJECT = np.dtype(object)
INT32_MAX = 2**31 - 1


def is_float(dtype: Dtype) -> bool:
    return dtype.kind == "f" or dtype.type.__name__ == "bfloat16"


def is_number(dtype: Dtype) -> bool:
    return dtype.kind in "biuc" or is_float(dtype)


def is_text(dtype: Dtype) -> bool:
    return dtype.kind in "SUT"


@cache
def computable_dtype(dtype: Dtype) -> Dtype:
    """`dtype` in the machine's byte order. Raises TypeError if kernels cannot compute on it."""
    if dtype.kind not in "biu" and not (is_float(dtype) and dtype.type is not np.longdouble):
        raise TypeError(
            f"cannot compute on values of dtype {dtype}: "
            "use bool, an integer, float16, bfloat16, float32 or float64"
        )
    return np.dtype(dtype.type)  # with no metadata, which the cache would hand to other callers


@cache
def float_dtype(dtype: Dtype) -> Dtype:
    """The dtype of a mean or a softmax."""
    dtype = computable_dtype(dtype)
    return dtype if is_float(dtype) else FLOAT64


@cache
def sum_dtype(dtype: Dtype) -> Dtype:
    dtype = computable_dtype(dtype)
    return dtype if is_float(dtype) else UINT64 if dtype.kind == "u" else INT64


def position_dtype(dtype: Dtype) -> Dtype:
    computable_dtype(dtype)
    return INT64


def truth_dtype(dtype: Dtype) -> Dtype:
    computable_dtype(dtype)
    return BOOL


# From the dtype of the values to that of the result. Each refuses those that it cannot take.
REDUCTION_DTYPES: dict[str, Callable[[Dtype], Dtype]] = {
    **dict.fromkeys(["sum", "prod"], sum_dtype),
    **dict.fromkeys(["mean", "var", "std", "logsumexp"], float_dtype),
    **dict.fromkeys(["max", "min"], computable_dtype),
    **dict.fromkeys(["argmax", "argmin"], position_dtype),
    **dict.fromkeys(["any", "all"], truth_dtype),
}


@cache
def product_dtype(a: Dtype, b: Dtype) -> Dtype:
    # Unlike result_type, the ufunc knows what to do with bfloat16 and float16 together.
    return np.multiply.resolve_dtypes((computable_dtype(a), computable_dtype(b), None))[-1]


def meet_in_floats(a: Dtype, b: Dtype) -> bool:
    """Whether they are uint64 and a signed integer, which NumPy promotes to float64."""
    return a.kind + b.kind in ("iu", "ui") and np.result_type(a, b) == FLOAT64


def accumulator_dtype(dtype: Dtype) -> Dtype:
    """The dtype in which a float result is computed."""
    return FLOAT64 if dtype == FLOAT64 else FLOAT32


def dtype_named(name: str) -> Dtype:
    if name != "bfloat16":
        return np.dtype(name)
    try:
        import_module("ml_dtypes")  # which teaches NumPy the name
        return np.dtype(name)
    except ImportError:
        raise BackendError("bfloat16 values need the package ml_dtypes; install it") from None


@cache
def _from_torch(dtype: object) -> Dtype:
    return dtype_named(str(dtype).removeprefix("torch."))


def as_dtype(given: Any) -> Dtype:
    """Whatever NumPy takes for a dtype, and also torch's dtypes and "bfloat16"."""
    if isinstance(given, np.dtype):
        return given
    if type(given).__module__ == "torch":
        return _from_torch(given)
    return dtype_named(given) if isinstance(given, str) else np.dtype(given)
