"""Writes Arrow's file format and Parquet, a table at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

import numpy as np

from ragged._errors import RaggedError
from ragged._io.arrow.block import ArrowBlock
from ragged._io.arrow.library import FORMAT_KEY, pa, parquet
from ragged._io.arrow.writing import format_version, table_of
from ragged._io.atomic import replacing
from ragged._io.records.container import Records
from ragged._types import HostArray

_BYTES_PER_ROW_GROUP = 32 << 20


@contextmanager
def writer(path: str) -> Iterator[Callable[[Records], None]]:
    def write(records: Records) -> None:
        table = table_of(records, "parquet" if _is_parquet(path) else "arrow")
        write_table(table.replace_schema_metadata({FORMAT_KEY: format_version(table.schema)}))

    with _opened(path) as write_table:
        yield write


def copy(path: str, blocks: Iterator[tuple[ArrowBlock, HostArray]]) -> None:
    with _opened(path) as write_table:
        for block, is_kept in blocks:
            # By slices, since pyarrow cannot filter every type.
            edges = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)).tolist()
            runs = map(block.data.__getitem__, map(slice, edges[::2], edges[1::2]))
            write_table(pa.Table.from_batches(runs, block.data.schema).combine_chunks())


def _is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


@contextmanager
def _opened(path: str) -> Iterator[Callable[[Any], None]]:
    """The first table gives the schema."""
    new_writer = _row_groups if _is_parquet(path) else _batches
    schema, add = None, None

    def write(table: Any) -> None:
        nonlocal schema, add
        if add is None:
            schema, add = table.schema, stack.enter_context(new_writer(file, table.schema))
        if not table.schema.equals(schema):
            ours, first = (pa.struct(list(each)) for each in (table.schema, schema))
            raise RaggedError(f"these records are {ours} in Arrow, but the first were {first}")
        add(table)

    with replacing(path) as file, ExitStack() as stack:
        yield write
        if add is None:
            write(pa.table({}))


@contextmanager
def _batches(file: BinaryIO, schema: Any) -> Iterator[Callable[[Any], None]]:
    """A table stays one batch, so that each field's values can be mapped as one array."""
    # Only in the stream format may each batch have a dictionary of its own.
    has_dictionaries = any(map(_has_dictionary, schema.types))
    new_writer = pa.ipc.new_stream if has_dictionaries else pa.ipc.new_file
    with new_writer(file, schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as out:
        yield out.write_table


def _has_dictionary(kind: Any) -> bool:
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_has_dictionary, inner))


@contextmanager
def _row_groups(file: BinaryIO, schema: Any) -> Iterator[Callable[[Any], None]]:
    """Small tables are gathered, since many small row groups would make the file slow to read."""
    held: list[Any] = []
    size = 0

    def add(table: Any) -> None:
        nonlocal size
        size += table.nbytes + 1024  # and about that much for the objects around its buffers
        if size >= _BYTES_PER_ROW_GROUP:
            flush(pa.concat_tables([*held, table]))
        else:  # a copy, since the caller may reuse the arrays that it shares
            memory = pa.default_cpu_memory_manager()
            batches = [batch.copy_to(memory) for batch in table.to_batches()]
            held.append(pa.Table.from_batches(batches, schema))

    def flush(table: Any) -> None:
        nonlocal size
        groups = max(size // _BYTES_PER_ROW_GROUP, 1)
        out.write_table(table, row_group_size=max(-(-len(table) // groups), 1))
        held.clear()
        size = 0

    with parquet().ParquetWriter(file, schema, write_page_checksum=True) as out:
        yield add
        if held:
            flush(pa.concat_tables(held))
