"""Reductions: one row for each sequence at a level, under the levels above it."""

from typing import Any

import numpy as np

from ragged._alignment import check_levels
from ragged._backend import backend_of
from ragged._casting import as_fill
from ragged._core import Segments
from ragged._dtypes import accumulator_dtype, float_dtype, product_dtype, same_dtype, sum_dtype
from ragged._errors import AlignmentError, EmptySequenceError, counted
from ragged._lod import LoD
from ragged._operands import TensorLike, as_operand, as_tensor
from ragged._tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Dtype, Level


def sum(
    x: TensorLike, level: Level = -1, *, empty: Any = None, weights: TensorLike | None = None
) -> Any:
    """The sum of the items under each sequence at `level`; 0, or `empty`, where there are none.

    `weights` is aligned with `x`, and its item shape is any leading part of that of `x`.

    >>> x = rg.tensor([[[1, 2]], [[3], []], []], names=("doc", "sent"))
    >>> rg.sum(x)
    RaggedTensor([[3], [3, 0], []], dtype=int64, names=('doc',))
    >>> rg.sum(x, "doc")
    array([3, 3, 0])
    >>> rg.sum([[1, 2], [3]], weights=[[0.5, 0.25], [2.0]])
    array([1., 6.])
    """
    x = as_tensor(x)
    if weights is None:
        return _reduce("sum", x, level, empty, sum_dtype(x._values.dtype))
    factors = _weights_for(x, weights)
    dtype = sum_dtype(product_dtype(x.dtype, factors.dtype))
    return _reduce("sum", x, level, empty, dtype, factors)


def mean(
    x: TensorLike, level: Level = -1, *, empty: Any = None, weights: TensorLike | None = None
) -> Any:
    """The mean of the items under each sequence. An empty one is refused, or gives `empty`.

    With `weights`, as for `sum`, it is the weighted sum over the sum of the weights.

    >>> rg.mean([[1, 2], [], [3]], empty=0)
    array([1.5, 0. , 3. ])
    >>> rg.mean([[0, 4]], weights=[[1, 3]])
    array([3.])
    """
    x = as_tensor(x)
    if weights is None:
        return _reduce("mean", x, level, empty, float_dtype(x._values.dtype))
    factors = _weights_for(x, weights)
    dtype = float_dtype(product_dtype(x.dtype, factors.dtype))
    return _reduce("mean", x, level, empty, dtype, factors)


def max(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The largest item under each sequence, or NaN if any is. An empty one needs `empty`.

    >>> rg.max([[-3, -1], []], empty=0)
    array([-1,  0])
    >>> rg.max([[-3, -1], []])
    Traceback (most recent call last):
    ragged.EmptySequenceError: sequence 1 is empty and has no max (1 of 2 sequences); ...
    """
    x = as_tensor(x)
    return _reduce("max", x, level, empty, same_dtype(x._values.dtype))


def min(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The smallest item under each sequence, or NaN if any is. An empty one needs `empty`.

    >>> rg.min([[3, 1], [], [2]], empty=9)
    array([1, 9, 2])
    """
    x = as_tensor(x)
    return _reduce("min", x, level, empty, same_dtype(x._values.dtype))


_HAVE_IDENTITY = frozenset({"sum", "prod", "any", "all", "logsumexp"})


def _reduce(
    name: str,
    x: RaggedTensor,
    level: Level,
    empty: Any,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
) -> Any:
    values, lod = x._values, x._lod
    level = lod._resolve(level)
    segments = lod._items(level)
    if empty is not None:
        empty = as_fill(empty, dtype, values.shape[1:], "empty")
    elif name not in _HAVE_IDENTITY and segments.has_empty:
        raise _empty_sequence(name, lod, level)

    backend = backend_of(values, weights)
    if name == "mean" and weights is not None:
        rows = _weighted_means(values, segments, dtype, weights)
    else:
        rows = backend.reduce(name, values, segments, dtype, weights, ddof)
    if empty is not None and segments.has_empty:
        empties = np.flatnonzero(segments.lengths == 0)
        rows[backend.from_host(empties, rows)] = backend.from_host(empty, rows)
    return trusted_tensor(rows, lod._outer(level)) if level else rows


def _weighted_means(values: Array, segments: Segments, dtype: Dtype, weights: Array) -> Array:
    backend, wide = backend_of(values), accumulator_dtype(dtype)
    sums = backend.reduce("sum", values, segments, wide, weights)
    norms = backend.reduce("sum", weights, segments, wide)
    with np.errstate(all="ignore"):
        sums /= norms.reshape(norms.shape + (1,) * (sums.ndim - norms.ndim))
        return sums.astype(dtype, copy=False)


def _weights_for(x: RaggedTensor, weights: Any) -> Array:
    is_list = isinstance(weights, list | tuple)
    weights = as_operand(weights, "weights", beside=x) if is_list else as_tensor(weights, "weights")
    depth = weights.depth if isinstance(weights, RaggedTensor) else 0
    if depth != x.depth:
        raise AlignmentError(
            f"x has depth {x.depth} and weights has depth {depth}; "
            "give each item a weight with expand(weights, x)",
            expected=x.depth,
            actual=depth,
        )
    check_levels(x.lod, weights.lod, ("x", "weights"))
    ours, theirs = x.values.shape[1:], weights.values.shape[1:]
    if ours[: len(theirs)] != theirs:
        raise ValueError(
            f"the weights have item shape {theirs}, which is not a leading part of {ours}"
        )
    return weights.values


def _empty_sequence(name: str, lod: LoD, level: int) -> EmptySequenceError:
    empties = np.flatnonzero(lod._items(level).lengths == 0)
    return EmptySequenceError(
        f"{lod._describe(level, empties[0])} is empty and has no {name} ({len(empties)} of "
        f"{counted(lod.count(level), 'sequence')}); pass empty= to choose a result for those",
        lod._path(level, empties[0]),
    )
