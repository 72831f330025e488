"""Models that were written for dense tensors."""

import textwrap
from contextlib import nullcontext

import pytest

import ragged as rg

DEPTHS = [[3, 0, 1, 4], [[1, 0, 3], [3, 1, 0, 4]], [[2], [1, 2], [4, 0, 4]]]


# torch's RMSNorm warns so under autocast, of dense tensors too.
with_and_without_autocast = pytest.mark.parametrize(
    "autocast",
    [False, pytest.param(True, marks=pytest.mark.filterwarnings("ignore:Mismatch dtype"))],
)


def tagger(nn):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.up, self.norm = nn.Linear(8, 16), nn.RMSNorm(8)

        def forward(self, x):
            gate, value = self.up(self.norm(x)).chunk(2, dim=-1)
            return x + nn.functional.silu(gate) * value

    return nn.Sequential(
        *(nn.Embedding(9, 8, padding_idx=0), nn.Linear(8, 8), nn.GELU(), Gated()),
        *(nn.LayerNorm(8), nn.PReLU(), nn.Unflatten(-1, (2, 4)), nn.GLU(), nn.Flatten(-2)),
        *(nn.Linear(4, 3), nn.ReLU(inplace=True), nn.LogSoftmax(-1)),
    )


def gradients(model, loss):
    model.zero_grad()
    loss.backward()
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("lengths", DEPTHS)
@with_and_without_autocast
def test_a_model_of_per_item_layers(torch, nn, make, lengths, autocast):
    model, ids = tagger(nn), (make(lengths) * 9).long()
    with torch.autocast("cpu") if autocast else nullcontext():
        found, expected = model(ids), rg.unpad(model(rg.pad(ids).values), like=ids)
    assert (found.lod, found.dtype) == (ids.lod, torch.bfloat16 if autocast else torch.float32)
    tolerance = {"rtol": 0.05, "atol": 0.05} if autocast else {}
    torch.testing.assert_close(found.values, expected.values, **tolerance)
    ours, theirs = (gradients(model, x.values.float().mean()) for x in (found, expected))
    torch.testing.assert_close(ours, theirs, **tolerance)


def test_a_batch_with_no_items(torch, nn):
    ids = rg.tensor([[], []], "int64").to("torch")
    assert tagger(nn)(ids).shape == (2, None, 3)


@pytest.mark.parametrize("lengths", DEPTHS)
@pytest.mark.parametrize("reentrant", [False, True])
@with_and_without_autocast
def test_checkpointing(torch, checkpoints, nn, make, lengths, reentrant, autocast):
    model, ids, runs = tagger(nn).insert(2, nn.Dropout()), (make(lengths) * 9).long(), []
    model[1].register_forward_pre_hook(lambda *_: runs.append(None))

    def block(x, scale):
        y = model[1:](x) * scale
        return y, rg.sum(rg.softmax(y) * y, 0)

    def step(call):
        torch.manual_seed(1)
        with torch.autocast("cpu") if autocast else nullcontext():
            items, pooled = call(model[0](ids), 2)
        assert items.lod == ids.lod
        return gradients(model, items.values.sum() + pooled.sum())

    found = step(lambda *inputs: checkpoints.checkpoint(block, *inputs, use_reentrant=reentrant))
    assert len(runs) == 2
    torch.testing.assert_close(found, step(block))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_checkpointing_a_sequence_of_layers(torch, checkpoints, nn, make, reentrant, is_ragged):
    model, x = tagger(nn)[1:], make(DEPTHS[0], 8, dtype=torch.float32).requires_grad_()
    x = x if is_ragged else x.values
    y = checkpoints.checkpoint_sequential(model, 3, x, use_reentrant=reentrant)
    ours, theirs = (
        gradients(model, z.values.sum() if is_ragged else z.sum()) for z in (y, model(x))
    )
    torch.testing.assert_close(ours, theirs)


def test_a_reentrant_checkpoint_that_only_returns_a_tensor(torch, checkpoints, nn, make):
    layer, x = nn.Linear(2, 2).double(), make(DEPTHS[0], 2).requires_grad_()
    y = checkpoints.checkpoint(
        lambda values: layer(x.with_values(values)), x.values, use_reentrant=True
    )
    torch.testing.assert_close(*(gradients(layer, z.values.sum()) for z in (y, layer(x))))


def test_the_per_item_blocks_of_real_models(torch, make):
    from transformers import BertConfig, LlamaConfig
    from transformers.models.bert.modeling_bert import BertIntermediate, BertOnlyMLMHead
    from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    bert = BertConfig(**sizes, vocab_size=5, hidden_act="gelu_new")
    model = torch.nn.Sequential(
        LlamaRMSNorm(8),
        LlamaMLP(LlamaConfig(**sizes)),
        BertIntermediate(bert),
        BertOnlyMLMHead(bert),
    )
    x = make(DEPTHS[1], 8, dtype=torch.float32)
    torch.testing.assert_close(model(x).values, model(x.values))


