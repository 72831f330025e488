"""The operations that only move items or change the LoD."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from ragged._arguments import as_integer, as_size
from ragged._backend import astype, backend_of, dtype_of, is_array, to_host, using
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._lod import LoD, describe_at, with_innermost
from ragged._lod.segments import level_from_lengths
from ragged._ops.combine import concat
from ragged._ops.expand import expand
from ragged._ops.operands import TensorLike, as_lod, as_operand, as_tensor, one_level
from ragged._ops.order import reverse
from ragged._ops.pad import pad, unpad
from ragged._tensor.construct import from_lengths, from_offsets
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, IntegersLike
from ragged.paddle._inputs import column, one_per_sequence, rows_of


def sequence_expand(
    x: TensorLike | Array, y: TensorLike, ref_level: int = -1, name: str | None = None
) -> Any:
    """Repeats each sequence of `x`, or each row of a plain `x`, by a length of `y` at `ref_level`.

    Every copy is a sequence of its own, so this is not `ragged.expand`.

    >>> rg.paddle.sequence_expand([[1, 2], [3]], [[0, 0], [0]]).tolist()
    [[1, 2], [1, 2], [3]]
    """
    x, counts = as_operand(x, like=y), as_lod(y, "y").lengths(ref_level)
    if len(x) != len(counts):
        raise AlignmentError(
            f"x has a batch of {len(x)}, but y has {counted(len(counts), 'sequence')} "
            f"at ref_level={ref_level}",
            expected=len(counts),
            actual=len(x),
        )
    if isinstance(x, RaggedTensor):
        return x[np.arange(len(x)).repeat(counts)]
    return expand(x, LoD.from_lengths(counts)).values


def sequence_expand_as(
    x: TensorLike | Array, y: TensorLike, name: str | None = None
) -> RaggedTensor:
    """Repeats row i of `x` over sequence i of `y`, whose LoD the result takes.

    >>> rg.paddle.sequence_expand_as([1, 2, 3], [[0, 0], [], [0]]).tolist()
    [[1, 1], [], [3]]
    """
    return expand(rows_of(as_operand(x, like=y), "x"), one_level(y, "y"))


def sequence_concat(input: Iterable[TensorLike], name: str | None = None) -> RaggedTensor:
    """Joins sequence i of each tensor, in order.

    >>> rg.paddle.sequence_concat([[[1], [2]], [[3, 4], []]]).tolist()
    [[1, 3, 4], [2]]
    """
    return concat(input, level=0)


def sequence_slice(
    input: TensorLike, offset: Array, length: Array, name: str | None = None
) -> RaggedTensor:
    """Keeps `length[i]` items of sequence i, from `offset[i]` on. Nothing is clamped.

    >>> rg.paddle.sequence_slice([[1, 2, 3], [4, 5]], [[1], [0]], [[2], [1]]).tolist()
    [[2, 3], [4]]
    """
    x = one_level(input, "input")
    skips = one_per_sequence(offset, "offset", len(x))
    sizes = one_per_sequence(length, "length", len(x))
    room = x.lod.lengths()
    wrong = np.flatnonzero((skips < 0) | (sizes < 0) | (skips > room) | (sizes > room - skips))
    if len(wrong):
        i = wrong[0]
        raise RaggedError(
            f"offset {skips[i]} and length {sizes[i]} do not fit {describe_at(x.lod, 0, i)}, "
            f"which has length {room[i]}"
        )
    kept = level_from_lengths(sizes)
    starts = x.lod.offsets()[:-1] + skips.astype(np.int64)
    values = backend_of(x.values).ranges_at(x.values, starts, kept)
    return RaggedTensor(values, with_innermost(x.lod, kept))


def sequence_pad(
    x: TensorLike, pad_value: Any, maxlen: int | None = None, name: str | None = None
) -> tuple[Array, Array]:
    """Pads at the end, to `maxlen` or the longest sequence. Returns the values and the lengths.

    >>> values, lengths = rg.paddle.sequence_pad([[1, 2], [3]], np.array([0]))
    >>> values.tolist(), lengths.tolist()
    ([[1, 2], [3, 0]], [2, 1])
    """
    x = one_level(x, "x")
    if is_array(pad_value) and prod(pad_value.shape) == 1:
        pad_value = pad_value.reshape(())
    values, _ = pad(x, pad_value, length=None if maxlen == -1 else maxlen)
    return values, backend_of(values).from_host(x.lod.lengths().copy(), values)


def sequence_unpad(x: Array, length: Array, name: str | None = None) -> RaggedTensor:
    """Keeps the first `length[i]` steps of `x[i]`.

    As in Paddle, an `x` with just two axes gives items of shape `(1,)`.

    >>> rg.paddle.sequence_unpad([[1, 2], [3, 0]], [2, 1]).tolist()
    [[[1], [2]], [[3]]]
    """
    dense = as_values(x, "x")
    lengths = one_per_sequence(length, "length", len(dense))
    return unpad(dense[..., None] if dense.ndim == 2 else dense, lengths=lengths)


def sequence_reshape(input: TensorLike, new_dim: int) -> RaggedTensor:
    """The same elements as rows of width `new_dim`. Each sequence must divide into whole rows.

    >>> rg.paddle.sequence_reshape([[1, 2, 3, 4], [5, 6]], 2).tolist()
    [[[1, 2], [3, 4]], [[5, 6]]]
    """
    x = one_level(input, "input")
    new_dim = as_size(as_integer(new_dim, "new_dim", minimum=1), "new_dim")
    elements = x.lod.lengths() * prod(x.values.shape[1:])
    lengths, left_over = np.divmod(elements, new_dim)
    if left_over.any():
        i = np.flatnonzero(left_over)[0]
        raise RaggedError(
            f"{describe_at(x.lod, 0, i)} has {counted(elements[i], 'element')}, "
            f"which do not make whole rows of new_dim={new_dim}"
        )
    with using(x.values):
        rows = x.values.reshape(int(lengths.sum()), new_dim)
    return from_lengths(rows, lengths, names=x.lod.names)


def sequence_mask(
    x: Array, maxlen: int | None = None, dtype: Any = "int64", name: str | None = None
) -> Array:
    """For lengths `x` of any shape, `out[..., j] = j < x[...]`, up to `maxlen` or the longest.

    >>> rg.paddle.sequence_mask([2, 0, 1]).tolist()
    [[1, 1], [0, 0], [1, 0]]
    """
    lengths = x if is_array(x) else as_values(x, "x")
    if prod(lengths.shape) and dtype_of(lengths).kind not in "iu":
        raise TypeError(f"x must hold integer lengths, not {lengths.dtype}")
    if maxlen is None or as_integer(maxlen, "maxlen") < 0:
        maxlen = int(to_host(lengths).max(initial=0))
    steps = backend_of(lengths).arange(as_size(maxlen, "maxlen"), lengths)
    with using(steps):
        return astype(steps < lengths[..., None], dtype)


def sequence_reverse(x: TensorLike, name: str | None = None) -> RaggedTensor:
    """Reverses the items of each innermost sequence.

    >>> rg.paddle.sequence_reverse([[1, 2], [3]]).tolist()
    [[2, 1], [3]]
    """
    return reverse(x)


def sequence_erase(
    input: TensorLike, tokens: IntegersLike, name: str | None = None
) -> RaggedTensor:
    """Drops every item that is among `tokens`. Sequences that become empty stay.

    >>> rg.paddle.sequence_erase([[1, 2, 1], [1]], [1]).tolist()
    [[2], []]
    """
    x = as_tensor(input, "input")
    ids, backend = column(x.values, "input", integers=True), backend_of(x.values)
    erased = column(to_host(as_values(tokens, "tokens")), "tokens", integers=True)
    operands = [ids[:, None], backend.from_host(erased, ids)]
    is_kept = backend.elementwise(np.isin, operands, (), {"invert": True})
    return x[x.with_values(is_kept[:, 0])]


def lod_reset(
    x: TensorLike | Array,
    y: TensorLike | Array | None = None,
    target_lod: IntegersLike | None = None,
) -> RaggedTensor:
    """The values of `x` under the LoD of `y`, or else under the offsets in `y` or `target_lod`.

    >>> rg.paddle.lod_reset([[1], [2, 3]], target_lod=[0, 2, 3]).tolist()
    [[1, 2], [3]]
    """
    values = rows_of(x, "x")
    if y is None:
        if target_lod is None:
            raise TypeError("give y or target_lod")
        return from_offsets(values, target_lod)
    y = as_operand(y, "y")
    if isinstance(y, RaggedTensor):
        return RaggedTensor(values, y.lod)
    return from_offsets(values, column(y, "y"))
