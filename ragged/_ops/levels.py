"""Adds, removes and describes levels."""

from typing import Any

import numpy as np

from ragged import _core
from ragged._arguments import MAX_SIZE, as_size
from ragged._backend import backend_of, to_host
from ragged._backend.dtypes import is_text
from ragged._convert.strings import ranks_of_text
from ragged._errors import AlignmentError, counted, lod_error
from ragged._lod import LoD, in_items, level_index, levels_of, named_after, outer_lod, trusted_lod
from ragged._lod.alignment import check_batch_sizes, check_item_counts
from ragged._lod.parsing import check_depth, check_names, one_level_of, parse_levels
from ragged._lod.segments import Segments
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_lod, as_operand, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor, tensor_or_array, trusted_tensor
from ragged._types import Array, Integers, IntegersLike, Level


@compiles
def flatten(x: TensorLike, level: Level = -1) -> Any:
    """Removes a level, by joining its sequences within each sequence of the level above.

    Level 0 has none above, so its sequences are all joined. At depth 1, that gives a plain array.

    >>> x = rg.tensor([[[1, 2], [3]], [[4]]], names=("doc", "sent"))
    >>> rg.flatten(x, "sent").tolist()
    [[1, 2, 3], [4]]
    >>> rg.flatten(x, "doc").tolist()
    [[1, 2], [3], [4]]
    """
    values, lod = parts_of(as_tensor(x))
    level, levels, names = level_index(lod, level), list(levels_of(lod)), list(lod.names)
    if level and level == len(levels) - 1:
        levels[level - 1] = in_items(lod, level - 1)
    elif level:
        levels[level - 1] = levels[level - 1].counted_in(levels[level])
    del levels[level], names[level]
    return tensor_or_array(values, trusted_lod(tuple(levels), tuple(names)))


def group(x: TensorLike | Array, lengths: IntegersLike, *, name: str | None = None) -> RaggedTensor:
    """Adds an outermost level called `name`, which cuts the batch into groups of these `lengths`.

    >>> rg.group([[1, 2], [3], [4]], [2, 1], name="doc")
    RaggedTensor([[[1, 2], [3]], [[4]]], dtype=int64, names=('doc', None))
    """
    values, lod = parts_of(as_operand(x))
    levels = levels_of(lod)
    check_depth(len(levels) + 1)
    names = (name, *lod.names)
    if name is not None:
        check_names(names, len(names))
    count = levels[0].count if levels else len(values)
    added, _ = parse_levels(one_level_of(lengths, "lengths"), "lengths", name, count)
    return trusted_tensor(values, trusted_lod(added + levels, names))


@compiles
def regroup(x: TensorLike | Array, like: TensorLike | LoD) -> RaggedTensor:
    """The values of `x` under the LoD of `like`. It undoes `flatten` below the outermost level.

    Each outermost sequence must have equally many items in both. A plain `x` needs a row per item.

    >>> pieces = rg.tensor([[["play", "##ing"], ["ball"]], [["go"]]])
    >>> rg.regroup([[0.1, 0.2, 0.3], [0.4]], pieces).tolist()
    [[[0.1, 0.2], [0.3]], [[0.4]]]
    """
    x, lod = as_operand(x, "x", like), as_lod(like)
    if not isinstance(x, RaggedTensor):
        if x.shape[0] != lod.num_items:
            message = f"x has {counted(len(x), 'row')} for {counted(lod.num_items, 'item')}"
            raise AlignmentError(message, expected=lod.num_items, actual=len(x))
        return trusted_tensor(x, lod)
    values, own = parts_of(x)
    check_item_counts(lod, own, ("like", "x"))
    return trusted_tensor(values, named_after(lod, lod, outer_lod(own, 1)))


