"""What the reductions share: levels, weights and the rule for empty sequences."""

from typing import Any

import numpy as np

from ragged._backend import astype, backend_of, dtype_of
from ragged._backend.dtypes import accumulator_dtype, is_float
from ragged._convert.casting import fill_row
from ragged._convert.no_items import decided_by
from ragged._core import Segments
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError, counted
from ragged._lod import LoD, describe_at, in_items, level_index, named_after, outer_levels, path_at
from ragged._lod.alignment import check_levels
from ragged._lod.segments import uniform
from ragged._ops.operands import as_operands, as_tensor, on_its_device
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Dtype, Level

_HAVE_IDENTITY = frozenset({"sum", "prod", "any", "all", "logsumexp"})


def reduce_level(
    name: str,
    x: RaggedTensor,
    level: Level,
    empty: Any,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
) -> Any:
    values, lod = x._values, x._lod
    level = level_index(lod, level)
    segments = in_items(lod, level)
    if empty is not None:
        empty = fill_row(empty, dtype, values, "empty")
    elif name not in _HAVE_IDENTITY and segments.has_empty:
        raise _empty_sequence(name, lod, level)

    backend = backend_of(values, weights)
    if name == "mean" and weights is not None:
        rows = _weighted_means(values, segments, dtype, weights)
    elif name in ("first", "last"):
        rows = _end_items(x.values, segments, name == "last", empty)
    else:
        rows = backend.reduce(name, values, segments, dtype, weights, ddof)
    if empty is not None and segments.has_empty:
        empties = np.flatnonzero(segments.lengths == 0)
        fills = backend.repeat(empty, uniform(1, len(empties)))
        places = backend.from_host(empties, rows)
        rows = backend.put_ranges(rows, places, fills, uniform(len(empties), 1))
    return trusted_tensor(rows, outer_levels(lod, level)) if level else rows


@on_its_device
def _end_items(values: Array, segments: Segments, last: bool, empty: Any) -> Array:
    backend = backend_of(values)
    if segments.total == 0 and segments.count:
        values = backend.concatenate([values, empty])  # so that there is a row to take
    offsets = backend.offsets(segments, values)
    rows = offsets[1:] - 1 if last else offsets[:-1]
    return backend.take(values, rows.clip(0, len(values) - 1) if segments.has_empty else rows)


@on_its_device
def _weighted_means(values: Array, segments: Segments, dtype: Dtype, weights: Array) -> Array:
    backend, wide = backend_of(values), accumulator_dtype(dtype)
    if is_float(dtype_of(weights)):  # their gradient is a difference, of terms that nearly cancel
        weights = astype(weights, wide)
    sums = backend.reduce("sum", values, segments, wide, weights)
    norms = backend.reduce("sum", weights, segments, wide)
    if segments.has_empty:  # their rows are replaced, but 0 / 0 would reach the gradients
        is_empty = (segments.lengths == 0).reshape(-1, *(1,) * (norms.ndim - 1))
        norms = norms + backend.from_host(is_empty, norms)
    with np.errstate(all="ignore"):
        sums /= norms.reshape(norms.shape + (1,) * (sums.ndim - norms.ndim))
        return astype(sums, dtype)


def with_weights(x: Any, weights: Any) -> tuple[RaggedTensor, Array]:
    """`x`, with the names of the weights where it has none, and the values of the weights."""
    if not isinstance(weights, list | tuple):
        weights = as_tensor(weights, "weights")
    read, weights = as_operands({"x": x, "weights": weights})
    x = read if isinstance(read, RaggedTensor) else as_tensor(x)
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
        raise RaggedError(
            f"the weights have item shape {theirs}, which is not a leading part of {ours}"
        )
    values, factors = decided_by(x.values, weights.values), decided_by(weights.values, x.values)
    return trusted_tensor(values, named_after(x.lod, x.lod, weights.lod)), factors


def _empty_sequence(name: str, lod: LoD, level: int) -> EmptySequenceError:
    empties = np.flatnonzero(in_items(lod, level).lengths == 0)
    return EmptySequenceError(
        f"{describe_at(lod, level, empties[0])} is empty and has no {name} ({len(empties)} of "
        f"{counted(lod.count(level), 'sequence')}); pass empty= to choose a result for those",
        path_at(lod, level, empties[0]),
    )
