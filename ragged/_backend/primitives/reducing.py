"""The primitive that reduces each sequence to a row, and the gradient of each reduction."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import TYPE_CHECKING

from ragged import _core
from ragged._backend.dtypes import INT64
from ragged._backend.primitives.common import (
    at_least_float32,
    fold,
    in_accumulator,
    item_positions,
    scaled,
    with_item_axes,
)
from ragged._backend.primitives.record import Backward, Reads, Spec, primitive
from ragged._core import Segments
from ragged._types import Array, Dtype

if TYPE_CHECKING:
    from ragged._backend.protocol import Backend


# With fewer elements to a weight, the fused gradient of a weighted sum cannot fill a vector.
_FEWEST_TO_FUSE = 8


def _gradient(
    backend: Backend,
    backward: Backward,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
) -> Sequence[Array | None]:
    upstream, _, wanted = backward
    if weights is not None:
        cols, weight_cols = prod(values.shape[1:]), prod(weights.shape[1:])
        if all(wanted) and 0 < _FEWEST_TO_FUSE * weight_cols <= cols <= _core.PANEL_COLUMNS:
            return backend.weighted_sum_gradients(upstream, values, weights, segments)
        return _of_weighted_sum(backend, upstream, values, weights, segments, wanted)
    if name == "sum":
        return [backend.repeat(upstream, segments)]
    upstream = at_least_float32(backend, upstream)
    if name == "mean":
        shares = upstream / _lengths(backend, segments, upstream).clip(min=1)
        return [backend.repeat(backend.astype(shares, dtype), segments)]
    x = at_least_float32(backend, values)
    if name in ("max", "min"):
        return [_of_extreme(backend, upstream, x, segments, name)]
    if name in ("var", "std"):
        return [_of_variance(backend, upstream, x, segments, ddof, is_root=name == "std")]
    if name == "prod":
        return [_of_product(backend, upstream, x, segments)]
    return [backend.repeat(upstream, segments) * backend.softmax(x, segments, False)]  # logsumexp


def _reads(
    name: str, values: Array, _: Segments, __: Dtype, weights: Array = None, *___: float
) -> Reads:
    return "indices" if name in ("sum", "mean") and weights is None else "arguments"


@primitive(
    result=lambda backend, _, values, segments, dtype, *__: [
        Spec((segments.count, *values.shape[1:]), dtype)
    ],
    gradient=_gradient,
    reads=_reads,
)
def reduce(
    backend: Backend,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
    /,
) -> Array:
    """A row of `dtype` for each sequence, by the public reduction of that name.

    Only "sum" takes weights. An empty sequence gives the identity, or anything if there is none.
    """
    if name == "any":
        return fold(backend, "sum", backend.astype(values != 0, INT64), segments) > 0
    if name == "all":
        return fold(backend, "sum", backend.astype(values == 0, INT64), segments) == 0
    if name in ("argmax", "argmin"):
        x = in_accumulator(backend, values, backend.dtype_of(values))
        extremes = backend.repeat(fold(backend, name.removeprefix("arg"), x, segments), segments)
        positions = with_item_axes(item_positions(backend, segments, x), x)
        candidates = backend.xp.where((x == extremes) | (x != x), positions, segments.total)
        return fold(backend, "min", candidates, segments)
    x = in_accumulator(backend, values, dtype)
    if weights is not None:
        x = x * with_item_axes(in_accumulator(backend, weights, dtype), x)
    return backend.astype(_reduce_numbers(backend, name, x, segments, ddof), dtype)


def _reduce_numbers(
    backend: Backend, name: str, x: Array, segments: Segments, ddof: float
) -> Array:
    xp = backend.xp
    if name in ("sum", "prod", "max", "min"):
        return fold(backend, name, x, segments)
    if name == "logsumexp":
        peaks = fold(backend, "max", x, segments)
        sums = fold(backend, "sum", xp.exp(x - backend.repeat(peaks, segments)), segments)
        return xp.where(xp.isfinite(peaks), peaks + xp.log(sums), peaks)
    counts = backend.astype(_lengths(backend, segments, x), backend.dtype_of(x))
    means = fold(backend, "sum", x, segments) / counts
    if name == "mean":
        return means
    squares = fold(backend, "sum", (x - backend.repeat(means, segments)) ** 2, segments)
    variances = squares / (counts - ddof).clip(min=0)
    return xp.sqrt(variances) if name == "std" else variances


@primitive(
    result=lambda backend, upstream, values, weights, _: [
        Spec(array.shape, backend.dtype_of(upstream)) for array in (values, weights)
    ]
)
def weighted_sum_gradients(
    backend: Backend, upstream: Array, values: Array, weights: Array, segments: Segments, /
) -> tuple[Array, Array]:
    """Those of the values and of the weights, as a primitive so that a kernel can fuse them.

    An item has at most `PANEL_COLUMNS` elements.
    """
    return _of_weighted_sum(backend, upstream, values, weights, segments, [True, True])


def _of_weighted_sum(
    backend: Backend, upstream: Array, x: Array, w: Array, segments: Segments, wanted: list[bool]
) -> tuple[Array, Array]:
    spread, for_weights = backend.repeat(at_least_float32(backend, upstream), segments), None
    if wanted[1] and x.ndim == w.ndim:
        for_weights = spread * x
    elif wanted[1]:  # as dot products, which need no array of all the products
        span, x = prod(x.shape[w.ndim :]), backend.astype(x, backend.dtype_of(spread))
        dots = spread.reshape(*w.shape, 1, span) @ x.reshape(*w.shape, span, 1)
        for_weights = dots.reshape(w.shape)
    return scaled(backend, spread, with_item_axes(w, x)) if wanted[0] else None, for_weights


def _of_extreme(
    backend: Backend, upstream: Array, x: Array, segments: Segments, name: str
) -> Array:
    """Ties share the gradient equally, as in torch.amax."""
    ties = (x == _at_each_item(backend, name, x, segments)) | (x != x)
    counts = backend.reduce("sum", ties, segments, INT64)
    return backend.repeat(upstream / counts.clip(min=1), segments) * ties


def _of_variance(
    backend: Backend, upstream: Array, x: Array, segments: Segments, ddof: float, is_root: bool
) -> Array:
    where, dtype, counts = backend.xp.where, backend.dtype_of(x), _lengths(backend, segments, x)
    if is_root:
        deviations = backend.reduce("std", x, segments, dtype, None, ddof)
        is_flat = (deviations == 0) | (counts == 0)  # where torch.std gives 0 too
        upstream = where(is_flat, 0, upstream / (2 * where(is_flat, 1, deviations)))
    scales = 2 * upstream / where(counts > 0, backend.astype(counts, dtype) - ddof, 1)
    return backend.repeat(scales, segments) * (x - _at_each_item(backend, "mean", x, segments))


def _of_product(backend: Backend, upstream: Array, x: Array, segments: Segments) -> Array:
    """The product of the other items, which dividing by a zero could not give."""
    is_zero, where = backend.astype(x == 0, INT64), backend.xp.where
    nonzero = where(x == 0, 1, x)
    products = backend.reduce("prod", nonzero, segments, backend.dtype_of(x))
    others = backend.repeat(upstream * products, segments) / nonzero
    # With one zero among the others, the gradient is 0 but its own derivative is not.
    other_zeros = _at_each_item(backend, "sum", is_zero, segments) - is_zero
    lone_zero = _at_each_item(backend, "sum", x * is_zero, segments) - x * is_zero
    return others * where(other_zeros == 0, 1, lone_zero * (other_zeros == 1))


def _at_each_item(backend: Backend, name: str, x: Array, segments: Segments) -> Array:
    """For each item, the reduction of its sequence."""
    return backend.repeat(backend.reduce(name, x, segments, backend.dtype_of(x)), segments)


def _lengths(backend: Backend, segments: Segments, like: Array) -> Array:
    """The lengths, as a column that broadcasts against `like`."""
    offsets = backend.offsets(segments, like)
    return with_item_axes(offsets[1:] - offsets[:-1], like)
