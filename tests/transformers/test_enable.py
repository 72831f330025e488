"""An enabled model gives what the stock model gives, or runs as usual and says why."""

import copy
import inspect
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ragged as rg
from tests.transformers.models import (
    PAD,
    assert_close,
    assert_same_gradients,
    each_alone,
    padded,
    some_ids,
)

IDS = some_ids()
TOKENS = sum(map(len, IDS))
CLASSES = [0, 2, 1, 1, 0]
each_side = pytest.mark.parametrize("side", ["right", "left"])
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


def with_labels(batch):
    return batch | {"labels": batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)}


@pytest.mark.parametrize("family", ["bert", "albert", "mpnet", "llama"])
def test_a_base_model(torch, rt, pair, family):
    (model, stock), batch = pair(family), padded(IDS)
    mask = batch["attention_mask"].bool()
    found, expected = (m(batch["input_ids"], mask, return_dict=False) for m in (model, stock))
    assert (type(found), len(found)) == (tuple, len(expected))
    assert_close(found[0], expected[0] * mask[..., None])
    if family != "llama":
        assert_close(found[1], expected[1])
    assert_close(model.forward(**batch)[0], found[0])  # as callers that skip the hooks call it
    assert rt.usage(model)[::2] == (2 * mask.numel(), {})


@each_side
@pytest.mark.parametrize("family", ["bert", "roberta", "modernbert", "gpt2", "llama", "mpnet"])
@pytest.mark.parametrize("given", ["input_ids", "inputs_embeds"])
def test_a_classifier(torch, rt, pair, family, side, given):
    """An encoder pools its first place, and a decoder with no ids its last, even if hidden."""
    (model, stock), batch = pair(family, "SequenceClassification"), padded(IDS, side)
    if given == "inputs_embeds":
        batch[given] = stock.get_input_embeddings()(batch.pop("input_ids")).detach()
    found, expected = (m(**batch, labels=torch.tensor(CLASSES)) for m in (model, stock))
    assert_close((found.logits, found.loss), (expected.logits, expected.loss))
    torch.autograd.backward([found.loss, expected.loss])
    assert_same_gradients(model, stock)
    bad_side = "left" if family not in ("gpt2", "llama") else given == "inputs_embeds" and "right"
    assert bool(rt.usage(model).as_usual) == (side == bad_side)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_multiple_choice(rt, pair, family):
    model, stock = pair(family, "MultipleChoice")
    batch = {name: x.unflatten(0, (2, 2)) for name, x in padded(IDS[:4]).items()}
    assert_close(model(**batch).logits, stock(**batch).logits)
    assert not rt.usage(model).as_usual


@pytest.mark.parametrize("family", ["bert", "llama", "deberta-v2"])
def test_answers_are_chosen_among_the_tokens(torch, rt, pair, family):
    model, stock = pair(family, "QuestionAnswering", num_labels=2)
    answers = {"start_positions": [1, 0, 4, 1, 2], "end_positions": [3, 0, 19, 1, 12]}
    alone = each_alone(stock, IDS, **answers)
    batch = padded(IDS) | {name: torch.tensor(x) for name, x in answers.items()}
    found, expected = model(**batch), sum(each.loss for each in alone) / len(IDS)
    assert_close(found.loss, expected)
    assert found.end_logits.argmax(1).tolist() == [each.end_logits.argmax() for each in alone]
    torch.autograd.backward([found.loss, expected])
    assert_same_gradients(model, stock)


