"""JSON Lines files: a record to a line."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from itertools import pairwise
from math import prod
from typing import Any, BinaryIO

import numpy as np

from ragged._backend.cpu import CPU
from ragged._backend.dtypes import is_float
from ragged._errors import RaggedError
from ragged._io.jsonl.scanning import Part, scan
from ragged._io.jsonl.schema import Field, Misfit, Record, Schema, is_blank
from ragged._io.jsonl.text import blocks_of
from ragged._io.records import Chunk, Fault, Nulls, Outline, joined_strings, no_such_field
from ragged._lod import trusted_lod
from ragged._lod.segments import append_levels, uniform
from ragged._tensor.base import values_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import FilePath, HostArray

UNIT = "line"
_ITEMS_PER_WRITE = 1 << 16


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


def save(file: BinaryIO, name: str, fields: dict[str, Any]) -> None:
    for key, x in fields.items():
        _check_has_json(key, values_of(x))
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    is_gzip = name.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip else nullcontext(file) as out:
        for start, stop in pairwise(_write_bounds(list(fields.values()))):
            rows = zip(*(x[start:stop].tolist() for x in fields.values()), strict=True)
            lines = (encode(dict(zip(fields, row, strict=True))) + "\n" for row in rows)
            out.write("".join(lines).encode())


def _write_bounds(fields: list[Any]) -> list[int]:
    """Where to cut the records, so that only so many elements are Python objects at a time."""
    count = len(fields[0]) if fields else 0
    records, elements = np.arange(count + 1), np.zeros(count + 1, np.int64)
    for x in fields:
        items = x.lod.item_offsets(0) if isinstance(x, RaggedTensor) else records
        elements += items * prod(values_of(x).shape[1:]) + records
    return [0, *np.flatnonzero(np.diff(elements // _ITEMS_PER_WRITE)).tolist(), count]


def _check_has_json(name: str, values: HostArray) -> None:
    dtype = values.dtype
    if dtype.kind == "O" or hasattr(dtype, "na_object"):
        fits = all(isinstance(item, str) for item in values.flat)
    else:
        fits = dtype.kind in "biuUT" or (is_float(dtype) and dtype.type is not np.longdouble)
    if not fits:
        raise TypeError(
            f"{name} has dtype {dtype}, but JSON Lines holds only real numbers, bools and strings"
        )
