"""Attention within sequences."""

from typing import Any

from ragged._arguments import MAX_SIZE, as_finite, as_integer, settled
from ragged._backend import Backend, backend_of, is_torch
from ragged._backend.dtypes import float_dtype, product_dtype
from ragged._backend.primitives import attending
from ragged._backend.primitives.attending import AttentionOptions
from ragged._errors import AlignmentError, BackendError, RaggedError, counted, describe_level
from ragged._lod import LoD, in_items, level_index, named_after
from ragged._lod.alignment import check_levels, check_same_structure
from ragged._lod.segments import Segments
from ragged._lod.traced import compiles
from ragged._ops.ancestors import read_parents, with_ancestors
from ragged._ops.operands import as_tensors
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Array, IntegersLike, Level


@compiles
def attention(
    q: RaggedTensor,
    k: RaggedTensor,
    v: RaggedTensor,
    level: Level = -1,
    *,
    causal: bool = False,
    window: tuple[int | None, int | None] | None = None,
    scale: float | None = None,
    dropout: float = 0.0,
    parents: IntegersLike | None = None,
) -> RaggedTensor:
    """Each item of `q` attends to the items of the matching sequence of `k` at `level`.

    Items have the shape `(heads, width)`, or `(width,)` for one head. `k` and `v` must have the
    same structure. They may have fewer heads than `q`, as in grouped-query attention: each of
    theirs then serves an equal run of consecutive heads of `q`. `v` may have another width. The
    result has the LoD and the heads of `q`, and the width of `v`.

    Queries and keys are aligned at the ends of their sequences: with m queries and n keys, query i
    is at position `i + n - m`. `causal` hides the keys after that position. `window=(left, right)`
    hides those more than `left` before it or `right` after it, where None is no limit. A query
    that sees no key gives zeros.

    `parents` has, for each sequence, the number of the one that it continues, or -1. A sequence
    then also sees the keys of its ancestors, as if they stood before its own. `prefix_tree` gives
    such sequences.

    `scale` defaults to `width ** -0.5`. `dropout` needs torch values, and follows torch's seed.

    >>> zeros = rg.from_lengths(np.zeros((4, 8)), [3, 1])  # so that all keys weigh the same
    >>> v = rg.tensor([[[1.0], [3.0], [8.0]], [[5.0]]], depth=1)
    >>> rg.attention(zeros, zeros, v).tolist()
    [[[4.0], [4.0], [4.0]], [[5.0]]]
    >>> rg.attention(zeros, zeros, v, causal=True, window=(1, None)).tolist()
    [[[1.0], [2.0], [5.5]], [[5.0]]]
    >>> rg.attention(zeros, zeros, v, causal=True, parents=[-1, 0]).tolist()
    [[[1.0], [2.0], [4.0]], [[4.25]]]
    """
    given = as_tensors({"q": q, "k": k, "v": v})
    arrays, (lod, key_lod, value_lod) = zip(*map(parts_of, given), strict=True)
    with_heads = [_with_heads(array, name) for array, name in zip(arrays, "qkv", strict=True)]
    _check_items(*with_heads)
    check_same_structure(key_lod, value_lod, ("k", "v"))
    of_queries, of_keys = _matching_levels(lod, named_after(key_lod, key_lod, value_lod), level)
    left, right = _reach(window, causal)
    width = settled(arrays[0].shape[-1])
    scale = max(width, 1) ** -0.5 if scale is None else as_finite(scale, "scale")

    backend, dropout = backend_of(*arrays), as_finite(dropout, "dropout")
    _check_dropout(dropout, arrays[0])
    queries, keys, values = _in_one_dtype(backend, with_heads)
    if parents is not None:
        seen, of_keys = with_ancestors(of_keys, read_parents(parents, lod, level_index(lod, level)))
        keys, values = backend.rows_at(keys, seen), backend.rows_at(values, seen)
    options = AttentionOptions(of_queries, of_keys, left, right, scale, dropout)
    result = attending.attend(backend, queries, keys, values, options)
    return trusted_tensor(result[:, 0] if arrays[0].ndim == 2 else result, lod)


def _with_heads(values: Array, name: str) -> Array:
    if values.ndim not in (2, 3):
        hint = "; tensor(lists, depth=1) makes items of inner lists" if values.ndim == 1 else ""
        raise RaggedError(
            f"the items of {name} must have the shape (heads, width) or (width,), "
            f"not {tuple(values.shape[1:])}{hint}"
        )
    return values if values.ndim == 3 else values[:, None]


def _check_items(q: Array, k: Array, v: Array) -> None:
    (heads, width), (key_heads, key_width), value_heads = q.shape[1:], k.shape[1:], v.shape[1]
    if key_heads != value_heads:
        message = f"k has {counted(key_heads, 'head')}, but v has {value_heads}"
        raise AlignmentError(message, expected=key_heads, actual=value_heads)
    if not 0 < key_heads <= heads or heads % key_heads:
        message = (
            f"q has {counted(heads, 'head')} and k has {key_heads}, but each head of k must serve "
            "the same number of those of q, and at least one"
        )
        raise AlignmentError(message, expected=heads, actual=key_heads)
    if width != key_width:
        message = f"the heads of q have width {width}, but those of k have width {key_width}"
        raise AlignmentError(message, expected=width, actual=key_width)


def _matching_levels(lod: LoD, key_lod: LoD, level: Level) -> tuple[Segments, Segments]:
    """The sequences of queries and of keys, counted in items."""
    ours, theirs = level_index(lod, level), _level_of_keys(lod, key_lod, level)
    queries, keys = in_items(lod, ours), in_items(key_lod, theirs)
    if ours == theirs:
        check_levels(lod, key_lod, ("q", "k"), ours)
    elif queries.count != keys.count:
        message = (
            f"q has {counted(queries.count, 'sequence')} at {describe_level(ours, lod.names)}, "
            f"but k has {keys.count} at {describe_level(theirs, key_lod.names)}"
        )
        raise AlignmentError(message, ours, (), queries.count, keys.count)
    return queries, keys


def _level_of_keys(lod: LoD, key_lod: LoD, level: Level) -> int:
    """Levels that have no names of their own go by those of the queries."""
    try:
        return level_index(named_after(key_lod, key_lod, lod), level)
    except RaggedError as error:
        raise AlignmentError(f"in k, {error}") from None


def _reach(window: Any, causal: bool) -> tuple[int, int]:
    """How many keys a query sees before its position, and how many after."""
    if window is not None and not (isinstance(window, LISTS) and len(window) == 2):
        raise TypeError(f"window must be a pair (left, right), not {window!r}")
    left, right = (
        MAX_SIZE if size is None else min(as_integer(size, f"window[{side}]", 0), MAX_SIZE)
        for side, size in enumerate(window or (None, None))
    )
    return left, 0 if causal else right


def _check_dropout(dropout: float, q: Array) -> None:
    if not 0 <= dropout <= 1:
        raise RaggedError(f"dropout must be from 0 to 1, not {dropout}")
    if dropout and not is_torch(q):
        raise BackendError("dropout needs torch values; move q, k and v with .to('torch')")


def _in_one_dtype(backend: Backend, arrays: list[Array]) -> list[Array]:
    q, k, v = map(backend.dtype_of, arrays)
    dtype = backend.matmul_dtype(float_dtype(product_dtype(product_dtype(q, k), v)), arrays[0])
    return [backend.astype(array, dtype) for array in arrays]