@each_side
@pytest.mark.parametrize("family", ["llama", "mamba"])
@pytest.mark.parametrize("keep", [0, 1, 9, [0, 5, 19]])
def test_the_vocabulary_head_runs_on_the_tokens_alone(
    torch, rt, pair, monkeypatch, family, side, keep
):
    (model, stock), batch, rows = pair(family, "CausalLM"), padded(IDS, side), []
    columns = keep if isinstance(keep, list) else slice(-keep, None)
    mask = batch["attention_mask"].bool()[:, columns]
    batch["logits_to_keep"] = torch.tensor(keep) if isinstance(keep, list) else keep
    expected, linear = stock(**batch).logits, torch.nn.functional.linear
    model(**batch)  # which may try the model on that side first

    def counting(x, weight, *bias):
        rows.extend([x.shape[:-1].numel()] * (weight is model.lm_head.weight))
        return linear(x, weight, *bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counting)
    assert_close(model(**batch).logits, expected * mask[..., None])
    assert rows == [mask.sum()]


def changed(name, row, column, value):
    def change(torch, model, batch):
        batch[name][row, column] = value

    return change


def adding(**options):
    return lambda torch, model, batch: batch.update(options)


def four_axes(torch, model, batch):
    batch["attention_mask"] = batch["attention_mask"].bool()[:, None, None].expand(-1, 1, 20, 20)


def hooked(torch, model, batch):
    layer = model.model.layers[0].mlp
    layer.register_forward_hook(lambda _, __, x: x + torch.arange(x.shape[1])[:, None])


def left_with_every_label(torch, model, batch):
    batch.update(with_labels(padded(IDS, "left")))


def with_cache(torch, model, batch):
    batch["past_key_values"] = sys.modules["transformers"].DynamicCache(config=model.config)


DYNAMIC = {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}}


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
@pytest.mark.parametrize(
    ("family", "settings", "change", "reason"),
    [
        ("llama", {}, adding(use_cache=True), "asks for a cache"),
        ("llama", {}, with_cache, "continues a cache"),
        ("llama", {"attention": "eager"}, adding(output_attentions=True), "attention weights"),
        ("llama", {}, four_axes, "not one number for each place"),
        ("llama", {}, adding(attention_mask=None), "no padding"),
        ("llama", {}, hooked, "a hook on a LlamaMLP"),
        ("llama", {}, changed("labels", 1, 5, 4), "a label scores"),
        ("llama", {}, left_with_every_label, "a label scores"),
        ("llama", DYNAMIC | {"max_position_embeddings": 12}, adding(), "rope_type='dynamic'"),
        ("mistral", {}, changed("attention_mask", 0, 12, 1), "gaps"),
        ("mamba", {}, changed("attention_mask", 0, 12, 1), "gaps"),
        ("bert", {}, changed("labels", 1, 5, 4), "a label scores"),
        ("bert", {}, changed("input_ids", 1, 5, 4), "hides other ids"),  # as ColBERT does
        ("mpnet", {}, changed("input_ids", 1, 5, 4), "hides other ids"),
        ("bert", {}, changed("attention_mask", 0, 0, 2), "other numbers"),
    ],
)
def test_calls_that_run_as_usual(torch, rt, pair, family, settings, change, reason):
    outputs = []
    for model in (
        models := pair(
            family, "MaskedLM" if family in ("bert", "mpnet") else "CausalLM", **settings
        )
    ):
        change(torch, model, batch := with_labels(padded(IDS)))
        outputs.append(model(**batch))
    assert_close(*((each.logits, each.loss) for each in outputs), tolerance=0)
    places, computed, ((found, calls),) = (
        *rt.usage(models[0])[:2],
        rt.usage(models[0]).as_usual.items(),
    )
    assert (places, computed, calls) == (100, 100, 1)
    assert reason in found


def test_gaps_and_positions_of_the_callers(torch, rt, pair):
    (model, stock), batch = pair("llama", "CausalLM"), padded(IDS, "left")
    batch["attention_mask"][2, 4:9] = 0
    mask = batch["attention_mask"].bool()
    for more in (
        {},
        {"position_ids": mask.cumsum(1)},
        {"position_ids": 2 * torch.arange(20)[None]},
    ):
        assert_close(model(**batch, **more).logits[mask], stock(**batch, **more).logits[mask])
    assert rt.usage(model) == (300, 3 * mask.sum(), {})


