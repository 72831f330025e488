"""Writes Arrow's file format and Parquet, a table at a time."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from ragged._errors import RaggedError
from ragged._io.arrow.library import FORMAT_KEY, pa, parquet
from ragged._io.arrow.writing import format_version, table_of
from ragged._io.atomic import replacing
from ragged._io.records.container import Records

_BYTES_PER_ROW_GROUP = 32 << 20


@contextmanager
def writer(path: str) -> Iterator[Callable[[Records], None]]:
    def write(records: Records) -> None:
        table = table_of(records, "parquet" if _is_parquet(path) else "arrow")
        write_table(table.replace_schema_metadata({FORMAT_KEY: format_version(table.schema)}))

    with _opened(path) as write_table:
        yield write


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
    with pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as out:
        yield out.write_table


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
