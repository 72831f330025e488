"""Reads a CoNLL file, with a record for each document."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from typing import TypeAlias

import numpy as np

from ragged._errors import RaggedError
from ragged._io.conll.columns import DECLARATION, DOCUMENT_START, TREEBANK, Columns, numbered_like
from ragged._io.formats import Shard
from ragged._io.jsonl import text as json_text
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.values import scan
from ragged._io.records.kinds import NUMBERS
from ragged._io.records.schema import Findings

_NEW_DOCUMENT = re.compile(rb"#\s*newdoc\b")
_DOCUMENT_START = re.compile(rb" *%s(\s|$)" % DOCUMENT_START)

_Line: TypeAlias = tuple[int, bytes]  # its number and its text


class _Document:
    """Its words, column by column. `line` is where it starts, or else where its first fault is."""

    def __init__(self, line: int, names: tuple[str, ...]) -> None:
        self.line, self.fault = line, ""
        self.columns: dict[str, list[list[object]]] = {name: [] for name in names}

    def add(self, rows: list[_Line], columns: Columns) -> None:
        """Adds a sentence."""
        names = columns.names
        if self.columns.keys() != set(names):
            return self.refuse(rows[0][0], "the columns change within a document; add # newdoc")
        words: list[dict[str, object]] = []
        for line, row in rows:
            try:
                if (word := columns.word(row, len(words) + 1)) is not None:
                    words.append(word)
            except UnicodeDecodeError:
                return self.refuse(line, "it is not UTF-8; save the file as UTF-8")
            except RaggedError as error:
                return self.refuse(line, str(error))
        for name in names:
            self.columns[name].append([word[name] for word in words])
        return None

    def refuse(self, line: int, reason: str) -> None:
        if not self.fault:
            self.line, self.fault = line, reason

    def as_line(self) -> bytes:
        """For the JSON scanner. One with a fault is a line that is no record."""
        return json.dumps(None if self.fault else self.columns).encode()


class _Block(JsonBlock):
    def add_to(self, root: Findings) -> None:
        super().add_to(root)
        for name, documents in root.members.items():
            words = documents.elements().elements()
            words.level_names = ("doc", "sent")
            if name == "head":  # even if no word has one
                words.vote(NUMBERS["int64"], 0)


def blocks(
    shard: Shard, chosen: list[str] | None, whole: bool, columns: Columns | None = None
) -> Iterator[tuple[_Block, float]]:
    """Without `columns`, the first word's line tells them."""
    with open(shard.path, "rb") as file:
        lines = _numbered_lines(json_text.pieces_of(file, whole))
        if columns is None:
            columns, lines = _with_columns(_tidied(lines))
        records = map(_as_record, _documents(lines, columns))
        for group in json_text.in_groups(records, lambda record: len(record[2])):
            numbers, reasons, texts = zip(*group, strict=True)
            scanned = scan([b"\n".join(texts)], chosen, shard.raw)
            block = _Block(scanned, shard.name, "line", np.array(numbers), reasons)
            yield block, json_text.share_read(file)


treebank_blocks = partial(blocks, columns=TREEBANK)


def _tidied(lines: Iterable[_Line]) -> Iterator[_Line]:
    """Without spaces at their ends, and with the start of a document as CoNLL-U has it."""
    for number, text in lines:
        if _DOCUMENT_START.match(text):
            yield from ((number, b""), (number, b"# newdoc"))
        else:
            yield number, text.rstrip()


def _with_columns(lines: Iterator[_Line]) -> tuple[Columns, Iterator[_Line]]:
    seen = []
    for line in lines:
        seen.append(line)
        if line[1] and not line[1].startswith(b"#"):
            return numbered_like(line[1]), chain(seen, lines)
    words = (text for _, text in reversed(seen) if text and not text.startswith(b"# "))
    return numbered_like(next(words, b"")), iter(seen)


def _numbered_lines(pieces: Iterable[bytes]) -> Iterator[_Line]:
    number = 0
    try:
        for text in json_text.whole_lines(pieces):
            for line in b"".join(text).splitlines():
                number += 1
                # Files that were joined each bring a byte-order mark.
                yield number, line.removeprefix(codecs.BOM_UTF8)
    except json_text.LineTooLong as error:
        raise RaggedError(f"line {number + 1}: {error}") from None


def _documents(lines: Iterable[_Line], columns: Columns) -> Iterator[_Document]:
    document = None
    for is_sentence, group in groupby(lines, lambda line: bool(line[1].strip())):
        if not is_sentence:
            continue
        sentence, rows, is_new = list(group), list[_Line](), False
        for line, text in sentence:
            if declared := DECLARATION.match(text):
                columns = columns.declared(declared[1], line)
            elif columns.is_comment(text, bool(rows)):
                is_new |= bool(_NEW_DOCUMENT.match(text))
            else:
                rows.append((line, text))
        if is_new or (document is None and rows):
            if document is not None:
                yield document
            document = _Document(sentence[0][0], columns.names)
        if document is not None and rows:
            document.add(rows, columns)
    if document is not None:
        yield document


def _as_record(document: _Document) -> tuple[int, str, bytes]:
    """Its line, its fault and its JSON."""
    text = document.as_line()
    if len(text) > json_text.LONGEST_LINE:
        raise RaggedError(f"line {document.line}: the document is too long; add # newdoc lines")
    return document.line, document.fault, text
