"""A whole corpus: tokens on disk, writing in batches, and finding duplicates."""

import os
import runpy
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import datasketch
import numpy as np
import pyarrow as pa
import pyarrow.parquet

import ragged as rg
from benchmarks import jobs
from benchmarks.jobs import Job

_CLEANING = runpy.run_path(str(Path(__file__).parents[1] / "examples/cleaning.py"))
_ROW, _ROWS_READ, _BATCH = 2048, 1000, 1000


def _documents(tokens: int, dtype: str, mean: int = 500) -> rg.RaggedTensor:
    """Of Zipf's law over 50,000 ids. One in twenty repeats another."""
    rng = np.random.default_rng(0)
    lengths = rng.geometric(1 / mean, max(tokens // mean, 40))
    ids = np.resize(
        (rng.zipf(1.2, min(lengths.sum(), 10**7 + 1)) % 50_000).astype(dtype), lengths.sum()
    )
    picks = np.arange(len(lengths))
    picks[19::20] = picks[9::20][: len(picks) // 20]
    return rg.from_lengths(ids, lengths)[picks.tolist()]


def _on_disk(folder: str, scale: float) -> Iterator[Job]:
    rg.save(index := Path(folder, "x.idx"), {"tokens": _documents(int(1e8 * scale), "uint16")})
    size = (tokens_path := index.with_suffix(".bin")).stat().st_size

    def opened() -> Any:
        return rg.flatten(rg.load(index)["tokens"])

    read = partial(np.fromfile, tokens_path, np.uint16)
    yield Job("Opening an `.idx`", lambda: opened().values, "reading it", read, size)
    pack = partial(rg.pack, {"ids": opened()}, _ROW, how="concat")

    def shuffled() -> Any:
        lod, tokens = (x := opened()).lod, x.values
        order = np.argsort(rg.fingerprint(np.arange(len(lod)), seed=0))
        bounds = zip(lod.offsets()[order].tolist(), lod.offsets()[order + 1].tolist(), strict=True)
        return np.concatenate([tokens[start:stop] for start, stop in bounds])[:_ROW]

    yield Job(
        "`pack` with a seed, to its first row",
        lambda: pack(seed=0)[0]["ids"],
        "concatenating",
        shuffled,
        size,
    )
    rows, mapped = pack(), np.memmap(tokens_path, np.uint16, "r")
    picks = np.random.default_rng(0).integers(0, len(rows) - 1, _ROWS_READ).tolist()
    yield Job(
        "1,000 random rows",
        lambda: [rows[i]["ids"][-1] for i in picks],
        "`np.memmap`",
        lambda: [np.array(mapped[i * _ROW : (i + 1) * _ROW], np.int64)[-1] for i in picks],
        size,
    )


def _writing(folder: str, scale: float) -> Iterator[Job]:
    ids = _documents(int(2e7 * scale), "int32")
    batches = [ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH)]
    tables = [pa.table({"ids": rg.to_arrow(batch)}) for batch in batches]

    def ours(suffix: str) -> Path:
        with rg.Writer(path := Path(folder, f"ours.{suffix}")) as writer:
            for batch in batches:
                writer.write({"ids": batch})
        return path

    def theirs(suffix: str) -> Path:
        new_writer = pa.ipc.new_file if suffix == "arrow" else pyarrow.parquet.ParquetWriter
        with open(path := Path(folder, f"theirs.{suffix}"), "wb") as file:
            with new_writer(file, tables[0].schema) as writer:
                for table in tables:
                    writer.write_table(table)
            file.flush()
            os.fsync(file.fileno())
        return path

    def agree(*paths: Path) -> bool:
        return rg.array_equal(*(rg.load(path)["ids"] for path in paths))

    for suffix in ("arrow", "parquet"):
        calls = partial(ours, suffix), partial(theirs, suffix)
        yield Job(
            f"`Writer` of `.{suffix}`", calls[0], "pyarrow", calls[1], agree=agree, is_traced=False
        )


def _grams(ids: list[int], n: int) -> Iterator[tuple[int, ...]]:
    return zip(*(ids[i:] for i in range(n)), strict=False)


def _repeats(lists: list[list[int]]) -> list[bool]:
    firsts: dict[tuple[int, ...], int] = {}
    return [firsts.setdefault(tuple(ids), i) < i for i, ids in enumerate(lists)]


def _cleaning(scale: float) -> Iterator[Job]:
    ids = _documents(int(4e6 * scale), "int64")
    lists, size = ids.tolist(), ids.values.nbytes

    def shares() -> list[float]:
        return [1 - len({*_grams(x, 5)}) / (len(x) - 4) if len(x) > 4 else 0 for x in lists]

    ours = partial(_CLEANING["repeated_share"], ids)
    yield Job("The share of repeated 5-grams", ours, "sets", shares, size, np.allclose)
    tests = ids[::50, -200:]
    hashes, tuples = (
        rg.fingerprint(tests, ngram=13).values,
        {g for x in tests.tolist() for g in _grams(x, 13)},
    )
    yield Job(
        "13-gram decontamination",
        partial(_CLEANING["is_contaminated"], ids, hashes),
        "a set",
        lambda: [not tuples.isdisjoint(_grams(x, 13)) for x in lists],
        size,
    )
    for name, x in (("documents", ids), ("sentences", _documents(int(4e6 * scale), "int64", 20))):
        peer = partial(_repeats, x.tolist())
        yield Job(f"`duplicated` of {name}", partial(rg.duplicated, x), "tuples", peer, size)

    some = ids[: max(len(ids) // 4, 20)]
    some = some[some.lod.lengths() > 4]
    shingles = [[gram.tobytes() for gram in each] for each in rg.ngrams(some, 5)]

    def agree(ours: Any, theirs: Any) -> bool:  # on which documents are copies
        return np.array_equal(
            rg.duplicated(ours), rg.duplicated(np.stack([x.hashvalues for x in theirs]))
        )

    sketch = partial(datasketch.MinHash.bulk, shingles, num_perm=128)
    minhash = partial(_CLEANING["minhash"], some)
    yield Job("MinHash of 128", minhash, "datasketch", sketch, some.values.nbytes, agree)


def report(only: str, check_only: bool) -> None:
    scale = 0.005 if check_only else 1
    with tempfile.TemporaryDirectory() as folder:
        all_jobs = chain(_on_disk(folder, scale), _writing(folder, scale), _cleaning(scale))
        jobs.report(all_jobs, only, check_only)
