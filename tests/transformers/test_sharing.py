"""An enabled causal model computes a shared prefix once, and gives what each row gives alone."""

import copy
import gc
import pickle

import pytest

import ragged as rg
from tests.transformers.models import (
    DISTINCT,
    ROWS,
    assert_close,
    assert_same_gradients,
    each_alone,
    padded,
)
from tests.transformers.test_families import FAMILIES, LISTED

TOKENS = sum(map(len, ROWS))
# Some of the prompt has labels too, so that a shared token counts once for each of its rows.
LABELS = [[x if i in (2, 3) or i > 9 else -100 for i, x in enumerate(row)] for row in ROWS]
each_side = pytest.mark.parametrize("side", ["right", "left"])
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


@pytest.fixture
def causal(tiny, heads_of):
    def build(family, **settings):
        as_decoder = {"is_decoder": True} if FAMILIES[family].is_encoder else {}
        assert "CausalLM" in heads_of(family)
        return tiny(family, "CausalLM", **as_decoder | settings)

    return build


_ONLY_ENCODERS = [
    "albert",
    "distilbert",
    "eurobert",
    "gte",
    "jina_embeddings_v3",
    "modernbert",
    "nomic_bert",
]
CAUSAL = [family for family in LISTED if family not in _ONLY_ENCODERS]
each_type = pytest.mark.parametrize("family", CAUSAL)


def labelled(side="right"):
    labels = rg.pad(rg.tensor(LABELS).to("torch"), -100, side=side).values
    return padded(ROWS, side) | {"labels": labels}


def check_against_each_alone(torch, model, stock, batch):
    found, alone = model(**batch), each_alone(stock, ROWS, labels=LABELS)
    mask, counts = batch["attention_mask"].bool(), [sum(x >= 0 for x in row) for row in LABELS]
    logits = torch.cat([each.logits[0] for each in alone])
    loss = sum(each.loss * n for each, n in zip(alone, counts, strict=True)) / sum(counts)
    assert_close((found.logits[mask], found.loss), (logits, loss))
    assert not found.logits[~mask].any()
    torch.autograd.backward(
        [found.loss + found.logits[mask].sin().mean(), loss + logits.sin().mean()]
    )
    assert_same_gradients(model, stock)


@each_side
@each_type
def test_every_listed_type(torch, rt, causal, family, side):
    """Their windows are of 4 tokens, and so reach from each branch into the prompt."""
    stock, batch = causal(family), labelled(side)
    model, mask = rt.enable(copy.deepcopy(stock)), batch["attention_mask"]
    if (side == "left" and family in ("gpt2", "gpt_bigcode")) or FAMILIES[family].is_encoder:
        lengths = rg.LoD.from_lengths(mask.sum(1))
        positions = rt._positions.own_positions(model.config, lengths, batch["input_ids"][mask > 0])
        batch["position_ids"] = (mask * 0).masked_scatter(mask > 0, positions)
    check_against_each_alone(torch, model, stock, batch)
    if family == "ministral3" and side == "left":  # whose positions are not only relative
        assert DISTINCT < rt.usage(model).computed < TOKENS
    else:
        assert rt.usage(model) == (mask.numel(), DISTINCT, {})


@pytest.mark.parametrize("family", ["gpt2", "roberta", "ministral3", "llama"])
def test_rows_with_other_absolute_positions_stay_apart(rt, causal, family):
    stock, batch = causal(family).eval(), padded(ROWS, "left")
    if family == "ministral3":
        stock.config.rope_parameters["original_max_position_embeddings"] = 4
    batch["position_ids"] = batch["input_ids"].new_ones(1, 18).cumsum(1)
    model, mask = rt.enable(copy.deepcopy(stock)), batch["attention_mask"].bool()
    assert_close(model(**batch).logits[mask], stock(**batch).logits[mask])
    assert (rt.usage(model).computed == DISTINCT) == (family == "llama")


@each_type
def test_no_kind_of_noise_is_shared(torch, rt, causal, family):
    """Each setting is turned on by itself. It is noise if the stock model's equal rows differ."""
    ids = torch.tensor([ROWS[0]] * 2)
    settings = vars(causal(family).config)
    for name in (k for k in settings if any(word in k for word in ("drop", "noise", "jitter"))):
        model = causal(family, **{name: 0.3})
        is_noise = not torch.allclose(*model(ids).logits)
        assert torch.allclose(*rt.enable(model)(ids).logits) != is_noise, name
        assert torch.allclose(*model.eval()(ids).logits)
        assert rt.usage(model).computed == len(ROWS[0]) * (2 + is_noise), name


