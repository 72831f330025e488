"""Turns text into a token corpus on disk, and reads shuffled rows of it on several ranks.

    python examples/pretraining.py tokenize 'shards/*.jsonl' corpus.idx
    torchrun --nproc-per-node 2 examples/pretraining.py read corpus.idx state.pt --steps 100

A record has a "text". Run the second command again, and it goes on from where it stopped. In place
of a training step, it prints a hash of each row. It needs the transformers extra, and torchdata.
"""

import argparse
import os
from itertools import islice
from typing import Any

import numpy as np
import torch
from torchdata.stateful_dataloader import StatefulDataLoader

import ragged as rg

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"


def tokenize(shards: str, corpus: str) -> None:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    with rg.Writer(corpus) as writer:
        for batch in rg.iter_batches(shards, 1024, ["text"]):
            encoded = tokenizer(batch["text"].tolist(), return_attention_mask=False, verbose=False)
            ids = rg.tensor(encoded["input_ids"], "uint16")  # which refuses an id that is too large
            writer.write({"tokens": rg.wrap(ids, end=tokenizer.eos_token_id)})


def loader_for(corpus: str, length: int, rank: int, world_size: int) -> Any:
    documents = rg.flatten(rg.load(corpus)["tokens"])
    rows = rg.pack({"input_ids": documents, "labels": documents}, length, how="concat", seed=0)
    lengths = np.full(len(rows), length)
    batches = rg.TokenBudgetSampler(lengths, 8 * length, rank=rank, world_size=world_size)
    return StatefulDataLoader(rows, batch_sampler=batches)


def read(corpus: str, state: str, length: int, steps: int | None) -> None:
    torch.distributed.init_process_group("gloo")
    rank, world_size = torch.distributed.get_rank(), torch.distributed.get_world_size()
    loader = loader_for(corpus, length, rank, world_size)
    if os.path.exists(state):
        loader.load_state_dict(torch.load(state))
    for batch in islice(loader, steps):
        os.write(1, "".join(f"{x}\n" for x in rg.fingerprint(batch["input_ids"].numpy())).encode())
    torch.distributed.barrier()  # so that every rank has read the old state
    if rank == 0:
        torch.save(loader.state_dict(), state)
    torch.distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes and reads a corpus for pre-training.")
    parser.add_argument("command", choices=("tokenize", "read"))
    parser.add_argument("paths", nargs=2, help="the shards and the corpus, or it and the state")
    parser.add_argument("--length", type=int, default=2048, help="of a row")
    parser.add_argument("--steps", type=int, help="by default, to the end of the epoch")
    arguments = parser.parse_args()
    if arguments.command == "tokenize":
        tokenize(*arguments.paths)
    else:
        read(arguments.paths[0], arguments.paths[1], arguments.length, arguments.steps)


if __name__ == "__main__":
    main()
