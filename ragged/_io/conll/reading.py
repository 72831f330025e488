"""CoNLL-U treebanks, with a record for each document."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from ragged._errors import RaggedError
from ragged._io.formats import Shard
from ragged._io.jsonl import text as json_text
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.values import scan
from ragged._io.records.kinds import NUMBERS
from ragged._io.records.schema import Findings

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NEW_DOCUMENT = re.compile(rb"#\s*newdoc\b")
_DECLARATION = re.compile(rb"#\s*global\.columns\s*=(.*)")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # a multiword range (3-4) or an empty node (6.1)


class _Document:
    """Its words, column by column. `line` is where it starts, or else where its first fault is."""

    def __init__(self, line: int, names: tuple[str, ...]) -> None:
        self.line, self.fault = line, ""
        self.columns: dict[str, list[list[object]]] = {name: [] for name in names}

    def add(self, rows: list[tuple[int, bytes]], names: tuple[str, ...]) -> None:
        """Adds a sentence whose columns have these names."""
        if self.columns.keys() != set(names):
            return self.refuse(rows[0][0], "the columns change within a document; add # newdoc")
        words: list[dict[str, object]] = []
        for line, row in rows:
            try:
                if (word := _word(row.decode(), names, len(words) + 1)) is not None:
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


def _word(row: str, names: tuple[str, ...], number: int) -> dict[str, object] | None:
    """The fields of what should be the word with that `number`, or None if the row is no word."""
    texts = row.split("\t")
    if len(texts) != len(names):
        raise RaggedError(
            f"it does not have the {len(names)} tab-separated columns, but {len(texts)}"
        )
    written = dict(zip(names, texts, strict=True))
    word: dict[str, object] = {**written}
    if "id" in written:
        if _NOT_A_WORD.fullmatch(written["id"]):
            return None
        if written["id"] != str(number):
            shown = written["id"] if written["id"].isdecimal() else repr(written["id"])
            raise RaggedError(f"the id should be {number}, not {shown}")
        word["id"] = number
    if (head := written.get("head")) is not None:
        if head != "_" and not _INTEGER.fullmatch(head):
            raise RaggedError(f"the head should be a number or '_', not {head!r}")
        word["head"] = None if head == "_" else int(head)
    return word


class _Block(JsonBlock):
    def add_to(self, root: Findings) -> None:
        super().add_to(root)
        for name, documents in root.members.items():
            words = documents.elements().elements()
            words.level_names = ("doc", "sent")
            if name == "head":  # even if no word has one
                words.vote(NUMBERS["int64"], 0)


def blocks(shard: Shard, columns: list[str] | None, whole: bool) -> Iterator[tuple[_Block, float]]:
    with open(shard.path, "rb") as file:
        documents = _documents(_numbered_lines(json_text.pieces_of(file, whole)))
        for group in _in_groups(documents):
            lines, reasons, texts = zip(*group, strict=True)
            scanned = scan([b"\n".join(texts)], columns)
            yield (
                _Block(scanned, shard.name, "line", np.array(lines), reasons),
                json_text.share_read(file),
            )


def _numbered_lines(pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    number = 0
    try:
        for text in json_text.whole_lines(pieces):
            for line in b"".join(text).splitlines():
                number += 1
                # Files that were joined each bring a byte-order mark.
                yield number, line.removeprefix(codecs.BOM_UTF8)
    except json_text.LineTooLong as error:
        raise RaggedError(f"line {number + 1}: {error}") from None


def _documents(lines: Iterable[tuple[int, bytes]]) -> Iterator[_Document]:
    document = None
    names: tuple[str, ...] = _COLUMNS
    for is_sentence, group in groupby(lines, lambda line: bool(line[1].strip())):
        if not is_sentence:
            continue
        sentence, rows = list(group), []
        for line, text in sentence:
            if declared := _DECLARATION.match(text):
                names = _declared_names(declared[1], line)
            elif not _is_comment(text, names):
                rows.append((line, text))
        if (document is None and rows) or any(_NEW_DOCUMENT.match(text) for _, text in sentence):
            if document is not None:
                yield document
            document = _Document(sentence[0][0], names)
        if document is not None and rows:
            document.add(rows, names)
    if document is not None:
        yield document


def _declared_names(declaration: bytes, line: int) -> tuple[str, ...]:
    names = tuple(declaration.decode(errors="replace").lower().split())
    if not names or len(set(names)) < len(names):
        raise RaggedError(f"line {line}: global.columns must give each column a name of its own")
    return names


def _is_comment(text: bytes, names: tuple[str, ...]) -> bool:
    """Where the first column is not the id, a word may start with "#" too."""
    may_be_a_word = (
        names[0] != "id" and text.count(b"\t") == len(names) - 1 and not text.startswith(b"# ")
    )
    return text.startswith(b"#") and not may_be_a_word


def _in_groups(documents: Iterable[_Document]) -> Iterator[list[tuple[int, str, bytes]]]:
    """The line, fault and JSON of enough documents for a block."""
    group, size = [], 0
    for document in documents:
        text = document.as_line()
        if len(text) > json_text.LONGEST_LINE:
            raise RaggedError(f"line {document.line}: the document is too long; add # newdoc lines")
        group.append((document.line, document.fault, text))
        size += len(text)
        if size >= json_text.BLOCK_SIZE:
            yield group
            group, size = [], 0
    if group:
        yield group