@each_type
def test_an_expert_models_loss_still_counts_every_token(torch, rt, causal, family):
    stock = causal(family)
    model, batch = rt.enable(copy.deepcopy(stock)), labelled() | {"output_hidden_states": True}
    batch |= {"output_router_logits": True} if hasattr(stock.config, "output_router_logits") else {}
    found, expected = model(**batch), stock(**batch)
    assert_close((found.loss, found.get("aux_loss")), (expected.loss, expected.get("aux_loss")))
    kept = batch["attention_mask"][..., None]
    assert_close(found.hidden_states, [x * kept for x in expected.hidden_states])
    torch.autograd.backward([found.loss, expected.loss])
    assert_same_gradients(model, stock)
    assert rt.usage(model).computed == DISTINCT


@pytest.mark.parametrize("given", ["nothing", "mask", "positions"])
def test_a_batch_with_no_padding(torch, rt, pair, given):
    (model, stock), ids = pair("mistral", "CausalLM"), torch.tensor([ROWS[0][:15], ROWS[1]])
    more = {
        "mask": {"attention_mask": ids * 0 + 1},
        "positions": {"position_ids": torch.arange(15)[None]},
    }
    found, expected = (m(ids, labels=ids, **more.get(given, {})) for m in (model, stock))
    assert_close((found.logits, found.loss), (expected.logits, expected.loss))
    assert rt.usage(model) == (30, 16, {})
    with pytest.raises(rg.RaggedError, match="pass use_cache=True"):
        found[2].get_seq_length()


def test_forward_and_packed_rows(torch, rt, pair):
    model, stock = pair("qwen3", "CausalLM")
    expected = stock(**labelled())
    for ids, fields in (
        (ROWS, {"labels": LABELS}),
        (rg.pack({"input_ids": ROWS, "labels": LABELS}, TOKENS), {}),
    ):
        found = rt.forward(model, ids, **fields)
        assert_close(found.logits.values, expected.logits[labelled()["attention_mask"] > 0])
        assert_close(found.loss, expected.loss)
    assert rt.usage(model) == (2 * TOKENS, 2 * DISTINCT, {})


def test_share_can_be_turned_off(rt, tiny):
    model = pickle.loads(pickle.dumps(rt.enable(tiny("llama", "CausalLM"), share=False)))
    model(**padded(ROWS))
    rt.forward(model, ROWS)
    assert rt.usage(model).computed == 2 * TOKENS
    rt.enable(model)(**padded(ROWS))
    assert rt.usage(model).computed == 2 * TOKENS + DISTINCT


def test_the_last_row_is_a_copy(torch, pair):
    ids = torch.tensor([ROWS[0]] * 2)
    assert_close(*(m(ids, labels=ids).loss for m in pair("llama", "CausalLM")))


def test_usage_says_why_nothing_was_shared(torch, rt, tiny):
    model = rt.enable(tiny("llama", attention_dropout=0.1))
    model(torch.tensor([ROWS[0]] * 2))
    assert "dropout or other noise keeps its rows from sharing" in min(rt.usage(model).as_usual)


@pytest.mark.parametrize("kind", ["backward", "global"])
def test_other_hooks_see_the_whole_batch(torch, pair, kind):
    (model, _), shapes = pair("llama"), []
    layer, everywhere = model.layers[0].mlp, torch.nn.modules.module

    def note(module, inputs, outputs):
        shapes.extend([outputs[0].shape[-2]] * (module is layer))

    is_global = kind == "global"
    add = (
        everywhere.register_module_forward_hook if is_global else layer.register_full_backward_hook
    )
    with add(note):
        model(torch.tensor([ROWS[0], [*ROWS[0][:-1], 4]]))[0].sum().backward()
    assert shapes == [len(ROWS[0])]


def test_no_graph_waits_for_the_garbage_collector(torch, rt, pair):
    """One that did would still expect the old shape of the embeddings."""
    (model, _), batch = pair("llama", "CausalLM"), labelled()
    gc.disable()
    try:
        model(**batch), rt.log_probs(model, ROWS, ROWS)
        model.resize_token_embeddings(40, mean_resizing=False)
        model(**batch).loss.backward()
    finally:
        gc.enable()
    assert model.model.embed_tokens.weight.grad.shape == (40, 16)


