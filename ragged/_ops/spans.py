"""Cuts each innermost sequence into spans, parts or n-grams."""

from typing import Any

from ragged._arguments import as_integer, as_size
from ragged._backend import Backend, backend_of, to_host
from ragged._core import level_of_spans, levels_of_parts, sliced_level
from ragged._errors import OutOfRangeError
from ragged._lod import (
    LoD,
    describe_at,
    innermost,
    levels_of,
    named_after,
    trusted_lod,
    with_innermost,
)
from ragged._lod.alignment import check_levels, check_same_depth, check_same_structure
from ragged._lod.parsing import check_depth
from ragged._lod.segments import Segments, path_of
from ragged._ops.operands import TensorLike, as_tensor, as_tensor_like
from ragged._tensor.base import parts_of
from ragged._tensor.sizes import host_integers
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Integers


def spans(x: TensorLike, starts: TensorLike, stops: TensorLike) -> RaggedTensor:
    """Any number of slices `[start:stop]` of each innermost sequence, as a new innermost level.

    `starts` and `stops` have a list of positions for each sequence. Spans may overlap, and come in
    any order. One that stops before it starts, or reaches outside its sequence, is refused.

    >>> x = rg.tensor([[1, 2, 3, 4], [5]])
    >>> rg.spans(x, [[0, 1], []], [[2, 4], []]).tolist()
    [[[1, 2], [2, 3, 4]], []]
    >>> rg.mean(rg.spans(x, [[0, 1], []], [[2, 4], []])).tolist()
    [[1.5, 3.0], []]
    """
    values, lod = parts_of(as_tensor(x))
    check_depth(lod.depth + 1)
    firsts, level, listed = locate_spans(lod, "x", starts, stops)
    values = backend_of(values).ranges_at(values, firsts, level)
    return trusted_tensor(values, trusted_lod((*levels_of(listed), level), (*listed.names, None)))


def locate_spans(lod: LoD, name: str, starts: Any, stops: Any) -> tuple[Integers, Segments, LoD]:
    """Each span's first item among all those of `lod`, their lengths, and the LoD of the bounds."""
    starts, listed = parts_of(as_tensor_like(starts, "starts", lod))
    stops, their_lod = parts_of(as_tensor_like(stops, "stops", lod))
    check_same_depth(lod.depth, listed.depth, (name, "starts"))
    check_levels(lod, listed, (name, "starts"), lod.depth - 1)
    check_same_structure(listed, their_lod, ("starts", "stops"))
    starts, stops = host_integers(starts, "starts"), host_integers(stops, "stops")
    listed = named_after(listed, lod, listed, their_lod)
    found = level_of_spans(innermost(lod), innermost(listed), starts, stops)
    if isinstance(found, int):
        sequence, number = path_of(found, [innermost(listed)])
        fault = "goes backwards in" if starts[found] > stops[found] else "is out of range for"
        raise OutOfRangeError(
            f"span {number}, from {starts[found]} to "
            f"{stops[found]}, {fault} {describe_at(listed, lod.depth - 1, sequence)}, "
            f"which has length {lod.lengths()[sequence]}"
        )
    return *found, listed


def split(x: TensorLike, starts: TensorLike) -> RaggedTensor:
    """Cuts each innermost sequence into parts, which form a new level. The values are shared.

    `starts` has a bool for each item of `x`. A part begins wherever it is true, and at the first
    item of each sequence.

    >>> words = rg.tensor([["Hi", ".", "Bye", "now", "."], []])
    >>> rg.split(words, rg.shift(words == ".")).tolist()
    [[['Hi', '.'], ['Bye', 'now', '.']], []]
    """
    values, lod = parts_of(as_tensor(x))
    marks, their_lod = parts_of(as_tensor_like(starts, "starts", lod))
    check_depth(lod.depth + 1)
    check_same_structure(lod, their_lod, ("x", "starts"))
    marks = to_host(marks)
    if marks.ndim != 1 or (marks.dtype.kind != "b" and len(marks)):
        raise TypeError(
            f"starts must have a bool for each item, not {marks.dtype} with item shape "
            f"{marks.shape[1:]}; for positions, use spans"
        )
    added = levels_of_parts(innermost(lod), marks.astype(bool, copy=False))
    names = (*named_after(lod, lod, their_lod).names, None)
    return trusted_tensor(values, trusted_lod(levels_of(lod)[:-1] + added, names))


def ngrams(x: TensorLike, n: int) -> RaggedTensor:
    """Each run of `n` items within an innermost sequence, as one item with a leading axis of `n`.

    >>> pairs = rg.ngrams([[1, 2, 3], [4]], 2)
    >>> pairs.tolist(), pairs.shape
    ([[[1, 2], [2, 3]], []], (2, None, 2))
    """
    values, lod = parts_of(as_tensor(x))
    n = as_size(as_integer(n, "n", minimum=1), "n")
    starts, kept, _ = sliced_level(innermost(lod), slice(1 - n or None))
    grams = backend_of(values).in_one_step(_ngrams, values, starts, kept, n)
    return trusted_tensor(grams, with_innermost(lod, kept))


def _ngrams(backend: Backend, values: Array, starts: Integers, kept: Segments, n: int) -> Array:
    if not kept.total:  # then n may be far more than any sequence has
        return values[:0].reshape(0, n, *values.shape[1:])
    return backend.runs_at(values, n, starts, kept)
