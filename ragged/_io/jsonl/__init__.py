"""JSON Lines files: a record to a line."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from ragged._backend.cpu import CPU
from ragged._errors import RaggedError
from ragged._io.jsonl.scanning import Part, scan
from ragged._io.jsonl.schema import Field, Misfit, Record, Schema, is_blank
from ragged._io.jsonl.text import blocks_of
from ragged._io.jsonl.writing import save as save
from ragged._io.records import Chunk, Fault, Nulls, Outline, joined_strings, no_such_field
from ragged._lod import trusted_lod
from ragged._lod.segments import append_levels, uniform
from ragged._tensor.tensor import trusted_tensor
from ragged._types import FilePath

UNIT = "line"


def load(path: FilePath, columns: list[str] | None, nulls: Nulls) -> dict[str, Any]:
    schema = Schema(columns, nulls == "empty", objects_fit=False)
    blocks = []
    with closing(blocks_of(path)) as texts:
        for block in scan(texts, schema, first_fault_only=True):
            if block.faults:
                raise RaggedError(block.faults[0].refusal(UNIT))
            if len(block.lines):
                blocks.append(block.parts)
    return {
        name: _joined([parts.pop(name) for parts in blocks], field)
        for name, field in schema.fields.items()
    }


def chunks(
    path: FilePath, columns: list[str] | None, progress: Callable[[float], None]
) -> Iterator[Chunk]:
    schema = Schema(columns, nulls_are_empty=False, objects_fit=True)
    for lines, parts, faults in scan(blocks_of(path, progress), schema, first_fault_only=False):
        fields = {
            name: Outline(part.levels, (None,) * len(part.levels), schema.fields[name].type_name)
            for name, part in parts.items()
        }
        yield Chunk(lines, fields, faults)
    if schema.never_seen and schema.first_line:
        raise no_such_field(schema.never_seen[0], schema.first_names)


def raw_records(
    path: FilePath, columns: list[str], progress: Callable[[float], None]
) -> Iterator[tuple[int, list[Any]] | Fault]:
    never_seen, first = columns, None
    lines = (line for block in blocks_of(path, progress) for line in block.splitlines())
    for number, line in enumerate(lines, 1):
        if is_blank(line):
            continue
        name, values = None, []
        try:
            record = Record(line)
            first = first or record
            never_seen = [column for column in never_seen if column not in record.fields]
            for name in columns:
                values.append(record[name])
            yield number, values
        except Misfit as misfit:
            yield Fault(number, name, (), str(misfit))
    if never_seen and first:
        raise no_such_field(never_seen[0], list(first.fields))


def _joined(parts: list[Part], field: Field) -> Any:
    """One field of the whole file, from its part of each block."""
    if field.dtype.kind == "T":
        values = joined_strings([(part.items, part.text) for part in parts])
    else:
        stored = [p.items.view(p.dtype) if p.dtype.itemsize == 8 else p.items for p in parts]
        # The schema has made sure that widening loses nothing. The view drops an undecided mark.
        widened = [items.astype(field.dtype, copy=False).view(field.dtype) for items in stored]
        values = CPU.concatenate(widened or [np.empty(0, field.dtype)])
    if field.traits and not field.depth:
        return values
    # Blocks that came before the deepest list have nothing at the levels that they lack.
    depth, nothing = max(field.depth, 1), uniform(0, 0)
    batches = [(*part.levels, *[nothing] * depth)[:depth] for part in parts]
    levels = append_levels(batches or [(nothing,)])
    return trusted_tensor(values, trusted_lod(levels, (None,) * depth))
