"""Cuts long sequences into overlapping windows, and puts a model's outputs back together."""

from typing import Literal

import numpy as np

from ragged._backend import CPU, backend_of, dtype_of
from ragged._backend.dtypes import is_float
from ragged._core import whole_windows
from ragged._errors import RaggedError, counted
from ragged._lod import LoD, describe_at, in_items, innermost, outer_lod, trusted_lod
from ragged._lod.alignment import check_item_counts, check_same_structure
from ragged._lod.segments import level_from_lengths, range_indices
from ragged._ops import reduce
from ragged._ops.levels import from_row_ids
from ragged._ops.operands import SizesLike, TensorLike, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.construct import tensor
from ragged._tensor.sizes import read_sizes, size_at
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._text.edges import check_has_words
from ragged._types import LISTS, Integers, Sizes


class Windows:
    """What `windows` returns.

    `tensor` has a sequence for each window. `source` says which outermost sequence each came from,
    and `start` at which of its items.

    >>> rg.windows([[1, 2, 3], [4]], 2)
    <Windows: 3 windows of 2 sequences>
    """

    def __init__(self, x: RaggedTensor, source: Integers, begins: Integers, ends: Integers) -> None:
        self._whole, self._begins = x.lod, begins
        self._parts = trusted_lod((level_from_lengths(ends - begins),), (None,))
        self.source = source
        self.start = begins - x.lod.item_offsets(0)[source]
        self.tensor = self.cut(x)

    def cut(self, y: TensorLike) -> RaggedTensor:
        """Cuts another tensor, with as many items in each outermost sequence, at the same places.

        >>> rg.windows([[1, 2, 3]], 2).cut([["a", "b", "c"]]).tolist()
        [['a', 'b'], ['c']]
        """
        values, lod = parts_of(as_tensor(y, "y"))
        check_item_counts(self._whole, lod, ("what was cut", "y"))
        values = backend_of(values).ranges_at(values, self._begins, innermost(self._parts))
        return trusted_tensor(values, self._parts)

    def merge(self, outputs: TensorLike, how: Literal["mean", "center"] = "mean") -> RaggedTensor:
        """From outputs aligned with `tensor` to the structure that was cut.

        An item that is in several windows gets their "mean", or with "center" its value in the
        first of those where it is furthest from an end. Only floats can be averaged.

        >>> cut = rg.windows([[1, 2, 3]], 2, overlap=1)
        >>> cut.merge([[0.0, 1.0], [2.0, 3.0]]).tolist()
        [[0.0, 1.5, 3.0]]
        """
        if how not in ("mean", "center"):
            raise RaggedError(f"how must be 'mean' or 'center', not {how!r}")
        is_list = isinstance(outputs, LISTS)
        y = tensor(outputs, depth=1) if is_list else as_tensor(outputs, "outputs")
        check_same_structure(self._parts, y.lod, ("the windows", "outputs"))
        parts, count = innermost(self._parts), self._whole.num_items
        items = range_indices(self._begins, parts)
        if how == "mean":
            if not is_float(dtype_of(y.values)):
                raise TypeError(f"outputs of dtype {y.dtype} cannot be averaged; pass how='center'")
            return trusted_tensor(reduce.mean(from_row_ids(y.values, items, count)), self._whole)
        positions = items - self._begins.repeat(parts.lengths)
        margins = np.minimum(positions, parts.lengths.repeat(parts.lengths) - 1 - positions)
        copies = from_row_ids(np.arange(parts.total), items, count)
        best = copies.lod.offsets()[:-1] + reduce.argmax(copies.with_values(margins[copies.values]))
        values = backend_of(y.values).rows_at(y.values, copies.values[best])
        return trusted_tensor(values, self._whole)

    def __repr__(self) -> str:
        sequences = counted(len(self._whole), "sequence")
        return f"<Windows: {counted(len(self._parts), 'window')} of {sequences}>"


def windows(
    x: TensorLike, size: SizesLike, *, overlap: SizesLike = 0, whole: bool = False
) -> Windows:
    """Cuts each outermost sequence into windows of `size` items, `size - overlap` apart.

    The last may be short, and an empty sequence gives one empty window. With `whole`, no innermost
    sequence (a word) is cut in two, and `overlap` is a maximum. Either number may be an array with
    one for each sequence. The result has `.tensor`, `.source`, `.start`, `.cut(y)` and
    `.merge(outputs, how)`.

    >>> cut = rg.windows([[1, 2, 3, 4], []], 3, overlap=1)
    >>> cut.tensor.tolist(), cut.source.tolist(), cut.start.tolist()
    ([[1, 2, 3], [3, 4], []], [0, 0, 1], [0, 2, 0])
    """
    x = as_tensor(x)
    size = read_sizes(size, "size", x.lod, 0, minimum=1)
    overlap = read_sizes(overlap, "overlap", x.lod, 0, minimum=0)
    _check_overlap(x.lod, size, overlap)
    if whole:
        return Windows(x, *_whole_windows(x.lod, size, overlap))
    outer, step = in_items(x.lod, 0), size - overlap
    counts = level_from_lengths(np.maximum(-((overlap - outer.lengths) // step), 1))
    source = np.arange(outer.count).repeat(counts.lengths)
    size, step = (each if isinstance(each, int) else each[source] for each in (size, step))
    begins = outer.offsets[source] + step * CPU.item_positions(counts, source)
    return Windows(x, source, begins, begins + np.minimum(size, outer.offsets[source + 1] - begins))


def _check_overlap(lod: LoD, size: Sizes, overlap: Sizes) -> None:
    is_stuck = overlap >= size
    if is_stuck if isinstance(is_stuck, bool) else is_stuck.any():
        first = int(np.argmax(is_stuck))
        where = "" if isinstance(is_stuck, bool) else f" for {describe_at(lod, 0, first)}"
        raise RaggedError(
            f"overlap must be less than size={size_at(size, first)}, "
            f"not {size_at(overlap, first)}{where}"
        )


def _whole_windows(lod: LoD, size: Sizes, overlap: Sizes) -> tuple[Integers, Integers, Integers]:
    """The source of each window, and the items at which it begins and ends."""
    check_has_words(lod, 0)
    found = whole_windows(in_items(lod, 0), innermost(lod), size, overlap)
    if found is None:
        words_per_source = in_items(outer_lod(lod, lod.depth - 1), 0).lengths
        sizes = np.broadcast_to(size, len(lod)).repeat(words_per_source)
        word = int(np.argmax(lod.lengths() > sizes))
        raise RaggedError(
            f"{describe_at(lod, lod.depth - 1, word)} has {lod.lengths()[word]} items and cannot "
            f"stay whole in a window of {sizes[word]}; truncate it, or pass whole=False"
        )
    return found
