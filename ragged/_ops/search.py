"""`unique` and `searchsorted`, which both work on sorted sequences."""

from math import prod
from typing import Any, Literal, overload

import numpy as np

from ragged._arguments import check_side
from ragged._backend import Backend, backend_of
from ragged._backend.dtypes import (
    INT64,
    UINT64,
    computable_dtype,
    is_float,
    is_text,
    meet_in_floats,
    product_dtype,
)
from ragged._backend.primitives.ordering import out_of_order
from ragged._convert.casting import cast
from ragged._convert.no_items import decided_by
from ragged._convert.strings import ranks_of_text
from ragged._core import item_shape_of
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import LoD, describe_at, in_items, innermost, named_after, with_innermost
from ragged._lod.alignment import check_levels
from ragged._lod.segments import Segments
from ragged._ops.operands import TensorLike, as_tensor, as_tensors
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Dtype, Side


@overload
def unique(x: TensorLike, *, return_counts: Literal[False] = False) -> RaggedTensor: ...
@overload
def unique(x: TensorLike, *, return_counts: Literal[True]) -> tuple[RaggedTensor, RaggedTensor]: ...
def unique(x: TensorLike, *, return_counts: bool = False) -> Any:
    """The distinct items of each innermost sequence, sorted.

    `return_counts` adds a second tensor, of how often each occurs. The items may be numbers or
    text, and all NaNs count as one. Items with axes, such as n-grams, are compared whole, and
    sorted as tuples would be.

    >>> rg.unique([["b", "a", "b"], []]).tolist()
    [['a', 'b'], []]
    >>> ids, counts = rg.unique([[7, 5, 7], [5]], return_counts=True)
    >>> ids.tolist(), counts.tolist()
    ([[5, 7], [5]], [[1, 2], [1]])
    """
    values, lod = parts_of(as_tensor(x))
    backend = backend_of(values)
    values, level, counts = backend.in_one_step(_unique, values, innermost(lod), return_counts)
    lod = with_innermost(lod, level)
    distinct = trusted_tensor(values, lod)
    return (distinct, trusted_tensor(counts, lod)) if return_counts else distinct


def _unique(
    backend: Backend, values: Array, segments: Segments, with_counts: bool
) -> tuple[Array, Segments, Array | None]:
    keys = ranks_of_text(values) if is_text(backend.dtype_of(values)) else values
    computable_dtype(backend.dtype_of(keys))
    if keys is values and values.ndim == 1:
        values = keys = backend.sort(values, segments, False, segments, False)[0]
        rows = None
    else:
        keys = keys.reshape(segments.total, prod(item_shape_of(keys)))
        rows = _rows_in_order(backend, keys, segments)
        keys = backend.take(keys, rows)
    is_new = _differs_from_previous(backend, keys, segments)
    level = backend.kept_by(is_new, segments)
    if rows is None:
        distinct = backend.compress(values, is_new, level.total)
    else:
        distinct = backend.take(values, backend.compress(rows, is_new, level.total))
    if not with_counts:
        return distinct, level, None
    places = backend.arange(segments.total + 1, values)
    firsts = backend.compress(places[:-1], is_new, level.total)
    return distinct, level, backend.concatenate([firsts, places[-1:]])[1:] - firsts


def _rows_in_order(backend: Backend, keys: Array, segments: Segments) -> Array:
    """The sort is stable, so sorting by each column from the last orders whole rows."""
    rows = backend.arange(segments.total, keys)
    for column in reversed(range(keys.shape[1] if segments.longest > 1 else 0)):
        order = backend.argsort(backend.take(keys[:, column], rows), segments, False, segments)
        rows = backend.take_within(rows, segments, order, segments)
    return rows