def from_row_ids(values: Array, ids: IntegersLike, count: int | None = None) -> RaggedTensor:
    """Puts each value into the sequence that its id names, keeping their order within it.

    There are `count` sequences, by default one more than the largest id.

    >>> rg.from_row_ids(["a", "b", "c"], [2, 0, 2], count=4).tolist()
    [['b'], [], ['a', 'c'], []]
    """
    values = as_values(values)
    ids, count = _checked_ids(ids, count)
    if len(ids) != len(values):
        message = f"there are {counted(len(ids), 'id')} for {counted(len(values), 'value')}"
        raise AlignmentError(message, expected=len(values), actual=len(ids))
    offsets, order = _core.group_by(ids, count)
    values = backend_of(values).rows_at(values, order)
    return trusted_tensor(values, trusted_lod((Segments(offsets),), (None,)))


@compiles
def row_ids(x: TensorLike, level: Level = -1) -> RaggedTensor:
    """For each item, the number of its sequence among all those at `level`.

    >>> rg.row_ids([[7, 8], [], [9]]).tolist()
    [[0, 0], [], [2]]
    """
    values, lod = parts_of(as_tensor(x))
    backend, segments = backend_of(values), in_items(lod, level)
    return trusted_tensor(backend.repeat(backend.arange(segments.count, values), segments), lod)


@compiles
def positions(x: TensorLike, level: Level = -1) -> RaggedTensor:
    """For each item, how many come before it under its sequence at `level`.

    >>> rg.positions([[[7, 8], [9]], [[6]]], level=0).tolist()
    [[[0, 1], [2]], [[0]]]
    """
    values, lod = parts_of(as_tensor(x))
    backend, segments = backend_of(values), in_items(lod, level)
    like = backend.arange(0, values)  # unlike the values, it has no gradient to keep a kernel out
    return trusted_tensor(backend.item_positions(segments, like), lod)


def group_by(x: TensorLike | Array, keys: Array) -> tuple[Array, RaggedTensor]:
    """The distinct keys, sorted, and the rows or sequences of `x` with each as a new outer level.

    `keys` has a number or a string for each. A group keeps the order of `x`, and all NaNs are one.

    >>> languages, sentences = rg.group_by([[1, 2], [3], [4]], ["fr", "en", "fr"])
    >>> languages.tolist(), sentences.tolist()
    (['en', 'fr'], [[[3]], [[1, 2], [4]]])
    """
    x, keys = as_operand(x), as_operand(keys, "keys")
    if len(keys.shape) != 1:
        raise TypeError(
            f"keys must be flat, not of shape {tuple(keys.shape)}; "
            "to group by sequences or rows, pass their fingerprint"
        )
    check_batch_sizes(len(x), len(keys), ("x", "keys"))
    on_host = to_host(keys)
    comparable = ranks_of_text(on_host) if is_text(on_host.dtype) else on_host
    try:
        distinct, ids = np.unique(comparable, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"keys must be all numbers or all strings: {error}") from None
    offsets, order = _core.group_by(ids.astype(np.int64, copy=False), len(distinct))
    values, lod = parts_of(x)
    check_depth(lod.depth + 1)
    values, levels = _core.gather(backend_of(values), values, levels_of(lod), order)
    grouped = trusted_tensor(values, trusted_lod((Segments(offsets), *levels), (None, *lod.names)))
    return backend_of(keys).rows_at(keys, order[offsets[:-1]]), grouped


def _checked_ids(ids: Any, count: int | None) -> tuple[Integers, int]:
    array = to_host(as_values(ids, "ids"))
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise TypeError(f"ids must be flat integers, not {array.dtype} of shape {array.shape}")
    low, high = (int(array.min()), int(array.max())) if len(array) else (0, -1)
    count = min(high + 1, MAX_SIZE) if count is None else as_size(count, "count")
    if low < 0 or high >= count:
        index = int(np.argmax((array < 0) | (array >= count)))
        sequences = f"one of {max(count, 0)} sequences"
        raise lod_error(0, index, f"id {array[index]} at index {index} is not that of {sequences}")
    return np.require(array, np.int64, ["C", "A"]), count
