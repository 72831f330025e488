"""Writes fields as JSON Lines."""

import gzip
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import compress, pairwise
from math import prod
from typing import BinaryIO

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._io.atomic import replacing
from ragged._io.jsonl.block import JsonBlock
from ragged._io.records.container import Records, tree_in
from ragged._tensor.base import values_of
from ragged._tensor.tensor import RaggedTensor
from ragged._types import HostArray

_ITEMS_PER_WRITE = 1 << 16


@contextmanager
def writer(path: str) -> Iterator[Callable[[Records], None]]:
    with _opened(path) as file:
        yield partial(_write, file)


def copy(path: str, blocks: Iterator[tuple[JsonBlock, HostArray]]) -> None:
    ending = b""  # what the last line lacks, if it was at the end of a file
    with _opened(path) as file:
        for block, is_kept in blocks:
            if text := b"".join(compress(block.lines(), is_kept.tolist())):
                file.write(ending + text)
                ending = b"" if text.endswith((b"\n", b"\r")) else b"\n"


@contextmanager
def _opened(path: str) -> Iterator[BinaryIO | gzip.GzipFile]:
    is_gzip = path.lower().endswith(".gz")
    with (
        replacing(path) as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip else nullcontext(file) as out,
    ):
        yield out


def _write(file: BinaryIO | gzip.GzipFile, records: Records) -> None:
    for key, x in records.items():
        _check_has_json(key, values_of(x))
    tree_in(records)  # so that its errors count from the first of these records
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    for start, stop in pairwise(_write_bounds(records)):
        lines = [encode(record) + "\n" for record in records.select(slice(start, stop)).tolist()]
        # Raw text may hold half of a surrogate pair, which this escapes as JSON does.
        file.write("".join(lines).encode(errors="backslashreplace"))


def _write_bounds(fields: Records) -> list[int]:
    """Where to cut the records, so that only so many elements are Python objects at a time."""
    count = fields.num_rows
    records, elements = np.arange(count + 1), np.zeros(count + 1, np.int64)
    for x in fields.values():
        items = x.lod.item_offsets(0) if isinstance(x, RaggedTensor) else records
        elements += items * prod(values_of(x).shape[1:]) + records
    return [0, *np.flatnonzero(np.diff(elements // _ITEMS_PER_WRITE)).tolist(), count]


def _check_has_json(name: str, values: HostArray) -> None:
    dtype = values.dtype
    if dtype.kind == "O" or hasattr(dtype, "na_object"):
        fits = all(isinstance(item, str) for item in values.flat)
    else:
        fits = dtype.kind in "biuUT" or (is_float(dtype) and dtype.type is not np.longdouble)
    if not fits:
        raise TypeError(
            f"{name} has dtype {dtype}, but JSON Lines holds only real numbers, bools and strings"
        )
