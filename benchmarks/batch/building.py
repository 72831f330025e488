"""Rows for getting a batch in and out, and for checking one."""

import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import torch
from torch.nn.utils.rnn import pad_sequence

import ragged as rg
from benchmarks.batch.data import Batch, Row, with_offsets

_FOLDER = tempfile.TemporaryDirectory()


def _flat_ids(b: Batch, lists: list[list[int]], dtype: Any = np.int64) -> Any:
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    return b.xp.asarray(np.fromiter(chain.from_iterable(lists), dtype, lengths.cumsum()[-1]))


def _flat_arrays(b: Batch, arrays: list[Any]) -> Any:
    lengths = np.fromiter(map(len, arrays), np.int64, len(arrays))
    lengths.cumsum()
    return b.xp.concatenate(arrays)


def _wrap_and_pad(b: Batch) -> Any:
    shape = len(b.lists), max(map(len, b.lists)) + 2
    ids, mask = np.zeros(shape, np.int64), np.zeros(shape, bool)
    for row, sentence in enumerate(b.lists):
        ids[row, : len(sentence) + 2] = [101, *sentence, 102]
        mask[row, : len(sentence) + 2] = True
    return b.xp.asarray(ids), b.xp.asarray(mask)


def _pad_arrays(b: Batch) -> Any:
    ids = np.zeros((len(b.arrays), max(map(len, b.arrays))), np.int64)
    for row, sentence in enumerate(b.arrays):
        ids[row, : len(sentence)] = sentence
    return ids


def _collate_lists(b: Batch) -> Any:
    ids, tags, labels = ([record[key] for record in b.records] for key in ("ids", "tags", "label"))
    return _flat_ids(b, ids), _flat_ids(b, tags), b.xp.asarray(np.array(labels))


def _collate_arrays(b: Batch) -> Any:
    ids, labels = ([record[key] for record in b.array_records] for key in ("ids", "label"))
    return _flat_arrays(b, ids), b.xp.asarray(np.array(labels))


def _checked_offsets(b: Batch) -> Any:
    offsets = b.offsets
    is_rising = (offsets[1:] >= offsets[:-1]).all()
    return bool(is_rising and offsets[0] == 0 and offsets[-1] == len(b.values))


def _checked_lengths(b: Batch, lengths: Any, count: int) -> Any:
    return b.values if lengths.min() >= 0 and lengths.cumsum(0)[-1] == count else None


def _by_row_ids(b: Batch) -> Any:
    order = b.xp.argsort(b.shuffled_ids, stable=True)
    return with_offsets(b, b.values[order], b.xp.bincount(b.shuffled_ids))


def _from_arrow(array: Any) -> Any:
    array.validate(full=True)
    array.offsets.to_numpy()
    return array.flatten().to_numpy()


def _to_arrow(b: Batch) -> Any:
    return pa.LargeListArray.from_arrays(np.asarray(b.offsets), np.asarray(b.values))


def _round_trip(b: Batch) -> Any:
    rg.save(Path(_FOLDER.name, "ours.arrow"), {"x": b.x})
    return rg.load(Path(_FOLDER.name, "ours.arrow"))["x"]


def _round_trip_in_pyarrow(b: Batch) -> Any:
    path = Path(_FOLDER.name, "theirs.arrow")
    pyarrow.feather.write_feather(pa.table({"x": _to_arrow(b)}), path, "uncompressed")
    return _from_arrow(pyarrow.feather.read_table(path)["x"].chunk(0))


def _parquet_file(b: Batch) -> Path:
    """It is written at the first call for each batch, which is never the quickest."""
    path = Path(_FOLDER.name, f"{id(b)}.parquet")
    if not path.exists():
        rg.save(path, {"x": b.x})
    return path


def _first_batch_in_pyarrow(b: Batch) -> Any:
    with pyarrow.parquet.ParquetFile(_parquet_file(b)) as file:
        return _from_arrow(next(file.iter_batches(32))["x"])


def _totals_in_pyarrow(b: Batch) -> Any:
    lists = pa.table({"x": b.arrow})["x"].chunk(0)
    sums = np.add.reduceat(_from_arrow(lists), lists.offsets.to_numpy()[:-1])
    return pa.table({"labels": sums})


def _totals(b: Batch) -> Any:
    return rg.arrow_udf(lambda batch: {"labels": rg.sum(batch["x"])})(pa.table({"x": b.arrow}))