@pytest.mark.parametrize("family", ["llama", "gpt2", "mamba", "roberta", "mpnet"])
def test_packed_rows(torch, rt, pair, family):
    is_causal = family not in ("roberta", "mpnet")
    model, stock = pair(family, "CausalLM" if is_causal else "MaskedLM")
    packed, alone = (
        rg.pack({"input_ids": IDS, "labels": IDS}, 22),
        each_alone(stock, IDS, labels=IDS),
    )
    batch = packed.fields | {"position_ids": packed.position_ids}
    found = model(**{name: torch.tensor(x) for name, x in batch.items()}, use_cache=True)
    assert_close(packed.unpack(found.logits).values, torch.cat([each.logits[0] for each in alone]))
    counts = [len(row) - is_causal for row in IDS]
    total = sum(each.loss * n for each, n in zip(alone, counts, strict=True) if n)
    assert_close(found.loss, total / sum(counts))


def test_labels_that_were_shifted(torch, rt, pair):
    model, stock = pair("llama", "CausalLM")
    batch = with_labels(padded(IDS))
    shifted = torch.nn.functional.pad(batch["labels"][:, 1:], (0, 1), value=-100)
    expected = stock(**batch).loss
    assert_close(model(**batch, shift_labels=shifted).loss, expected)
    row = rt.model_inputs(model, IDS, labels=IDS)
    assert_close(model(**row, shift_labels=row["input_ids"].roll(-1)).loss, expected)
    assert not rt.usage(model).as_usual


@pytest.mark.filterwarnings("ignore:`(past_key_values|cache_params)` is deprecated")
@pytest.mark.parametrize("family", ["llama", "mamba"])
def test_a_cache_that_was_not_asked_for(torch, rt, pair, family):
    (model, stock), batch = pair(family, "CausalLM"), padded(IDS, "left")
    name = list(stock(**batch))[1]
    cache = model(**batch)[name]
    assert not rt.usage(model).as_usual
    uses = [cache.get_seq_length, lambda: len(cache), lambda: list(cache.layers)]
    uses += [lambda m=m: m(batch["input_ids"][:, :1], **{name: cache}) for m in (model, stock)]
    for use in uses:
        with pytest.raises(rg.RaggedError, match="pass use_cache=True"):
            use()
    mask = torch.nn.functional.pad(batch["attention_mask"], (0, 1), value=1)
    step = (
        {"input_ids": batch["input_ids"][:, -1:]} | {"attention_mask": mask}
        if family == "llama"
        else {"input_ids": batch["input_ids"][:, -1:]}
    )
    assert_close(
        *(m(**step, **{name: m(**batch, use_cache=True)[name]}).logits for m in (model, stock))
    )


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize("family", ["gpt2", "mistral", "t5"])
def test_generate(torch, rt, pair, family, use_cache):
    is_t5 = family == "t5"
    models = (
        pair(family, "Seq2SeqLM", decoder_start_token_id=0) if is_t5 else pair(family, "CausalLM")
    )
    batch = padded([[5, 6, 7, 8, 9, 10], [11, 12]], "right" if is_t5 else "left")
    options = {"min_new_tokens": 5, "max_new_tokens": 5, "use_cache": use_cache}
    options |= {"output_logits": True, "return_dict_in_generate": True}
    found, expected = (m.generate(**batch, **options) for m in models)
    assert torch.equal(found.sequences, expected.sequences)
    assert_close(found.logits, expected.logits)


