"""A block of records that are the rows of an Arrow table or array."""

import json
from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._errors import RaggedError
from ragged._io.arrow.elements import elements_of
from ragged._io.arrow.layout import Layout, Stage
from ragged._io.arrow.library import RAW_KEY, TABLES, TUPLE_KEY, pa
from ragged._io.records.blocks import Block, Column, floats_among_integers, null_column
from ragged._io.records.faults import (
    Flaw,
    flaw_at,
    missing_reason,
    unlike_reason,
)
from ragged._io.records.fields import EACH, Choice, Field, Position, Route, name_of
from ragged._io.records.kinds import OBJECT, Kind
from ragged._io.records.schema import Findings

# A shuffled dataset has a chunk for each row, which Arrow joins faster than we can.
_MANY_CHUNKS = 64


class _Chunk:
    """One chunk of one column, taken apart: what is at each route, and the layout of each leaf."""

    def __init__(self, first_row: int) -> None:
        self.first_row = first_row
        self.stages: dict[Route, Stage] = {}
        self.leaves: dict[Route, Layout] = {}


class ArrowBlock(Block):
    """`skipped` names the columns that were left out before it got the data."""

    unit = "row"

    def __init__(
        self,
        data: Any,
        choice: Choice,
        file: str | None = None,
        first_row: int = 0,
        is_writable: bool = False,
        skipped: list[str] | None = None,
    ) -> None:
        self.file, self.records = file, range(first_row, first_row + len(data))
        self.is_writable, self.raw = is_writable, choice.raw
        self.data, self._choice, self._skipped = data, choice, list(skipped or ())
        # By the route to the column, which for an array outside a table is empty.
        self._chunks: dict[Route, list[_Chunk]] = {}
        if isinstance(data, TABLES):
            self._chunks[()] = [table := _Chunk(0)]
            table.stages[()] = Stage(OBJECT, (), len(data), None, [])
            for index, route, field in self._chosen(data.schema, ()):
                self._add_column(data.column(index), field, route)
        else:
            self._add_column(data, pa.field("", data.type), ())

    def _chosen(self, fields: Any, parent: Route) -> Iterator[tuple[int, Route, Any]]:
        """Those of a schema's or a struct's fields that are wanted."""
        is_tuple = parent and all(
            field.name == str(index) and TUPLE_KEY in (field.metadata or ())
            for index, field in enumerate(fields)
        )
        for index, field in enumerate(fields):
            route = (*parent, Position(index, len(fields)) if is_tuple else field.name)
            if not self._choice.may_want(route):
                self._skipped.append(name_of(route))
            elif (count := len(fields.get_all_field_indices(field.name))) > 1:
                raise RaggedError(f"{count} columns are called {name_of(route)!r}")
            else:
                yield index, route, field

    def _add_column(self, column: Any, field: Any, route: Route) -> None:
        chunks, row = self._chunks.setdefault(route, []), 0
        for array in _chunks_of(column):
            chunks.append(_Chunk(row))
            self._add_layout(Layout(*self._if_raw(array, field, route), route, row), chunks[-1])
            row += len(array)

    def _add_layout(self, layout: Layout, chunk: _Chunk) -> None:
        chunk.stages |= layout.stages
        if layout.item_type is not OBJECT:
            chunk.leaves[layout.route] = layout
            return
        members = layout.items.flatten()  # which gives each the nulls of the struct
        for index, route, field in self._chosen(layout.items.type, layout.route):
            member = self._if_raw(members[index], field, route)
            self._add_layout(Layout(*member, route, layout.first_row, layout), chunk)

    def _if_raw(self, array: Any, field: Any, route: Route) -> tuple[Any, Any]:
        """The array and its field, as JSON text if that was asked for and it is not so already."""
        innermost = field
        while hasattr(innermost.type, "value_field"):
            innermost = innermost.type.value_field
        if RAW_KEY in (innermost.metadata or ()):
            self.raw |= {name_of(route)}
        elif self._choice.raw and name_of(route) in self._choice.raw:
            try:
                array.validate(full=True)
                texts = [json.dumps(value, ensure_ascii=False) for value in array.to_pylist()]
            except (TypeError, ValueError, OverflowError) as error:
                raise RaggedError(f"{name_of(route)} cannot be read as JSON: {error}") from None
            return pa.array(texts, pa.large_string()), pa.field(field.name, pa.large_string())
        return array, field

    @property
    def has_names(self) -> bool:
        """False for an array with no structs, which is a single field."""
        return any(stage.holds is OBJECT for stage in self._chunks[()][0].stages.values())

    def outline(self) -> Hashable | None:
        """What a survey of this block alone depends on: the type and level names at each route.

        It is None if there are nulls or several chunks, since then the values may count as well.
        """
        found: list[Hashable] = [self.file, self.raw]
        for chunk, *others in self._chunks.values():
            for route, stage in chunk.stages.items():
                if others or stage.is_null is not None:
                    return None
                found.append((route, stage.holds))
            for layout in chunk.leaves.values():
                found.append(layout.names)
        return tuple(found)

    def has_key(self, key: str) -> bool:
        return (key,) in self._chunks

    def add_to(self, root: Findings) -> None:
        found: dict[Route, Findings] = {(): root}
        for chunk in chain(*self._chunks.values()):
            for route, stage in chunk.stages.items():
                if route not in found:
                    parent, step = found[route[:-1]], route[-1]
                    found[route] = parent.elements() if step is EACH else parent.member(step)
                found[route].vote(stage.holds, stage.value_count, self.file)
                if route in chunk.leaves and not any(found[route].level_names):
                    found[route].level_names = chunk.leaves[route].names

    def skipped(self) -> list[str]:
        return self._skipped

    def columns(self, field: Field) -> list[Column]:
        chunks = self._chunks.get(field.route[:1]) or self._chunks[()]
        return [self._column(chunk, field) for chunk in chunks]

    def _column(self, chunk: _Chunk, field: Field) -> Column:
        route = field.route
        while route not in chunk.stages:
            route = route[:-1]
        stage = chunk.stages[route]
        if route == field.route and stage.holds.group == field.items.group:
            if field.items.dtype.kind in "iu" and is_float(stage.holds.dtype):
                floats = elements_of(chunk.leaves[route], stage.holds.dtype)
                misfits = floats_among_integers(
                    field, stage.levels, floats, self.file, chunk.first_row
                )
                return null_column(field, stage.levels, stage.count, [*stage.flaws, *misfits])
            if route in chunk.leaves and field.items.family != "nothing":
                read = partial(elements_of, chunk.leaves[route], field.items.dtype)
                return Column(stage.levels, stage.flaws, read)
            return null_column(field, stage.levels, stage.count, stage.flaws)
        flaws = list(stage.flaws)
        if stage.value_count:
            flaws.append(self._unlike_other_shards(stage, route, field, chunk.first_row))
        return null_column(field, stage.levels, stage.count, flaws)

    def _unlike_other_shards(self, stage: Stage, route: Route, field: Field, row: int) -> Flaw:
        """For the values at `route`, from where this block cannot follow the field's."""
        indices = (
            np.arange(stage.count) if stage.is_null is None else np.flatnonzero(~stage.is_null)
        )
        further = field.route[: len(route) + 1]
        if stage.holds is OBJECT and further != route and isinstance(further[-1], str):
            reason = missing_reason(field.witness(len(further)), self.file)
            return flaw_at(name_of(further), Kind.MISSING, stage.levels, indices, reason, row)
        reason = unlike_reason(stage.holds.noun, field.witness(len(route)), self.file)
        return flaw_at(name_of(route), stage.holds, stage.levels, indices, reason, row)


def _chunks_of(column: Any) -> list[Any]:
    if isinstance(column, pa.Array):
        return [column]
    chunks = column.chunks
    if len(chunks) > _MANY_CHUNKS and _have_one_type(chunks):
        with suppress(pa.ArrowException):  # too large to join, or damaged, as Layout will say
            column.validate(full=True)
            return [pa.concat_arrays(chunks)]
    return [chunk for chunk in chunks if len(chunk)] or [pa.nulls(0, column.type)]


def _have_one_type(chunks: list[Any]) -> bool:
    """Their metadata may name different dtypes, of which a join would keep only the first."""
    first = chunks[0].type
    return all(chunk.type.equals(first, check_metadata=True) for chunk in chunks)
