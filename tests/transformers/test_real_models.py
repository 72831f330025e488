"""Pretrained models from the Hugging Face hub, on more tokens than BERT has positions."""

import re
import runpy
from pathlib import Path

import pytest

import ragged as rg
from tests.transformers.models import assert_close, each_alone

TEXTS = [
    "The ferry to Oslo leaves at noon.",
    "Yes",
    "Rain fell on the harbour, and the market closed early. " * 42,
    "UNESCO met in Paris, where it has its seat.",
]


@pytest.fixture
def load(transformers, rt):
    def both_ways(name, kind):
        ids = transformers.AutoTokenizer.from_pretrained(name)(TEXTS).input_ids
        assert sum(map(len, ids)) > 512 or kind == "AutoModelForCausalLM"
        from_hub = getattr(transformers, kind).from_pretrained
        models = (from_hub(name, attn_implementation=x, dtype="float32") for x in ("sdpa", "eager"))
        return ids, *models

    return both_ways


def test_sentence_vectors(torch, rt, load):
    ids, model, twin = load("sentence-transformers/all-MiniLM-L6-v2", "AutoModel")
    with torch.no_grad():
        output, alone = rt.forward(model, ids), each_alone(twin, ids)
    expected = torch.cat([each.last_hidden_state.mean(1) for each in alone])
    assert_close(rg.mean(output.last_hidden_state), expected)
    assert_close(output.pooler_output, torch.cat([each.pooler_output for each in alone]))


def test_named_entities(torch, rt, load):
    ids, model, twin = load("dslim/bert-base-NER", "AutoModelForTokenClassification")
    with torch.no_grad():
        logits, alone = rt.forward(model, ids).logits, each_alone(twin, ids)
    assert_close(logits.values, torch.cat([each.logits[0] for each in alone]), 1e-4)
    assert model.config.id2label[int(logits[0][4].argmax())] == "B-LOC"


def test_a_language_model(torch, rt, load):
    ids, model, twin = load("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM")
    ids = [row[:70] for row in ids]
    counts = [len(row) - 1 for row in ids]
    alone = each_alone(twin, ids, labels=ids)
    expected = sum(each.loss * n for each, n in zip(alone, counts, strict=True) if n) / sum(counts)
    loss = model(**rt.model_inputs(model, rg.pack({"input_ids": ids, "labels": ids}, 80))).loss
    assert_close(loss, expected)
    gradients = [
        torch.autograd.grad(x, m.model.layers[0].self_attn.k_proj.weight)
        for x, m in ((loss, model), (expected, twin))
    ]
    assert_close(*gradients, 1e-4)
    prompts, mask = rg.pad(rg.tensor([ids[0][:4], ids[3]]).to("torch"), side="left")
    texts = [m.generate(prompts, attention_mask=mask, max_new_tokens=4) for m in (model, twin)]
    assert torch.equal(*texts)


def test_the_example_of_multiple_choice(rt, capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/multiple_choice.py", run_name="__main__")
    *answers, saved = capsys.readouterr().out.splitlines()
    assert [re.search(r"\? (.+) \(", x)[1] for x in answers[:3]] == ["Paris", "The heart", "Milk"]
    assert re.match("Computed 183 tokens .* takes 2,010 ", saved)