def test_neftunes_noise_is_that_of_the_padded_batch(torch, transformers, rt, pair):
    from transformers.integrations.neftune import neftune_post_forward_hook

    for family, is_skipped in (("llama", True), ("mamba", False)):
        (model, stock), batch, losses = pair(family, "CausalLM"), with_labels(padded(IDS)), []
        calls = [lambda m=m, b=batch: m(**b) for m in (stock, model)]
        calls += [lambda m=model: rt.forward(m, IDS, labels=IDS)] * is_skipped
        for each in (model.train(), stock.train()):
            each.get_input_embeddings().neftune_noise_alpha = 5
            each.get_input_embeddings().register_forward_hook(neftune_post_forward_hook)
        for call in calls:
            torch.manual_seed(0)
            losses.append(call().loss)
        assert_close(losses, losses[:1] * len(calls))
        assert bool(rt.usage(model).as_usual) != is_skipped


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_disable_puts_it_back(rt, tiny, family):
    model = tiny(family, "TokenClassification").eval()
    before = [dict(vars(part)) for part in model.modules()]
    expected, signature = model(**padded(IDS)).logits, inspect.signature(model.forward)
    assert rt.enable(rt.enable(model)) is model
    assert not model(**padded(IDS)).logits.equal(expected)
    assert inspect.signature(model.forward) == signature
    assert rt.disable(model) is model
    assert [vars(part) for part in model.modules()] == before
    assert model(**padded(IDS)).logits.equal(expected)
    with pytest.raises(rg.RaggedError, match="not enabled"):
        rt.usage(model)


def test_what_is_saved_does_not_change(rt, pair, tmp_path):
    saved = []
    for number, model in enumerate(pair("bert", "MaskedLM")):
        model(**padded(IDS))
        model.save_pretrained(folder := tmp_path / str(number))
        saved.append(({x.name: x.read_bytes() for x in folder.iterdir()}, list(model.state_dict())))
    assert saved[0] == saved[1]


@pytest.mark.parametrize("family", ["llama", "mpnet"])
@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_enabled_and_on_its_own(torch, rt, pair, family, copied):
    model, stock = pair(family, "SequenceClassification")
    model(**padded(IDS))
    twin = copied(model)
    with torch.no_grad():
        for weights in rt.disable(model).parameters():
            weights.zero_()
    assert_close(twin(**padded(IDS)).logits, stock(**padded(IDS)).logits)
    assert rt.usage(twin)[::2] == (200, {})


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("family", ["llama", "bert", "deberta-v2"])
@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
def test_checkpointing(rt, pair, family, reentrant):
    models = pair(family, "CausalLM" if family == "llama" else "MaskedLM")
    for model in models:
        model.train().gradient_checkpointing_enable(
            gradient_checkpointing_kwargs={"use_reentrant": reentrant}
        )
        sum(model(**with_labels(padded(ids))).loss for ids in (IDS, IDS[1:])).backward()
    assert_same_gradients(*models)
    assert not rt.usage(models[0]).as_usual


@pytest.mark.parametrize("is_first", [False, True])
def test_lora(torch, rt, tiny, optional, is_first):
    peft, models = optional("peft"), []
    settings = {
        "init_lora_weights": False,
        "target_modules": "all-linear",
        "task_type": "CAUSAL_LM",
    }
    for switch in (rt.enable, lambda model: model):
        model = tiny("llama", "CausalLM")
        model = peft.get_peft_model(
            switch(model) if is_first else model, peft.LoraConfig(**settings)
        )
        models.append(switch(model))
        model(**with_labels(padded(IDS))).loss.backward()
    assert_same_gradients(*models)
    assert rt.usage(models[0]) == (100, TOKENS, {})
    names = ["default", "__base__"] * 2 + ["default"]  # which PEFT matches with the rows
    assert_close(*(m.eval()(**padded(IDS), adapter_names=names).logits for m in models))


def test_prompt_tuning(rt, tiny, optional):
    peft = optional("peft")
    settings = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = peft.get_peft_model(tiny("llama", "CausalLM"), settings).double()
    expected = model(**with_labels(padded(IDS))).loss
    assert_close(rt.enable(model)(**with_labels(padded(IDS))).loss, expected)
    assert rt.usage(model).computed == TOKENS + 3 * len(IDS)


