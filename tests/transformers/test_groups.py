"""Any other model runs by groups of similar length, or is refused with the reason."""

import copy

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import (
    assert_close,
    assert_same_gradients,
    each_alone,
    padded,
    some_ids,
)

IDS = some_ids([7, 1, 20, *np.random.default_rng(0).integers(1, 4, 20), 19, 9])
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")
DEBERTA_V3 = {"relative_attention": True, "position_biased_input": False, "position_buckets": 8}


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize(
    ("family", "head", "settings", "can_move"),
    [
        ("mpnet", "MaskedLM", {}, True),
        ("deberta", "MaskedLM", {}, False),
        ("deberta-v2", "MaskedLM", {}, False),
        ("deberta-v2", "MaskedLM", DEBERTA_V3 | {"pos_att_type": ["p2c", "c2p"]}, True),
        ("longformer", "MaskedLM", {"attention_window": 4}, True),
        ("opt", "CausalLM", {}, True),
        ("mamba", "CausalLM", {}, True),
        ("lfm2", "CausalLM", {}, True),
        ("gemma2", "CausalLM", {"attention": "eager", "attn_logit_softcapping": 1.0}, True),
        ("gemma", "CausalLM", {"use_bidirectional_attention": True}, None),
        ("gpt_oss", "CausalLM", {"output_router_logits": True}, True),
    ],
)
def test_against_the_stock_model(torch, rt, tiny, family, head, settings, can_move, side):
    stock, batch = tiny(family, head, **settings), padded(IDS, side)
    if family in ("longformer", "gemma2"):  # whose masks overflow in float64
        stock.float()
    if can_move is None:  # its mask is causal, but it has none where there is no padding
        with pytest.raises(rg.RaggedError, match="padding on the right changes"):
            rt.enable(stock)
        return
    model, mask = rt.enable(copy.deepcopy(stock)), batch["attention_mask"].bool()
    assert model.training
    batch["labels"] = batch["input_ids"].masked_fill(~mask | (mask.cumsum(1) == 1), -100)
    found, expected = (m(**batch, output_hidden_states=True) for m in (model, stock))
    assert_close((found.logits[mask], found.loss), (expected.logits[mask], expected.loss))
    assert_close(found.hidden_states[1][mask], expected.hidden_states[1][mask])
    torch.autograd.backward([found.loss, expected.loss])
    assert_same_gradients(model, stock)
    places, computed, as_usual = rt.usage(model)
    if side == "right" or can_move:
        assert (places, as_usual) == (mask.numel(), {})
        assert computed < places / 3
    else:
        assert as_usual == {"padding on the left changes its logits": 1}


@pytest.mark.parametrize("family", ["t5", "bart"])
def test_the_encoder_of_a_model_with_a_decoder(torch, rt, tiny, family):
    stock = tiny(family, "Seq2SeqLM", decoder_start_token_id=0)
    model, batch = rt.enable(copy.deepcopy(stock)), padded(IDS)
    found, expected = (m(**batch, labels=batch["input_ids"].flip(0)) for m in (model, stock))
    assert_close((found.logits, found.loss), (expected.logits, expected.loss))
    torch.autograd.backward([found.loss, expected.loss])
    assert_same_gradients(model, stock)
    assert rt.usage(model).computed < rt.usage(model).places / 3
    with pytest.raises(rg.RaggedError, match="give its encoder alone"):
        rt.forward(model, IDS)
    encoder = stock.get_encoder()
    alone = torch.cat([each[0][0] for each in each_alone(encoder, IDS)])
    assert_close(rt.forward(encoder, IDS).last_hidden_state.values, alone)


@pytest.mark.parametrize(
    ("family", "head"),
    [
        ("mpnet", ""),
        ("mpnet", "SequenceClassification"),
        ("deberta-v2", "TokenClassification"),
        ("mamba", "CausalLM"),
    ],
)
def test_forward(torch, rt, tiny, family, head):
    model = tiny(family, head)
    alone = each_alone(model, IDS)
    for ids in [IDS] + [rg.pack({"ids": IDS}, 22)] * (head != "SequenceClassification"):
        found = rt.forward(model, ids)
        for name in found:
            expected = torch.cat([each[name].flatten(0, -2) for each in alone])
            is_ragged = isinstance(found[name], rg.RaggedTensor)
            assert_close(found[name].values if is_ragged else found[name], expected)


