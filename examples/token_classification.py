"""Tags the named entities of whole documents with a BERT model, word by word and with no padding.

It needs the `ner` extra, and downloads dslim/bert-base-NER from the Hugging Face hub.
"""

import argparse
from typing import Any

import torch
from attention_pooling import words_from_command_line
from tqdm import tqdm
from transformers import AutoModelForTokenClassification, AutoTokenizer

import ragged as rg
from ragged.transformers import forward

MODEL = "dslim/bert-base-NER"
BATCH_SIZE = 16


def to_pieces(words: rg.RaggedTensor, tokenizer: Any) -> rg.RaggedTensor:
    """From (doc, word) to (doc, word, piece). A word such as "\\u200b" has no pieces."""
    encoded = tokenizer(words.values.tolist(), add_special_tokens=False)["input_ids"]
    return rg.group(rg.tensor(encoded, "int64", names=["word"]), words.lod.lengths(), name="doc")


def predict(ids: rg.RaggedTensor, model: Any) -> rg.RaggedTensor:
    """The logits of each piece of each window, without the special tokens."""
    starts = tqdm(range(0, len(ids), BATCH_SIZE), disable=None)
    logits = [forward(model, ids[start : start + BATCH_SIZE]).logits for start in starts]
    return rg.concat(logits)[:, 1:-1]


@torch.no_grad()  # type: ignore[untyped-decorator,unused-ignore]
def main() -> None:
    sentences = words_from_command_line(argparse.ArgumentParser(description=__doc__))
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForTokenClassification.from_pretrained(MODEL)

    words = rg.flatten(sentences)
    pieces = to_pieces(words, tokenizer)
    windows = rg.windows(pieces, 510, overlap=64, whole=True)
    ids = rg.wrap(windows.tensor, tokenizer.cls_token_id, tokenizer.sep_token_id)
    logits = windows.merge(predict(ids, model), how="center")
    # A word takes its first piece's tag. Zero logits give tag 0, which is "O".
    word_logits = rg.first(logits, empty=0)
    tags = word_logits.with_values(word_logits.values.argmax(-1)).to("numpy")

    # To fine-tune, label each word's first piece. The model's own tags stand in for real labels.
    labels = windows.cut(rg.expand(tags, pieces, rest=-100))[:4]
    loss = forward(model, ids[:4], labels=rg.wrap(labels, -100, -100)).loss

    long_documents = (rg.flatten(pieces).lod.lengths() > 510).sum()
    print(f"{len(words):,} documents, {sentences.lod.count():,} sentences,", end=" ")
    print(f"{len(words.values):,} words, {len(pieces.values):,} pieces")
    print(f"{len(windows.tensor):,} windows; {long_documents} documents exceed 510 pieces")
    print(
        f"{(tags.values > 0).sum():,} words are in entities; loss on the first windows {loss:.4f}"
    )
    for doc, (found, their_tags) in enumerate(
        zip(words[tags > 0][:5], tags[tags > 0], strict=False)
    ):
        shown = (
            f"{word}/{model.config.id2label[tag]}"
            for word, tag in zip(found[:8], their_tags, strict=False)
        )
        print(f"doc {doc}:", *(text if text.isprintable() else ascii(text) for text in shown))


if __name__ == "__main__":
    main()
