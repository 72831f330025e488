"""JSON Lines files: a record to a line."""

import gzip
import json
import os
from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._errors import RaggedError
from ragged._io.jsonl.scanning import Part, scan
from ragged._io.jsonl.schema import Field, Misfit, Record, Schema, is_blank
from ragged._io.jsonl.text import blocks_of
from ragged._io.records import (
    Chunk,
    Fault,
    Nulls,
    Outline,
    joined_strings,
    no_such_field,
    refusal,
)
from ragged._lod import trusted_lod
from ragged._lod.segments import append_levels, uniform
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import FilePath, HostArray

UNIT = "line"
_ITEMS_PER_WRITE = 1 << 16


def load(path: FilePath, columns: list[str] | None, nulls: Nulls) -> dict[str, Any]:
    schema = Schema(columns, nulls == "empty", objects_fit=False)
    blocks = []
    with open(path, "rb") as file, closing(scan(file, schema, first_fault_only=True)) as scanned:
        for block in scanned:
            if block.faults:
                raise RaggedError(refusal(block.faults[0], UNIT))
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
    with open(path, "rb") as file:
        for lines, parts, faults in scan(file, schema, first_fault_only=False):
            fields = {
                name: Outline(part.levels, (None,) * len(part.levels), _type_name(schema, name))
                for name, part in parts.items()
            }
            yield Chunk(lines, fields, faults)
            progress(_share_read(file))
    if schema.never_seen and schema.first_line:
        raise no_such_field(schema.never_seen[0], schema.first_names)


def raw_records(
    path: FilePath, columns: list[str], progress: Callable[[float], None]
) -> Iterator[tuple[int, list[Any]] | Fault]:
    number, never_seen, first = 0, columns, None
    with open(path, "rb") as file:
        for block in blocks_of(file):
            for line in block.removesuffix(b"\n").split(b"\n"):
                number, name, values = number + 1, None, []
                if is_blank(line):
                    continue
                try:
                    record = Record(line)
                    first = first or record
                    never_seen = [column for column in never_seen if column not in record.fields]
                    for name in columns:
                        values.append(record[name])
                    yield number, values
                except Misfit as misfit:
                    yield Fault(number, name, (), str(misfit))
            progress(_share_read(file))
    if never_seen and first:
        raise no_such_field(never_seen[0], list(first.fields))


def _share_read(file: BinaryIO) -> float:
    return file.tell() / max(os.fstat(file.fileno()).st_size, 1)


def _type_name(schema: Schema, name: str) -> str:
    field = schema.fields[name]
    return (
        "nothing" if not field.traits else "string" if field.dtype.kind == "T" else field.dtype.name
    )


def _joined(parts: list[Part], field: Field) -> Any:
    if field.dtype.kind == "T":
        values = joined_strings([(part.items, part.text) for part in parts])
    else:
        stored = [p.items.view(p.dtype) if p.dtype.itemsize == 8 else p.items for p in parts]
        # The schema has made sure that widening loses nothing.
        values = np.concatenate(
            [np.empty(0, field.dtype), *stored], dtype=field.dtype, casting="unsafe"
        )
    if field.traits and not field.depth:
        return values
    # Blocks that came before the deepest list have nothing at the levels that they lack.
    depth, nothing = max(field.depth, 1), uniform(0, 0)
    batches = [(*part.levels, *[nothing] * depth)[:depth] for part in parts]
    levels = append_levels(batches or [(nothing,)])
    return trusted_tensor(values, trusted_lod(levels, (None,) * depth))


def save(file: BinaryIO, name: str, fields: dict[str, Any]) -> None:
    count, cost = len(next(iter(fields.values()), ())), 0
    for key, x in fields.items():
        values = x.values if isinstance(x, RaggedTensor) else x
        _check_has_json(key, values)
        ends = x.lod.item_offsets(0) if isinstance(x, RaggedTensor) else np.arange(count + 1)
        cost += ends * (values.size // max(len(values), 1)) + np.arange(count + 1)
    cuts = np.flatnonzero(np.diff(np.atleast_1d(cost) // _ITEMS_PER_WRITE)).tolist()
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    is_gzip = name.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip else nullcontext(file) as out:
        for start, stop in pairwise([0, *cuts, count]):
            rows = zip(*(x[start:stop].tolist() for x in fields.values()), strict=True)
            lines = (encode(dict(zip(fields, row, strict=True))) + "\n" for row in rows)
            out.write("".join(lines).encode())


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
