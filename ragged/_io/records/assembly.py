"""Makes tensors and plain arrays of the fields of some blocks."""

from typing import Any

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.building import FieldBuilder
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps, advice
from ragged._io.records.survey import Survey


def fields_to_read(survey: Survey, gaps: Gaps) -> list[Field]:
    fields = survey.fields()
    if survey.columns is None:
        gaps.check_names(fields)
    for field in fields:
        if obstacle := field.items.obstacle:
            way = "name the other fields in columns=" if field.name else "convert it in Arrow first"
            error = RaggedError if field.items.family == "object" else TypeError
            raise error(f"{field.name or 'the array'} holds {obstacle}; {way}")
    return [gaps.settled(field) for field in fields]


def assemble(block: Block, fields: list[Field], gaps: Gaps) -> dict[str, Any]:
    assembly = Assembly(fields, gaps)
    assembly.add(block)
    return assembly.result()


class Assembly:
    """Takes what it needs from each block as it comes, so that the block need not be kept."""

    def __init__(self, fields: list[Field], gaps: Gaps) -> None:
        self._fields, self._gaps = fields, gaps
        self._builders = {f.name: FieldBuilder(f) for f in fields if f.has_values}
        self._count, self._is_writable = 0, True

    def add(self, block: Block, share: float = 1) -> None:
        """Refuses the first record that has a fault, or a gap that the options do not settle.

        `share` is how much of all the data there will have been, with this block.
        """
        with errors_naming(block.file):
            found = [(field, block.columns(field)) for field in self._fields]
            self._refuse_any_fault(block, found)
            for field, columns in found:
                if field.has_values and not field.items.obstacle:
                    self._builders[field.name].add(columns, share)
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
