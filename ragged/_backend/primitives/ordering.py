"""The primitives that sort each sequence, and search a sorted one."""

from typing import Any

from ragged._backend.dtypes import INT64, is_float
from ragged._backend.primitives import Backend, Spec, primitive, rows_like, with_item_axes
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array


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
    values = backend.ordered(values)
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


def _can_search(
    backend: Backend, x: Array, segments: Segments, wanted: Array, asked: Segments, _: bool
) -> bool:
    sizes_fit = (len(x), len(wanted), asked.count) == (segments.total, asked.total, segments.count)
    return sizes_fit and x.dtype == wanted.dtype and x.shape[1:] in ((), wanted.shape[1:])


@primitive(
    result=lambda backend, _, __, wanted, *___: [Spec(wanted.shape, INT64)],
    accepts=_can_search,
)
def search(
    backend: Backend,
    values: Array,
    segments: Segments,
    wanted: Array,
    asked: Segments,
    after_equals: bool,
    /,
) -> Array:
    """For each element of `wanted`, how many items of its sequence go before it.

    `asked` cuts `wanted` into a list for each sequence. The items are single numbers, or else have
    the item shape of `wanted`. If they are not in the order that `sort` gives, it raises.

    It is a primitive because the others need a pass over all that is wanted for each halving.
    """
    if out_of_order(backend, values, segments).any():
        raise RaggedError("a sequence is not sorted")
    values, wanted, where = backend.ordered(values), backend.ordered(wanted), backend.xp.where
    offsets, zeros = backend.offsets(segments, values), backend.astype(wanted != wanted, INT64) * 0
    starts = with_item_axes(backend.repeat(offsets[:-1], asked), wanted)
    low, high = starts + zeros, with_item_axes(backend.repeat(offsets[1:], asked), wanted) + zeros
    for _ in range(segments.longest.bit_length()):
        middle = (low + high) // 2
        rows = middle.clip(0, segments.total - 1)
        items = backend.take_along(values, rows) if values.ndim > 1 else values[rows]
        is_before = ~_goes_before(wanted, items) if after_equals else _goes_before(items, wanted)
        is_before &= low < high
        low, high = where(is_before, middle + 1, low), where(is_before, high, middle)
    return low - starts


def out_of_order(backend: Backend, values: Array, segments: Segments) -> Array:
    """For each element after the first row, whether it should have come before the one above it."""
    values = backend.ordered(values)
    has_one_above = with_item_axes(backend.item_positions(segments, values)[1:] > 0, values)
    return _goes_before(values[1:], values[:-1]) & has_one_above


def _goes_before(a: Array, b: Array) -> Array:
    return (a < b) | ((a == a) & (b != b))
