"""Records that are in memory already, read a block at a time as those of a file are.

Python's own values are read as JSON, in which a None or a wrong type is a fault of one record.
"""

import json
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from ragged._backend import is_array
from ragged._errors import RaggedError
from ragged._io import tensors
from ragged._io.formats import Format, format_of
from ragged._io.jsonl import text as json_text
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.values import scan
from ragged._io.records.blocks import Block, Column
from ragged._io.records.container import Records, as_records
from ragged._io.records.fields import Choice, Field
from ragged._io.records.schema import Findings
from ragged._io.shards import Progress, Source
from ragged._lod.alignment import check_batch_sizes
from ragged._tensor.base import BaseTensor


class InMemory(Source):
    """`extension` names the format whose blocks it has, if they are all of one."""

    def __init__(
        self, read: Callable[[list[str] | None], Iterator[Block]], count: int, extension: str = ""
    ) -> None:
        self._read, self._count, self._format = read, count, format_of(extension)

    def blocks(
        self, columns: list[str] | None, whole: bool = False, progress: Progress | None = None
    ) -> Generator[Block, None, None]:
        done = 0
        for block in self._read(columns):
            done += len(block.records)
            if progress:
                progress(done / max(self._count, 1))
            yield block

    def can_be_copied_to(self, target: Format) -> bool:
        return self._format is target


def of_fields(fields: Mapping[str, object], raw: frozenset[str]) -> InMemory:
    iterables = {name: x for name, x in fields.items() if isinstance(x, Iterable)}
    lists = {name: list(x) for name, x in iterables.items() if _is_untyped(x)}
    others = fields.copy() if isinstance(fields, Records) else dict(fields)
    for name in lists:
        del others[name]
    typed = as_records(others, "data", on_host=True)
    if not lists:
        return InMemory(partial(tensors.blocks_of, typed, None), typed.num_rows)
    first, count = next((name, len(x)) for name, x in (typed | lists).items())
    for name, x in lists.items():
        check_batch_sizes(count, len(x), (first, name))
    rows = zip(*lists.values(), strict=True)
    untyped = of_dicts([dict(zip(lists, row, strict=True)) for row in rows], raw)

    def read(columns: list[str] | None) -> Iterator[Block]:
        for block in untyped.blocks(columns):
            part = typed.select(slice(start := block.records[0], block.records[-1] + 1))
            yield _Beside(tensors.TensorBlock(part, Choice(columns), None, start), block)

    return InMemory(read, count) if typed else untyped


def _is_untyped(x: Iterable[object]) -> bool:
    """Whether it is a list of Python's values, or an array of those that are not all bytes."""
    if isinstance(x, np.ndarray):
        return x.dtype == object and x.ndim > 0 and not tensors.holds_only(x, bytes)
    if not isinstance(x, list | tuple):
        return False
    is_schema = len(x) == 1 and isinstance(x[0], Mapping) and any(map(_is_typed, x[0].values()))
    return not is_schema and not all(map(_is_typed, x))


def _is_typed(x: object) -> bool:
    return is_array(x) or isinstance(x, BaseTensor | np.generic | bytes)


class _Beside(Block):
    """The fields of two blocks of the same records."""

    def __init__(self, first: Block, second: Block) -> None:
        self.file, self.unit, self.records = first.file, first.unit, first.records
        self.flaws, self.raw, self.is_writable = second.flaws, first.raw | second.raw, False
        self._first, self._second = first, second

    def has_key(self, key: str) -> bool:
        return self._first.has_key(key) or self._second.has_key(key)

    def add_to(self, root: Findings) -> None:
        self._first.add_to(root)
        self._second.add_to(root)

    def skipped(self) -> list[str]:
        return self._first.skipped() + self._second.skipped()

    def columns(self, field: Field) -> list[Column]:
        is_firsts = self._first.has_key(str(field.route[0]))
        return (self._first if is_firsts else self._second).columns(field)


def of_dicts(records: Sequence[object], raw: frozenset[str]) -> InMemory:
    def read(columns: list[str] | None) -> Iterator[Block]:
        choice = Choice(columns) if columns else Choice(None)  # with none, they are being copied
        lines = (_as_json(record, row, choice) + "\n" for row, record in enumerate(records))
        start = 0
        for group in json_text.in_groups(lines, len):
            scanned = scan(["".join(group).encode(errors="backslashreplace")], columns, raw)
            yield JsonBlock(scanned, None, "row", np.arange(start, start + len(group)))
            start += len(group)

    return InMemory(read, len(records), ".jsonl")


def _as_json(record: object, row: int, choice: Choice) -> str:
    if choice.columns is not None and isinstance(record, Mapping):  # the rest may hold anything
        record = {key: x if choice.may_want((str(key),)) else None for key, x in record.items()}
    try:
        return json.dumps(record, ensure_ascii=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise RaggedError(f"row {row}: {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.char in "ef":
        return value.astype(str).astype(float).tolist()  # so that 0.1 stays 0.1
    is_time = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "mM"
    if hasattr(value, "tolist") and not is_time:
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}; give that field as an array, in a dict")


def of_arrow(producer: object, raw: frozenset[str]) -> InMemory:
    from ragged._io.arrow.block import ArrowBlock
    from ragged._io.arrow.library import TABLES, pa
    from ragged._io.arrow.reading import as_pyarrow

    data = as_pyarrow(producer)
    if not isinstance(data, TABLES) and not pa.types.is_struct(data.type):
        raise TypeError(f"expected a table of records, not an array of {data.type}")
    table = pa.table(data) if isinstance(data, TABLES) else pa.Table.from_struct_array(data)

    def read(columns: list[str] | None) -> Iterator[Block]:
        for start in range(0, len(table), tensors.ROWS_PER_BLOCK):
            rows = table.slice(start, tensors.ROWS_PER_BLOCK).combine_chunks()
            for batch in rows.to_batches():
                yield ArrowBlock(batch, Choice(columns, raw), None, start)
                start += len(batch)

    return InMemory(read, len(table), ".arrow")