ROWS = [
    Row(
        "pad(wrap(tensor(lists), 101, 102))",
        lambda b: rg.pad(rg.wrap(rg.tensor(b.lists), 101, 102).to(b.library)),
        {"loop": _wrap_and_pad},
        target=1.5,
    ),
    Row(
        "pad(tensor(arrays))",
        lambda b: rg.pad(rg.tensor(b.arrays)).values,
        numpy={"loop": _pad_arrays},
        torch={"pad_sequence": lambda b: pad_sequence(b.arrays, batch_first=True)},
    ),
    Row(
        "tensor(lists)",
        lambda b: rg.tensor(b.lists).to(b.library),
        {"NumPy": lambda b: _flat_ids(b, b.lists)},
        numpy={"pyarrow": lambda b: pa.array(b.lists, pa.large_list(pa.int64()))},
    ),
    Row(
        "tensor(lists, 'int32')",
        lambda b: rg.tensor(b.lists, "int32").to(b.library),
        {"NumPy": lambda b: _flat_ids(b, b.lists, np.int32)},
    ),
    Row(
        "tensor(arrays)",
        lambda b: rg.tensor(b.arrays),
        {"concatenate": lambda b: _flat_arrays(b, b.arrays)},
    ),
    Row(
        "collate(dicts of lists)",
        lambda b: tuple(rg.collate(b.records, backend=b.backend).values()),
        {"loop": _collate_lists},
    ),
    Row(
        "collate(dicts of arrays)",
        lambda b: tuple(rg.collate(b.array_records, backend=b.backend).values()),
        {"loop": _collate_arrays},
    ),
    Row(
        "from_lengths",
        lambda b: rg.from_lengths(b.values, b.lengths),
        {"checks": lambda b: _checked_lengths(b, b.lengths, b.total)},
    ),
    Row(
        "from_offsets",
        lambda b: rg.from_offsets(b.values, b.offsets),
        {"checks": lambda b: _checked_offsets(b) and b.values},
    ),
    Row("from_row_ids", lambda b: rg.from_row_ids(b.values, b.shuffled_ids), {"sort": _by_row_ids}),
    Row(
        "group",
        lambda b: rg.group(b.x, b.document_sizes),
        {"checks": lambda b: _checked_lengths(b, np.array(b.document_sizes), len(b.sizes))},
    ),
    Row(
        "validate",
        lambda b: not rg.validate(b.values, offsets=b.offsets),  # type: ignore[func-returns-value]
        {"checks": _checked_offsets},
    ),
    Row(
        "is_valid", lambda b: rg.is_valid(b.values, offsets=b.offsets), {"checks": _checked_offsets}
    ),
    Row(
        "check_aligned",
        lambda b: not rg.check_aligned(x=b.x, y=b.y),  # type: ignore[func-returns-value]
        numpy={"bare": lambda b: np.array_equal(b.offsets, b.same_offsets)},
        torch={"bare": lambda b: torch.equal(b.offsets, b.same_offsets)},
    ),
    Row(
        "x.tolist()",
        lambda b: b.x.tolist(),
        {"loop": lambda b: [part.tolist() for part in b.split(b.values)]},
        numpy={"pyarrow": lambda b: b.arrow.to_pylist(), "Polars": lambda b: b.series.to_list()},
    ),
    Row(
        "x.astype",
        lambda b: b.x.astype(b.xp.float64),
        numpy={"bare": lambda b: b.values.astype(np.float64)},
        torch={"bare": lambda b: b.values.to(torch.float64)},
    ),
    Row(
        "x.copy()",
        lambda b: b.x.copy(),
        numpy={"bare": lambda b: b.values.copy()},
        torch={"bare": lambda b: b.values.clone()},
    ),
    Row(
        "x.to(the other library)",
        lambda b: b.x.to("numpy" if b.library == "torch" else "torch"),
        numpy={"bare": lambda b: torch.from_numpy(b.values)},
        torch={"bare": lambda b: b.values.numpy()},
    ),
    Row(
        "from_arrow",
        lambda b: rg.from_arrow(b.arrow),
        numpy={"pyarrow": lambda b: _from_arrow(b.arrow)},
    ),
    Row("to_arrow", lambda b: rg.to_arrow(b.x), {"pyarrow": _to_arrow}),
    Row(
        "arrow_udf",
        _totals,
        numpy={
            "pyarrow": _totals_in_pyarrow,
            "Polars": lambda b: pl.DataFrame({"labels": b.series.list.sum()}).to_arrow(),
        },
    ),
    Row("save and load", _round_trip, {"pyarrow": _round_trip_in_pyarrow}),
    Row(
        "iter_batches, the first",
        lambda b: next(rg.iter_batches(_parquet_file(b), 32))["x"],
        numpy={"pyarrow": _first_batch_in_pyarrow},
    ),
    Row(
        "from_nested",
        lambda b: rg.from_nested(b.jagged),
        torch={"torch": lambda b: (b.jagged.offsets(), b.jagged.values())[1]},
    ),
    Row(
        "to_nested",
        lambda b: rg.to_nested(b.x),
        torch={"torch": lambda b: torch.nested.nested_tensor_from_jagged(b.values, b.offsets)},
    ),
]