def test_a_first_token_in_common_does_not_pay(torch, rt, pair):
    model, _ = pair("llama")
    model(torch.tensor([[2] + [3] * 9, [2] + [4] * 9]))
    assert rt.usage(model) == (20, 20, {"there is no padding": 1})


def by_row(module, arguments, output):
    return output + output.new_tensor(range(len(output)))[:, None, None]


def hook_on(name):
    return lambda torch, model, batch: model.get_submodule(name).register_forward_hook(by_row)


def with_embeddings(torch, model, batch):
    batch["inputs_embeds"] = by_row(None, (), model.get_input_embeddings()(batch.pop("input_ids")))


def with_field(name, rows):
    return lambda torch, model, batch: batch.update({name: torch.tensor(rows)})


def hook_on_the_body(torch, model, batch):
    def change(module, arguments, output):
        output["last_hidden_state"] = by_row(None, (), output[0])

    model.base_model.register_forward_hook(change)


@pytest.mark.parametrize(
    ("family", "settings", "change", "computed"),
    [
        ("llama", {}, hook_on("model.embed_tokens"), 16),
        ("llama", {}, hook_on("model.layers.0.mlp"), 16),
        ("llama", {}, hook_on("lm_head"), 9),
        ("llama", {}, hook_on_the_body, 9),
        ("llama", {}, with_embeddings, 16),
        ("llama", {}, lambda torch, model, batch: batch.update(is_causal=False), 16),
        ("llama", {"is_causal": False}, None, 16),
        ("gemma3_text", {"use_bidirectional_attention": True}, None, 16),
        ("bert", {}, None, 16),
        ("lfm2", {}, None, 16),
        ("gpt2", {}, with_field("token_type_ids", [[0] * 8, [0] * 3 + [1] * 5]), 13),
        ("llama", {}, with_field("position_ids", [[0, 1, 2, 3, 9, 10, 11, 12]]), 16),
    ],
)
def test_rows_that_differ_in_more_than_their_ids(
    torch, rt, pair, family, settings, change, computed
):
    outputs, models = [], pair(family, "CausalLM", **settings)
    for model in models:
        batch = {"input_ids": torch.tensor([[4] * 8, [4] * 7 + [5]]), "use_cache": False}
        if change:
            change(torch, model, batch)
        outputs.append(model(**batch).logits)
    assert_close(*outputs)
    assert rt.usage(models[0]).computed == computed


def test_gaps_in_the_mask(rt, pair):
    (model, stock), batch = pair("llama", "CausalLM"), padded(ROWS)
    batch["attention_mask"][:2, 3] = batch["attention_mask"][2, 5] = 0
    batch["input_ids"][2, 4:7] = batch["input_ids"].new_tensor([8, 0, 9])
    mask = batch["attention_mask"].bool()
    assert_close(model(**batch).logits[mask], stock(**batch).logits[mask])
    assert rt.usage(model).computed < 0.6 * TOKENS


@each_side
@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("llama", "SequenceClassification"),
        ("qwen3", "TokenClassification"),
        ("bert", ""),
        ("roberta", "SequenceClassification"),
    ],
)
def test_other_heads(torch, rt, pair, family, head, side):
    """Such as a reward model or a reranker."""
    (model, stock), batch = pair(family, head, is_decoder=True), padded(ROWS, side)
    found, expected = (m(**batch)[family == "bert"] for m in (model, stock))
    kept = batch["attention_mask"] > 0 if head == "TokenClassification" else ...
    assert_close(found[kept], expected[kept])
    torch.autograd.backward([found[kept].sum(), expected[kept].sum()])
    assert_same_gradients(model, stock)
    assert (rt.usage(model).computed == DISTINCT) == (side == "right" or "bert" not in family)


def rows_for_the_labels():
    seen, count = set(), 0
    for row, labels in zip(ROWS, LABELS, strict=True):
        for end, label in enumerate([*labels[1:], -100], 1):
            count += label >= 0 or tuple(row[:end]) not in seen
            seen.add(tuple(row[:end]))
    return count