@pytest.mark.parametrize("family", ["bert", "mpnet"])
def test_mixed_precision_under_accelerate(torch, rt, tiny, optional, family):
    accelerate = optional("accelerate")
    stock = tiny(family).float().eval()
    model, mask = rt.enable(copy.deepcopy(stock)), padded(IDS)["attention_mask"].bool()
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
    try:
        model, expected = accelerator.prepare(model), stock(**padded(IDS))[0]
        assert_close(model(**padded(IDS))[0][mask], expected[mask], 0.2)
        model = accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    finally:
        accelerate.state.AcceleratorState._reset_state(True)
    assert_close(model(**padded(IDS))[0][mask], expected[mask], 1e-4)
    assert rt.usage(model)[::2] == (200, {})
    assert rt.disable(model)(**padded(IDS))[0].equal(expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute")
@pytest.mark.parametrize("family", ["llama", "mpnet"])
def test_compile(torch, rt, pair, family):
    head = "CausalLM" if family == "llama" else "MaskedLM"
    model, stock = pair(family, head, num_hidden_layers=1)
    torch.compiler.reset()
    compiled = torch.compile(model, backend="aot_eager")
    for ids in (IDS, some_ids([9, 4, 4]), some_ids([6, 6])):
        found, expected = (m(**with_labels(padded(ids))).loss for m in (compiled, stock))
        assert_close(found, expected)
        torch.autograd.backward([found, expected])
    assert_same_gradients(model, stock)
    assert rt.usage(compiled).as_usual == {"there is no padding": 1}


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute")
def test_the_layers_compile_as_one_graph_for_any_batch(torch, rt, pair):
    (model, _), graphs = pair("llama", num_hidden_layers=3), []
    torch.compiler.reset()
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    for lengths, count in (([6, 6], 1), ([9, 4, 4], 2), ([5, 8, 2, 4], 3), ([7, 3, 12, 1, 5], 3)):
        compiled(**padded(some_ids(lengths)))
        assert len(graphs) == count


def test_an_exported_model_holds_for_another_mask(torch, rt, pair):
    model, stock = pair("bert", "SequenceClassification")
    model(**padded(IDS))
    exported, other = torch.export.export(model, (), padded(IDS)).module(), padded(IDS[::-1])
    assert_close(exported(**other).logits, stock(**other).logits)


def test_threads(torch, rt, pair):
    model, stock = pair("llama", "CausalLM")
    batches = [with_labels(padded(ids)) for ids in (IDS, IDS[:1], IDS[2:])] * 10
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: model(**batch).loss, batches))
    assert_close(found, [stock(**batch).loss for batch in batches])


def test_flash_attention_is_told_where_the_sequences_end(
    torch, transformers, rt, pair, monkeypatch
):
    def flash(module, q, k, v, mask, cu_seq_lens_q, max_length_q, scaling, **_):
        assert (mask, max_length_q) == (None, 20)
        q, k, v = (rg.from_offsets(x[0].transpose(0, 1), cu_seq_lens_q) for x in (q, k, v))
        return rg.attention(q, k, v, causal=True, scale=scaling).values[None], None

    model, stock = pair("llama", "CausalLM")
    model(**padded(IDS))
    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "flash_attention_2", flash)
    model.config._attn_implementation = "flash_attention_2"
    assert_close(*(m(**with_labels(padded(IDS))).loss for m in (model, stock)))


def test_a_layer_that_does_not_reach_us(torch, rt, pair, monkeypatch):
    model, _ = pair("llama")
    kind = type(model.layers[0].self_attn)

    def forward(self, hidden_states, **_):
        return hidden_states.cumsum(1), None

    forward.__module__ = kind.__module__
    monkeypatch.setattr(kind, "forward", forward)
    with pytest.raises(rg.RaggedError, match="only 0 of the 2 attention layers"):
        model(**padded(IDS))


