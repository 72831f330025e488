"""Checks a Megatron index against its tokens, and maps those into memory."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from ragged._errors import LoDError, RaggedError
from ragged._io.formats import Shard
from ragged._io.megatron import layout
from ragged._io.records.blocks import Block
from ragged._io.records.container import Records
from ragged._io.tensors import blocks_of
from ragged._lod import LoD, outer_lod
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Dtype, HostArray


def blocks(shard: Shard, columns: list[str] | None, whole: bool) -> Iterator[tuple[Block, float]]:
    records = _read(shard.path)
    for block in blocks_of(records, shard.name, columns, whole):
        yield block, (block.records[-1] + 1) / records.num_rows if records.num_rows else 1


def schema_of(path: str, columns: list[str] | None) -> bytes:
    return repr({name: x.dtype for name, x in _read(path).items()}).encode()


def _read(path: str) -> Records:
    while True:
        with open(path, "rb") as index:
            magic, dtype, lod, modes = _read_index(index, path)
            with _open_tokens(magic, path) as tokens:
                # Otherwise a writer has replaced the pair since the index was opened.
                if os.path.samestat(os.fstat(index.fileno()), os.stat(path)):
                    values = _mapped(tokens, dtype, lod.num_items, layout.tokens_path(path))
                    break
    more = {} if modes is None else {"modes": RaggedTensor(modes, outer_lod(lod, 1))}
    return Records(tokens=RaggedTensor(values, lod), **more)


def _open_tokens(magic: bytes, path: str) -> BinaryIO:
    if draft := layout.draft_named_by(magic, path):
        with suppress(FileNotFoundError):  # it has been renamed
            return open(draft, "rb")
    return open(layout.tokens_path(path), "rb")


def _read_index(file: BinaryIO, path: str) -> tuple[bytes, Dtype, LoD, HostArray | None]:
    header = file.read(layout.HEADER.size)
    magic = header[: len(layout.MAGIC)]
    if len(header) < layout.HEADER.size or not (
        magic == layout.MAGIC or layout.draft_named_by(magic, path)
    ):
        raise RaggedError("it is not a Megatron index, or is cut short")
    _, version, code, count, bounds = layout.HEADER.unpack(header)
    if version != layout.VERSION or code not in layout.DTYPES:
        raise RaggedError(f"the index has version {version} and dtype {code}, which we do not know")
    size, needed = os.fstat(file.fileno()).st_size, layout.HEADER.size + 12 * count + 8 * bounds
    if size not in (needed, needed + count):
        raise RaggedError(f"the index is damaged: it has {size:,} bytes, but describes {needed:,}")
    dtype = layout.DTYPES[code]
    lengths, starts, documents = (
        np.frombuffer(file.read(n * kind.itemsize), kind)
        for n, kind in ((count, layout.LENGTH), (count, layout.OFFSET), (bounds, layout.OFFSET))
    )
    try:
        offsets = LoD.from_lengths(lengths).offsets()
        lod = LoD.from_offsets([documents, offsets], names=("doc", "sent"))
    except LoDError as error:
        raise RaggedError(f"the index is damaged: {error.problems[0].reason}") from None
    if len(wrong := np.flatnonzero(starts != offsets[:-1] * dtype.itemsize)):
        raise RaggedError(
            f"the index is damaged: sequence {wrong[0]} starts at byte {starts[wrong[0]]}, "
            "and not where the one before it ends"
        )
    return magic, dtype, lod, np.frombuffer(file.read(), layout.MODE) if size > needed else None


def _mapped(file: BinaryIO, dtype: Dtype, count: int, name: str) -> HostArray:
    if (size := os.fstat(file.fileno()).st_size) != count * dtype.itemsize:
        raise RaggedError(
            f"the index describes {count * dtype.itemsize:,} bytes of tokens, but {name} has "
            f"{size:,}; it is cut short, or belongs to another index"
        )
    return np.frombuffer(
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size else b"", dtype
    )
