"""Packs sequences into rows of one length, with little padding."""

import re
from collections.abc import Mapping
from functools import cached_property
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from ragged._arguments import as_integer
from ragged._backend import CPU, Backend, astype, backend_of, dtype_of
from ragged._backend.dtypes import INT32_MAX, INT64, UINT64, is_number
from ragged._convert.fills import fill_row
from ragged._core import levels_between
from ragged._errors import AlignmentError, OutOfRangeError, RaggedError, counted
from ragged._lod import LoD, innermost, named_after, trusted_lod, with_innermost
from ragged._lod.alignment import check_longest, check_same_structure
from ragged._lod.segments import Segments, level_from_lengths, uniform
from ragged._ops.operands import TensorLike, as_tensor, as_tensors, one_level
from ragged._tensor.base import values_of
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._text.edges import truncate
from ragged._text.plans import PLANNERS, Plan
from ragged._types import Array, HostArray, Integers

_LABELS = re.compile(r"(.+_)?label(s|_ids)?")
_NO_LOSS = -100


class _Rows(NamedTuple):
    """The parts, in the order that they lie in the rows."""

    parts: Segments
    sources: Integers  # where each starts among the values
    firsts: Integers  # for each row, the number of its first part


class Packed:
    """What `pack` returns. A segment is a sequence, a part of a split one, or a row's padding.

    It is a dataset of rows, for `DataLoader` and `Trainer`. `packed[i]` is a dict of the fields and
    `position_ids`, with narrower integers as int64. It shares its tensors, and builds a
    row or an attribute only when that is asked for.

    >>> packed = rg.pack({"ids": [[1], [2, 3, 4], [5, 6]]}, 4)
    >>> packed
    <Packed: 3 sequences in 2 rows of 4, fields ['ids']>
    >>> len(packed), packed[0]
    (2, {'ids': array([2, 3, 4, 1]), 'position_ids': array([0, 1, 2, 0])})
    """

    def __init__(
        self, tensors: dict[str, RaggedTensor], fills: dict[str, Array], lod: LoD, plan: Plan
    ) -> None:
        """`lod` is that of the tensors, less what is truncated."""
        self._tensors, self._fills, self._lod = tensors, fills, lod
        self._parts, self._starts = trusted_lod((plan.parts,), (None,)), plan.starts
        self._shape = plan.rows, plan.length
        values = [x.values for x in tensors.values()]
        if backend_of(*values).is_tracked(*values):
            self.fields  # noqa: B018, since autograd may be off by the time that they are asked for

    @cached_property
    def fields(self) -> dict[str, Array]:
        """An array of shape `(rows, length, ...)` for each field.

        >>> rg.pack({"ids": [[1], [2, 3]], "labels": [[1], [2, 3]]}, 4).fields
        {'ids': array([[2, 3, 1, 0]]), 'labels': array([[   2,    3,    1, -100]])}
        """
        fields = {}
        for name, x in self._tensors.items():
            is_cut, fill = x.lod.num_items > self._lod.num_items, self._fills[name]
            values = (truncate(x, self._shape[1]) if is_cut else x).values
            fields[name] = self._place(astype(values, dtype_of(fill)), fill)
        return fields

    @cached_property
    def position_ids(self) -> Array:
        """Each item's position, which restarts in each segment.

        >>> rg.pack({"ids": [[1], [2, 3]]}, 5).position_ids
        array([[0, 1, 0, 0, 1]])
        """
        positions = CPU.item_positions(self._segments(), self._starts)
        return self._beside_values(positions.reshape(self._shape))

    @cached_property
    def sequence_ids(self) -> Array:
        """Each item's original sequence, or -1 in padding.

        >>> rg.pack({"ids": [[1], [2, 3]]}, 5).sequence_ids
        array([[ 1,  1,  0, -1, -1]])
        """
        owners = np.arange(len(self._lod)).repeat(self._lod.lengths())
        return self._beside_values(self._place(owners, np.array([-1])))

    @cached_property
    def cu_seqlens(self) -> Array:
        """The offsets of the segments in the flattened rows, for variable-length attention.

        >>> rg.pack({"ids": [[1], [2, 3]]}, 5).cu_seqlens
        array([0, 2, 3, 5], dtype=int32)
        """
        if prod(self._shape) > INT32_MAX:
            rows, length = self._shape
            raise RaggedError(f"{rows} rows of {length} are too many for int32 offsets; pack fewer")
        return self._beside_values(self._segments().offsets.astype(np.int32))

    @cached_property
    def max_seqlen(self) -> int:
        """The length of the longest segment.

        >>> rg.pack({"ids": [[1], [2, 3]]}, 4).max_seqlen
        2
        """
        return self._segments().longest

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, index: int) -> dict[str, Array]:
        (count, length), row = self._shape, as_integer(index, "the index of a row")
        if not -count <= row < count:
            raise OutOfRangeError(f"row {row} is out of range for {counted(count, 'row')}")
        if "fields" in self.__dict__:  # which the user may have written to
            whole = {"position_ids": self.position_ids, **self.fields}
            return {
                name: _widened(whole[name][row], True) for name in (*self.fields, "position_ids")
            }
        parts, sources, firsts = self._rows
        start, stop = firsts.item(row % count), firsts.item(row % count + 1)
        (level,), _, _ = levels_between((parts,), start, stop)
        found, padding = {}, length - level.total
        for name, x in self._tensors.items():
            backend = backend_of(values := values_of(x))
            items = _widened(backend.ranges_at(values, sources[start:stop], level))
            if padding:
                fills = backend.repeat(_widened(self._fills[name]), uniform(1, padding))
                items = backend.concatenate([items, fills])
            found[name] = items
        level = Segments(np.append(level.offsets, length)) if padding else level
        found.setdefault(
            "position_ids", backend.from_host(CPU.item_positions(level, sources), values)
        )
        return found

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
        names = list(self.__dict__.get("fields") or self._tensors)
        return f"<Packed: {sequences} in {rows} of {self._shape[1]}, fields {names}>"

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in self.__dict__.items() if name != "_rows"}

    @cached_property
    def _rows(self) -> _Rows:
        parts, order = innermost(self._parts), np.argsort(self._starts)
        sources, given = parts.offsets[:-1], next(iter(self._tensors.values())).lod
        if given.num_items > parts.total:
            removed = given.offsets() - self._lod.offsets()
            sources = sources + removed[self._lod.offsets().searchsorted(sources, "right") - 1]
        firsts = self._starts[order].searchsorted(np.arange(len(self) + 1) * self._shape[1])
        return _Rows(level_from_lengths(parts.lengths[order]), sources[order], firsts)

    def _segments(self) -> Segments:
        """The flattened rows, cut at both ends of every part and of every row."""
        ends, rows = self._starts + self._parts.lengths(), np.arange(len(self) + 1) * self._shape[1]
        edges = np.sort(np.concatenate([self._starts, ends, rows]))
        return Segments(edges[np.diff(edges, prepend=-1) > 0])

    def _place(self, values: Array, fill: Array) -> Array:
        """The rows for one field."""
        backend = backend_of(values)
        starts = backend.from_host(self._starts, values)
        flat = backend.placed(fill, prod(self._shape), starts, values, innermost(self._parts))
        with backend.using(flat):
            return flat.reshape(*self._shape, *values.shape[1:])

    def _beside_values(self, array: HostArray) -> Array:
        like = next(iter(self._fills.values()))
        return backend_of(like).from_host(array, like)


