"""The steps that all reductions share: levels, weights and the rule for empty sequences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ragged._backend import Backend, backend_of, dtypes
from ragged._backend.primitives import with_item_axes
from ragged._convert.fills import fill_row
from ragged._convert.no_items import decided_by
from ragged._core import item_shape_of
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError, counted
from ragged._lod import LoD, describe_at, in_items, level_index, named_after, outer_lod, path_at
from ragged._lod.alignment import check_levels
from ragged._lod.checks import reads_offsets
from ragged._lod.segments import Segments
from ragged._ops.operands import as_operands, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import RaggedTensor, tensor_or_array
from ragged._types import LISTS, Array, Dtype, Level

_HAVE_IDENTITY = frozenset({"sum", "prod", "any", "all", "logsumexp"})
# Their result has the dtype of the values, so `empty=` can decide that where there are no items.
_PICK_AN_ITEM = frozenset({"max", "min", "first", "last"})

_RESULT_DTYPES: dict[str, Callable[[Dtype], Dtype]] = {
    **dtypes.REDUCTION_DTYPES,
    **dict.fromkeys(["first", "last"], lambda dtype: dtype),
    "median": dtypes.float_dtype,
}


def reduce_level(
    name: str, x: Any, level: Level, empty: Any, weights: Any = None, ddof: float = 0
) -> Any:
    """The public reduction called `name`, on the arguments that the user gave."""
    if weights is None:
        values, lod = parts_of(as_tensor(x, "x", (empty,) if name in _PICK_AN_ITEM else ()))
        backend = backend_of(values)
        values = backend.autocast_for(name, values)
        dtype = _RESULT_DTYPES[name](backend.dtype_of(values))
    else:
        values, lod, weights = _read_with_weights(x, weights)
        backend = backend_of(values, weights)
        values = backend.autocast_for(name, values)
        product = dtypes.product_dtype(backend.dtype_of(values), backend.dtype_of(weights))
        dtype = _RESULT_DTYPES[name](product)
    level = level_index(lod, level)
    segments = in_items(lod, level)
    if empty is None and name not in _HAVE_IDENTITY and segments.has_empty:
        _refuse_empty(lod, level, name)
    rows = backend.in_one_step(_rows, name, values, segments, dtype, empty, weights, ddof)
    return tensor_or_array(rows, outer_lod(lod, level))


def _rows(
    backend: Backend,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    empty: Any,
    weights: Array | None,
    ddof: float,
) -> Array:
    if empty is not None:
        empty = fill_row(backend, empty, dtype, values, "empty")
    if weights is not None and name == "mean":
        rows = _weighted_means(backend, values, segments, dtype, weights)
    elif weights is not None:
        rows = backend.weighted_sum(values, weights, segments, dtype)
    elif name in ("first", "last"):
        rows = _end_items(backend, values, segments, name, empty)
    elif name == "median":
        rows = _medians(backend, values, segments, dtype)
    else:
        rows = backend.reduce(name, values, segments, dtype, ddof)
    if empty is None or not segments.has_empty:
        return rows
    return backend.fill_empties(rows, segments, empty)


def _end_items(backend: Backend, values: Array, segments: Segments, end: str, empty: Any) -> Array:
    """The "first" or "last" item of each sequence, and any row for an empty one."""
    if segments.total == 0 and segments.count:
        values = backend.concatenate([values, empty])  # so that there is a row to take
    offsets = backend.offsets(segments, values)
    rows = offsets[1:] - 1 if end == "last" else offsets[:-1]
    if segments.has_empty:
        rows = rows.clip(0, values.shape[0] - 1)
    return backend.take(values, rows)


def _medians(backend: Backend, values: Array, segments: Segments, dtype: Dtype) -> Array:
    """An empty sequence gets any row."""
    if segments.total == 0:
        return backend.reduce("sum", backend.astype(values, dtype), segments, dtype)
    ordered, _ = backend.sort(values, segments, False, segments, False)
    offsets = backend.offsets(segments, values)
    starts, lasts = offsets[:-1], offsets[1:] - 1

    def items(rows: Array) -> Array:
        rows = rows.clip(0, values.shape[0] - 1) if segments.has_empty else rows
        return backend.in_accumulator(backend.take(ordered, rows), dtype)

    doubled = starts + lasts
    low, high, last = items(doubled >> 1), items((doubled + 1) >> 1), items(lasts)
    with np.errstate(all="ignore"):
        is_odd = with_item_axes((doubled & 1) == 0, low)
        middle = backend.xp.where(is_odd, low, (low + high) / 2)
    return backend.astype(backend.xp.where(last == last, middle, last), dtype)  # NaN sorts last


def _weighted_means(
    backend: Backend, values: Array, segments: Segments, dtype: Dtype, weights: Array
) -> Array:
    wide = dtypes.accumulator_dtype(dtype)
    # The gradient of the weights is a difference of nearly equal terms, so it needs this width.
    if dtypes.is_float(backend.dtype_of(weights)):
        weights = backend.astype(weights, wide)
    sums = backend.weighted_sum(values, weights, segments, wide)
    norms = backend.reduce("sum", weights, segments, wide)
    with np.errstate(all="ignore"):
        if segments.has_empty:  # their rows are replaced, but 0 / 0 would reach the gradients
            norms = norms + (backend.lengths(segments, norms) == 0)
        sums /= with_item_axes(norms, sums)
        return backend.astype(sums, dtype)


def _read_with_weights(x: Any, weights: Any) -> tuple[Array, LoD, Array]:
    """The values of `x`, its LoD with any names that the weights add, and their values."""
    if not isinstance(weights, LISTS):
        weights = as_tensor(weights, "weights")
    read, weights = as_operands({"x": x, "weights": weights})
    values, lod = parts_of(read if isinstance(read, RaggedTensor) else as_tensor(x))
    weights, their_lod = parts_of(weights)
    if their_lod.depth != lod.depth:
        raise AlignmentError(
            f"x has depth {lod.depth} and weights has depth {their_lod.depth}; "
            "give each item a weight with expand(weights, x)",
            expected=lod.depth,
            actual=their_lod.depth,
        )
    check_levels(lod, their_lod, ("x", "weights"))
    ours, theirs = item_shape_of(values), item_shape_of(weights)
    if ours[: len(theirs)] != theirs:
        raise RaggedError(
            f"the weights have item shape {theirs}, which is not a leading part of {ours}"
        )
    return (
        decided_by(values, weights),
        named_after(lod, lod, their_lod),
        decided_by(weights, values),
    )


@reads_offsets
def _refuse_empty(lod: LoD, level: int, name: str) -> None:
    empties = in_items(lod, level).empties
    if len(empties):
        raise EmptySequenceError(
            f"{describe_at(lod, level, empties[0])} is empty and has no {name} ({len(empties)} of "
            f"{counted(lod.count(level), 'sequence')}); pass empty= to choose a result for those",
            path_at(lod, level, empties[0]),
        )
