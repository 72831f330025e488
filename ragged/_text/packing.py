"""Packs sequences into rows of one length, with little padding."""

import re
from collections.abc import Mapping
from math import prod
from typing import Any, Literal

import numpy as np

from ragged import _core
from ragged._arguments import as_integer
from ragged._backend import CPU, Backend, backend_of
from ragged._backend.dtypes import INT32_MAX, is_number
from ragged._convert.fills import fill_row
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._lod import innermost, named_after, trusted_lod
from ragged._lod.alignment import check_longest, check_same_structure
from ragged._lod.segments import Segments, level_from_lengths, range_indices
from ragged._ops.operands import TensorLike, as_tensor, as_tensors, one_level
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._text.edges import truncate
from ragged._types import Array, Integers

_LABELS = re.compile(r"(.+_)?label(s|_ids)?")
_NO_LOSS = -100


class Packed:
    """What `pack` returns. A segment is a sequence, a part of a split one, or a row's padding.

    `fields` holds an array of shape `(rows, length, ...)` for each field. `position_ids` restarts
    in each segment, and `sequence_ids` gives each item's original sequence, or -1 in padding.
    `cu_seqlens` (int32) and `max_seqlen` describe the segments for variable-length attention.

    >>> rg.pack({"ids": [[1], [2, 3, 4], [5, 6]]}, 4)
    <Packed: 3 sequences in 2 rows of 4, fields ['ids']>
    """

    def __init__(
        self,
        backend: Backend,
        fields: dict[str, RaggedTensor],
        fills: dict[str, Array],
        length: int,
    ) -> None:
        first = next(iter(fields.values()))
        self._lod = named_after(first.lod, *(x.lod for x in fields.values()))
        parts, owners = _cut_to_fit(self._lod.lengths(), length)
        self._parts = trusted_lod((parts,), (None,))
        order = np.argsort(-parts.lengths, kind="stable")
        self._starts, rows = _core.best_fit(parts, order, length)
        self._shape = rows, length
        if rows * length > INT32_MAX:
            raise RaggedError(f"{rows} rows of {length} are too many for int32 offsets; pack fewer")

        self.fields = {
            name: self._place(backend, x.values, fills[name]) for name, x in fields.items()
        }
        ids = self._place(CPU, owners.repeat(parts.lengths), np.array([-1]))
        segments = _segments_of_rows(self._starts, parts, rows, length)
        positions = CPU.item_positions(segments, ids).reshape(self._shape)
        self.sequence_ids, self.position_ids, self.cu_seqlens = (
            backend.from_host(array, first.values)
            for array in (ids, positions, segments.offsets.astype(np.int32))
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
        backend = backend_of(dense)
        with backend.using(dense):
            flat = dense.reshape(prod(self._shape), *dense.shape[2:])
        values = backend.ranges_at(flat, self._starts, innermost(self._parts))
        return trusted_tensor(values, self._lod)

    def __repr__(self) -> str:
        sequences, rows = counted(len(self._lod), "sequence"), counted(self._shape[0], "row")
        return f"<Packed: {sequences} in {rows} of {self._shape[1]}, fields {list(self.fields)}>"

    def _place(self, backend: Backend, values: Array, fill: Array) -> Array:
        """The rows for one field."""
        starts = backend.from_host(self._starts, values)
        flat = backend.placed(fill, prod(self._shape), starts, values, innermost(self._parts))
        with backend.using(flat):
            return flat.reshape(*self._shape, *values.shape[1:])


def _cut_to_fit(lengths: Integers, length: int) -> tuple[Segments, Integers]:
    """The sequences as parts of at most `length`, and the sequence that each part is from."""
    counts = level_from_lengths(-(-lengths // length))
    owners = np.arange(len(lengths)).repeat(counts.lengths)
    done = range_indices(np.zeros_like(lengths), counts, length)
    return level_from_lengths(np.minimum(lengths[owners] - done, length)), owners


def _segments_of_rows(starts: Integers, parts: Segments, rows: int, length: int) -> Segments:
    """The flattened rows, cut at both ends of every part and of every row."""
    is_edge = np.zeros(rows * length + 1, bool)
    for edges in (starts, starts + parts.lengths, slice(None, None, length)):
        is_edge[edges] = True
    return Segments(np.flatnonzero(is_edge).astype(np.int64, copy=False))


def pack(
    fields: Mapping[str, TensorLike],
    length: int,
    *,
    fill: Any = None,
    too_long: Literal["error", "truncate", "split"] = "error",
) -> Packed:
    """Packs aligned tensors of depth 1 into rows of `length`, by best fit, longest first.

    `fill` is one value or a dict by field, and by default zero. A field of numbers called `labels`,
    `label`, `label_ids` or such as `ner_labels` is padded with -100, which losses ignore, unless
    the dict names it. The result has `.fields`, `.position_ids`, `.sequence_ids`, `.cu_seqlens`,
    `.max_seqlen` and `.unpack(dense)`. For a Hugging Face model, pass it to
    `ragged.transformers.model_inputs`, which keeps the segments apart.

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
    if length > INT32_MAX:
        raise RaggedError(f"length must fit in int32, and {length} does not")
    tensors = dict(zip(fields, as_tensors(dict(fields), combined=False), strict=True))
    backend = backend_of(*(x.values for x in tensors.values()))
    first_name, first = next(iter(tensors.items()))
    one_level(first, first_name)
    for name, x in tensors.items():
        check_same_structure(first.lod, x.lod, (first_name, name))
    given = _fill_by_field(backend, fill, tensors)
    tensors = {name: as_tensor(x, fills=[given.get(name)]) for name, x in tensors.items()}
    fills = _fills(backend, given, tensors)
    if too_long == "error":
        check_longest(first.lod, length, "length", "pass too_long='truncate' or 'split'")
    elif too_long == "truncate":
        tensors = {name: truncate(x, length) for name, x in tensors.items()}
    return Packed(backend, tensors, fills, length)


def _fill_by_field(backend: Backend, fill: Any, tensors: dict[str, RaggedTensor]) -> dict[str, Any]:
    dtypes = {name: backend.dtype_of(x.values) for name, x in tensors.items()}
    labels = [name for name in tensors if _LABELS.fullmatch(str(name)) and is_number(dtypes[name])]
    if not isinstance(fill, Mapping):
        # One value for several fields is a pad id, which must not become a label.
        fill = {name: fill for name in tensors if len(tensors) == 1 or name not in labels}
    if unknown := [name for name in fill if name not in tensors]:
        raise RaggedError(f"fill names {unknown}, but the fields are {list(tensors)}")
    unfilled = [name for name in labels if fill.get(name) is None]
    for name in unfilled:
        if dtypes[name].kind in "ub":
            raise RaggedError(
                f"{name} has dtype {dtypes[name]}, which cannot hold the {_NO_LOSS} that marks "
                "padding for a loss; convert it with astype('int64'), or name it in fill="
            )
    return {**fill, **dict.fromkeys(unfilled, _NO_LOSS)}


def _fills(
    backend: Backend, given: Mapping[str, object], tensors: dict[str, RaggedTensor]
) -> dict[str, Array]:
    fills = {}
    for name, x in tensors.items():
        dtype = backend.dtype_of(x.values)
        fills[name] = fill_row(backend, given.get(name), dtype, x.values, f"fill[{name!r}]")
    return fills
