"""`forward` and `model_inputs` give the outputs, loss and gradients of each sequence run alone."""

import pickle
import sys

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import (
    DECODERS,
    ENCODERS,
    PAD,
    assert_close,
    assert_same_gradients,
    each_alone,
    eager_twin,
    padded,
    some_ids,
)

IDS = some_ids()
each_family = pytest.mark.parametrize("family", ENCODERS + DECODERS)


def joined(torch, outputs, name):
    return torch.cat([output[name][0] for output in outputs])


def check_loss(torch, model, output, twin, alone, counts):
    """The loss is the mean over all the labels that count."""
    expected = sum(each.loss * n for each, n in zip(alone, counts, strict=True) if n) / sum(counts)
    assert_close(output.loss, expected)
    torch.autograd.backward([output.loss, expected])
    assert_same_gradients(model, twin)


@each_family
def test_base_models(torch, rt, tiny, family):
    model = tiny(family)
    alone = each_alone(eager_twin(model), IDS)
    output = rt.forward(model, IDS, output_hidden_states=True)
    assert output.last_hidden_state.lod == output.hidden_states[0].lod == rg.tensor(IDS).lod
    assert_close(output.last_hidden_state.values, joined(torch, alone, "last_hidden_state"))
    assert output.keys() - {"hidden_states"} == alone[0].keys() - {"cache", "past_key_values"}
    if "pooler_output" in output:
        expected = torch.cat([each.pooler_output for each in alone])
        assert_close(output.pooler_output, expected)
        assert_close(model(**rt.model_inputs(model, IDS), return_dict=False)[1], expected)


@pytest.mark.parametrize(
    ("family", "head"),
    [(family, "TokenClassification") for family in ENCODERS + DECODERS]
    + [(family, "MaskedLM") for family in ENCODERS],
)
def test_a_label_for_each_token(torch, rt, tiny, family, head):
    model = tiny(family, head).eval()  # some heads have a dropout that is in no setting
    labels = [[x % 3 if x % 4 else -100 for x in row] for row in IDS]
    alone = each_alone(twin := eager_twin(model), IDS, labels=labels)
    output = rt.forward(model, IDS, labels=rg.tensor(labels, "int32"))
    assert_close(output.logits.values, joined(torch, alone, "logits"))
    check_loss(torch, model, output, twin, alone, [len(row) - row.count(-100) for row in labels])


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    ("family", "attention"),
    [(family, attention) for family in DECODERS for attention in ("ragged", "sdpa", "eager")]
    + [("bert", "ragged"), ("roberta", "ragged")],
)
def test_causal_heads(torch, rt, tiny, family, attention, is_packed):
    settings = {"is_decoder": True} if family in ENCODERS else {}
    model = tiny(family, "CausalLM", attention, **settings).eval()
    alone = each_alone(twin := eager_twin(model), IDS, labels=IDS)
    if is_packed:  # in rows that are longer than a table of positions
        output = rt.forward(model, rg.pack({"input_ids": IDS, "labels": IDS}, 35))
    else:
        output = rt.forward(model, IDS, labels=IDS)
    assert_close(output.logits.values, joined(torch, alone, "logits"))
    check_loss(torch, model, output, twin, alone, [len(row) - 1 for row in IDS])


CLASSES, NUMBERS = [0, 2, 1, 1, 0], [0.5, -1.0, 2.0, 0.0, 1.0]
SEVERAL = np.eye(3)[CLASSES].tolist()


@pytest.mark.parametrize(
    ("family", "settings", "labels"),
    [
        *((family, {}, CLASSES) for family in ENCODERS + DECODERS),
        *((family, {"num_labels": 1}, NUMBERS) for family in ("bert", "gpt2", "llama")),
        *((family, {}, SEVERAL) for family in ("roberta", "gpt2", "qwen3")),
        *((family, {"pad_token_id": None}, CLASSES) for family in ("gpt2", "llama")),
        ("modernbert", {"classifier_pooling": "mean"}, CLASSES),
        ("roberta", {"classifier_pooling": "mean"}, CLASSES),  # which it ignores
        ("llama", {"attention": "sdpa"}, CLASSES),
    ],
)
def test_sequence_classification(torch, rt, tiny, family, settings, labels):
    model = tiny(family, "SequenceClassification", **settings).float()
    alone = each_alone(twin := eager_twin(model), IDS, labels=labels)
    output = model(**rt.model_inputs(model, IDS, labels=labels))
    assert type(output.logits) is type(output.loss) is torch.Tensor
    assert_close(output.logits, torch.cat([each.logits for each in alone]))
    assert_close(rt.forward(model, IDS).logits, output.logits)
    check_loss(torch, model, output, twin, alone, [1] * len(IDS))
    # Other calls are left alone.
    assert rt.forward(model.base_model, IDS).last_hidden_state.shape == (5, None, 16)
    assert_close(each_alone(model, IDS)[2].logits, alone[2].logits)


