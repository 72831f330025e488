"""Saves and loads fields, in the format that a file's extension names."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ragged._arguments import as_columns, as_integer
from ragged._io.formats import as_reading
from ragged._io.records.container import Records
from ragged._io.writer import Writer
from ragged._types import FilePath, Fill, Nulls


def save(path: FilePath, fields: Mapping[str, Any]) -> None:
    """Writes a dict of tensors and plain arrays, with one record per outermost sequence.

    `.arrow` and `.parquet` keep dtypes, item shapes and level names. `.jsonl` and `.jsonl.gz` keep
    only nesting and values. It also writes `.conll` and Megatron's `.idx`. `Records` keep their
    shape, and a nested dict makes objects. If saving fails or is killed, an old file is left as it
    was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.save(f"{folder}/x.jsonl", {"ids": [[1, 2], []], "topic": ["a", "b"]})
    ...     with open(f"{folder}/x.jsonl") as file:
    ...         print(file.read())
    {"ids":[1,2],"topic":"a"}
    {"ids":[],"topic":"b"}
    """
    with Writer(path) as writer:
        writer.write(fields)


def load(
    path: FilePath | Iterable[FilePath],
    columns: Iterable[str] | None = None,
    *,
    nulls: Nulls = "error",
    fill: Fill | None = None,
    raw: Iterable[str] = (),
    field: str | None = None,
    format: str | None = None,
) -> Records:
    """Reads Arrow, Parquet, JSON, CoNLL or Megatron's tokens, as tensors and plain arrays.

    `path` is a file, or shards of one schema: a folder, a glob or a list. The leaves of objects
    have dotted names, and a name in `columns` takes all that is beneath it. A missing field counts
    as null, and `nulls` and `fill` are as for `from_arrow`. An Arrow file and Megatron's tokens are
    memory-mapped, so their numbers are read from disk only when they are used.

    Each value of a field in `raw` is read as its JSON text, whatever it holds. `field` is the key
    under which a JSON object has the records. `format` is an extension, such as "conll", for a name
    that does not tell.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "0.jsonl").write_text('{"id": 7, "spans": [{"end": 4}]}')
    ...     _ = pathlib.Path(folder, "1.jsonl").write_text('{"id": null}')
    ...     rg.load(folder, nulls="empty", fill={"id": -1})
    {'id': array([ 7, -1]), 'spans.end': RaggedTensor([[4], []], dtype=int64)}
    """
    from ragged._io.loading import Gaps, Shards, all_at_once

    columns, gaps = as_columns(columns), Gaps(nulls, fill)
    return all_at_once(Shards(path, as_reading(raw, field, format)), columns, gaps)


def iter_batches(
    path: FilePath | Iterable[FilePath],
    batch_size: int,
    columns: Iterable[str] | None = None,
    *,
    nulls: Nulls = "error",
    fill: Fill | None = None,
    raw: Iterable[str] = (),
    field: str | None = None,
    format: str | None = None,
) -> Iterator[Records]:
    """What `load` gives, `batch_size` records at a time, in constant memory.

    Every batch has the same fields and dtypes. To learn those, it reads text formats through once
    before the first batch, and so too binary shards whose schemas differ.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.save(f"{folder}/x.parquet", {"ids": [[1, 2], [], [3]]})
    ...     [batch["ids"].tolist() for batch in rg.iter_batches(f"{folder}/x.parquet", 2)]
    [[[1, 2], []], [[3]]]
    """
    from ragged._io.loading import Gaps, Shards, in_batches

    size = as_integer(batch_size, "batch_size", minimum=1)
    columns, gaps = as_columns(columns), Gaps(nulls, fill)
    return in_batches(Shards(path, as_reading(raw, field, format)), columns, gaps, size)
