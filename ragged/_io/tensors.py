"""Blocks of records whose fields are tensors and plain arrays already."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._convert.casting import cast
from ragged._convert.no_items import is_undecided
from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column, Elements, floats_among_integers, null_column
from ragged._io.records.container import Records, shape_in
from ragged._io.records.faults import flaw_at, unlike_reason
from ragged._io.records.fields import EACH, Choice, Field, Route
from ragged._io.records.kinds import LIST, NOTHING, OBJECT, STRING, ValueType, family_of
from ragged._io.records.schema import Findings
from ragged._io.records.shape import is_raw
from ragged._lod import levels_of
from ragged._tensor.base import lod_of, parts_of
from ragged._types import HostArray

ROWS_PER_BLOCK = 4096


def blocks_of(
    records: Records, file: str | None, columns: list[str] | None, whole: bool = False
) -> Iterator[Block]:
    """There is at least one."""
    size = max(records.num_rows, 1) if whole else ROWS_PER_BLOCK
    for start in range(0, max(records.num_rows, 1), size):
        rows = records if whole else records.select(slice(start, start + size))
        yield TensorBlock(rows, Choice(columns), file, start)


class TensorBlock(Block):
    """Tensors and plain arrays, which have no gaps, and one type and depth each."""

    unit, is_writable = "row", False

    def __init__(self, records: Records, choice: Choice, file: str | None, first_row: int) -> None:
        self.file, self.records = file, range(first_row, first_row + records.num_rows)
        self.raw = frozenset(name for name, x in records.items() if is_raw(x))
        self._fields, self._routes, self._skipped = records, dict[str, Route](), list[str]()
        for name, x in records.items():
            keys = shape_in(records).route_to(name)
            if (more := lod_of(x).depth - keys.count(EACH)) < 0:
                keys, more = (name,), lod_of(x).depth
            if choice.may_want(route := (*keys, *[EACH] * more)):
                self._routes[name] = route
            else:
                self._skipped.append(name)

    def has_key(self, key: str) -> bool:
        return any(route[0] == key for route in self._routes.values())

    def skipped(self) -> list[str]:
        return self._skipped

    def add_to(self, root: Findings) -> None:
        count = len(self.records)
        root.vote(OBJECT, count, self.file)
        for name, route in self._routes.items():
            (values, lod), findings = parts_of(self._fields[name]), root
            for steps, step in enumerate(route):
                if steps:
                    findings.vote(LIST if step is EACH else OBJECT, count, self.file)
                findings = findings.elements() if step is EACH else findings.member(step)
            findings.vote(_type_of(values), count, self.file)
            findings.level_names = lod.names

    def columns(self, field: Field) -> list[Column]:
        count = len(self.records)
        if self._routes.get(field.name) != field.route:  # it is another shard's
            reason = "the field is missing, or has another depth than in the other shards"
            flaws = [flaw_at(field.name, "unlike", (), np.arange(count), reason)] if count else []
            return [null_column(field, (), count, flaws)]
        values, lod = parts_of(self._fields[field.name])
        levels, own, elements = levels_of(lod), _type_of(values), Elements(values.reshape(-1))
        if not len(values):
            flaws = []
        elif own.group != field.items.group:
            reason = unlike_reason(own.noun, field.witnesses[-1], self.file)
            flaws = [flaw_at(field.name, own, levels, np.arange(len(values)), reason)]
        elif field.items.dtype.kind in "iu" and is_float(own.dtype):
            flaws = list(floats_among_integers(field, levels, elements, self.file))
        else:
            return [Column(levels, [], partial(_elements, values, field))]
        return [null_column(field, levels, len(values), flaws)]


def holds_only(objects: HostArray, kind: type) -> bool:
    return all(isinstance(each, kind) for each in objects.flat)


def _type_of(values: HostArray) -> ValueType:
    dtype, shape = values.dtype, values.shape[1:]
    if is_undecided(values):
        return NOTHING._replace(shape=shape)
    if dtype.kind in "TU" or (dtype.kind == "O" and holds_only(values, str)):
        return STRING._replace(shape=shape)
    if dtype.kind == "O" and not holds_only(values, bytes):
        raise RaggedError("a tensor of objects must hold strings or bytes; give others as lists")
    return ValueType(family_of(dtype), dtype.name, dtype, shape)


def _elements(values: HostArray, field: Field) -> Elements:
    if field.items.family == "string":
        return Elements(values.reshape(-1).astype(STRING.dtype, copy=False))
    return Elements(cast(values.reshape(-1), field.items.dtype, lambda i: f"{field.name} item {i}"))