@each_side
@pytest.mark.parametrize(
    ("options", "right", "left"),
    [
        ({}, DISTINCT, DISTINCT),
        ({"logits_to_keep": 1}, 1, 8),
        ({"labels": True}, rows_for_the_labels(), rows_for_the_labels()),
    ],
)
def test_the_head_runs_once_for_a_shared_token(
    torch, rt, pair, monkeypatch, side, options, right, left
):
    """And again for each copy that has a label to predict."""
    (model, stock), rows, linear = pair("llama", "CausalLM"), [], torch.nn.functional.linear
    batch = labelled(side) if "labels" in options else padded(ROWS, side) | options
    expected = stock(**batch).logits

    def counting(x, weight, *bias):
        rows.extend([x.shape[:-1].numel()] * (weight is model.lm_head.weight))
        return linear(x, weight, *bias)

    monkeypatch.setattr(torch.nn.functional, "linear", counting)
    mask = batch["attention_mask"][:, -expected.shape[1] :, None]
    assert_close(model(**batch).logits, expected * mask)
    assert rows == [right if side == "right" else left]


@pytest.mark.parametrize("family", ["llama", "bert"])
def test_labels_that_the_loss_does_not_shift(torch, rt, pair, family):
    head, batch = "CausalLM" if family == "llama" else "MaskedLM", labelled()
    model, stock = pair(family, head, is_decoder=True)
    batch |= {"shift_labels": batch["labels"].roll(-1, 1)} if family == "llama" else {}
    assert_close(model(**batch).loss, stock(**batch).loss)
    assert rt.usage(model).computed == DISTINCT


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
@pytest.mark.parametrize("reentrant", [False, True])
def test_lora_with_checkpointing(torch, rt, tiny, optional, reentrant):
    peft, base = optional("peft"), tiny("mistral", "CausalLM")
    base.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": reentrant})
    settings = peft.LoraConfig(init_lora_weights=False, target_modules="all-linear")
    stock = peft.get_peft_model(base, settings).train()
    model = rt.enable(copy.deepcopy(stock))
    check_against_each_alone(torch, model, stock, labelled("left"))
    assert rt.usage(model).computed == DISTINCT


@pytest.mark.parametrize("where", ["q_proj", "lm_head"])
def test_loras_dropout_is_not_shared(torch, rt, tiny, optional, where):
    peft = optional("peft")
    settings = peft.LoraConfig(init_lora_weights=False, target_modules=[where], lora_dropout=0.5)
    model = rt.enable(peft.get_peft_model(tiny("llama", "CausalLM"), settings))
    assert not torch.allclose(*model(torch.tensor([ROWS[0]] * 2)).logits)


def test_autocast(torch, rt, tiny):
    stock, batch = tiny("llama", "CausalLM").float(), labelled()
    model, expected = rt.enable(copy.deepcopy(stock)), stock(**batch).loss
    with torch.autocast("cpu", torch.bfloat16):
        found = model(**batch)
    assert found.logits.dtype == torch.bfloat16
    torch.autograd.backward([found.loss, expected])
    assert_close(found.loss, expected, 0.01)
    assert_close(*([x.grad for x in m.parameters()] for m in (model, stock)), 0.03)
    assert rt.usage(model).computed == DISTINCT


def test_many_copies_in_bfloat16_whose_logits_are_changed_in_place(torch, rt, tiny):
    model, ids = rt.enable(tiny("llama", "CausalLM").bfloat16()), torch.tensor([ROWS[0]])
    gradients = [
        torch.autograd.grad(model(x).logits.div_(len(x)).sum(), model.model.norm.weight)
        for x in (ids, ids.expand(1024, -1))
    ]
    assert_close(*gradients, 0.05)
    assert rt.usage(model).computed == 2 * ids.numel()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute")
def test_the_layers_compile_as_one_graph_for_any_tree(torch, rt, pair):
    (model, stock), graphs, counts = pair("llama", num_hidden_layers=3), [], []
    torch.compiler.reset()
    compiled = torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph)
    for rows in (ROWS, ROWS[1:], ROWS[:5], ROWS[2:7]):
        batch = padded(rows)
        assert_close(compiled(**batch)[0], stock(**batch)[0] * batch["attention_mask"][..., None])
        counts.append(len(graphs))
    assert counts == [1, 2, 2, 2]
