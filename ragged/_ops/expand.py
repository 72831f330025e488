"""Expansion: from a row per sequence to a row per item."""

import warnings
from typing import Any

from ragged._backend import Backend, backend_of
from ragged._convert.fills import fill_row
from ragged._convert.no_items import decided_by
from ragged._core import surely_agree
from ragged._errors import AlignmentError, AlignmentWarning, RaggedError, counted, describe_level
from ragged._lod import LoD, in_items, level_index, levels_of, named_after
from ragged._lod.alignment import find_misalignment
from ragged._lod.checks import reads_offsets
from ragged._lod.segments import Segments, uniform
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_lod, as_operand
from ragged._tensor.plain_arrays import as_out, output_tensor
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Level


@compiles
def expand(
    x: TensorLike | Array,
    like: TensorLike | LoD,
    level: Level | None = None,
    *,
    rest: Any = None,
    strict: bool | None = None,
    out: RaggedTensor | Array | None = None,
) -> RaggedTensor:
    """Gives every item of `like` the row of `x` that belongs to its sequence.

    A plain `x` (an array or a flat list) has one row per sequence at `level`, by default 0:

    >>> rg.expand([1, 2, 3], [[4, 5], [6], [7, 8, 9]]).tolist()
    [[1, 1], [2], [3, 3, 3]]
    >>> like = [[[4, 5]], [[6]], [[7], [8, 9]]]
    >>> rg.expand([1, 2, 3], like).tolist()
    [[[1, 1]], [[2]], [[3], [3, 3]]]

    A ragged `x` of depth d has one item for each sequence at level d of `like`. If the two are
    equally deep, it has one for each item:

    >>> rg.expand([[1], [2], [3, 4]], like).tolist()
    [[[1, 1]], [[2]], [[3], [4, 4]]]

    If `x` has the right number of items but nests them differently, they are handed out in order,
    with an `AlignmentWarning`. `strict=True` raises `AlignmentError` instead, and `strict=False`
    is silent.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     warnings.simplefilter("always")
    ...     rg.expand([[1, 2], [3], [4]], like).tolist()
    [[[1, 1]], [[2]], [[3], [4, 4]]]
    >>> print(caught[0].message)
    like and x differ at sequence 0: 1 against 2 (2 of 3 sequences differ). ...

    The batch sizes must agree, and the level is never guessed from a count:

    >>> rg.expand([1, 2, 3, 4], like)
    Traceback (most recent call last):
    ragged.AlignmentError: x has 4 rows for 3 sequences at level 0; level=1 has 4
    >>> rg.expand([[1, 2], [3]], like)
    Traceback (most recent call last):
    ragged.AlignmentError: x and like differ in batch size: 2 sequences against 3

    With `rest`, only the first item of each sequence gets the row, and the others get `rest`:

    >>> rg.expand([1, 2, 3], [[4, 5], [6], [7, 8, 9]], rest=-100).tolist()
    [[1, -100], [2], [3, -100, -100]]
    """
    x = as_operand(x, "x", like)
    if isinstance(x, RaggedTensor):
        rows, lod = x.values, as_lod(like, depth=x.depth)
        segments = _segments_for_items(x.lod, lod, level, strict)
        lod = named_after(lod, lod, x.lod)
    else:
        rows, lod = x, as_lod(like)
        segments = _segments_for_rows(rows.shape[0], lod, level)

    backend = backend_of(rows, out)
    if out is None and rest is None:
        return trusted_tensor(backend.repeat(rows, segments), lod)
    rows = decided_by(rows, rest)
    if out is None:
        return trusted_tensor(backend.in_one_step(_first_and_rest, rows, segments, rest), lod)
    target = as_out(backend, out, lod, (segments.total, *rows.shape[1:]), backend.dtype_of(rows))
    if rest is None:
        backend.repeat_into(target, rows, segments)
    else:
        with backend.using(target):
            target[...] = _first_and_rest(backend, rows, segments, rest)
    result: RaggedTensor = output_tensor(target, lod, out)
    return result


def _segments_for_rows(count: int, like: LoD, level: Level | None) -> Segments:
    """The items of `like` that each of `count` plain rows goes to."""
    level = 0 if level is None else level_index(like, level)
    segments = in_items(like, level)
    if count == segments.count:
        return segments
    message = (
        f"x has {counted(count, 'row')} for {counted(segments.count, 'sequence')} "
        f"at {describe_level(level, like.names)}"
    )
    fitting = [other for other in range(like.depth) if like.count(other) == count]
    if fitting:
        message += f"; level={fitting[0]} has {count}"
    raise AlignmentError(message, level, (), segments.count, count)


def _segments_for_items(x: LoD, like: LoD, level: Level | None, strict: bool | None) -> Segments:
    """The items of `like` that each item of `x` goes to."""
    if x.depth > like.depth:
        message = f"x has depth {x.depth} and cannot expand to like, of depth {like.depth}"
        raise AlignmentError(message, like.depth, (), like.depth, x.depth)
    if level is not None and level_index(like, level) != x.depth:
        raise RaggedError(
            f"level={level!r} contradicts x, whose depth is {x.depth}: "
            "leave level out, or pass x.values"
        )
    if not surely_agree(like, x):
        _check_split(x, like, strict)
    return in_items(like, x.depth) if x.depth < like.depth else uniform(x.num_items, 1)


@reads_offsets
def _check_split(x: LoD, like: LoD, strict: bool | None) -> None:
    if len(x) != len(like):
        sizes = f"{counted(len(x), 'sequence')} against {len(like)}"
        raise AlignmentError(f"x and like differ in batch size: {sizes}", 0, (), len(like), len(x))
    misalignment = find_misalignment(like, x, ("like", "x"))
    if misalignment is None:
        return
    if strict or x.num_items != levels_of(like)[x.depth - 1].total:
        raise misalignment
    if strict is None:
        advice = "Items cross into other sequences; pass strict=False if they are meant to."
        warnings.warn(f"{misalignment}. {advice}", AlignmentWarning, stacklevel=5)


def _first_and_rest(backend: Backend, rows: Array, segments: Segments, rest: Any) -> Array:
    fill = fill_row(backend, rest, backend.dtype_of(rows), rows, "rest")
    offsets, total = backend.offsets(segments, rows), segments.total
    each = uniform(rows.shape[0], 1)
    if not segments.has_empty:
        return backend.placed(fill, total, offsets[:-1], rows, each)
    # The rows of empty sequences go to a spare place at the end.
    starts = backend.xp.where(offsets[1:] > offsets[:-1], offsets[:-1], total)
    return backend.placed(fill, total + 1, starts, rows, each)[:total]
