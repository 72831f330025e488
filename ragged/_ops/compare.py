"""Elementwise choice, and comparison of whole tensors."""

from typing import Any

import numpy as np

from ragged._backend import backend_of, dtype_of, is_array, is_torch
from ragged._backend.dtypes import OBJECT, is_number
from ragged._convert.casting import array_of, as_fill
from ragged._ops.operands import TensorLike, as_operands, on_its_device
from ragged._tensor import elementwise as _elementwise
from ragged._tensor.base import decided_beside, values_of
from ragged._tensor.tensor import RaggedTensor, to_parts, trusted_tensor
from ragged._types import Array, Dtype


def where(cond: Any, a: Any, b: Any) -> RaggedTensor:
    """`a` where `cond` is true and `b` elsewhere. The three line up as an operator's operands do.

    >>> x = rg.tensor([[1, -2], [], [-3]])
    >>> rg.where(x > 0, x, 0).tolist()
    [[1, 0], [], [0]]
    """
    cond, a, b = _elementwise.read_operands([to_parts(x) for x in (cond, a, b)])
    a, b = decided_beside(a, [b]), decided_beside(b, [a])
    (values,), lod = _elementwise.apply(np.where, [cond, *_without_loss(a, b)])
    return trusted_tensor(values, lod)


@on_its_device
def array_equal(a: TensorLike | Array, b: TensorLike | Array, *, equal_nan: bool = False) -> bool:
    """Whether two tensors have the same structure, item shape and values.

    >>> rg.array_equal([[1, 2], [3]], [[1.0, 2.0], [3.0]])
    True
    >>> rg.array_equal([[1, 2], [3]], [[1], [2, 3]])
    False
    """
    pair = _values_if_alike(a, b)
    if pair is None:
        return False
    left, right = pair
    same = left == right
    if equal_nan:
        same |= (left != left) & (right != right)
    return bool(same.all())


@on_its_device
def allclose(
    a: TensorLike | Array,
    b: TensorLike | Array,
    *,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether two tensors have the same structure and item shape, and values as `np.allclose`.

    >>> rg.allclose(rg.softmax([[0, np.log(3)]]), [[0.25, 0.75]])
    True
    """
    pair = _values_if_alike(a, b)
    if pair is None:
        return False
    options = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    (close,) = backend_of(*pair).elementwise(np.isclose, pair, [None], options)
    return bool(close.all())


def _without_loss(a: Any, b: Any) -> tuple[Any, Any]:
    """np.where would wrap an integer around, or turn a number into text, without a word."""
    if type(a) in (int, float) and type(b) in (int, float):
        a, b = array_of([a, b], None, lambda index: ("a=", "b=")[index])
    if any(is_torch(values_of(x)) for x in (a, b)):  # torch ignores a NumPy scalar's dtype
        a, b = (x.item() if isinstance(x, np.generic) else x for x in (a, b))
    a_dtype, b_dtype = (_dtype_of(x) for x in (a, b))
    if is_number(a_dtype) != is_number(b_dtype) and OBJECT not in (a_dtype, b_dtype):
        raise TypeError(f"a is {a_dtype} and b is {b_dtype}; convert one of them with astype")
    return _fitted(a, b_dtype, "a"), _fitted(b, a_dtype, "b")


def _dtype_of(choice: Any) -> Dtype:
    choice = values_of(choice)
    return dtype_of(choice if is_array(choice) else np.asarray(choice))


def _fitted(choice: Any, dtype: Dtype, name: str) -> Any:
    if type(choice) not in (int, float) or dtype == OBJECT:
        return choice
    if dtype.kind == "b" or (type(choice) is float and dtype.kind in "iu"):
        dtype = np.result_type(dtype, choice)
    return as_fill(choice, dtype, (), name)[0]


def _values_if_alike(a: Any, b: Any) -> tuple[Array, Array] | None:
    a, b = as_operands({"a": a, "b": b}, combined=False)
    if isinstance(a, RaggedTensor) and isinstance(b, RaggedTensor):
        if a.lod != b.lod:
            return None
        a, b = a.values, b.values
    elif isinstance(a, RaggedTensor) or isinstance(b, RaggedTensor):
        return None
    backend_of(a, b)
    return (a, b) if a.shape == b.shape else None
