"""To padded arrays and back."""

from math import prod
from typing import Any, NamedTuple

import numpy as np

from ragged._arguments import as_integer, as_size, check_side
from ragged._backend import Backend, backend_of
from ragged._backend.dtypes import BOOL, INT64
from ragged._convert.fills import fill_row
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import LoD, describe_at, innermost, levels_of, path_at, trusted_lod, with_innermost
from ragged._lod.alignment import check_batch_sizes, check_longest, first_longer
from ragged._lod.segments import level_from_lengths, uniform
from ragged._lod.traced import is_traced
from ragged._ops.operands import TensorLike, as_lod, as_tensor
from ragged._tensor.operands import as_values
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, IntegersLike, Side


class Padded(NamedTuple):
    """What `pad` returns: the padded `values`, and a `mask` that is true at the real items.

    >>> rg.pad([[4, 5], [6]]).mask.tolist()
    [[True, True], [True, False]]
    """

    values: Array
    mask: Array


def pad(
    x: TensorLike,
    fill: Any = None,
    *,
    length: int | None = None,
    side: Side = "right",
    multiple_of: int = 1,
    truncate: bool = False,
) -> Padded:
    """Pads every level to its longest sequence, and returns the values and a mask of real items.

    `length`, `side` and `multiple_of` concern the innermost level. A sequence longer than `length`
    is refused, unless `truncate` lets it keep just its head. `fill` defaults to the dtype's zero.

    >>> values, mask = rg.pad([[1, 2], [], [3]], -1, side="left")
    >>> values.tolist()
    [[1, 2], [-1, -1], [-1, 3]]
    >>> mask.tolist()
    [[True, True], [False, False], [False, True]]
    >>> rg.pad([[1], [2, 3, 4]], length=2)
    Traceback (most recent call last):
    ragged.RaggedError: sequence 1 has length 3, more than length=2 (1 of 2 sequences); ...
    """
    x = as_tensor(x, fills=[fill])
    check_side(side)
    multiple_of = as_integer(multiple_of, "multiple_of", minimum=1)
    values, backend = x.values, backend_of(x.values)
    item_shape, dtype = values.shape[1:], backend.dtype_of(values)
    filler = fill_row(backend, np.zeros((), dtype) if fill is None else fill, dtype, values, "fill")
    longest = innermost(x.lod).longest
    may_overflow = length is not None and not truncate
    length = longest if length is None else as_integer(length, "length", minimum=0)
    if may_overflow:
        check_longest(x.lod, length, "length", "pass truncate=True to keep only the heads")
    width = -(-length // multiple_of) * multiple_of
    shape = (x.lod.count(0), *(level.longest for level in levels_of(x.lod)[:-1]), width)
    if is_traced(innermost(x.lod)):
        return _padded_by_lookup(backend, x, filler, shape, side, length)

    as_size(width, "the padded length")
    size = prod(shape) * (prod(item_shape) * dtype.itemsize + 1)
    if size > backend.memory_size(values):
        raise _too_large(x.lod, shape + item_shape, size)
    try:
        if longest > length:
            x = x[(slice(None),) * x.depth + (slice(length),)]
        with backend.using(values):
            return _padded(backend, x, filler, shape, side)
    except MemoryError:
        raise _too_large(x.lod, shape + item_shape, size) from None


def unpad(
    dense: Array,
    *,
    like: TensorLike | LoD | None = None,
    lengths: IntegersLike | None = None,
    mask: Array | None = None,
    side: Side = "right",
    skip: tuple[int, int] = (0, 0),
) -> RaggedTensor:
    """The inverse of `pad`, given one of `like`, `lengths` and `mask`; no value counts as padding.

    `like` and `lengths` have one level per padded axis, and `mask` gives depth 1. All three
    describe the rows as they are. `skip` then drops that many items from the start and the end of
    each, such as special tokens.

    >>> rg.unpad([[0, 0, 5], [6, 7, 8]], mask=[[0, 0, 1], [1, 1, 1]]).tolist()
    [[5], [6, 7, 8]]
    >>> rg.unpad([[101, 5, 102, 0], [101, 6, 7, 102]], lengths=[3, 4], skip=(1, 1)).tolist()
    [[5], [6, 7]]
    """
    if sum(given is not None for given in (like, lengths, mask)) != 1:
        raise TypeError("give exactly one of like=, lengths= and mask=")
    check_side(side)
    if not isinstance(skip, tuple | list) or len(skip) != 2:
        raise TypeError(f"skip must be a pair, for the start and the end, not {skip!r}")
    head, tail = (as_size(count, "skip") for count in skip)
    dense = as_values(dense, "dense", mask)
    mask = None if mask is None else as_values(mask, "mask", dense)
    backend = backend_of(dense, mask)
    with backend.using(dense):
        if mask is not None:
            return _unpad_by_mask(backend, dense, mask, head, tail)
        lod = as_lod(like) if lengths is None else LoD.from_lengths(lengths)
        return _unpad_by_lod(backend, dense, lod, side, head, tail)


def _unpad_by_lod(
    backend: Backend, dense: Array, lod: LoD, side: Side, head: int, tail: int
) -> RaggedTensor:
    _check_fits(dense, lod)
    shape, item_shape = dense.shape[: lod.depth + 1], dense.shape[lod.depth + 1 :]
    kept = _skipping(lod, head, tail)
    starts = _row_starts(backend, lod, shape, side, dense) + head
    rows = dense.reshape(prod(shape), *item_shape)
    return trusted_tensor(backend.take_ranges(rows, starts, innermost(kept)), kept)


def _padded(
    backend: Backend, x: RaggedTensor, filler: Array, shape: tuple[int, ...], side: Side
) -> Padded:
    values, segments, everywhere = x.values, innermost(x.lod), uniform(1, prod(shape))
    starts = _row_starts(backend, x.lod, shape, side, values)
    no, yes = (backend.from_host(np.array([truth]), values) for truth in (False, True))
    marks = backend.repeat(yes, uniform(1, segments.total))
    padded = backend.put_ranges(backend.repeat(filler, everywhere), starts, values, segments)
    mask = backend.put_ranges(backend.repeat(no, everywhere), starts, marks, segments)
    return Padded(padded.reshape(shape + values.shape[1:]), mask.reshape(shape))


def _padded_by_lookup(
    backend: Backend, x: RaggedTensor, filler: Array, shape: tuple[int, ...], side: Side, most: int
) -> Padded:
    """For a traced LoD: each place finds its own item, so that truncating needs no new LoD."""
    values, levels = x.values, levels_of(x.lod)
    children = backend.arange(shape[0], values)
    mask = children >= 0
    for depth, (level, size) in enumerate(zip(levels, shape[1:], strict=True), 1):
        offsets, places = backend.offsets(level, values), backend.arange(size, values)
        # A place that is padding gets the empty range from offset 0 to offset 0.
        starts, stops = (offsets[index * mask][..., None] for index in (children, children + 1))
        lengths = stops - starts
        if depth == x.depth:
            lengths = lengths.clip(max=most)
            places = places - (size - lengths) if side == "left" else places
        children, mask = starts + places, (places >= 0) & (places < lengths)
    rows = backend.xp.where(mask, children, x.lod.num_items)
    return Padded(backend.concatenate([values, filler])[rows], mask)


def _row_starts(
    backend: Backend, lod: LoD, shape: tuple[int, ...], side: Side, like: Array
) -> Array:
    """Where each innermost sequence starts, in a padded array flattened to its items."""
    slots = backend.arange(len(lod), like)
    for level, size in zip(levels_of(lod)[:-1], shape[1:], strict=False):
        shifts = slots * size - backend.offsets(level, like)[:-1]
        slots = backend.repeat(shifts, level) + backend.arange(level.total, like)
    if side == "right":
        return slots * shape[-1]
    offsets = backend.offsets(innermost(lod), like)
    return (slots + 1) * shape[-1] - (offsets[1:] - offsets[:-1])


def _unpad_by_mask(
    backend: Backend, dense: Array, mask: Array, head: int, tail: int
) -> RaggedTensor:
    if mask.ndim != 2:
        raise AlignmentError(
            f"the mask has shape {mask.shape}, but needs two axes; "
            "for more levels, pass like= or lengths="
        )
    if mask.shape != dense.shape[:2]:
        raise AlignmentError(f"the mask has shape {mask.shape}, but dense has {dense.shape}")
    count, width = mask.shape
    marks = _as_bools(backend, mask).reshape(count * width)
    lengths = backend.reduce("sum", marks, uniform(count, width), INT64)
    level = level_from_lengths(backend.to_host(lengths))
    lod = _skipping(trusted_lod((level,), (None,)), head, tail)
    rows = dense.reshape(count * width, *dense.shape[2:])
    if head == tail == 0:
        return trusted_tensor(backend.compress(rows, marks, level.total), lod)
    firsts = backend.reduce("argmax", marks, uniform(count, width), INT64)
    starts = backend.arange(count, rows) * width + firsts
    if backend.take_ranges(marks, starts, level).all():
        return trusted_tensor(backend.take_ranges(rows, starts + head, levels_of(lod)[0]), lod)
    # The mask has gaps, so its rows are gathered first.
    starts = backend.offsets(level, rows)[:-1] + head
    marked = backend.compress(rows, marks, level.total)
    return trusted_tensor(backend.take_ranges(marked, starts, levels_of(lod)[0]), lod)


def _as_bools(backend: Backend, mask: Array) -> Array:
    if backend.dtype_of(mask) == BOOL:
        return mask
    marks = mask == 1
    wrong = ~marks & (mask != 0)
    if wrong.any():
        row, column = np.argwhere(backend.to_host(wrong))[0]
        raise RaggedError(f"a mask holds 0 and 1, but has {mask[row, column]} at [{row}, {column}]")
    return marks


def _check_fits(dense: Array, lod: LoD) -> None:
    """Requires a padded array to have room for every sequence."""
    if dense.ndim <= lod.depth:
        raise AlignmentError(
            f"an array of shape {dense.shape} has too few axes for depth {lod.depth}; "
            "unpad it at a lower depth, and regroup"
        )
    check_batch_sizes(len(lod), len(dense), ("the structure", "dense"))
    for level, (segments, room) in enumerate(zip(levels_of(lod), dense.shape[1:], strict=False)):
        if segments.longest > room:
            index = int(np.argmax(segments.lengths > room))
            message = first_longer(lod, level, room, f"the {room} of axis {level + 1} of dense")
            length = int(segments.lengths[index])
            raise AlignmentError(message, level, path_at(lod, level, index), room, length)


def _skipping(lod: LoD, head: int, tail: int) -> LoD:
    """`lod` without `head` items at the start of each innermost sequence and `tail` at its end."""
    if head == tail == 0:
        return lod
    level = innermost(lod)
    if level.count and level.shortest < head + tail:
        index = int(np.argmax(level.lengths < head + tail))
        raise RaggedError(
            f"{describe_at(lod, lod.depth - 1, index)} has length {level.lengths[index]}, "
            f"too short for skip={(head, tail)}"
        )
    return with_innermost(lod, level_from_lengths(level.lengths - head - tail))


def _too_large(lod: LoD, shape: tuple[int, ...], size: int) -> MemoryError:
    longest = "; ".join(
        f"{describe_at(lod, level, int(segments.lengths.argmax()))} has length {segments.longest:,}"
        for level, segments in enumerate(levels_of(lod))
        if segments.count
    )
    return MemoryError(
        f"padding to shape {shape} needs {size / 2**30:,.1f} GiB, more than is available. "
        f"The longest: {longest}. Pad smaller batches, or pass length= and truncate=True"
    )
