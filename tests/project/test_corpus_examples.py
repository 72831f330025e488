"""The recipes for a whole corpus, each beside the tool that it stands in for."""

import importlib
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ragged as rg

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def run(folder, *arguments):
    result = subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def chat(*texts, system=None):
    turns = [{"role": ("user", "assistant")[i % 2], "content": x} for i, x in enumerate(texts)]
    first = [{"role": "system", "content": system}] if system else []
    return {"messages": first + turns, "meta": {"turns": len(texts)}}


def test_chats(example, optional, transformers, torch, tmp_path):
    recipe, long = example("chat_finetuning"), "and so on " * 40
    kept = [
        chat("Hi", "Hello!", "Two and two?", " Four.", system="Be brief."),
        chat("Caf\u00e9?", "Yes, please.", "More?", long),
        chat("Bye", "Goodbye.", "Wait", system="Be kind."),
    ]
    chats = [kept[0], chat("Hi", ""), kept[1], kept[0], chat(long, "No."), chat(), kept[2]]
    (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    arguments = ["chats.jsonl", "kept.jsonl", "--output", "model", "--length", "64", "--steps", "1"]
    output = run(tmp_path, recipe.__file__, *arguments)
    assert list(map(json.loads, (tmp_path / "kept.jsonl").read_bytes().splitlines())) == kept
    assert "kept 3 chats, in 2 rows" in output

    # The usual way: the template, one chat at a time, and the stock model.
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.MODEL)
    model = transformers.AutoModelForCausalLM.from_pretrained(recipe.MODEL, dtype="float32")
    records = rg.load(tmp_path / "kept.jsonl")
    fields, total, count = recipe.tokenized(records, tokenizer, 64), 0, 0
    for row, (record, turns) in enumerate(zip(records.tolist(), (5, 2, 3), strict=True)):
        messages, labels = record["messages"][:turns], []
        for end, message in enumerate(messages, 1):
            ids = tokenizer.apply_chat_template(messages[:end])["input_ids"]
            start = len(ids)
            if message["role"] == "assistant":
                prompt = tokenizer.apply_chat_template(
                    messages[: end - 1], add_generation_prompt=True
                )
                start = len(prompt["input_ids"])
            labels += [-100] * (start - len(labels)) + ids[start:]
        assert (fields["input_ids"][row].tolist(), fields["labels"][row].tolist()) == (ids, labels)
        with torch.no_grad():
            loss = model(torch.tensor([ids]), labels=torch.tensor([labels])).loss.item()
        scored = sum(label != -100 for label in labels)
        total, count = total + loss * scored, count + scored
    assert float(re.search(r"mean loss (\S+)", output)[1]) == pytest.approx(total / count, abs=1e-3)


