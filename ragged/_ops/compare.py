"""Elementwise choice, and comparison of whole tensors."""

from typing import Any

import numpy as np

from ragged._arguments import settled
from ragged._backend import Backend, backend_of
from ragged._core import need_no_reading, surely_agree
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_operands
from ragged._tensor import elementwise
from ragged._tensor.base import parts_of
from ragged._tensor.choices import without_loss
from ragged._tensor.plain_arrays import decided_beside
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array


@compiles
def where(cond: Any, a: Any, b: Any) -> RaggedTensor:
    """`a` where `cond` is true and `b` elsewhere. The three broadcast together as in `a + b`.

    >>> x = rg.tensor([[1, -2], [], [-3]])
    >>> rg.where(x > 0, x, 0).tolist()
    [[1, 0], [], [0]]
    """
    if not need_no_reading((cond, a, b)):
        cond, a, b = elementwise.read_operands([cond, a, b])
        a, b = decided_beside(settled(a), [b]), decided_beside(settled(b), [a])
    backend = backend_of(cond, a, b)
    operands = cond, *without_loss(backend, a, b)
    result: RaggedTensor = elementwise.apply(backend, np.where, operands, {})
    return result


def array_equal(a: TensorLike | Array, b: TensorLike | Array, *, equal_nan: bool = False) -> bool:
    """Whether two tensors have the same structure, item shape and values.

    >>> rg.array_equal([[1, 2], [3]], [[1.0, 2.0], [3.0]])
    True
    >>> rg.array_equal([[1, 2], [3]], [[1], [2, 3]])
    False
    """
    alike = _values_if_alike(a, b)
    if alike is None:
        return False
    backend, left, right = alike
    with backend.using(left):
        same = left == right
        if equal_nan:
            same |= (left != left) & (right != right)
        return bool(same.all())


def allclose(
    a: TensorLike | Array,
    b: TensorLike | Array,
    *,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether two tensors have the same structure and item shape, and `np.allclose` values.

    >>> rg.allclose(rg.softmax([[0, np.log(3)]]), [[0.25, 0.75]])
    True
    """
    alike = _values_if_alike(a, b)
    if alike is None:
        return False
    backend, left, right = alike
    options = {"rtol": rtol, "atol": atol, "equal_nan": equal_nan}
    with backend.using(left):
        return bool(backend.elementwise(np.isclose, [left, right], (), options).all())


def _values_if_alike(a: Any, b: Any) -> tuple[Backend, Array, Array] | None:
    """None if they differ in structure or item shape."""
    a, b = as_operands({"a": a, "b": b}, combined=False)
    (left, ours), (right, theirs) = parts_of(a), parts_of(b)
    if ours is not theirs and not (ours.depth == theirs.depth and surely_agree(ours, theirs)):
        return None
    backend = backend_of(left, right)
    return (backend, left, right) if left.shape == right.shape else None
