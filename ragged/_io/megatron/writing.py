"""Writes a Megatron corpus a batch at a time, and replaces both its files as one."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from ragged._convert.casting import cast
from ragged._convert.no_items import is_undecided
from ragged._errors import AlignmentError, RaggedError
from ragged._io.atomic import drafting, rename, replacing
from ragged._io.megatron import layout
from ragged._io.records.container import Records
from ragged._lod import outer_lod
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.tensor import RaggedTensor

_CODES = {dtype: code for code, dtype in layout.DTYPES.items()}


@contextmanager
def writer(path: str) -> Iterator[Callable[[Records], None]]:
    mark, tokens_path = layout.new_mark(), layout.tokens_path(path)
    draft = str(layout.draft_named_by(mark, path))
    try:
        with ExitStack() as stack:
            folder = os.path.dirname(draft)
            with drafting(tokens_path, draft) as tokens:
                # The index's four arrays grow together, so each waits in a file of its own.
                arrays = [stack.enter_context(TemporaryFile(dir=folder)) for _ in range(4)]
                corpus = _Corpus(tokens, *arrays)
                yield corpus.add
            with _locked(folder):
                with replacing(path) as index:
                    corpus.write_index(index, mark)
                rename(draft, tokens_path)
                with open(path, "r+b") as index:
                    index.write(layout.MAGIC)
    finally:
        if not _starts_with(path, mark):  # or the draft has the only tokens that fit the index
            with suppress(OSError):
                os.remove(draft)


def _starts_with(path: str, mark: bytes) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(len(mark)) == mark
    return False


@contextmanager
def _locked(folder: str) -> Iterator[None]:
    """So that two writers of one path cannot leave the index of one with the other's tokens."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some network file systems have no locks
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


class _Corpus:
    def __init__(self, tokens: IO[bytes], *arrays: IO[bytes]) -> None:
        self._tokens, self._arrays = tokens, arrays
        self._dtype = np.dtype("<i4")
        self._sequences = self._documents = 0
        arrays[2].write(np.zeros(1, layout.OFFSET).data)

    def add(self, records: Records) -> None:
        x = _tokens_in(records)
        if not is_undecided(x.values):
            self._dtype = x.dtype.newbyteorder("<")
        lengths = cast(x.lod.lengths(), layout.LENGTH, lambda i: f"the length of sequence {i}")
        ends = x.lod.offsets(0)[1:] if x.depth == 2 else np.arange(1, len(x) + 1)
        modes = records["modes"] if len(records) == 2 else np.empty(0, layout.MODE)
        starts = self._tokens.tell() + x.lod.offsets()[:-1] * self._dtype.itemsize
        arrays = (
            lengths,
            starts.astype(layout.OFFSET),
            (self._sequences + ends).astype(layout.OFFSET),
            cast(values_of(modes), layout.MODE, lambda i: f"mode {i}"),
        )
        for file, array in zip(self._arrays, arrays, strict=True):
            file.write(np.ascontiguousarray(array).data)
        self._tokens.write(np.ascontiguousarray(x.values, self._dtype).data)
        self._sequences, self._documents = self._sequences + len(lengths), self._documents + len(x)

    def write_index(self, file: IO[bytes], magic: bytes) -> None:
        counts = self._sequences, self._documents + 1
        file.write(layout.HEADER.pack(magic, layout.VERSION, _CODES[self._dtype], *counts))
        for array in self._arrays:
            array.seek(0)
            shutil.copyfileobj(array, file)


def _tokens_in(records: Records) -> RaggedTensor:
    names = [name for name in records if name != "modes"]
    if len(names) != 1:
        raise RaggedError(f"an .idx file holds one field of tokens, and not {names}")
    x = records[name := names[0]]
    if not isinstance(x, RaggedTensor) or x.depth > 2 or x.values.ndim > 1:
        raise RaggedError(
            f"an .idx file holds tokens at depth 1 or 2, but {name} has shape {x.shape}"
        )
    if x.dtype.kind not in "iuf" or x.dtype.newbyteorder("<") not in _CODES:
        known = ", ".join(dtype.name for dtype in _CODES)
        raise TypeError(f"{name} has dtype {x.dtype}; convert it with astype to one of {known}")
    if "modes" in records:
        modes, sequences = records["modes"], outer_lod(x.lod, x.depth - 1)
        if len(modes.shape) != x.depth or (x.depth == 2 and lod_of(modes) != sequences):
            raise AlignmentError(f"modes must have one number for each sequence of {name}")
    return x