def test_other_per_item_layers(torch, nn, make):
    x, bilinear = make(DEPTHS[1], 3), nn.Bilinear(3, 3, 2).double()
    assert torch.equal(bilinear(x, -x).values, bilinear(x.values, -x.values))
    assert nn.ConstantPad1d((1, 2), 7.0)(x).values[:, [0, 4, 5]].unique().tolist() == [7]
    assert set((nn.Dropout()(x) / x).values.flatten().tolist()) == {0, 2}


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.Conv1d(4, 4, 1),
        lambda nn: nn.AvgPool1d(1),
        lambda nn: nn.BatchNorm1d(4),
        lambda nn: nn.GroupNorm(1, 4),
        lambda nn: nn.InstanceNorm1d(4),
        lambda nn: nn.Dropout1d(),
        lambda nn: nn.Softmax(1),
        lambda nn: nn.Softmax(),
        lambda nn: nn.Flatten(),
        lambda nn: nn.LSTM(4, 4, batch_first=True),
        lambda nn: nn.GRU(4, 4),
        lambda nn: nn.TransformerEncoderLayer(4, 2, batch_first=True),
        lambda nn: nn.TransformerEncoderLayer(4, 2, batch_first=True).eval(),
        lambda nn: lambda x: nn.functional.scaled_dot_product_attention(x, x, x),
    ],
)
@pytest.mark.filterwarnings("ignore:input's size at dim=1")
def test_layers_that_mix_items_are_refused(torch, nn, make, build):
    """Four items of width four, so that each would run on the flat values."""
    with torch.no_grad(), pytest.raises(TypeError, match="mix items"):
        build(nn)(make([2, 2], 4, dtype=torch.float32))


def test_concat_promotes_under_autocast(torch, make):
    x = make([2, 1], dtype=torch.float32)
    short = x.to(torch.bfloat16)
    with torch.autocast("cpu"):
        for level in (None, 0):
            joined = rg.concat([short, x], level)
            assert rg.array_equal(joined, rg.concat([short.float(), x], level))
            assert joined.dtype == torch.cat([short.values, x.values]).dtype
        with pytest.raises(TypeError, match="use astype"):
            rg.concat([short, x.long()])
    with pytest.raises(TypeError, match="use astype"):
        rg.concat([short, x])


def follow_the_advice(torch, layer, x, *arguments):
    """Runs the indented lines of the layer's refusal, which leave their result in `y`."""
    with pytest.raises(TypeError, match=f"^{type(layer).__name__} would mix items") as caught:
        layer(*arguments)
    assert "x.map" not in str(caught.value)
    names = {"ragged": rg, "nn": torch.nn, "layer": layer, "x": x}
    exec(textwrap.dedent(str(caught.value).partition("\n")[2]), names)
    return names["y"]


def check_against_each_alone(torch, layer, x, found, alone):
    expected = torch.cat([alone(sequence) for sequence in x if len(sequence)])
    assert found.lod == x.lod
    torch.testing.assert_close(found.values, expected)
    ours, theirs = (gradients(layer, y.square().sum()) for y in (found.values, expected))
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNN"])
def test_the_advice_for_a_recurrent_layer(torch, nn, make, kind, batch_first):
    layer = getattr(nn, kind)(4, 3, 2, batch_first=batch_first, bidirectional=True).double()
    found = follow_the_advice(torch, layer, x := make(DEPTHS[0], 4), x)
    check_against_each_alone(torch, layer, x, found, lambda s: layer(s)[0])


@pytest.mark.parametrize("options", [{"padding": 1}, {"padding": "same", "dilation": 2}])
def test_the_advice_for_a_convolution(torch, nn, make, options):
    layer = nn.Conv1d(4, 5, 3, **options).double()
    found = follow_the_advice(torch, layer, x := make(DEPTHS[0], 4), x)
    check_against_each_alone(torch, layer, x, found, lambda s: layer(s.T).T)


@pytest.mark.parametrize("batch_first", [False, True])
def test_the_advice_for_multihead_attention(torch, nn, make, batch_first):
    layer = nn.MultiheadAttention(6, 2, 0.5, batch_first=batch_first).double().eval()
    nn.init.normal_(layer.in_proj_bias)
    found = follow_the_advice(torch, layer, x := make(DEPTHS[0], 6), x, x, x)
    check_against_each_alone(torch, layer, x, found, lambda s: layer(s, s, s)[0])


def test_a_transpose_on_the_way_to_a_layer_says_to_pad(torch, nn, make):
    with pytest.raises(TypeError, match=r"nn.Conv1d, pad first"):
        make([2, 1], 4).transpose(1, 2)


def test_the_advice_for_a_loss_whose_classes_are_the_items(torch, nn, make):
    x, target = make([3, 2]), torch.tensor([2, 0])
    with pytest.raises(TypeError) as caught:
        nn.functional.cross_entropy(x, target)
    scores = eval(str(caught.value).rpartition("give it ")[2], {"ragged": rg, "x": x})
    found = nn.functional.cross_entropy(scores, target, reduction="none")
    expected = [nn.functional.cross_entropy(*pair) for pair in zip(x, target, strict=True)]
    torch.testing.assert_close(found, torch.stack(expected))
