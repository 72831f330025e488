"""Weighs the words of a corpus within their sentences and documents, with no padding.

FILE is a .conllu treebank, or UTF-8 text with a blank line between documents. A word's score is how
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

import numpy as np

import ragged as rg

WORD = re.compile(r'[^\s.,;:!?()"]+|\S')


def read_words(path: Path) -> rg.RaggedTensor:
    if ".conllu" in path.name.lower():
        words: rg.RaggedTensor = rg.load(path, "form")["form"]
        return words
    text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    if "\0" in text:
        raise rg.RaggedError(f"{path} is not UTF-8 text; save the file as UTF-8")
    if re.search(r"(?m)^1(\t[^\t\n]*){9}", text):
        raise rg.RaggedError(f"{path} looks like CoNLL-U; end its name in .conllu")
    paragraphs = filter(None, re.split(r"\n\s*\n", text.strip()))
    documents = (re.split(r"(?<=[.!?])\s+", paragraph.strip()) for paragraph in paragraphs)
    return rg.tensor(
        [list(map(WORD.findall, d)) for d in documents], depth=2, names=("doc", "sent")
    )


def rarity(words: rg.RaggedTensor) -> rg.RaggedTensor:
    lowered = np.strings.lower(words.values).tolist()
    counts = Counter(lowered)
    return words.with_values(np.log([len(lowered) / counts[word] for word in lowered]))


def report(words: rg.RaggedTensor) -> None:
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


def words_from_command_line(parser: argparse.ArgumentParser) -> rg.RaggedTensor:
    sample = Path(__file__).with_name("sample.conllu")
    parser.add_argument("file", metavar="FILE", nargs="?", type=Path, default=sample)
    path = parser.parse_args().file
    try:
        words = read_words(path)
    except (OSError, rg.RaggedError) as error:
        sys.exit(str(error))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        sys.exit(f"{path}: line {line} is not UTF-8; save the file as UTF-8")
    if not words.values.size:
        sys.exit(f"{path} has no words")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    return words


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):  # to end quietly under `head`
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    report(words_from_command_line(argparse.ArgumentParser(description=__doc__)))
