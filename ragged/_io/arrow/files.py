"""Reads Arrow's file and stream formats, and Parquet."""

import mmap
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, TypeAlias

from ragged._errors import RaggedError
from ragged._io.arrow import int96
from ragged._io.arrow.block import ArrowBlock
from ragged._io.arrow.library import FORMAT_KEY, FORMAT_VERSIONS, beyond_pyarrow, pa, parquet
from ragged._io.formats import Shard
from ragged._io.records.fields import Choice

# The schema, and batches with the share of the file that has been read.
_Contents: TypeAlias = tuple[Any, Iterable[tuple[Any, float]]]

_ROWS_PER_CHUNK = 4096
# By the bytes that they start with.
_UNREADABLE = {
    b"FEA1": "it is Feather version 1; give from_arrow the result of pyarrow.feather.read_table",
    b"PARE": "it is encrypted Parquet; read it with pyarrow and its keys, and use from_arrow",
}


def blocks(
    shard: Shard, columns: list[str] | None, whole: bool
) -> Iterator[tuple[ArrowBlock, float]]:
    """The `whole` file as one block, or else small ones. There is at least one."""
    choice, row = Choice(columns, shard.raw), 0
    with open(shard.path, "rb") as file, _damage_reported():
        is_parquet = _is_parquet(file)
        if whole:
            schema, batches = (_parquet_table if is_parquet else _ipc_table)(shard.path, choice)
        else:
            schema, batches = (_parquet_batches if is_parquet else _ipc_batches)(file, choice)
        skipped = [name for name in schema.names if not choice.may_want((name,))]
        for batch, share in batches:
            yield ArrowBlock(batch, choice, shard.name, row, is_parquet, skipped), share
            row += len(batch)
        if row == 0 and not whole:
            empty = [pa.nulls(0, field.type) for field in schema]
            yield (
                ArrowBlock(pa.RecordBatch.from_arrays(empty, schema=schema), choice, shard.name),
                1,
            )


def schema_of(path: str, columns: list[str] | None) -> bytes:
    with open(path, "rb") as file, _damage_reported():
        schema, _ = (_parquet_batches if _is_parquet(file) else _ipc_batches)(file, Choice(columns))
        return bytes(schema.remove_metadata().serialize())


def _parquet_table(path: str, choice: Choice) -> _Contents:
    with pa.OSFile(os.fsencode(path)) as source:
        reader = _open_parquet(source, choice)
        schema = _checked(reader.schema_arrow)
        names = _wanted(schema, choice)
        if not names or not reader.num_row_groups:  # joining tables of no columns loses their rows
            return schema, [(reader.read(names), 1)]
        # Read in one go, lists with over 2 GB of text would overflow their offsets.
        groups = [reader.read_row_group(group, names) for group in range(reader.num_row_groups)]
        return schema, [(pa.concat_tables(groups), 1)]


def _ipc_table(path: str, choice: Choice) -> _Contents:
    with pa.memory_map(os.fsencode(path)) as source:
        table = _open_ipc(source).read_all()
    return _checked(table.schema), [(table, 1)]


def _parquet_batches(file: BinaryIO, choice: Choice) -> _Contents:
    reader = _open_parquet(file, choice, buffer_size=1 << 20, pre_buffer=False)
    schema = _checked(reader.schema_arrow)

    def batches() -> Iterator[tuple[Any, float]]:
        rows, names = 0, _wanted(schema, choice)
        for group in range(reader.num_row_groups):  # pyarrow holds on to all that it is asked for
            for batch in reader.iter_batches(_ROWS_PER_CHUNK, [group], names, use_threads=False):
                rows += len(batch)
                yield batch, rows / max(reader.metadata.num_rows, rows, 1)

    return schema, batches()


def _ipc_batches(file: BinaryIO, choice: Choice) -> _Contents:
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

    return _checked(reader.schema), batches()


def _wanted(schema: Any, choice: Choice) -> list[str]:
    return [name for name in schema.names if choice.may_want((name,))]


def _checked(schema: Any) -> Any:
    version = (schema.metadata or {}).get(FORMAT_KEY)
    if version is not None and version not in FORMAT_VERSIONS:
        raise RaggedError(f"format {version.decode(errors='replace')!r} needs a newer ragged")
    return schema


def _is_parquet(file: BinaryIO) -> bool:
    start = file.read(4)
    if not start:
        raise RaggedError("the file is empty")
    if start in _UNREADABLE:
        raise RaggedError(_UNREADABLE[start])
    return start == b"PAR1"


def _open_ipc(source: Any) -> Any:
    is_file_format = source.read(6) == b"ARROW1"
    source.seek(0)
    return pa.ipc.open_file(source) if is_file_format else pa.ipc.open_stream(source)


def _open_parquet(source: Any, choice: Choice, **options: int) -> Any:
    def open_as(unit: str) -> Any:
        checks = {"page_checksum_verification": True, "coerce_int96_timestamp_unit": unit}
        return parquet().ParquetFile(source, **checks, **options)

    reader = open_as("us")
    paths = [column.path + "." for column in reader.schema if column.physical_type == "INT96"]
    names = [
        name
        for name in (_wanted(reader.schema_arrow, choice) if paths else ())
        if any(path.startswith(name + ".") for path in paths)
    ]
    return open_as(int96.unit_for(open_as, names)) if names else reader


@contextmanager
def _damage_reported() -> Iterator[None]:
    """Turns pyarrow's complaints about a file into ours. Those of the system pass."""
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        raise RaggedError(beyond_pyarrow(error)) from None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None) or isinstance(error, MemoryError):
            raise
        raise RaggedError(f"it is damaged, or is neither Arrow nor Parquet: {error}") from None
