"""Joins tensors."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

from ragged._backend import Backend, backend_of
from ragged._convert.no_items import deciding_index
from ragged._core import (
    are_alike_tensors,
    even_level,
    interleaved_level,
    item_shape_of,
    summed_level,
)
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import LoD, in_items, level_index, levels_of, named_after, trusted_lod
from ragged._lod.alignment import check_levels, check_same_depth
from ragged._lod.parsing import check_depth, check_names
from ragged._lod.segments import Levels, Segments, append_levels, level_from_lengths
from ragged._ops.operands import TensorLike, as_tensors
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.nested import blank_like, is_blank
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Level

# Up to this many arrays are written into the result one at a time. In torch, each such write costs
# a copy of the result's whole gradient, so many would take quadratic time.
_MOST_WRITES = 4


def concat(xs: Iterable[TensorLike], level: Level | None = None) -> RaggedTensor:
    """Appends batches, or with `level` joins the matching sequences at that level.

    The tensors must have the same depth, dtype and item shape. With `level`, they must also have
    the same batch size, and the same lengths at the levels above it. One with no items takes the
    dtype of the others. Under torch's autocast, floats of different dtypes are cast to the widest.

    >>> a, b = rg.tensor([[1, 2], [3]]), rg.tensor([[4], []])
    >>> rg.concat([a, b]).tolist()
    [[1, 2], [3], [4], []]
    >>> rg.concat([a, b], level=0).tolist()
    [[1, 2, 4], [3]]
    """
    if isinstance(xs, RaggedTensor):
        raise TypeError("concat takes a list of tensors; to join the parts of one, use flatten")
    backend, arrays, lods = _read_compatible(xs, "concat")
    named = named_after(lods[0], *lods)
    if level is None:
        levels = append_levels(list(map(levels_of, lods)))
        return trusted_tensor(backend.concatenate(arrays), trusted_lod(levels, named.names))
    return _joined(backend, arrays, lods, named, level_index(named, level))


def stack(xs: Iterable[TensorLike], *, name: str | None = None) -> RaggedTensor:
    """Adds an outermost level called `name`, whose sequence i holds sequence i of each tensor.

    The tensors must have the same batch size, depth, dtype and item shape, as for `concat`.

    >>> questions, contexts = [[1], [2, 3]], [[4, 5], []]
    >>> rg.stack([questions, contexts]).tolist()
    [[[1], [4, 5]], [[2, 3], []]]
    """
    if isinstance(xs, RaggedTensor):
        raise TypeError("stack takes a list of tensors; to add a level to one, use group")
    backend, arrays, lods = _read_compatible(xs, "stack")
    names = (name, *named_after(lods[0], *lods).names)
    check_depth(len(names))
    if name is not None:
        check_names(names, len(names))
    # With each sequence in a row of its own, the rows need only be joined.
    lods = [trusted_lod((even_level(len(lod), 1), *levels_of(lod)), names) for lod in lods]
    return _joined(backend, arrays, lods, lods[0], 0)


def _joined(
    backend: Backend, arrays: list[Array], lods: list[LoD], named: LoD, level: int
) -> RaggedTensor:
    for index, lod in enumerate(lods):
        check_levels(named, lod, ("xs[0]", f"xs[{index}]"), level)
    owners = [in_items(lod, level) for lod in lods]
    values = backend.in_one_step(_interleave, owners, *arrays)
    return trusted_tensor(values, trusted_lod(_joined_levels(lods, level), named.names))


def _read_compatible(
    xs: Iterable[TensorLike], operation: str
) -> tuple[Backend, list[Array], list[LoD]]:
    """The back end, values and LoDs, once they agree in depth, dtype and item shape."""
    tensors: list[Any] = list(xs)
    if not tensors:
        raise RaggedError(f"{operation} needs at least one tensor")
    if not are_alike_tensors(tensors):
        given = {f"xs[{index}]": x for index, x in enumerate(tensors)}
        tensors = _made_alike(as_tensors(given), list(given))
    return backend_of(*tensors), list(map(values_of, tensors)), list(map(lod_of, tensors))


def _made_alike(tensors: list[RaggedTensor], names: list[str]) -> list[RaggedTensor]:
    backend = backend_of(*tensors)
    index = deciding_index([x.values for x in tensors])
    depth = max(x.depth for x in tensors)
    tensors = [x if len(x.values) else _following(x, tensors[index], depth) for x in tensors]
    if len({x.dtype for x in tensors}) > 1:
        arrays = backend.autocast([x.values for x in tensors])
        tensors = [trusted_tensor(array, x.lod) for array, x in zip(arrays, tensors, strict=True)]
    first, model = f"xs[{index}]", tensors[index]
    for name, x in zip(names, tensors, strict=True):
        check_same_depth(model.depth, x.depth, (first, name))
        if x.dtype != model.dtype:
            raise TypeError(
                f"{first} has dtype {model.dtype}, but {name} has {x.dtype}; use astype"
            )
        if x.values.shape[1:] != model.values.shape[1:]:
            ours, theirs = model.values.shape[1:], x.values.shape[1:]
            raise AlignmentError(f"{first} has item shape {ours}, but {name} has {theirs}")
    return tensors


def _following(x: RaggedTensor, model: RaggedTensor, depth: int) -> RaggedTensor:
    """`x`, which has no items, with the dtype of `model`, and its item shape if `x` has none."""
    values = x.values
    if is_blank(x) and values.ndim == 1:  # then its depth was a guess too
        return cast(RaggedTensor, blank_like(x, model.values, depth))
    item_shape = values.shape[1:] or model.values.shape[1:]
    values = values if x.dtype == model.dtype else model.values[:0]
    return trusted_tensor(values.reshape(0, *item_shape), x.lod)


def _joined_levels(lods: list[LoD], level: int) -> Levels:
    """The levels of the result, when the matching sequences at `level` are joined."""
    owners = [levels_of(lod)[level] for lod in lods]
    levels = [*levels_of(lods[0])[:level], summed_level(owners)]
    for below in range(level + 1, lods[0].depth):
        children = [levels_of(lod)[below] for lod in lods]
        levels.append(interleaved_level(owners, children))
        if below < lods[0].depth - 1:
            owners = list(map(Segments.counted_in, owners, children))
    return tuple(levels)


def _interleave(backend: Backend, owners: list[Segments], *arrays: Array) -> Array:
    """The first sequence of each array, then the second of each, and so on."""
    joined, like = summed_level(owners), arrays[0]
    if len(arrays) > _MOST_WRITES:
        return _gathered(backend, arrays, owners)
    out = backend.empty((joined.total, *item_shape_of(like)), like)
    starts = backend.offsets(joined, like)[:-1]
    for index, array in enumerate(arrays):
        if index:
            starts = starts + backend.lengths(owners[index - 1], starts)
        out = backend.put_ranges(out, starts, array, owners[index])
    return out


def _gathered(backend: Backend, arrays: Sequence[Array], owners: list[Segments]) -> Array:
    """`_interleave` in one step, at the price of a second copy."""
    (appended,) = append_levels([(each,) for each in owners])
    starts, lengths = (
        numbers.reshape(len(owners), owners[0].count).T.ravel()
        for numbers in (appended.offsets[:-1], appended.lengths)
    )
    return backend.ranges_at(backend.concatenate(arrays), starts, level_from_lengths(lengths))