@each_family
def test_question_answering(torch, rt, tiny, family):
    model = tiny(family, "QuestionAnswering", num_labels=2)
    alone, output = each_alone(eager_twin(model), IDS), rt.forward(model, IDS)
    for name in ("start_logits", "end_logits"):
        assert_close(output[name].values, joined(torch, alone, name))


@pytest.mark.parametrize("family", ["llama", "mistral", "qwen3"])
def test_a_decoder_that_is_set_to_see_both_ways(torch, rt, tiny, family):
    model = tiny(family, is_causal=False)
    expected = joined(torch, each_alone(eager_twin(model), IDS), "last_hidden_state")
    assert_close(rt.forward(model, IDS).last_hidden_state.values, expected)


def test_words_types_and_an_empty_sentence(torch, rt, tiny):
    words = rg.tensor([[[2], [5, 6], [], [3]], [], [[2], [7]]], names=("sent", "word"))
    ids, types, model = [[2, 5, 6, 3], [2, 7]], [[0, 0, 1, 1], [1, 0]], tiny("bert")
    alone = each_alone(eager_twin(model), ids, token_type_ids=types)
    output = rt.forward(model, words.to("torch"), token_type_ids=[types[0], [], types[1]])
    hidden = output.last_hidden_state
    assert (hidden.lod, hidden.lod.names) == (words.lod, ("sent", "word"))
    assert_close(hidden.values, joined(torch, alone, "last_hidden_state"))
    assert_close(output.pooler_output[::2], torch.cat([each.pooler_output for each in alone]))


def test_positions_of_your_own(torch, rt, tiny):
    model, places = tiny("gpt2"), [list(range(3, len(row) + 3)) for row in IDS]
    alone = each_alone(eager_twin(model), IDS, position_ids=places)
    found = rt.forward(model, IDS, position_ids=places).last_hidden_state
    assert_close(found.values, joined(torch, alone, "last_hidden_state"))


@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert"])
def test_a_packed_encoder(rt, tiny, family):
    model = tiny(family)
    packed, expected = rg.pack({"ids": IDS}, 70, fill=-100), rt.forward(model, IDS)
    found = rt.forward(model, packed)
    assert_close(found.last_hidden_state.values, expected.last_hidden_state.values)
    assert_close(found.get("pooler_output"), expected.get("pooler_output"))


def test_the_parts_of_a_split_sequence_are_apart(rt, tiny):
    model, packed = tiny("llama", "CausalLM"), rg.pack({"ids": IDS}, 8, too_long="split")
    parts = [row[start : start + 8] for row in IDS for start in range(0, len(row), 8)]
    expected = rt.forward(model, parts, labels=parts).loss
    for labels in (IDS, packed.fields["ids"]):
        assert_close(model(**rt.model_inputs(model, packed, labels=labels)).loss, expected)


def test_the_keywords_are_those_of_flash_attention(torch, transformers, rt, tiny):
    model, samples = tiny("llama", "CausalLM"), [{"input_ids": x, "labels": x} for x in IDS]
    theirs = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)(samples)
    ours = rt.model_inputs(model, IDS, labels=IDS)
    assert_close(model(**theirs).loss, model(**ours).loss)
    torch.testing.assert_close(ours, theirs | {"use_cache": False}, rtol=0, atol=0)


def test_embeddings_in_place_of_ids(torch, rt, tiny):
    for head in ("TokenClassification", "SequenceClassification"):
        model = tiny("bert", head)
        vectors = model.get_input_embeddings()(rg.tensor(IDS).to("torch"))
        found, expected = rt.forward(model, inputs_embeds=vectors), rt.forward(model, IDS)
        table = model.get_input_embeddings().weight
        assert_close(*(torch.autograd.grad(x.logits[0].sum(), table) for x in (found, expected)))
    with pytest.raises(TypeError, match="either input_ids or inputs_embeds"):
        rt.forward(model, IDS, inputs_embeds=vectors)


@each_family
def test_no_mask_of_all_pairs_is_built(transformers, rt, tiny, monkeypatch, family):
    monkeypatch.setitem(transformers.AttentionMaskInterface._global_mapping, "sdpa", None)
    assert len(rt.forward(tiny(family), IDS).last_hidden_state) == len(IDS)


