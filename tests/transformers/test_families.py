"""Every listed type, as one row, gives what the stock model gives: outputs, loss and gradients."""

import copy
import runpy
from pathlib import Path

import pytest

import ragged as rg
from tests.transformers.models import (
    assert_close,
    assert_same_gradients,
    each_alone,
    padded,
    some_ids,
)

# Read from the file, since importing its package needs torch.
FAMILIES = runpy.run_path(Path(rg.__file__).parent / "transformers/_families.py")["FAMILIES"]
LISTED = sorted(FAMILIES)
IDS = some_ids()
each_type = pytest.mark.parametrize("family", LISTED)
each_side = pytest.mark.parametrize("side", ["right", "left"])


def check_as_one_row(torch, rt, model, side):
    """For a model with a vocabulary head."""
    stock, batch = copy.deepcopy(model), padded(IDS, side)
    mask = batch["attention_mask"].bool()
    batch["labels"] = batch["input_ids"].masked_fill(~mask | (mask.cumsum(1) == 1), -100)
    batch["output_hidden_states"] = True
    if hasattr(model.config, "output_router_logits"):
        batch["output_router_logits"] = True
    found, expected = rt.enable(model)(**batch), stock(**batch)
    assert list(found) == list(expected)
    assert_close(found.logits[mask], expected.logits[mask])
    for ours, theirs in zip(found.hidden_states, expected.hidden_states, strict=True):
        assert_close(ours[mask], theirs[mask])
        assert not ours[~mask].any()
    assert_close((found.loss, found.get("aux_loss")), (expected.loss, expected.get("aux_loss")))
    torch.autograd.backward([found.loss, expected.loss])
    assert_same_gradients(model, stock)
    assert rt.usage(model) == (mask.numel(), mask.sum(), {})


@each_side
@each_type
def test_a_padded_batch(torch, rt, tiny, heads_of, family, side):
    check_as_one_row(torch, rt, tiny(family, heads_of(family)[0]), side)


@each_type
def test_a_ragged_batch_and_the_other_heads(torch, rt, tiny, heads_of, family):
    for head in ["", *heads_of(family)]:
        model = tiny(family, head, "eager").eval()
        with torch.no_grad():
            alone, found = each_alone(model, IDS), rt.forward(model, IDS)
        for name in {"last_hidden_state", "pooler_output", "logits"} & found.keys():
            expected = torch.cat([each[name].flatten(0, -2) for each in alone])
            is_ragged = isinstance(found[name], rg.RaggedTensor)
            assert_close(found[name].values if is_ragged else found[name], expected)
        assert rt.usage(model)[1:] == (sum(map(len, IDS)), {})


@pytest.mark.parametrize("family", [k for k in LISTED if FAMILIES[k].reads_restarts])
def test_a_decoder_keeps_one_row_apart_without_us(torch, rt, tiny, heads_of, family):
    """So its inputs are right for a copy that was saved and loaded, too."""
    model = tiny(family, heads_of(family)[0])
    stock, inputs = copy.deepcopy(model), rt.model_inputs(model, IDS, labels=IDS)
    assert_close(stock(**inputs).loss, model(**inputs).loss)


@each_type
def test_embeddings_in_place_of_ids(torch, rt, tiny, heads_of, family):
    """A hook on the embeddings, as NEFTune has, makes us look the ids up ourselves."""
    model = tiny(family, heads_of(family)[0])
    model.get_input_embeddings().register_forward_hook(lambda _, __, x: x + x.shape[1] / 100)
    check_as_one_row(torch, rt, model, "left")


@each_type
def test_settings_on_which_the_mask_and_the_layers_disagree(rt, tiny, heads_of, family):
    head, batch = heads_of(family)[0], padded(IDS)
    mask, models = batch["attention_mask"].bool(), [tiny(family, head) for _ in range(2)]
    models += [tiny(family, head, use_sliding_window=False, sliding_window=4)]
    models[0].config.sliding_window = 9
    for part in models[1].modules():
        if "is_causal" in vars(part):
            part.is_causal = not part.is_causal
    for model in models:
        try:
            expected = model(**batch).logits
        except (TypeError, ValueError):  # it has no such setting
            assert model is models[2]
            continue
        assert_close(rt.enable(model)(**batch).logits[mask], expected[mask])


@each_side
@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        *((family, "CausalLM", {"is_causal": False}) for family in ("llama", "mistral", "qwen3")),
        ("gemma3_text", "CausalLM", {"use_bidirectional_attention": True, "sliding_window": 8}),
        ("gemma3_text", "CausalLM", {"final_logit_softcapping": 1.0}),
        ("modernbert", "MaskedLM", {"is_causal": False}),
        ("bert", "MaskedLM", {"is_causal": True}),
        ("bert", "CausalLM", {"is_decoder": True}),
        ("gpt2", "CausalLM", {"reorder_and_upcast_attn": True}),
        ("albert", "MaskedLM", {"inner_group_num": 2}),
    ],
)
def test_settings_that_change_the_attention(torch, rt, tiny, family, head, settings, side):
    check_as_one_row(torch, rt, tiny(family, head, **settings), side)


@pytest.mark.parametrize(
    "family",
    [
        "lfm2",  # a convolution
        "gemma2",  # a cap on the scores
        "qwen2_moe",  # a window that is only in its mask
        "llama4_text",  # chunks
    ],
)
def test_the_check_catches_a_type_that_must_not_be_listed(torch, rt, tiny, monkeypatch, family):
    """By the numbers alone: what would otherwise turn these away is taken off."""
    monkeypatch.setitem(rt._families.FAMILIES, family, rt._families.Family())
    monkeypatch.setattr(rt._parts, "_is_known", lambda *_: True)
    monkeypatch.setattr(rt._attention.Row, "has_window", lambda *_: True)
    monkeypatch.setattr(rt._attention, "_NOT_IMPLEMENTED", ())
    monkeypatch.setattr(rt._row, "_with_our_attention", without_counting(rt))
    with pytest.raises(AssertionError, match="not close"):
        check_as_one_row(torch, rt, tiny(family, "CausalLM", "eager"), "right")


def without_counting(rt):
    def run(body, forward, call, row):
        rt._attention.redirect(rt._attention.attention_layers(body))
        return forward(**call | {"attention_mask": None, "ragged_row": row})

    return run


@pytest.mark.parametrize(("family", "head"), [("mistral", "CausalLM"), ("modernbert", "MaskedLM")])
@pytest.mark.parametrize("error", [-1, 1])
def test_the_check_catches_a_window_that_is_one_off(
    torch, rt, tiny, monkeypatch, family, head, error
):
    def attention(*arguments, window, **options):
        return rg.attention(*arguments, window=window and [x + error for x in window], **options)

    monkeypatch.setattr(rt._attention, "attention", attention)
    with pytest.raises(AssertionError, match="not close"):
        check_as_one_row(torch, rt, tiny(family, head), "right")


def test_many_types_are_listed():
    assert len(LISTED) >= 60
