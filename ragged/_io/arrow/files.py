"""Arrow's file and stream formats, and Parquet."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from ragged._errors import RaggedError
from ragged._io.arrow.block import ArrowBlock
from ragged._io.arrow.library import FORMAT_KEY, FORMAT_VERSION, pa
from ragged._io.arrow.writing import table_of
from ragged._io.records.blocks import Shard
from ragged._io.records.fields import Choice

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


def blocks(
    shard: Shard, columns: list[str] | None, whole: bool
) -> Iterator[tuple[ArrowBlock, float]]:
    """The `whole` file as one block, or else small ones. There is at least one."""
    choice, row = Choice(columns), 0
    with open(shard.path, "rb") as file, _damage_reported():
        is_parquet = _is_parquet(file)
        schema = _schema(file, is_parquet)
        names = [name for name in schema.names if choice.may_want((name,))]
        skipped = [name for name in schema.names if not choice.may_want((name,))]
        if whole:
            batches = iter(
                [((_parquet_table if is_parquet else _ipc_table)(shard.path, names), 1.0)]
            )
        else:
            batches = _parquet_batches(file, names) if is_parquet else _ipc_batches(file)
        for batch, share in batches:
            yield ArrowBlock(batch, choice, shard.name, row, is_parquet, skipped), share
            row += len(batch)
        if row == 0 and not whole:
            empty = [pa.nulls(0, field.type) for field in schema]
            yield (
                ArrowBlock(pa.RecordBatch.from_arrays(empty, schema=schema), choice, shard.name),
                1.0,
            )


def schema_of(path: str) -> bytes:
    with open(path, "rb") as file, _damage_reported():
        return bytes(_schema(file, _is_parquet(file)).remove_metadata().serialize())


def _schema(file: BinaryIO, is_parquet: bool) -> Any:
    """Provided that this version knows the file's format."""
    file.seek(0)
    schema = _open_parquet(file).schema_arrow if is_parquet else _open_ipc(file).schema
    version = (schema.metadata or {}).get(FORMAT_KEY, FORMAT_VERSION)
    if version != FORMAT_VERSION:
        raise RaggedError(f"format {version.decode(errors='replace')!r} needs a newer ragged")
    return schema


def _parquet_table(path: str, names: list[str]) -> Any:
    with pa.OSFile(os.fsencode(path)) as source:
        reader = _open_parquet(source)
        # Read in one go, lists with over 2 GB of text would overflow their offsets.
        groups = [reader.read_row_group(group, names) for group in range(reader.num_row_groups)]
        return pa.concat_tables(groups) if groups else reader.read(names)


def _ipc_table(path: str, names: list[str]) -> Any:
    with pa.memory_map(os.fsencode(path)) as source:
        return _open_ipc(source).read_all()


def _parquet_batches(file: BinaryIO, names: list[str]) -> Iterator[tuple[Any, float]]:
    """Batches, with the share of the file that has been read."""
    reader, rows = _open_parquet(file, buffer_size=1 << 20, pre_buffer=False), 0
    for group in range(reader.num_row_groups):  # asked for all, it holds on to them
        for batch in reader.iter_batches(_ROWS_PER_CHUNK, [group], names, use_threads=False):
            rows += len(batch)
            yield batch, rows / max(reader.metadata.num_rows, rows, 1)


def _ipc_batches(file: BinaryIO) -> Iterator[tuple[Any, float]]:
    """As `_parquet_batches`, for an Arrow file or stream."""
    mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source, before = pa.BufferReader(mapped), 0.0
    reader = _open_ipc(source)
    if isinstance(reader, pa.RecordBatchStreamReader):
        stored = ((batch, source.tell() / len(mapped)) for batch in reader)
    else:
        count = reader.num_record_batches
        stored = ((reader.get_batch(i), (i + 1) / count) for i in range(count))
    for batch, after in stored:
        batch.validate()
        for start in range(0, len(batch), _ROWS_PER_CHUNK):
            share = before + (after - before) * start / len(batch)
            yield batch.slice(start, _ROWS_PER_CHUNK), share
            if hasattr(mmap, "MADV_DONTNEED"):  # or pages that have been read count as ours
                mapped.madvise(mmap.MADV_DONTNEED)
        before = after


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


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turns pyarrow's complaints about a file into ours. Those of the system pass."""
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise RaggedError(f"it is damaged, or is neither Arrow nor Parquet: {error}") from None