def _widened(array: Array, copy: bool = False) -> Array:
    """Integers as int64, which is what torch's embeddings and losses take."""
    backend = backend_of(array)
    dtype = backend.dtype_of(array)
    return backend.astype(
        array, INT64 if dtype.kind in "iu" and dtype.itemsize < 8 else dtype, copy
    )


def pack(
    fields: Mapping[str, TensorLike],
    length: int,
    *,
    fill: Any = None,
    too_long: Literal["error", "truncate", "split"] = "error",
    how: Literal["best_fit", "concat"] = "best_fit",
    seed: int | None = None,
) -> Packed:
    """Packs aligned tensors of depth 1 into rows of `length`, by best fit, longest first.

    With `how="concat"` the sequences lie end to end, and are cut wherever a row ends, as for
    pre-training. A `seed` shuffles them, or for best fit the rows, the same way on every machine.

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
    >>> rg.pack({"ids": [[1], [2, 3, 4, 5], [6]]}, 3, how="concat").fields["ids"].tolist()
    [[1, 2, 3], [4, 5, 6]]
    """
    if not isinstance(fields, Mapping) or not fields:
        raise TypeError("fields must be a dict with at least one tensor, such as {'ids': ids}")
    if too_long not in ("error", "truncate", "split"):
        raise RaggedError(f"too_long must be 'error', 'truncate' or 'split', not {too_long!r}")
    if how not in PLANNERS:
        raise RaggedError(f"how must be 'best_fit' or 'concat', not {how!r}")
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
    lod = named_after(first.lod, *(x.lod for x in tensors.values()))
    if too_long == "error" and how == "best_fit":
        check_longest(lod, length, "length", "pass too_long='truncate' or 'split'")
    elif too_long == "truncate":
        lod = with_innermost(lod, level_from_lengths(np.minimum(lod.lengths(), length)))
    return Packed(tensors, fills, lod, PLANNERS[how](lod.lengths(), length, seed))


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
        if dtypes[name] in (bool, UINT64):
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
        is_no_loss = isinstance(fill := given.get(name), int) and fill == _NO_LOSS
        if is_no_loss and dtype.kind == "u" and dtype != UINT64 and _LABELS.fullmatch(str(name)):
            dtype = INT64  # a corpus of uint16 can be its own labels, with no copy of it
        fills[name] = fill_row(backend, fill, dtype, x.values, f"fill[{name!r}]")
    return fills