def test_a_module_that_holds_two_models(torch, rt, tiny):
    holder = torch.nn.ModuleDict({"a": tiny("bert"), "b": torch.nn.Sequential(tiny("llama"))})
    rt.enable(holder)
    holder["a"](**padded(IDS))
    holder["b"][0](torch.tensor([[PAD, 4]]))
    assert rt.usage(holder) == (102, TOKENS + 2, {"there is no padding": 1})
    for other in (torch.nn.Linear(1, 1), "bert"):
        with pytest.raises(TypeError, match="expected a model of transformers"):
            rt.enable(other)


@pytest.mark.parametrize("name", ["hooked_model.pickle", "enabled_model.pickle"])
def test_models_that_were_pickled_by_a_release(torch, transformers, rt, name):
    """With a `Collator`, some ids, and the logits that the model gave."""
    stored = (Path(__file__).parents[1] / "data/stored" / name).read_bytes()
    model, collator, ids, logits = pickle.loads(stored)
    assert_close(rt.forward(model, ids).logits, logits)
    assert_close(model(**collator([{"input_ids": row} for row in ids])).logits, logits)


def test_a_base_model_that_is_replaced_or_disabled(rt, pair):
    model, stock = pair("llama", "CausalLM")
    expected = stock(**with_labels(padded(IDS)))
    for base in (rt.disable(model.model), copy.deepcopy(stock.model)):
        model.model = base
        assert model(**with_labels(padded(IDS))).logits.equal(expected.logits)
    assert_close(rt.enable(model)(**with_labels(padded(IDS))).loss, expected.loss)
    assert rt.usage(model) == (100, TOKENS, {})


@pytest.mark.parametrize("is_training", [False, True])
def test_a_loss_outside_the_model_may_score_left_padding(rt, pair, is_training):
    """As under `Trainer`'s label smoothing, which keeps the labels but passes their count."""
    batch = padded(IDS, "left") | ({} if is_training else {"num_items_in_batch": TOKENS})
    found, expected = (m.train(is_training)(**batch).logits for m in pair("llama", "CausalLM"))
    assert found.equal(expected)


def test_a_loss_function_of_the_users_own(torch, rt, pair):
    def mean_of_rows(logits, labels, **_):
        each = torch.nn.functional.cross_entropy(logits[:, :-1].mT, labels[:, 1:], reduction="none")
        return (each.sum(1) / (labels != -100).sum(1)).mean()

    for model in (models := pair("llama", "CausalLM")):
        model.loss_function = mean_of_rows
    assert_close(*(model(**with_labels(padded(IDS))).loss for model in models))
    assert rt.usage(models[0]).computed == TOKENS


@pytest.mark.parametrize("head", ["", "CausalLM"])
def test_a_forward_that_was_wrapped_first(torch, rt, tiny, head):
    """As accelerate and TRL wrap it."""
    model = tiny("llama", head).float()
    model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)
    alone = torch.cat([each[0][0] for each in each_alone(model, IDS)])
    row = rt.model_inputs(tiny("llama", head), IDS)
    assert_close(rt.enable(model)(**row)[0][0], alone, 0.15)
    assert not rt.usage(model).as_usual


def test_a_layer_still_writes_to_the_models_config(pair):
    model, _ = pair("llama")
    model(**padded(IDS))
    model.layers[0].self_attn.config.attention_dropout = 0.5
    assert model.config.attention_dropout == 0.5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_large_logits(torch, rt, tiny, monkeypatch, dtype):
    model, results = rt.enable(tiny("llama", "CausalLM").to(getattr(torch, dtype))), []
    for limit in (rt._tokens._LARGE_BYTES, 0):
        monkeypatch.setattr(rt._tokens, "_LARGE_BYTES", limit)
        logits = model(**padded(IDS)).logits.mul_(2)
        results.append((logits, torch.autograd.grad(logits.sum(), list(model.parameters()))))
    assert_close(*results, tolerance=0)
