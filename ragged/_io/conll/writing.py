"""Writes aligned fields as a CoNLL file: a column for each, and a line for each token."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np

from ragged._backend.dtypes import is_number
from ragged._convert.strings import numbered
from ragged._errors import RaggedError
from ragged._io.atomic import replacing
from ragged._io.conll.columns import DOCUMENT_START
from ragged._io.records.container import Records
from ragged._lod import LoD, describe_at
from ragged._lod.alignment import check_same_structure
from ragged._ops.levels import positions
from ragged._tensor.base import lod_of
from ragged._tensor.tensor import RaggedTensor

# What would be read as something else: in any column, in the first, and in the last.
_SEPARATOR = r".*[\0\t\r\n]"
_MARK = rf"# |#\s*global\.columns|\ufeff|\s*{DOCUMENT_START.decode()}(\s|\Z)"
_STRIPPED = r"(.*\s)?\Z"


@contextmanager
def writer(path: str) -> Iterator[Callable[[Records], None]]:
    def write(records: Records) -> None:
        if records:
            header = "" if file.tell() else _header(list(records))
            file.write("".join([header, *_texts(records)]).encode())

    with replacing(path) as file:
        yield write


def _header(names: list[str]) -> str:
    """Empty for columns that are only numbered, since scripts such as conlleval expect none."""
    if len({*map(str.lower, names)}) < len(names) or any(x.split() != [x] for x in names):
        raise RaggedError(f"CoNLL's columns need names with no spaces, unlike in case too: {names}")
    is_plain = len(names) > 1 and names == list(map(str, range(len(names))))
    return "" if is_plain else f"# global.columns = {' '.join(names)}\n"


def _texts(records: Records) -> Iterator[str]:
    lod = _shared_lod(records)
    last = len(records) - 1
    columns = [_column(*each, i == 0, i == last) for i, each in enumerate(records.items())]
    lines = ["\t".join(row) + "\n" for row in zip(*columns, strict=True)]
    sentences = ["".join(lines[a:b]) + "\n" for a, b in pairwise(lod.offsets().tolist())]
    if lod.depth == 1:
        yield from sentences
        return
    for start, stop in pairwise(lod.offsets(0).tolist()):
        yield DOCUMENT_START.decode() + "\tO" * last + "\n\n"
        yield from sentences[start:stop]


def _shared_lod(records: Records) -> LoD:
    first, lod = next((name, lod_of(x)) for name, x in records.items())
    for name, x in records.items():
        if lod_of(x).depth not in (1, 2) or len(x.shape) != x.depth + 1:
            raise RaggedError(
                f"CoNLL holds a value for each token of sentences or of documents, but {name} has "
                f"shape {x.shape}"
            )
        check_same_structure(lod, x.lod, (first, name))
    if len(empty := np.flatnonzero(lod.lengths() == 0)):
        place = describe_at(lod, lod.depth - 1, empty[0])
        raise RaggedError(f"{place} is empty, and CoNLL has no way to write that")
    return lod


def _column(name: str, x: RaggedTensor, is_first: bool, is_last: bool) -> list[str]:
    numbers, distinct = numbered(x.values)
    if not is_number(x.dtype) and not all(isinstance(each, str) for each in distinct):
        raise TypeError(f"{name} has dtype {x.dtype}, but CoNLL holds only strings and numbers")
    if name.lower() in ("id", "head") and len(x.values):
        counts = name.lower() == "head" or np.array_equal(x.values, positions(x).values + 1)
        if x.dtype.kind not in "iu" or not counts:
            raise RaggedError(
                f"in CoNLL, ids count from 1 in a sentence, and heads are integers; rename {name}"
            )
    texts = list(map(str, distinct))
    patterns = [_SEPARATOR, *[_MARK] * is_first, *[_STRIPPED] * is_last]
    is_misread = re.compile("|".join(patterns), re.ASCII | re.DOTALL).match
    for number, text in enumerate(texts):
        if is_misread(text):
            place = describe_at(x.lod, x.depth, int(np.argmax(numbers == number)))
            raise RaggedError(f"{text!r} at {place} of {name} would not be read back from CoNLL")
    return [texts[number] for number in numbers.tolist()]
