"""Joins tensors."""

from collections.abc import Iterable

import numpy as np

from ragged._backend import CPU, Backend, backend_of
from ragged._convert.no_items import deciding_index
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import LoD, in_items, level_index, levels_of, named_after, trusted_lod
from ragged._lod.alignment import check_levels, check_same_depth
from ragged._lod.segments import Levels, Segments, append_levels, compose, level_from_lengths
from ragged._ops.operands import TensorLike, as_tensors
from ragged._tensor.base import unchecked_parts
from ragged._tensor.nested import blank_like, is_blank
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Level

# Each write into a result costs a copy of its whole gradient, so many would take quadratic time.
_MOST_WRITES = 4


def concat(xs: Iterable[TensorLike], level: Level | None = None) -> RaggedTensor:
    """Appends batches, or with `level` joins the matching sequences at that level.

    The tensors must have the same depth, dtype and item shape, and align above `level`. One with
    no items takes the dtype of the others. Under torch's autocast, floats take the widest.

    >>> a, b = rg.tensor([[1, 2], [3]]), rg.tensor([[4], []])
    >>> rg.concat([a, b]).tolist()
    [[1, 2], [3], [4], []]
    >>> rg.concat([a, b], level=0).tolist()
    [[1, 2, 4], [3]]
    """
    backend, tensors = _read_compatible(xs)
    lods, arrays = [x.lod for x in tensors], [x.values for x in tensors]
    level_from_lengths(np.array([lod.num_items for lod in lods]))  # refuses an overflow
    named = named_after(lods[0], *lods)
    if level is None:
        levels = append_levels([levels_of(lod) for lod in lods])
        return trusted_tensor(backend.concatenate(arrays), trusted_lod(levels, named.names))

    level = level_index(named, level)
    for index, lod in enumerate(lods):
        check_levels(named, lod, ("xs[0]", f"xs[{index}]"), level)
    with backend.using(arrays[0]):
        values = _interleave(backend, arrays, [in_items(lod, level) for lod in lods])
    return trusted_tensor(values, trusted_lod(_joined_levels(lods, level), named.names))


def _read_compatible(xs: Iterable[TensorLike]) -> tuple[Backend, list[RaggedTensor]]:
    """The tensors and their back end, once they agree in depth, dtype and item shape."""
    if isinstance(xs, RaggedTensor):
        raise TypeError("concat takes a list of tensors; to join the parts of one, use flatten")
    given = {f"xs[{index}]": x for index, x in enumerate(xs)}
    if not given:
        raise RaggedError("concat needs at least one tensor")
    tensors = as_tensors(given)
    backend = backend_of(*(x.values for x in tensors))
    index = deciding_index([x.values for x in tensors])
    depth = max(x.depth for x in tensors)
    tensors = [x if len(x.values) else _following(x, tensors[index], depth) for x in tensors]
    if len({x.dtype for x in tensors}) > 1:
        arrays = backend.autocast([x.values for x in tensors])
        tensors = [trusted_tensor(array, x.lod) for array, x in zip(arrays, tensors, strict=True)]
    first, model = f"xs[{index}]", tensors[index]
    for name, x in zip(given, tensors, strict=True):
        check_same_depth(model.depth, x.depth, (first, name))
        if x.dtype != model.dtype:
            raise TypeError(
                f"{first} has dtype {model.dtype}, but {name} has {x.dtype}; use astype"
            )
        if x.values.shape[1:] != model.values.shape[1:]:
            ours, theirs = model.values.shape[1:], x.values.shape[1:]
            raise AlignmentError(f"{first} has item shape {ours}, but {name} has {theirs}")
    return backend, tensors


def _following(x: RaggedTensor, model: RaggedTensor, depth: int) -> RaggedTensor:
    """`x`, which has no items, with the dtype of `model`, and its item shape if `x` has none."""
    values = x.values
    if is_blank(x) and values.ndim == 1:  # then its depth was a guess too
        return trusted_tensor(*unchecked_parts(blank_like(x, model.values, depth)))
    item_shape = values.shape[1:] or model.values.shape[1:]
    values = values if x.dtype == model.dtype else model.values[:0]
    return trusted_tensor(values.reshape(0, *item_shape), x.lod)


def _joined_levels(lods: list[LoD], level: int) -> Levels:
    """The levels of the result, when the matching sequences at `level` are joined."""
    owners = [levels_of(lod)[level] for lod in lods]
    levels = [*levels_of(lods[0])[:level], _summed(owners)]
    for below in range(level + 1, lods[0].depth):
        children = [levels_of(lod)[below] for lod in lods]
        levels.append(level_from_lengths(_interleave(CPU, [c.lengths for c in children], owners)))
        owners = list(map(compose, owners, children))
    return tuple(levels)


def _summed(versions: list[Segments]) -> Segments:
    """The level whose lengths are the sums of theirs."""
    offsets = np.zeros(versions[0].count + 1, np.int64)
    for version in versions:
        offsets += version.offsets
    return Segments(offsets)


def _interleave(backend: Backend, arrays: list[Array], owners: list[Segments]) -> Array:
    """The first sequence of each array, then the second of each, and so on."""
    if len(arrays) > _MOST_WRITES:
        return _gathered(backend, arrays, owners)
    offsets = [backend.offsets(segments, arrays[0]) for segments in owners]
    out = backend.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0])
    starts = sum(each[:-1] for each in offsets)
    for array, segments, each in zip(arrays, owners, offsets, strict=True):
        out = backend.put_ranges(out, starts, array, segments)
        starts = starts + (each[1:] - each[:-1])
    return out


def _gathered(backend: Backend, arrays: list[Array], owners: list[Segments]) -> Array:
    """`_interleave` in one step, at the price of a second copy."""
    (appended,) = append_levels([(each,) for each in owners])
    starts, lengths = (
        numbers.reshape(len(owners), owners[0].count).T.ravel()
        for numbers in (appended.offsets[:-1], appended.lengths)
    )
    return backend.ranges_at(backend.concatenate(arrays), starts, level_from_lengths(lengths))