def test_pretraining(example, optional, transformers, tmp_path):
    recipe = example("pretraining")
    texts = [f"Document {n} says " + f"{n * n} " * (n % 13) for n in range(200)]
    for shard in range(2):
        rg.save(tmp_path / f"{shard}.jsonl", {"text": texts[100 * shard :][:100]})
    recipe.tokenize(tmp_path / "*.jsonl", tmp_path / "corpus.idx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.TOKENIZER)
    documents = [[*ids, tokenizer.eos_token_id] for ids in tokenizer(texts)["input_ids"]]
    assert rg.flatten(rg.load(tmp_path / "corpus.idx")["tokens"]).tolist() == documents

    torchrun = "-m torch.distributed.run --nproc-per-node 2 --standalone --local-addr 127.0.0.1"
    command = [*torchrun.split(), recipe.__file__, "read", "corpus.idx", "state.pt", "--length", 64]
    first, rest = run(tmp_path, *command, "--steps", 2), run(tmp_path, *command)
    first, rest = (re.findall(r"(?m)^\d+$", output) for output in (first, rest))
    rows = rg.pack({"ids": documents}, 64, how="concat", seed=0).fields["ids"]
    assert min(len(first), len(rest)) > 16
    assert sorted(map(int, first + rest)) == sorted(rg.fingerprint(rows).tolist())


def grams(ids, n):
    return [tuple(ids[i : i + n]) for i in range(len(ids) - n + 1)]


@pytest.fixture
def dirty(tmp_path):
    """The first 43 documents are clean."""
    rng = np.random.default_rng(0)
    documents = [*rng.integers(0, 5000, (40, 200)).tolist(), [1], [2], []]
    tests = rng.integers(0, 5000, (3, 30)).tolist()
    documents[0][50:62] = tests[0][:12]
    near = [[*each[:100], 7, *each[101:]] for each in documents[:5]]
    leak = rng.integers(0, 5000, 50).tolist() + tests[1][5:18]
    documents += [documents[3], [1], *near, [1, 2, 3, 4] * 20, leak]
    rg.save(tmp_path / "corpus.parquet", {"id": np.arange(len(documents)), "ids": documents})
    rg.save(tmp_path / "tests.parquet", {"ids": tests})
    return documents


def test_cleaning(example, tmp_path, dirty):
    recipe = example("cleaning")
    run(tmp_path, recipe.__file__, "corpus.parquet", "tests.parquet", "clean.parquet")
    assert rg.load(tmp_path / "clean.parquet")["ids"].tolist() == dirty[:43]
    shares = [1 - len(set(g)) / len(g) if (g := grams(ids, 5)) else 0 for ids in dirty]
    assert recipe.repeated_share(rg.tensor(dirty)).tolist() == pytest.approx(shares)


def test_minhash_estimates_as_well_as_datasketch(example, optional):
    datasketch, rng = optional("datasketch"), np.random.default_rng(0)
    errors = []
    for changed in range(0, 120, 2):
        pair = np.tile(rng.integers(0, 5000, 400), (2, 1))
        pair[1, rng.choice(400, changed)] = -1
        a, b = (set(grams(ids, 5)) for ids in pair.tolist())
        ours = example("cleaning").minhash(rg.tensor(pair.tolist()))
        theirs = datasketch.MinHash.bulk(
            [[repr(g).encode() for g in x] for x in (a, b)], num_perm=128
        )
        estimates = np.array([(ours[0] == ours[1]).mean(), theirs[0].jaccard(theirs[1])])
        errors.append(estimates - len(a & b) / len(a | b))
    ours, theirs = np.sqrt(np.square(errors).mean(0))
    assert ours < min(1.3 * theirs, 0.05)


def test_cleaning_on_spark(optional, tmp_path, dirty):
    optional("pyspark")
    run(tmp_path, EXAMPLES / "cleaning.py", "corpus.parquet", "tests.parquet", "clean", "--spark")
    clean = rg.load(tmp_path / "clean")
    assert clean.select(np.argsort(clean["id"]))["ids"].tolist() == dirty[:43]


NEWS = """\
-DOCSTART- O

Ada B-PER
Lovelace I-PER
lived O
in O
London B-LOC

-DOCSTART- O

The O
United I-ORG
Nations I-ORG
met O
in O
New B-LOC
York B-LOC
# O
today B-MISC
"""


def test_tagging(optional, transformers, tmp_path):
    (tmp_path / "test.txt").write_text(NEWS)
    output = run(tmp_path, EXAMPLES / "tagging.py", "test.txt", "out.conll")
    blocks = (tmp_path / "out.conll").read_text().split("\n\n")
    sentences = [[x.split() for x in block.splitlines()] for block in blocks[1::2]]
    right, found = ([[word[i] for word in each] for each in sentences] for i in (1, 2))
    assert found[0] == right[0] == ["B-PER", "I-PER", "O", "O", "B-LOC"]
    metrics = optional("seqeval.metrics")
    expected = [getattr(metrics, f"{x}_score")(right, found) for x in ("precision", "recall", "f1")]
    assert len(set(expected)) == 3
    assert "precision {:.4f}, recall {:.4f}, F1 {:.4f}".format(*expected) in output
