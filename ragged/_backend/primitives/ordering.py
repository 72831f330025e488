"""The primitives that follow the order of a sequence: running sums and sorting."""

from typing import Any

from ragged._backend.dtypes import INT64, is_float, sum_dtype
from ragged._backend.primitives import Backend, Backward, Spec, primitive, rows_like, with_item_axes
from ragged._core import Segments
from ragged._types import Array


def _cumsum_gradient(
    backend: Backend, backward: Backward, values: Spec, segments: Segments
) -> list[Array]:
    """Running sums from the end of each sequence."""
    lasts = backend.offsets(segments, backward.upstream)[1:] - 1
    sums = backend.cumsum(backend.take_ranges(backward.upstream, lasts, segments, -1), segments)
    return [backend.take_ranges(sums, lasts, segments, -1)]


@primitive(
    result=lambda backend, values, _: [Spec(values.shape, sum_dtype(backend.dtype_of(values)))],
    gradient=_cumsum_gradient,
)
def cumsum(backend: Backend, values: Array, segments: Segments, /) -> Array:
    """Running sums within each sequence."""
    dtype, reach = sum_dtype(backend.dtype_of(values)), 1
    sums = backend.in_accumulator(values, dtype)
    positions = with_item_axes(backend.item_positions(segments, values), values)
    # Doubling the reach keeps sequences apart, which differences of one long sum would not.
    while reach < segments.longest:
        sums = backend.xp.where(positions >= reach, sums + backend.xp.roll(sums, reach, 0), sums)
        reach *= 2
    return backend.astype(sums, dtype, True)


def _can_keep(
    backend: Backend, x: Array, segments: Segments, _: bool, kept: Segments, *__: bool
) -> bool:
    sizes_fit = len(x) == segments.total and kept.count == segments.count
    return sizes_fit and bool((kept.lengths <= segments.lengths).all())


@primitive(
    result=lambda backend, x, _, __, kept: rows_like(backend, x, kept.total, INT64),
    accepts=_can_keep,
)
def argsort(
    backend: Backend, values: Array, segments: Segments, descending: bool, kept: Segments, /
) -> Array:
    """The positions that sort each sequence, stably and with NaN last.

    Only as many are given, from the start of the order, as that sequence has in `kept`.
    """
    if descending:  # negating, rather than sorting downwards, keeps NaN last
        values = -values if is_float(backend.dtype_of(values)) else ~values
    by_value = backend.xp.argsort(values, axis=0, stable=True)
    owners = backend.owners(segments, values)[by_value]
    order = backend.take_along(by_value, backend.xp.argsort(owners, axis=0, stable=True))
    starts = backend.offsets(segments, values)[:-1]
    rows = backend.take_ranges(order, starts, kept)
    return rows - with_item_axes(backend.repeat(starts, kept), rows)


def _sorted_specs(backend: Backend, values: Array, *rest: Any) -> list[Spec]:
    *_, kept, both = rest
    positions = rows_like(backend, values, kept.total, INT64) if both else []
    return rows_like(backend, values, kept.total) + positions


@primitive(_sorted_specs, accepts=_can_keep)
def sort(
    backend: Backend, x: Array, segments: Segments, descending: bool, kept: Segments, both: bool, /
) -> tuple[Array, Array | None]:
    """The items in the order of `argsort` and, if `both` are wanted, its positions."""
    positions = backend.argsort(x, segments, descending, kept)
    return items_at(backend, x, segments, positions, kept), positions if both else None


def items_at(
    backend: Backend, values: Array, segments: Segments, positions: Array, kept: Segments
) -> Array:
    """The items that the result of `argsort` points to."""
    starts = backend.repeat(backend.offsets(segments, values)[:-1], kept)
    return backend.take_along(values, with_item_axes(starts, positions) + positions)
