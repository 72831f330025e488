"""Weighs the words of a corpus within their sentences and documents, with no padding.

FILE is UTF-8: CoNLL-U, or plain text with a blank line between documents. A word's score is how
rare it is in the file; a model would learn the scores instead.
"""

import argparse
import io
import re
import signal
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import conllu
import numpy as np

import ragged as rg

Documents = list[list[list[str]]]

WORD = re.compile(r'[^\s.,;:!?()"]+|\S')


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("this is not UTF-8 text; save the file as UTF-8")
    return unicodedata.normalize("NFC", text)


def parse_conllu(text: str) -> Documents:
    for number, line in enumerate(text.split("\n"), start=1):
        # The conllu package would quietly accept a row that has lost some of its columns.
        if line.strip() and not line.lstrip().startswith("#") and line.strip().count("\t") != 9:
            raise ValueError(f"line {number} does not have the 10 tab-separated columns of CoNLL-U")
    documents: Documents = []
    for sentence in conllu.parse(text):
        if not documents or {"newdoc", "newdoc id"} & sentence.metadata.keys():
            documents.append([])
        # Multiword ranges (3-4) and empty nodes (6.1) have ids that are not integers.
        if words := [token["form"] for token in sentence if isinstance(token["id"], int)]:
            documents[-1].append(words)
    return documents


def parse_plain(text: str) -> Documents:
    paragraphs = filter(None, re.split(r"\n\s*\n", text.strip()))
    sentences = (re.split(r"(?<=[.!?])\s+", paragraph.strip()) for paragraph in paragraphs)
    return [[WORD.findall(sentence) for sentence in document] for document in sentences]


def read_documents(path: Path) -> Documents:
    text = read_text(path)
    is_conllu = path.suffix.lower() == ".conllu" or re.search(r"(?m)^1(\t[^\t\n]*){9}", text)
    return parse_conllu(text) if is_conllu else parse_plain(text)


def rarity(words: rg.RaggedTensor) -> rg.RaggedTensor:
    lowered = np.strings.lower(words.values).tolist()
    counts = Counter(lowered)
    return words.with_values(np.log([len(lowered) / counts[word] for word in lowered]))


def report(documents: Documents) -> None:
    words = rg.tensor(documents, depth=2, names=("doc", "sent"))
    scores = rarity(words)
    rg.validate(words.values, offsets=[words.lod.offsets("doc"), words.lod.offsets("sent")])
    rg.check_aligned(words=words, scores=scores)

    in_sentence = rg.softmax(scores, "sent")
    in_document = rg.softmax(scores, "doc")
    pooled_sentences = rg.sum(scores, "sent", weights=in_sentence)
    pooled_documents = rg.sum(scores, "doc", weights=in_document)
    columns = {
        "weight in sent": in_sentence,
        "weight in doc": in_document,
        "sent score": rg.expand(pooled_sentences, words),
        "doc score": rg.expand(pooled_documents, words),
    }

    lod = words.lod
    print(f"{len(lod):,} documents, {lod.count('sent'):,} sentences, {lod.num_items:,} words\n")
    print(f"doc sent  {'word':<16}" + "".join(f"{title:>16}" for title in columns))
    shown = min(lod.num_items, 24)
    for item in range(shown):
        doc, sent, _ = lod.locate(item)
        word = "".join(c if c.isprintable() else "?" for c in words.values[item][:16])
        numbers = "".join(f"{column.values[item]:16.3f}" for column in columns.values())
        print(f"{doc:3} {sent:4}  {word:<16}{numbers}")
    if shown < lod.num_items:
        print(f"... and {lod.num_items - shown:,} more words")


def documents_from_command_line(parser: argparse.ArgumentParser) -> Documents:
    sample = Path(__file__).with_name("sample.conllu")
    parser.add_argument("file", metavar="FILE", nargs="?", type=Path, default=sample)
    path = parser.parse_args().file
    try:
        documents = read_documents(path)
    except (OSError, ValueError, conllu.exceptions.ParseException) as error:
        sys.exit(f"cannot read {path}: {getattr(error, 'strerror', error)}")
    if not any(documents):
        sys.exit(f"{path} has no words")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return documents


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # to end quietly under `head`
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    report(documents_from_command_line(argparse.ArgumentParser(description=__doc__)))
