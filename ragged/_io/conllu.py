"""CoNLL-U treebanks, with a record for each document. The conllu package does the parsing."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from ragged._errors import BackendError, RaggedError
from ragged._io.jsonl import text as json_text
from ragged._io.jsonl.block import JsonBlock
from ragged._io.jsonl.scanning import scan
from ragged._io.records.blocks import Shard
from ragged._io.records.faults import Sighting
from ragged._io.records.findings import Findings
from ragged._io.records.kinds import NUMBERS

try:
    import conllu
except ImportError as error:
    raise BackendError("CoNLL-U needs the conllu package: install the conllu extra") from error

_COLUMNS = conllu.parser.DEFAULT_FIELDS
_NEW_DOCUMENT = re.compile(rb"#\s*newdoc\b")
# The package would turn these into dicts and lists, and "_" into None.
_AS_WRITTEN = dict.fromkeys(("xpos", "feats", "deps", "misc"), lambda row, i: row[i])


class _Document:
    """Its words, column by column. `line` is where it starts, or else where its first fault is."""

    def __init__(self, line: int) -> None:
        self.line, self.fault = line, ""
        self.columns: dict[str, list[list[object]]] = {name: [] for name in _COLUMNS}

    def add(self, rows: list[tuple[int, str]]) -> None:
        for line, row in rows:
            if row.count("\t") != len(_COLUMNS) - 1:
                return self.refuse(line, "it does not have the 10 tab-separated columns of CoNLL-U")
        try:
            (sentence,) = conllu.parse("\n".join(row for _, row in rows), field_parsers=_AS_WRITTEN)
        except (conllu.exceptions.ParseException, ValueError) as error:
            return self.refuse(rows[0][0], f"in the sentence that starts here: {error}")
        words: list[conllu.Token] = []
        for (line, _), token in zip(rows, sentence, strict=True):
            if isinstance(token["id"], tuple):  # a multiword range (3-4) or an empty node (6.1)
                continue
            if token["id"] != len(words) + 1:
                return self.refuse(line, f"the id should be {len(words) + 1}, not {token['id']}")
            words.append(token)
        for name, sentences in self.columns.items():
            sentences.append([word[name] for word in words])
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
                words.vote(NUMBERS["int64"], 0, Sighting)


def blocks(shard: Shard, columns: list[str] | None, whole: bool) -> Iterator[tuple[_Block, float]]:
    with open(shard.path, "rb") as file:
        documents = _documents(_numbered_lines(json_text.pieces_of(file, whole)))
        for group in _in_groups(documents):
            lines, reasons, texts = zip(*group, strict=True)
            if (root := scan([b"\n".join(texts)], columns).root) is not None:
                block = _Block(root, shard.name, "line", np.array(lines), reasons)
                yield block, json_text.share_read(file)


def schema_of(path: str) -> None:
    return None


def _numbered_lines(pieces: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    number = 0
    try:
        for text in json_text.whole_lines(pieces):
            for line in b"".join(text).splitlines():
                number += 1
                # Files that were joined each bring a byte-order mark.
                yield number, line.removeprefix(codecs.BOM_UTF8).strip()
    except json_text.LineTooLong as error:
        raise RaggedError(f"line {number + 1}: {error}") from None


def _documents(lines: Iterable[tuple[int, bytes]]) -> Iterator[_Document]:
    document = None
    for is_sentence, group in groupby(lines, lambda line: bool(line[1])):
        if not is_sentence:
            continue
        sentence = list(group)
        if document is None or any(_NEW_DOCUMENT.match(text) for _, text in sentence):
            if document is not None:
                yield document
            document = _Document(sentence[0][0])
        rows = []
        for line, text in sentence:
            try:
                if not text.startswith(b"#"):
                    rows.append((line, text.decode().strip()))
            except UnicodeDecodeError:
                document.refuse(line, "it is not UTF-8; save the file as UTF-8")
        if rows:
            document.add(rows)
    if document is not None:
        yield document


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
