"""Fine-tunes a model on the assistant's turns of some chats, and writes back those that it used.

    python examples/chat_finetuning.py chats.jsonl kept.jsonl --output model

A record has "messages", each with a "role" and a "content". The turns are written as ChatML, with
the system prompt that SmolLM2's template adds. It needs the transformers extra, and accelerate.
"""

import argparse
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

import ragged as rg
from ragged.transformers import enable

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
REPLY, IGNORED = "<|im_start|>assistant\n", -100


def filtered(chats: rg.Records) -> rg.Records:
    """Without repeats, and without chats that have an empty message."""
    content = chats["messages.content"]
    return chats.select(rg.all(content != "") & ~rg.duplicated(content))


def tokenized(chats: rg.Records, tokenizer: Any, length: int) -> dict[str, rg.RaggedTensor]:
    """Ids and labels, cut after the last of the assistant's turns that fits."""
    roles, content = chats["messages.role"], chats["messages.content"]
    turns = "<|im_start|>" + roles + "\n" + content + "<|im_end|>\n"
    lacks_system = rg.first(roles, empty="") != "system"
    system = np.full(lacks_system.sum(), f"<|im_start|>system\n{SYSTEM}<|im_end|>\n", "T")
    turns = rg.concat([rg.group(system, lacks_system.astype(int)), turns], level=0)
    is_reply = turns.map(lambda texts: np.strings.startswith(texts, REPLY))

    encoded = tokenizer(turns.values.tolist(), add_special_tokens=False)["input_ids"]
    ids = rg.group(rg.tensor(encoded, "int64"), turns.lod.lengths())  # chat, turn, token
    header = len(tokenizer(REPLY, add_special_tokens=False)["input_ids"])
    labels = rg.where(is_reply & (rg.positions(ids) >= header), ids, IGNORED)

    fits = rg.cumsum(turns.with_values(ids.lod.lengths())) <= length
    is_kept = rg.cummax(is_reply & fits, reverse=True)
    return {"input_ids": rg.flatten(ids[is_kept]), "labels": rg.flatten(labels[is_kept])}


def main() -> None:
    parser = argparse.ArgumentParser(description="Fine-tunes on the assistant's turns of chats.")
    parser.add_argument("chats")
    parser.add_argument("kept", help="where to write the chats that were trained on")
    parser.add_argument("--output", required=True, help="a folder for the model")
    parser.add_argument("--length", type=int, default=1024, help="of a packed row")
    parser.add_argument("--steps", type=int, default=-1, help="by default, one epoch")
    arguments = parser.parse_args()

    chats = filtered(rg.load(arguments.chats))
    fields = tokenized(chats, AutoTokenizer.from_pretrained(MODEL), arguments.length)
    kept = chats.select(rg.any(fields["labels"] != IGNORED))
    rg.save(arguments.kept, kept)
    rows = rg.pack(fields, arguments.length)
    print(f"kept {kept.num_rows} chats, in {len(rows)} rows")

    model = enable(AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"))
    settings = TrainingArguments(
        arguments.output,
        per_device_train_batch_size=2,
        num_train_epochs=1,
        max_steps=arguments.steps,
        save_strategy="no",
    )
    trainer = Trainer(model, settings, train_dataset=rows)
    print(f"mean loss {trainer.train().training_loss:.4f}")
    trainer.save_model()


if __name__ == "__main__":
    main()
