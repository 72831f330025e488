"""`x[key]`, whose entries `_native/keys.pxi` sorts out and `_native/selection.pxi` follows."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from ragged._backend import CPU, Backend, backend_of, move_beside
from ragged._core import (
    follow_key,
    levels_between,
    split_key,
    tensor_or_array,
    trusted_tensor,
    views_between,
)
from ragged._errors import counted
from ragged._lod import LoD, describe_at, in_items, levels_of, outer_lod, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._lod.segments import uniform
from ragged._tensor.base import BaseTensor, parts_of, with_values
from ragged._tensor.indexing.keys import read_array_entry, read_list_key
from ragged._tensor.indexing.ragged_keys import index_by_tensor
from ragged._types import Array, Integers

# How many parts `_split` cuts at each stage. Fewer would mean more stages and slices to track.
_BRANCHES = 4


def index(x: BaseTensor, key: Any) -> Any:
    """`x[key]`: a tensor, or plain values if no level is left."""
    values, lod = parts_of(x)
    if isinstance(key, list):
        key = read_list_key(key)
        if isinstance(key, BaseTensor):
            key = with_values(key, move_beside(key.values, values))
    if isinstance(key, BaseTensor):
        return trusted_tensor(*index_by_tensor(values, lod, key))
    backend = backend_of(values)
    outer, inner = split_key(key, 1 + len(levels_of(lod)), values.ndim - 1, read_array_entry)
    values, picked = follow_key(backend, values, lod, outer, _describe)
    if inner:
        with backend.using(values):
            key = _item_key(backend, values, inner)
            values = values[(slice(None), *key)] if picked is not None else values[0, ...][key]
    elif picked is None:
        values = values[0]
    if picked is None:
        return values
    check_depth(len(levels_of(picked)))
    return tensor_or_array(values, picked)


def sequences(x: BaseTensor) -> Iterator[Any]:
    """`x[0]`, `x[1]` and so on."""
    values, lod = parts_of(x)
    parts, levels, names = _split(values, in_items(lod, 0).offsets), levels_of(lod), lod.names[1:]
    if len(levels) == 1:
        return parts
    lods = (
        trusted_lod(levels_between(levels[1:], start, stop)[0], names)
        for start, stop in pairwise(levels[0].offsets)
    )
    return map(trusted_tensor, parts, lods)


def _split(values: Array, offsets: Integers) -> Iterator[Array]:
    """A view of the rows between each offset and the next."""
    count = len(offsets) - 1
    if count <= _BRANCHES or not getattr(values, "requires_grad", False):
        return views_between(values, offsets)
    # In torch, a slice's gradient is as large as what it was cut from, so cut in stages.
    # torch.split has no such cost, but forbids writing to its results or their source.
    step = -(-count // _BRANCHES)
    groups = (offsets[first : first + step + 1] for first in range(0, count, step))
    return (part for at in groups for part in _split(values[at[0] : at[-1]], at - at[0]))


def _item_key(backend: Backend, values: Array, entries: list[Any]) -> tuple[Any, ...]:
    """The key for one item. It is tried on a stand-in, since some back ends wrap a bad index."""
    item_shape = values.shape[1:]
    try:
        np.broadcast_to(False, item_shape)[tuple(entries)]
    except (IndexError, OverflowError) as error:
        raise IndexError(f"in items of shape {item_shape}: {error}") from None
    return tuple(backend.from_host(e, values) if isinstance(e, np.ndarray) else e for e in entries)


def _describe(lod: LoD, followed: list[Any], sequence: int, length: int) -> str:
    """Names a sequence that some entries have led to, by where it was before any indexing."""
    level = sum(entry is not None for entry in followed) - 1
    if level < 0:
        return f"a batch of {counted(length, 'sequence')}"
    # Follow the same key through a tensor whose items are the numbers of those sequences. That
    # has no level left for a new axis at the end, which would not change their order anyway.
    while followed[-1] is None:
        followed = followed[:-1]
    numbers = np.arange(lod.count(level))
    twin = outer_lod(lod, level) if level else trusted_lod((uniform(len(numbers), 1),), (None,))
    numbers, _ = follow_key(CPU, numbers, twin, followed, _describe)
    return f"{describe_at(lod, level, numbers[sequence])}, which has length {length}"