def test_attention_dropout_is_for_training(torch, rt, tiny):
    model = tiny("bert", attention_probs_dropout_prob=0.5)

    def twice():
        return [rt.forward(model, IDS).last_hidden_state.values for _ in range(2)]

    assert not torch.equal(*twice())
    model.eval()
    assert torch.equal(*twice())


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
def test_gradient_checkpointing_replays_the_dropout(torch, rt, tiny):
    models = [tiny("llama", "CausalLM", attention_dropout=0.3) for _ in range(2)]
    models[1].gradient_checkpointing_enable()
    for model in models:
        torch.manual_seed(0)
        rt.forward(model, IDS, labels=IDS).loss.backward()
    assert_same_gradients(*models)


@pytest.mark.parametrize("family", ["distilbert", "llama"])
def test_autocast(torch, rt, tiny, family):
    model = tiny(family, "SequenceClassification", initializer_range=0.1).float()
    expected = rt.forward(model, IDS).logits
    with torch.autocast("cpu", torch.bfloat16):
        output = rt.forward(model, IDS, labels=CLASSES)
    output.loss.backward()
    assert_close(output.logits, expected, 0.03)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute")
@pytest.mark.parametrize("family", ["bert", "llama"])
def test_a_compiled_model(torch, rt, tiny, family):
    model = tiny(family, "SequenceClassification", num_hidden_layers=1)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    for ids in (IDS, some_ids([9, 4, 4])):
        assert_close(rt.forward(compiled, ids).logits, rt.forward(model, ids).logits)


def test_lora(torch, rt, tiny, optional):
    peft = optional("peft")
    settings = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    model = peft.get_peft_model(tiny("llama", "SequenceClassification"), settings)
    expected = torch.cat([each.logits for each in each_alone(model, IDS)])
    assert_close(rt.forward(model, IDS).logits, expected)


@pytest.mark.skipif(
    sys.platform != "linux", reason="needs Linux, for the name of the loopback interface"
)
def test_a_distributed_model(torch, rt, tiny, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    model = tiny("bert", "SequenceClassification")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        found = rt.forward(torch.nn.parallel.DistributedDataParallel(model), IDS).logits
    finally:
        torch.distributed.destroy_process_group()
    assert_close(found, rt.forward(model, IDS).logits)


def test_options_that_change_nothing(rt, tiny):
    model, usual = (
        tiny("gpt2"),
        {"use_cache": False, "output_attentions": False, "return_dict": True},
    )
    assert_close(rt.forward(model, IDS, **usual)[0].values, rt.forward(model, IDS)[0].values)


def test_labels_in_bfloat16(torch, rt, tiny):
    model, labels = tiny("bert", "SequenceClassification"), torch.tensor(NUMBERS).bfloat16()
    assert rt.model_inputs(model, IDS, labels=labels)["labels"].tolist() == NUMBERS


def test_a_prepared_model_can_be_copied_and_saved(transformers, rt, tiny, tmp_path):
    model = tiny("roberta", "SequenceClassification")
    inputs = rt.model_inputs(model, IDS)
    expected = model(**inputs).logits
    assert_close(pickle.loads(pickle.dumps(model))(**inputs).logits, expected)
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    assert_close(each_alone(loaded, IDS)[0].logits[0], expected[0])


@pytest.mark.parametrize("side", ["left", "right"])
@each_family
def test_a_model_that_was_loaded_with_our_attention(rt, tiny, family, side):
    (model, twin), batch = (tiny(family, "", x) for x in ("ragged", "sdpa")), padded(IDS, side)
    mask = batch["attention_mask"].bool()
    with pytest.warns(UserWarning, match=r"skips no padding by itself; call .*enable\(model\)"):
        assert_close(model(**batch)[0], twin(**batch)[0])
    assert_close(rt.enable(model)(**batch)[0][mask], twin(**batch)[0][mask])


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("family", DECODERS)
def test_generate(torch, rt, tiny, family, cache):
    model = tiny(family, "CausalLM").float().eval()
    twin = eager_twin(model)
    rt.forward(model, IDS)
    ids, mask = rg.pad(rg.tensor([[5, 6, 7, 8, 9, 10], [11, 12]]).to("torch"), PAD, side="left")
    options = {"min_new_tokens": 8, "max_new_tokens": 8, "cache_implementation": cache}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    found, expected = (m.generate(ids, attention_mask=mask, **options) for m in (model, twin))
    assert torch.equal(found.sequences, expected.sequences)
    assert_close(found.logits, expected.logits, 1e-4)
