"""Tags the entities of a CoNLL file, writes it with one more column, and scores as seqeval does.

    python examples/tagging.py test.txt predictions.conll

The first column has the words and the last the right tags, as in CoNLL-2003. It needs the
transformers extra.
"""

import argparse

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoModelForTokenClassification, AutoTokenizer

import ragged as rg
from ragged.transformers import forward

MODEL = "dslim/bert-base-NER"
BATCH_SIZE = 64


def predicted(sentences: rg.RaggedTensor) -> rg.RaggedTensor:
    """For each word, the tag of its first piece."""
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForTokenClassification.from_pretrained(MODEL)
    batches = []
    for start in range(0, len(sentences), BATCH_SIZE):
        words = sentences[start : start + BATCH_SIZE]
        encoded = tokenizer(words.tolist(), is_split_into_words=True)
        with torch.no_grad():
            best = forward(model, **encoded).logits.argmax(-1).to("numpy")
        pieces = rg.from_word_ids(best, encoded, words.lod.lengths())
        batches.append(rg.first(pieces, empty=model.config.label2id["O"]))
    return rg.lookup(rg.concat(batches), model.config.id2label)


def entities(tags: rg.RaggedTensor) -> NDArray[np.int64]:
    """A row for each: its sentence, its start, its stop and a number for its label."""
    starts, stops, labels = rg.tags_to_spans(tags)
    label_hashes = rg.fingerprint(labels.values).view(np.int64)
    return np.stack([rg.row_ids(starts).values, starts.values, stops.values, label_hashes], -1)


def scores(right: rg.RaggedTensor, found: rg.RaggedTensor) -> tuple[float, float, float]:
    """Precision, recall and F1 over whole entities."""
    wanted, given = entities(right), entities(found)
    hits = int(rg.duplicated(np.concatenate([wanted, given])).sum())
    precision, recall = hits / max(len(given), 1), hits / max(len(wanted), 1)
    return precision, recall, 2 * hits / max(len(wanted) + len(given), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Tags a CoNLL file, and scores the tags.")
    parser.add_argument("input")
    parser.add_argument("output", help="ending in .conll")
    arguments = parser.parse_args()
    columns = rg.load(arguments.input, format="conll")
    words, *_, right = columns.values()
    found = rg.group(predicted(rg.flatten(words, "doc")), words.lod.lengths("doc"))
    rg.save(arguments.output, columns | {str(len(columns)): found})
    print("precision {:.4f}, recall {:.4f}, F1 {:.4f}".format(*scores(right, found)))


if __name__ == "__main__":
    main()
