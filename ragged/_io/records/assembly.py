"""Makes tensors and plain arrays of the fields of some blocks."""

from typing import Any

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.building import FieldBuilder
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps, advice


def readable(fields: list[Field], gaps: Gaps, are_all: bool) -> list[Field]:
    """The fields as they are to be read. Refuses those that no array could hold.

    `are_all` says that the records have no other fields, so `fill` may name only these.
    """
    if are_all:
        gaps.check_names(fields)
    for field in fields:
        _check_has_dtype(field)
    return list(map(gaps.settled, fields))


def assemble(block: Block, fields: list[Field], gaps: Gaps) -> dict[str, Any]:
    assembly = Assembly(fields, gaps)
    assembly.add(block, is_alone=True)
    return assembly.result()


class Assembly:
    """Takes what it needs from each block as it comes, so that the block need not be kept.

    `fields` are those that `readable` gives.
    """

    def __init__(self, fields: list[Field], gaps: Gaps) -> None:
        self._fields, self._gaps = fields, gaps
        self._builders = {f.name: FieldBuilder(f) for f in self._fields if f.has_values}
        self._count, self._is_writable = 0, True

    def add(self, block: Block, is_alone: bool = False) -> None:
        """Refuses the first record that has a fault, or a gap that the options do not settle."""
        found = [(field, block.columns(field)) for field in self._fields]
        self._refuse_any_fault(block, found)
        for field, columns in found:
            if field.has_values:
                self._builders[field.name].add(columns, 1 if is_alone else block.share)
        self._count += len(block.records)
        self._is_writable &= block.is_writable

    def _refuse_any_fault(self, block: Block, found: list[tuple[Field, list[Column]]]) -> None:
        flaws = [(flaw, "") for flaw in block.flaws]
        for field, columns in found:
            for column in columns:
                for flaw in self._gaps.unsettled(field, column.flaws):
                    flaws.append((flaw, f"; {advice(field, flaw)}" if flaw.is_gap else ""))
        if flaws:
            flaw, way_out = min(flaws, key=lambda each: (each[0].rows[0], each[0].is_gap))
            raise RaggedError(block.fault(flaw, flaw.rows[0]).describe() + way_out)

    def result(self) -> dict[str, Any]:
        # Each field's parts are let go as soon as they have been joined.
        return {
            name: self._builders.pop(name).result(self._count, self._gaps, self._is_writable)
            for name in list(self._builders)
        }


def _check_has_dtype(field: Field) -> None:
    if obstacle := field.items.obstacle:
        way = "name the other fields in columns=" if field.name else "convert it in Arrow first"
        error = RaggedError if field.items.family == "object" else TypeError
        raise error(f"{field.name or 'the array'} holds {obstacle}; {way}")
