"""`pad` and `unpad`: between ragged tensors and padded arrays."""

from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from ragged._arguments import MAX_SIZE, as_integer, as_size, check_side
from ragged._backend import Backend, backend_of
from ragged._backend.dtypes import BOOL, INT64
from ragged._convert.fills import fill_row
from ragged._core import item_shape_of
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import LoD, describe_at, innermost, levels_of, path_at, trusted_lod, with_innermost
from ragged._lod.alignment import check_batch_sizes, check_longest, first_longer
from ragged._lod.segments import level_from_lengths, uniform
from ragged._lod.traced import compiles
from ragged._ops.operands import SizesLike, TensorLike, as_lod, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.sizes import read_sizes, size_at
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Array, IntegersLike, Nested, Side, Sizes

_LONGEST = attrgetter("longest")
_SKIP_NOTHING = 0, 0


class Padded(NamedTuple):
    """What `pad` returns: the padded `values`, and a `mask` that is true at the real items.

    >>> rg.pad([[4, 5], [6]]).mask.tolist()
    [[True, True], [True, False]]
    """

    values: Array
    mask: Array


@compiles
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

    `fill` is the padding, by default the dtype's zero. The other arguments concern the innermost
    level only. It is padded on that `side`, to `length` if that is given, and then up to a multiple
    of `multiple_of`. A sequence longer than `length` is refused, unless `truncate` is true, when it
    keeps its first `length` items.

    >>> values, mask = rg.pad([[1, 2], [], [3]], -1, side="left")
    >>> values.tolist()
    [[1, 2], [-1, -1], [-1, 3]]
    >>> mask.tolist()
    [[True, True], [False, False], [False, True]]
    >>> rg.pad([[1], [2, 3, 4]], length=2)
    Traceback (most recent call last):
    ragged.RaggedError: sequence 1 has length 3, more than length=2 (1 of 2 sequences); ...
    """
    x = as_tensor(x, "x", (fill,))
    check_side(side)
    multiple_of = as_integer(multiple_of, "multiple_of", 1)
    values, lod = parts_of(x)
    backend, levels = backend_of(values), levels_of(lod)
    longest = levels[-1].longest
    may_overflow = length is not None and not truncate
    length = longest if length is None else as_integer(length, "length", 0)
    if may_overflow:
        check_longest(lod, length, "length", "pass truncate=True to keep only the heads")
    width = -(-length // multiple_of) * multiple_of
    shape = (levels[0].count, *map(_LONGEST, levels[:-1]), width)
    if width > MAX_SIZE:
        as_size(width, "the padded length")  # which raises
    item_shape = item_shape_of(values)
    size = prod(shape) * (prod(item_shape) * values.itemsize + 1)
    if size > backend.memory_size(values):
        raise _too_large(lod, shape + item_shape, size)
    try:
        arguments = values, lod, fill, shape, side, length, truncate
        return Padded(*backend.in_one_step(_padded, *arguments))
    except MemoryError:
        raise _too_large(lod, shape + item_shape, size) from None


def unpad(
    dense: Array,
    *,
    like: TensorLike | LoD | None = None,
    lengths: IntegersLike | None = None,
    mask: Array | None = None,
    side: Side = "right",
    skip: tuple[SizesLike, SizesLike] = _SKIP_NOTHING,
) -> RaggedTensor:
    """The inverse of `pad`. Exactly one of `like`, `lengths` and `mask` says which items are real.

    Padding is never recognised by its value. `like` and `lengths` have one level for each padded
    axis, and `side` says where the padding is. `mask` has two axes, and gives depth 1.

    `skip=(start, end)` then drops that many real items from the two ends of each innermost
    sequence, such as special tokens; so `like`, `lengths` or `mask` must include them. `start` and
    `end` may each be an array, with a number for each innermost sequence.

    >>> rg.unpad([[0, 0, 5], [6, 7, 8]], mask=[[0, 0, 1], [1, 1, 1]]).tolist()
    [[5], [6, 7, 8]]
    >>> rg.unpad([[101, 5, 102, 0], [101, 6, 7, 102]], lengths=[3, 4], skip=(1, 1)).tolist()
    [[5], [6, 7]]
    """
    if (like is not None) + (lengths is not None) + (mask is not None) != 1:
        raise TypeError("give exactly one of like=, lengths= and mask=")
    check_side(side)
    if skip is not _SKIP_NOTHING and not (isinstance(skip, LISTS) and len(skip) == 2):
        raise TypeError(f"skip must be a pair, for the start and the end, not {skip!r}")
    dense = as_values(dense, "dense", mask)
    mask = None if mask is None else as_values(mask, "mask", dense)
    backend = backend_of(dense, mask)
    if mask is not None:
        _check_mask(dense, mask)
        return trusted_tensor(*backend.in_one_step(_unpad_by_mask, dense, mask, skip))
    lod = as_lod(like) if lengths is None else LoD.from_lengths(lengths)
    _check_fits(dense, lod)
    kept, head = _skipping(lod, skip)
    return trusted_tensor(backend.in_one_step(_unpad_by_lod, dense, lod, kept, side, head), kept)


def _unpad_by_lod(
    backend: Backend, dense: Array, lod: LoD, kept: LoD, side: Side, head: Sizes
) -> Array:
    axes = len(levels_of(lod)) + 1
    shape, item_shape = dense.shape[:axes], dense.shape[axes:]
    starts = _row_starts(backend, lod, shape, side, dense, None)
    rows = dense.reshape(prod(shape), *item_shape)
    return backend.take_ranges(rows, _after(backend, starts, head), innermost(kept))


def _after(backend: Backend, starts: Array, head: Sizes) -> Array:
    """The starts, moved past the `head` items that are skipped."""
    if isinstance(head, int):
        return starts + head if head else starts
    return starts + backend.from_host(head, starts)


def _padded(
    backend: Backend,
    values: Array,
    lod: LoD,
    fill: Any,
    shape: tuple[int, ...],
    side: Side,
    most: int,
    truncate: bool,
) -> tuple[Array, Array]:
    filler = fill_row(backend, fill, backend.dtype_of(values), values, "fill")
    starts = _row_starts(backend, lod, shape, side, values, most if truncate else None)
    padded, mask = backend.pad(values, innermost(lod), starts, filler, prod(shape), most)
    return padded.reshape(shape + item_shape_of(values)), mask.reshape(shape)


def _row_starts(
    backend: Backend, lod: LoD, shape: tuple[int, ...], side: Side, like: Array, most: int | None
) -> Array:
    """Where each innermost sequence starts, in a padded array flattened to its items.

    `most` is the length that the sequences are cut to, if they are.
    """
    levels = levels_of(lod)
    starts = backend.multiples(levels[0].count, prod(shape[1:]), like)
    for depth, level in enumerate(levels[:-1]):
        span = prod(shape[depth + 2 :])  # the items that each child has room for
        shifts = starts - backend.offsets(level, like)[:-1] * span
        starts = backend.repeat(shifts, level) + backend.multiples(level.total, span, like)
    if side == "right":
        return starts
    lengths = backend.lengths(levels[-1], starts)
    return starts + (shape[-1] - (lengths if most is None else lengths.clip(max=most)))


def _check_mask(dense: Array, mask: Array) -> None:
    if mask.ndim != 2:
        raise AlignmentError(
            f"the mask has shape {mask.shape}, but needs two axes; "
            "for more levels, pass like= or lengths="
        )
    if mask.shape != dense.shape[:2]:
        raise AlignmentError(f"the mask has shape {mask.shape}, but dense has {dense.shape}")


def _unpad_by_mask(backend: Backend, dense: Array, mask: Array, skip: Nested) -> tuple[Array, LoD]:
    count, width = mask.shape
    marks, whole = _as_bools(backend, mask).reshape(count * width), uniform(count, width)
    level = backend.kept_by(marks, whole)
    lod, head = _skipping(trusted_lod((level,), (None,)), skip)
    rows = dense.reshape((count * width, *dense.shape[2:]))
    if innermost(lod) is level:
        return backend.compress(rows, marks, level.total), lod
    firsts = backend.reduce("argmax", marks, whole, INT64)
    starts = backend.multiples(count, width, rows) + firsts
    if backend.take_ranges(marks, starts, level).all():
        return backend.take_ranges(rows, _after(backend, starts, head), innermost(lod)), lod
    # The mask has gaps, so its rows are gathered first.
    starts = _after(backend, backend.offsets(level, rows)[:-1], head)
    marked = backend.compress(rows, marks, level.total)
    return backend.take_ranges(marked, starts, innermost(lod)), lod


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
    levels, shape = levels_of(lod), dense.shape
    if len(shape) <= len(levels):
        raise AlignmentError(
            f"an array of shape {dense.shape} has too few axes for depth {lod.depth}; "
            "unpad it at a lower depth, and regroup"
        )
    check_batch_sizes(levels[0].count, shape[0], ("the structure", "dense"))
    for level, segments in enumerate(levels):
        if segments.longest > (room := shape[level + 1]):
            index = int(np.argmax(segments.lengths > room))
            message = first_longer(lod, level, room, f"the {room} of axis {level + 1} of dense")
            length = int(segments.lengths[index])
            raise AlignmentError(message, level, path_at(lod, level, index), room, length)


def _skipping(lod: LoD, skip: Nested) -> tuple[LoD, Sizes]:
    """`lod` less what is skipped of each innermost sequence, and how much of that is its head."""
    if skip is _SKIP_NOTHING:
        return lod, 0
    head, tail = (read_sizes(each, "skip", lod, lod.depth - 1, minimum=0) for each in skip)
    room = innermost(lod).lengths - head
    if (is_short := room < tail).any():
        index = int(is_short.argmax())
        raise RaggedError(
            f"{describe_at(lod, lod.depth - 1, index)} has length {lod.lengths()[index]}, "
            f"too short for skip={(size_at(head, index), size_at(tail, index))}"
        )
    return with_innermost(lod, level_from_lengths(room - tail)), head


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
