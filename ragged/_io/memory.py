"""Records that are in memory already, read a block at a time as those of a file are."""

import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._convert.casting import cast
from ragged._convert.no_items import is_undecided
from ragged._errors import RaggedError
from ragged._io.jsonl import text as json_text
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.values import scan
from ragged._io.records.blocks import Block, Column, Elements, floats_among_integers, null_column
from ragged._io.records.container import Records, as_records, shape_in
from ragged._io.records.faults import flaw_at
from ragged._io.records.fields import EACH, Choice, Field, Route
from ragged._io.records.kinds import LIST, NOTHING, OBJECT, STRING, ValueType, family_of
from ragged._io.records.schema import Findings
from ragged._io.shards import Progress, Source
from ragged._lod import levels_of
from ragged._lod.alignment import check_batch_sizes
from ragged._tensor.base import lod_of, parts_of
from ragged._types import HostArray

_ROWS_PER_BLOCK = 4096


class InMemory(Source):
    def __init__(self, read: Callable[[list[str] | None], Iterator[Block]], count: int) -> None:
        self._read, self._count = read, count

    def blocks(
        self, columns: list[str] | None, whole: bool = False, progress: Progress | None = None
    ) -> Generator[Block, None, None]:
        done = 0
        for block in self._read(columns):
            done += len(block.records)
            if progress:
                progress(done / max(self._count, 1))
            yield block


def of_fields(fields: Mapping[str, object]) -> InMemory:
    """Lists are read as JSON, in which a None or a wrong type is a fault of just its record."""
    lists = {name: x for name, x in fields.items() if isinstance(x, list)}
    if lists and len(lists) == len(fields) and not isinstance(fields, Records):
        first, count = next((name, len(x)) for name, x in lists.items())
        for name, x in lists.items():
            check_batch_sizes(count, len(x), (first, name))
        rows = zip(*lists.values(), strict=True)
        return of_dicts([dict(zip(lists, row, strict=True)) for row in rows])
    records = as_records(fields, "data", on_host=True)
    return InMemory(partial(blocks_of, records, None), records.num_rows)


def of_dicts(records: Sequence[object]) -> InMemory:
    def read(columns: list[str] | None) -> Iterator[Block]:
        lines, size = [], 0
        for end, record in enumerate(records, 1):
            lines.append(_as_json(record, end - 1))
            size += len(lines[-1])
            if size >= json_text.BLOCK_SIZE or end == len(records):
                scanned = scan(["\n".join(lines).encode()], columns)
                yield JsonBlock(scanned, None, "row", np.arange(end - len(lines), end))
                lines, size = [], 0

    return InMemory(read, len(records))


def _as_json(record: object, row: int) -> str:
    def plain(value: object) -> object:
        if hasattr(value, "tolist"):
            return value.tolist()
        if isinstance(value, Mapping):
            return dict(value)
        raise TypeError(f"JSON has no {type(value).__name__}; give that field as a tensor or array")

    try:
        return json.dumps(record, default=plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise RaggedError(f"row {row}: {error}") from None


def of_arrow(producer: object) -> InMemory:
    from ragged._io.arrow.block import ArrowBlock
    from ragged._io.arrow.library import TABLES, pa
    from ragged._io.arrow.reading import as_pyarrow

    data = as_pyarrow(producer)
    if not isinstance(data, TABLES) and not pa.types.is_struct(data.type):
        raise TypeError(f"expected a table of records, not an array of {data.type}")
    table = pa.table(data) if isinstance(data, TABLES) else pa.Table.from_struct_array(data)

    def read(columns: list[str] | None) -> Iterator[Block]:
        for start in range(0, len(table), _ROWS_PER_BLOCK):
            rows = table.slice(start, _ROWS_PER_BLOCK).combine_chunks()
            for batch in rows.to_batches():
                yield ArrowBlock(batch, Choice(columns), None, start)
                start += len(batch)

    return InMemory(read, len(table))


def blocks_of(
    records: Records, file: str | None, columns: list[str] | None, whole: bool = False
) -> Iterator[Block]:
    """There is at least one."""
    size = max(records.num_rows, 1) if whole else _ROWS_PER_BLOCK
    for start in range(0, max(records.num_rows, 1), size):
        rows = records if whole else records.select(slice(start, start + size))
        yield FieldsBlock(rows, Choice(columns), file, start)


class FieldsBlock(Block):
    """Tensors and plain arrays, which have no gaps, and one type and depth each."""

    unit, is_writable = "row", False

    def __init__(self, records: Records, choice: Choice, file: str | None, first_row: int) -> None:
        self.file, self.records = file, range(first_row, first_row + records.num_rows)
        self._fields, self._routes, self._skipped = records, dict[str, Route](), list[str]()
        for name, x in records.items():
            keys = [s if s is EACH else str(s) for s in shape_in(records).route_to(name)]
            if (more := lod_of(x).depth - keys.count(EACH)) < 0:
                keys, more = [name], lod_of(x).depth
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
                findings = findings.elements() if step is EACH else findings.member(str(step))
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
            witness = field.witnesses[-1]
            reason = f"it holds {own.noun}, but {witness.has(self.file)} {witness.noun} there"
            flaws = [flaw_at(field.name, own, levels, np.arange(len(values)), reason)]
        elif field.items.dtype.kind in "iu" and is_float(own.dtype):
            flaws = list(floats_among_integers(field, levels, elements, self.file))
        else:
            return [Column(levels, [], partial(_elements, values, field))]
        return [null_column(field, levels, len(values), flaws)]


def _type_of(values: HostArray) -> ValueType:
    dtype, shape = values.dtype, values.shape[1:]
    if is_undecided(values):
        return NOTHING._replace(shape=shape)
    if dtype.kind in "TU" or (dtype.kind == "O" and all(isinstance(x, str) for x in values.flat)):
        return STRING._replace(shape=shape)
    return ValueType(family_of(dtype), dtype.name, dtype, shape)


def _elements(values: HostArray, field: Field) -> Elements:
    if field.items.family == "string":
        return Elements(values.reshape(-1).astype(STRING.dtype, copy=False))
    return Elements(cast(values.reshape(-1), field.items.dtype, lambda i: f"{field.name} item {i}"))
