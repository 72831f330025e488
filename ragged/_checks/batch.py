"""`Batch`: the records that a rule is given."""

from collections.abc import Iterator, Mapping

import numpy as np

from ragged._errors import MissingKeyError, RaggedError
from ragged._io.records.assembly import FieldBuilder
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, places_of
from ragged._io.records.fields import Field, Route, no_such_field
from ragged._io.records.gaps import Gaps
from ragged._tensor.base import values_of
from ragged._types import Array, HostArray


class Batch(Mapping[str, Array]):
    """The records of a block that have no flaw. A field is built only if a rule asks for it.

    An optional list that is null is empty here, and an optional item that is null is zero or "".
    The arrays are read-only, since every rule gets the same ones.
    """

    def __init__(
        self,
        block: Block,
        columns: dict[Route, Column],
        is_kept: HostArray,
        fields: dict[str, Field],
        gaps: Gaps,
    ) -> None:
        self.block, self.fields, self._is_kept, self._gaps = block, fields, is_kept, gaps
        self.rows = np.flatnonzero(is_kept)  # of the block
        self.num_rows = len(self.rows)
        self.asked: dict[str, Field] = {}  # since this was last cleared
        self._whole, self._columns = columns, dict[str, Column]()
        self._built: dict[str, Array] = {}

    def __getitem__(self, name: str) -> Array:
        if name not in self.fields:
            raise MissingKeyError(str(no_such_field(name, list(self.fields))))
        self.asked[name] = self.fields[name]
        if name not in self._built:
            self._built[name] = self._build(self.fields[name])
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self.fields

    def __iter__(self) -> Iterator[str]:
        return iter(self.fields)

    def __len__(self) -> int:
        return len(self.fields)

    def column(self, field: Field) -> Column:
        if field.name not in self._columns:
            self._columns[field.name] = self._whole[field.route].select(field, self._is_kept)
        return self._columns[field.name]

    def gaps_in(self, field: Field) -> list[Flaw]:
        """Its nulls and missing keys, less those that `nulls` and `fill` have given a value."""
        return self._gaps.unsettled(field, self.column(field).flaws)

    def nulls_at(self, field: Field, depth: int) -> HostArray:
        """Which of the children of the field's first `depth` levels are such gaps."""
        levels = self.column(field).levels
        count = levels[depth - 1].total if depth else self.num_rows
        return places_of(self.gaps_in(field), depth, count)

    def with_field(self, name: str, x: Array) -> "Batch":
        other = self.part(slice(None))
        other._built[name] = x  # noqa: SLF001
        return other

    def part(self, rows: slice) -> "Batch":
        is_kept = np.zeros_like(self._is_kept)
        is_kept[self.rows[rows]] = True
        return Batch(self.block, self._whole, is_kept, self.fields, self._gaps)

    def _build(self, field: Field) -> Array:
        if field.items.obstacle:
            raise RaggedError(f"{field.name} holds {field.items.obstacle}")
        gaps = self._gaps.or_zero(field)
        if field.items.family == "nothing" and self.column(field).read().is_null is not None:
            raise RaggedError(f"{field.name} has only nulls, so give it a type with fill or nulls")
        builder = FieldBuilder(field)
        builder.add([self.column(field)], 1)
        built = builder.result(self.num_rows, gaps, is_writable=False)
        values_of(built).flags.writeable = False
        return built