def _differs_from_previous(backend: Backend, keys: Array, segments: Segments) -> Array:
    """For each of the sorted keys, whether it is the first of its kind in its sequence."""
    earlier, later = keys[:-1], keys[1:]
    differs = later != earlier
    if is_float(backend.dtype_of(keys)):
        differs &= (later == later) | (earlier == earlier)
    yes = backend.from_host(np.ones(1, bool), keys)
    # One more entry than there are items, since empty sequences at the end start past the last.
    is_new = backend.concatenate([yes, differs.any(1) if keys.ndim > 1 else differs, yes])
    return backend.put_row(is_new, backend.offsets(segments, keys)[:-1], yes)[: segments.total]


def searchsorted(x: TensorLike, values: TensorLike, *, side: Side = "left") -> RaggedTensor:
    """For each of `values`, where it would go in the matching innermost sequence of `x`.

    That is before any equal items, or with `side="right"` after them. `x` must be in the order
    that `sort` gives, and is refused if not. `values` has a list for each innermost sequence of
    `x`, and may have more levels or item axes than `x`. Both may hold numbers, or both text.

    >>> token_ends = [[3, 8, 14], [5]]
    >>> rg.searchsorted(token_ends, [[0, 4, 9], [2]], side="right").tolist()
    [[0, 1, 2], [0]]
    """
    check_side(side)
    x, wanted = as_tensors({"x": x, "values": values}, combined=False)
    (items, lod), (keys, their_lod) = parts_of(x), parts_of(wanted)
    if their_lod.depth < (depth := lod.depth):
        message = f"x has depth {depth}, but values has only {their_lod.depth}"
        raise AlignmentError(message, their_lod.depth, (), depth, their_lod.depth)
    check_levels(lod, their_lod, ("x", "values"), depth - 1)
    if item_shape_of(items) not in ((), item_shape_of(keys)):
        shapes = f"{item_shape_of(items)}, but values has {item_shape_of(keys)}"
        raise AlignmentError(f"x has item shape {shapes}")
    backend = backend_of(items, keys)
    items, keys = _comparable(backend, decided_by(items, keys), decided_by(keys, items))
    try:
        found = backend.search(
            items, innermost(lod), keys, in_items(their_lod, depth - 1), side == "right"
        )
    except RaggedError:
        raise _not_sorted(backend, items, lod) from None
    return trusted_tensor(found, named_after(their_lod, their_lod, lod))


def _comparable(backend: Backend, items: Array, keys: Array) -> tuple[Array, Array]:
    """Casts the items and the keys to one numeric dtype that holds each of them exactly."""
    ours, theirs = backend.dtype_of(items), backend.dtype_of(keys)
    if is_text(ours) or is_text(theirs):
        if not (is_text(ours) and is_text(theirs)) or (ours.kind == "S") != (theirs.kind == "S"):
            raise TypeError(f"x is {ours} and values is {theirs}; convert one of them with astype")
        ranks = ranks_of_text(np.concatenate([items.ravel(), keys.ravel()]))
        return ranks[: items.size].reshape(items.shape), ranks[items.size :].reshape(keys.shape)
    dtype = product_dtype(ours, theirs)
    if ours == theirs:
        return items, keys
    with backend.using(items):
        if meet_in_floats(ours, theirs):
            signed = items if ours.kind == "i" else keys
            dtype = INT64 if (signed < 0).any() else UINT64
        return _exactly(backend, items, dtype, "x"), _exactly(backend, keys, dtype, "values")


def _exactly(backend: Backend, numbers: Array, dtype: Dtype, name: str) -> Array:
    if backend.dtype_of(numbers) in (INT64, UINT64):  # only these can lose by the promotion
        return cast(numbers, dtype, lambda index: f"item {index} of {name}")
    return backend.astype(numbers, dtype)


def _not_sorted(backend: Backend, items: Array, lod: LoD) -> RaggedError:
    with backend.using(items):
        faults = backend.to_host(out_of_order(backend, items, innermost(lod)))
    row = int(np.argwhere(faults)[0, 0]) + 1
    return RaggedError(
        f"x must be sorted, but {describe_at(lod, lod.depth, row)} is less than the item before it"
    )
