"""Converts to and from torch's jagged nested tensors."""

from importlib import import_module
from typing import Any

import numpy as np

from ragged._backend import backend_of, to_host
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._lod import LoD, innermost, levels_of
from ragged._ops.operands import TensorLike, one_level
from ragged._tensor.construct import from_offsets
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array


def from_nested(t: Any) -> RaggedTensor:
    """From a torch nested tensor of jagged layout. It shares the values unless they have holes.

    >>> rg.from_nested(rg.to_nested([[1, 2], [3]])).tolist()
    [[1, 2], [3]]
    """
    if not getattr(t, "is_nested", False) or str(t.layout) != "torch.jagged":
        raise TypeError("expected a torch nested tensor with layout=torch.jagged")
    if isinstance(t.shape[1], int):
        raise RaggedError("the ragged axis must be axis 1; transpose it back first")
    values, offsets = t.values(), to_host(t.offsets()).astype("int64")
    if t.lengths() is None:
        first, last = offsets[0], offsets[-1]
        x = from_offsets(values[first:last], offsets - first)
        if len(x.values) == len(values):
            innermost(x.lod).cache["jagged source", values.device] = t.offsets()
        return x
    lod, starts = LoD.from_lengths(to_host(t.lengths())), offsets[:-1]
    outside = (starts < 0) | (lod.lengths() > len(values) - starts)
    if outside.any():
        raise RaggedError(f"sequence {outside.argmax()} reaches outside the {len(values)} values")
    return RaggedTensor(backend_of(values).ranges_at(values, starts, innermost(lod)), lod)


def to_nested(x: TensorLike) -> Any:
    """A torch nested tensor of jagged layout, sharing the values of a tensor of depth 1.

    >>> [part.tolist() for part in rg.to_nested([[1, 2], [3]]).unbind()]
    [[1, 2], [3]]
    """
    x = one_level(x, "x")
    values, level = x.to("torch").values, levels_of(x.lod)[0]
    return import_module("torch").nested.nested_tensor_from_jagged(
        values, _offsets_of(level, values), min_seqlen=level.shortest, max_seqlen=level.longest
    )


def _offsets_of(level: Segments, values: Array) -> Array:
    """torch tells structures apart by the identity of their offsets, so a level keeps one tensor.

    If the level came from a jagged tensor it is that one's, unless its owner has since changed it.
    """
    source = level.cache.get(("jagged source", values.device))
    if source is not None and np.array_equal(to_host(source), level.offsets):
        return source
    if (key := ("jagged", values.device)) not in level.cache:
        level.cache[key] = backend_of(values).offsets(level, values).clone()
    return level.cache[key]
