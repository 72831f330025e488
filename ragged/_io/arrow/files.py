"""Arrow's file and stream formats, and Parquet."""

import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from ragged._errors import RaggedError
from ragged._io.arrow.layout import Layout
from ragged._io.arrow.library import DTYPE_KEY, FORMAT_KEY, FORMAT_VERSION, pa
from ragged._io.arrow.reading import chosen_columns, read_table
from ragged._io.arrow.writing import table_of
from ragged._io.records import Chunk, Fault, Nulls, Outline
from ragged._types import FilePath

UNIT = "row"
_ROWS_PER_CHUNK = 4096
_BYTES_PER_ROW_GROUP = 32 << 20


def save(file: BinaryIO, name: str, fields: dict[str, Any]) -> None:
    is_parquet = name.endswith(".parquet")
    table = table_of(fields, "parquet" if is_parquet else "arrow")
    table = table.replace_schema_metadata({FORMAT_KEY: FORMAT_VERSION})
    if is_parquet:
        rows = len(table) * _BYTES_PER_ROW_GROUP // max(table.nbytes, _BYTES_PER_ROW_GROUP)
        _parquet().write_table(table, file, row_group_size=max(rows, 1), write_page_checksum=True)
        return
    # As one batch, each field's values can be mapped as one array.
    options = pa.ipc.IpcWriteOptions(allow_64bit=True)
    with pa.ipc.new_file(file, table.schema, options=options) as writer:
        writer.write_table(table)


def load(path: FilePath, columns: list[str] | None, nulls: Nulls) -> dict[str, Any]:
    with open(path, "rb") as file, _damage_reported():
        if _is_parquet(file):
            with pa.OSFile(os.fsencode(path)) as source:
                table = _read_parquet(_open_parquet(source), columns)
            return read_table(table, columns, nulls, writable=True)
        with pa.memory_map(os.fsencode(path)) as source:
            table = _open_ipc(source).read_all()
        return read_table(table, _checked_columns(table.schema, columns), nulls)


def chunks(
    path: FilePath, columns: list[str] | None, progress: Callable[[float], None]
) -> Iterator[Chunk]:
    for row, batch in _batches(path, columns, progress):
        layouts = [
            Layout(column, field, field.name, row)
            for column, field in zip(batch.columns, batch.schema, strict=True)
        ]
        for layout in layouts:
            layout.validate(layout.items, full=True)
        fields = {
            name: Outline(tuple(layout.levels), tuple(layout.names), _type_name(layout))
            for name, layout in zip(batch.schema.names, layouts, strict=True)
        }
        faults = [fault for layout in layouts for fault in layout.null_faults()]
        yield Chunk(np.arange(row, row + len(batch)), fields, faults)


def raw_records(
    path: FilePath, columns: list[str], progress: Callable[[float], None]
) -> Iterator[tuple[int, list[Any]] | Fault]:
    for row, batch in _batches(path, list(dict.fromkeys(columns)), progress):
        with _damage_reported():
            batch.validate(full=True)
        for index, (values, levels) in enumerate(zip(*map(batch.column, columns), strict=True)):
            is_list = isinstance(values, pa.ListScalar) and values.is_valid
            try:
                items = range(len(values)) if is_list else values.as_py()
                yield row + index, [items, levels.as_py()]
            except (OverflowError, ValueError) as error:  # such as dates beyond Python's
                yield Fault(row + index, None, (), str(error))


def _batches(
    path: FilePath, columns: list[str] | None, progress: Callable[[float], None]
) -> Iterator[tuple[int, Any]]:
    """Small batches, each with the number of its first row. There is at least one."""
    with open(path, "rb") as file, _damage_reported():
        schema, batches = (_parquet_batches if _is_parquet(file) else _ipc_batches)(file, columns)
        names, row = _checked_columns(schema, columns), 0
        for batch, share in batches:
            yield row, batch.select(names)
            row += len(batch)
            progress(share)
        if row == 0:
            empty = [pa.nulls(0, field.type) for field in schema]
            yield 0, pa.RecordBatch.from_arrays(empty, schema=schema).select(names)


def _read_parquet(reader: Any, columns: list[str] | None) -> Any:
    names = _checked_columns(reader.schema_arrow, columns)
    # Read in one go, lists with over 2 GB of text would overflow their offsets.
    groups = [reader.read_row_group(group, names) for group in range(reader.num_row_groups)]
    return pa.concat_tables(groups) if groups else reader.read(names)


def _parquet_batches(file: BinaryIO, columns: list[str] | None) -> tuple[Any, Iterator[Any]]:
    """The schema, and batches with the share of the file that has been read."""
    reader = _open_parquet(file, buffer_size=1 << 20, pre_buffer=False)

    def batches() -> Iterator[tuple[Any, float]]:
        rows = 0
        for group in range(reader.num_row_groups):  # asked for all, it holds on to them
            for batch in reader.iter_batches(_ROWS_PER_CHUNK, [group], columns, use_threads=False):
                rows += len(batch)
                yield batch, rows / max(reader.metadata.num_rows, rows, 1)

    return reader.schema_arrow, batches()


def _ipc_batches(file: BinaryIO, columns: list[str] | None) -> tuple[Any, Iterator[Any]]:
    """As `_parquet_batches`, for an Arrow file or stream."""
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source = pa.BufferReader(mapped)
    reader = _open_ipc(source)

    def stored() -> Iterator[tuple[Any, float]]:
        if isinstance(reader, pa.RecordBatchStreamReader):
            yield from ((batch, source.tell() / len(mapped)) for batch in reader)
        else:
            count = reader.num_record_batches
            yield from ((reader.get_batch(i), (i + 1) / count) for i in range(count))

    def batches() -> Iterator[tuple[Any, float]]:
        before = 0.0
        for batch, after in stored():
            batch.validate()
            for start in range(0, len(batch), _ROWS_PER_CHUNK):
                share = before + (after - before) * start / len(batch)
                yield batch.slice(start, _ROWS_PER_CHUNK), share
                if hasattr(mmap, "MADV_DONTNEED"):  # or pages that have been read count as ours
                    mapped.madvise(mmap.MADV_DONTNEED)
            before = after

    return reader.schema, batches()


def _is_parquet(file: BinaryIO) -> bool:
    start = file.read(4)
    if not start:
        raise RaggedError("the file is empty")
    return start == b"PAR1"


def _open_ipc(source: Any) -> Any:
    is_file_format = source.read(6) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file_format else pa.ipc.open_stream(source)


def _open_parquet(source: Any, **options: int) -> Any:
    return _parquet().ParquetFile(source, page_checksum_verification=True, **options)


def _parquet() -> Any:
    import pyarrow.parquet  # slow to import

    return pyarrow.parquet


def _checked_columns(schema: Any, columns: list[str] | None) -> list[str]:
    """The columns to read, provided that this version knows the file's format."""
    version = (schema.metadata or {}).get(FORMAT_KEY, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise RaggedError(f"format {version.decode(errors='replace')!r} needs a newer ragged")
    return chosen_columns(schema, columns)


def _type_name(layout: Layout) -> str:
    name = layout.metadata.get(DTYPE_KEY, b"").decode(errors="replace") or str(layout.items.type)
    name = {"halffloat": "float16", "float": "float32", "double": "float64"}.get(name, name)
    shape = f" {tuple(layout.item_shape)}" if layout.item_shape else ""
    return name.removeprefix("large_") + shape


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turns pyarrow's complaints about a file into ours. Those of the system pass."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise RaggedError(f"it is damaged, or is neither Arrow nor Parquet: {error}") from None
