"""Writes fields as JSON Lines."""

import gzip
import json
from contextlib import nullcontext
from itertools import pairwise
from math import prod
from typing import Any, BinaryIO

import numpy as np

from ragged._backend.dtypes import is_float
from ragged._tensor.base import values_of
from ragged._tensor.tensor import RaggedTensor
from ragged._types import HostArray

_ITEMS_PER_WRITE = 1 << 16


def save(file: BinaryIO, name: str, fields: dict[str, Any]) -> None:
    for key, x in fields.items():
        _check_has_json(key, values_of(x))
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    is_gzip = name.endswith(".gz")
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzip else nullcontext(file) as out:
        for start, stop in pairwise(_write_bounds(list(fields.values()))):
            rows = zip(*(x[start:stop].tolist() for x in fields.values()), strict=True)
            lines = (encode(dict(zip(fields, row, strict=True))) + "\n" for row in rows)
            out.write("".join(lines).encode())


def _write_bounds(fields: list[Any]) -> list[int]:
    """Where to cut the records, so that only so many elements are Python objects at a time."""
    count = len(fields[0]) if fields else 0
    records, elements = np.arange(count + 1), np.zeros(count + 1, np.int64)
    for x in fields:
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