@pytest.mark.parametrize(
    ("family", "reason"),
    [
        ("fnet", "takes no input_ids with an attention_mask"),
        ("convbert", "padding on the right changes its last_hidden_state"),
        ("big_bird", "depends on the size of the padded batch"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_models_that_are_refused_are_left_alone(torch, rt, tiny, family, reason, dtype):
    holder = torch.nn.ModuleList([tiny("bert"), tiny(family).to(getattr(torch, dtype))])
    before = [dict(vars(part)) for part in holder.modules()]
    with pytest.raises(rg.RaggedError, match=reason):
        rt.enable(holder)
    assert [vars(part) for part in holder.modules()] == before


def layer(torch, function, *parts):
    class Layer(torch.nn.Sequential):
        def forward(self, x):
            return function(x, *self)

    return Layer(*parts).double()


def with_lstm(torch, model):
    lstm = torch.nn.LSTM(16, 3, batch_first=True, bidirectional=True)
    model.classifier = layer(torch, lambda x, lstm: lstm(x)[0][..., 3:], lstm)


def with_mean_pooler(torch, model):
    model.bert.pooler = layer(torch, lambda x: x.mean(1))


def with_forward(of):
    def change(torch, model):
        part, usual = of(model), type(of(model)).forward

        def forward(*arguments, **options):
            output = usual(part, *arguments, **options)
            output[next(iter(output))] = output[0] - output[0].mean(1, keepdim=True)
            return output

        part.forward = forward

    return change


@pytest.mark.parametrize(
    ("head", "change"),
    [
        ("TokenClassification", with_lstm),
        ("SequenceClassification", with_mean_pooler),
        ("TokenClassification", with_forward(lambda model: model)),
        ("TokenClassification", with_forward(lambda model: model.bert)),
    ],
)
def test_parts_that_read_the_padding(torch, rt, tiny, head, change):
    model = tiny("bert", head)
    change(torch, model)
    for call in (rt.enable, rt.Collator, lambda model: rt.forward(model, IDS)):
        with pytest.raises(rg.RaggedError, match="padding on the right changes its"):
            call(model)


@pytest.mark.parametrize(
    ("head", "change"),
    [("TokenClassification", with_lstm), ("SequenceClassification", with_mean_pooler)],
)
def test_such_parts_that_come_after_enable(torch, rt, tiny, head, change):
    model = rt.enable(tiny("bert", head))
    change(torch, model)
    found = model(**padded(IDS)).logits
    assert "padding on the right changes" in next(iter(rt.usage(model).as_usual))
    with pytest.raises(rg.RaggedError, match="padding on the right changes its"):
        rt.forward(model, IDS)
    assert found.equal(rt.disable(model)(**padded(IDS)).logits)


def test_parts_that_look_along_a_row_but_not_at_its_padding(torch, rt, tiny):
    stock = tiny("bert", "TokenClassification")
    stock.classifier = layer(torch, lambda x: x.cumsum(1))
    stock.bert.encoder.layer[0].intermediate = layer(torch, lambda x: x.cumsum(1))
    model, batch = rt.enable(copy.deepcopy(stock)), padded(IDS)
    mask = batch["attention_mask"].bool()
    assert_close(model(**batch).logits[mask], stock(**batch).logits[mask])
    alone = torch.cat([each.logits[0] for each in each_alone(stock, IDS)])
    assert_close(rt.forward(model, IDS).logits.values, alone)
    assert rt.usage(model).computed < rt.usage(model).places / 3


def test_a_model_with_code_of_its_own(torch, transformers, rt, tiny):
    class MeanOfTokens(transformers.BertPreTrainedModel):
        def __init__(self, config):
            super().__init__(config)
            self.bert = transformers.BertModel(config)

        def forward(self, input_ids, attention_mask=None):
            hidden = self.bert(input_ids, attention_mask)[0] * attention_mask[..., None]
            return hidden.sum(1) / attention_mask.sum(1, keepdim=True)

    model = MeanOfTokens(tiny("bert").config)
    expected = model(**padded(IDS))
    assert_close(rt.enable(model)(**padded(IDS)), expected)
    assert rt.usage(model).computed == sum(map(len, IDS))


def test_batch_statistics(torch, rt, tiny):
    stock = tiny("bert")
    norm = layer(torch, lambda x, norm: norm(x.mT).mT, torch.nn.BatchNorm1d(16))
    stock.embeddings.LayerNorm = norm
    model = rt.enable(copy.deepcopy(stock).eval()).train()
    assert model(**padded(IDS))[0].equal(stock(**padded(IDS))[0])


def test_a_model_that_counts_the_places_before_a_token(rt, tiny):
    stock = tiny("llama4_text", "CausalLM", floor_scale=16)
    model, batch = rt.enable(copy.deepcopy(stock)), padded(IDS, "left")
    mask = batch["attention_mask"].bool()
    assert_close(model(**batch).logits[mask], stock(**batch).logits[mask])


def test_a_feed_forward_layer_in_chunks(rt, tiny):
    with pytest.raises(rg.RaggedError, match="chunk_size_feed_forward"):
        rt.enable(tiny("bert", chunk_size_feed_forward=4))


@pytest.mark.parametrize("head", ["SequenceClassification", "TokenClassification"])
def test_a_loss_that_reads_the_padding(transformers, rt, tiny, head):
    class Penalised(getattr(transformers, f"BertFor{head}")):
        def forward(self, **keywords):
            output = super().forward(**keywords, output_hidden_states=True)
            if output.loss is not None:
                output.loss += output.hidden_states[-1].square().mean()
            return output

    model = Penalised(tiny("bert").config)
    with pytest.raises(rg.RaggedError, match="its loss is not the same"):
        rt.enable(model)
    assert model.config.problem_type is None


def test_a_gate_that_training_would_open(torch, rt, tiny):
    stock, gate = tiny("bert", "TokenClassification"), torch.nn.Linear(16, 16, bias=False)
    torch.nn.init.zeros_(gate.weight)
    stock.dropout = layer(torch, lambda x, gate: x + gate(x.roll(-1, 1)), gate)
    model = rt.enable(copy.deepcopy(stock).eval()).train()
    for each in (model, stock):
        each(**padded(IDS)).logits[padded(IDS)["attention_mask"].bool()].sum().backward()
    assert_same_gradients(model, stock)
    assert not model.dropout[0].weight.any()


def test_a_module_around_the_model(torch, rt, tiny):
    class Tagger(torch.nn.Module):
        def __init__(self, is_bidirectional):
            super().__init__()
            self.bert = tiny("bert").float()
            self.lstm = torch.nn.LSTM(16, 3, batch_first=True, bidirectional=is_bidirectional)

        def forward(self, input_ids, attention_mask):
            return self.lstm(self.bert(input_ids, attention_mask)[0])[0]

    assert rt.usage(rt.enable(Tagger(is_bidirectional=False))) == (0, 0, {})
    with pytest.raises(rg.RaggedError, match="Tagger cannot skip its padding: its output 0 is not"):
        rt.enable(model := Tagger(is_bidirectional=True))
    assert "forward" not in vars(model.bert)
