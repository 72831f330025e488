"""`x[key]`. The native code that splits the key and follows it is in `_native/tensor/`."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from ragged._backend import backend_of
from ragged._core import levels_between, tensor_or_array, trusted_tensor, views_between
from ragged._lod import in_items, levels_of, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._tensor.base import BaseTensor, parts_of
from ragged._tensor.indexing.assignment import assign as assign
from ragged._tensor.indexing.keys import as_key, follow, item_key
from ragged._tensor.indexing.ragged_keys import index_by_tensor
from ragged._types import Array, Integers

# How many parts `_split` cuts at each stage. Fewer would mean more stages and slices to track.
_BRANCHES = 4


def index(x: BaseTensor, key: Any) -> Any:
    """`x[key]`: a tensor, or plain values if no level is left."""
    values, lod = parts_of(x)
    key = as_key(key, values)
    if isinstance(key, BaseTensor):
        return trusted_tensor(*index_by_tensor(values, lod, key))
    backend = backend_of(values)
    values, picked, inner = follow(backend, values, lod, key, values.ndim - 1)
    if inner:
        with backend.using(values):
            key = item_key(backend, values, inner)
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
