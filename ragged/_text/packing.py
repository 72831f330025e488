"""Packs sequences into rows of one length, with little padding."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ragged import _core
from ragged._arguments import as_integer
from ragged._backend import backend_of, dtype_of
from ragged._convert.casting import fill_row
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import levels_of, named_after, trusted_lod
from ragged._lod.alignment import check_longest, check_same_structure
from ragged._lod.segments import level_from_lengths, range_indices, uniform
from ragged._ops.operands import TensorLike, as_tensor_to_fill, as_tensors, one_level
from ragged._tensor.indexing.selection import gather_ranges
from ragged._tensor.tensor import RaggedTensor, as_values, trusted_tensor
from ragged._text.edges import truncate
from ragged._types import Array

_INT32_MAX = 2**31 - 1


class Packed:
    """What `pack` returns. A segment is a sequence, a part of a split one, or a row's padding.

    `fields` holds an array of shape `(rows, length, ...)` for each field. `position_ids` restarts
    in each segment, and `sequence_ids` gives each item's original sequence, or -1 in padding.
    `cu_seqlens` (int32) and `max_seqlen` describe the segments for variable-length attention.
    """

    def __init__(
        self, fields: dict[str, RaggedTensor], fills: dict[str, Array], length: int
    ) -> None:
        first = next(iter(fields.values()))
        self._lod = named_after(first.lod, *(x.lod for x in fields.values()))
        lengths = self._lod.lengths()
        counts = level_from_lengths(-(-lengths // length))
        owners = np.arange(len(lengths)).repeat(counts.lengths)
        done = range_indices(np.zeros_like(lengths), counts, length)
        parts = level_from_lengths(np.minimum(lengths[owners] - done, length))
        self._parts = trusted_lod((parts,), (None,))
        order = np.argsort(-parts.lengths, kind="stable")
        self._starts, rows = _core.best_fit(parts, order, length)
        self._shape = rows, length
        if rows * length > _INT32_MAX:
            raise RaggedError(f"{rows} rows of {length} are too many for int32 offsets; pack fewer")

        self.fields = {name: self._place(x.values, fills[name]) for name, x in fields.items()}
        ids = self._place(owners.repeat(parts.lengths), np.array([-1]))
        is_edge = np.zeros(rows * length + 1, bool)
        for edges in (self._starts, self._starts + parts.lengths, slice(None, None, length)):
            is_edge[edges] = True
        segments = _core.Segments(np.flatnonzero(is_edge).astype(np.int64, copy=False))
        positions = _core.take_ranges(
            np.arange(segments.longest), np.zeros(segments.count, np.int64), segments
        )
        self.sequence_ids, self.position_ids, self.cu_seqlens = (
            backend_of(first.values).from_host(array, first.values)
            for array in (ids, positions.reshape(self._shape), segments.offsets.astype(np.int32))
        )
        self.max_seqlen = segments.longest

    def unpack(self, dense: Array) -> RaggedTensor:
        """From `(rows, length, ...)` back to the sequences, in order, with splits joined.

        >>> packed = rg.pack({"ids": [[1], [], [2, 3, 4]]}, 2, too_long="split")
        >>> packed.unpack(packed.fields["ids"] * 10).tolist()
        [[10], [], [20, 30, 40]]
        """
        dense = as_values(dense, "dense")
        if dense.shape[:2] != self._shape:
            raise AlignmentError(
                f"dense has shape {tuple(dense.shape)}, but the rows were packed to {self._shape}"
            )
        flat = dense.reshape(self._shape[0] * self._shape[1], *dense.shape[2:])
        return trusted_tensor(
            gather_ranges(flat, (), self._starts, levels_of(self._parts)[0])[0], self._lod
        )

    def _place(self, values: Array, fill: Array) -> Array:
        backend, size = backend_of(values), self._shape[0] * self._shape[1]
        flat = backend.repeat(fill, uniform(1, size))
        flat = backend.put_ranges(
            flat, backend.from_host(self._starts, values), values, levels_of(self._parts)[0]
        )
        return flat.reshape(*self._shape, *values.shape[1:])


def pack(
    fields: Mapping[str, TensorLike],
    length: int,
    *,
    fill: Any = None,
    too_long: Literal["error", "truncate", "split"] = "error",
) -> Packed:
    """Packs aligned tensors of depth 1 into rows of `length`, by best fit, longest first.

    `fill` is one value or a dict by field, and by default zero. The result has `.fields`,
    `.position_ids`, `.sequence_ids`, `.cu_seqlens`, `.max_seqlen` and `.unpack(dense)`.

    >>> packed = rg.pack({"ids": [[1], [2, 3, 4], [5, 6]]}, 4)
    >>> packed.fields["ids"].tolist(), packed.sequence_ids.tolist()
    ([[2, 3, 4, 1], [5, 6, 0, 0]], [[1, 1, 1, 0], [2, 2, -1, -1]])
    >>> packed.cu_seqlens.tolist()
    [0, 3, 4, 6, 8]
    """
    if not isinstance(fields, Mapping) or not fields:
        raise TypeError("fields must be a dict with at least one tensor, such as {'ids': ids}")
    if too_long not in ("error", "truncate", "split"):
        raise RaggedError(f"too_long must be 'error', 'truncate' or 'split', not {too_long!r}")
    length = as_integer(length, "length", minimum=1)
    if length > _INT32_MAX:
        raise RaggedError(f"length must fit in int32, and {length} does not")
    tensors = dict(zip(fields, as_tensors(dict(fields), combined=False), strict=True))
    backend_of(*(x.values for x in tensors.values()))
    first_name, first = next(iter(tensors.items()))
    one_level(first, first_name)
    for name, x in tensors.items():
        check_same_structure(first.lod, x.lod, (first_name, name))
    given = fill if isinstance(fill, Mapping) else dict.fromkeys(tensors, fill)
    tensors = {name: as_tensor_to_fill(x, given.get(name)) for name, x in tensors.items()}
    fills = _fills(given, tensors)
    if too_long == "error":
        check_longest(first.lod, length, "length", "pass too_long='truncate' or 'split'")
    elif too_long == "truncate":
        tensors = {name: truncate(x, length) for name, x in tensors.items()}
    return Packed(tensors, fills, length)


def _fills(given: Mapping[str, object], tensors: dict[str, RaggedTensor]) -> dict[str, Array]:
    if unknown := [name for name in given if name not in tensors]:
        raise RaggedError(f"fill names {unknown}, but the fields are {list(tensors)}")
    fills = {}
    for name, x in tensors.items():
        dtype, value = dtype_of(x.values), given.get(name)
        value = np.zeros((), dtype) if value is None else value
        fills[name] = fill_row(value, dtype, x.values, f"fill[{name!r}]")
    return fills
