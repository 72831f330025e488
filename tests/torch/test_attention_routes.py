"""Attention where our kernel does not run: by torch's for offsets, or on a padded batch."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.ops.test_attention import assert_close, qkv
from tests.support.counting import torch_operations, torch_uploads, waits_for_the_gpu
from tests.torch.test_attention import one_by_one, tracked

SENTENCES = np.random.default_rng(0).integers(3, 70, 32)
SKEWED = [900, *[2] * 3000, 0, 200, 70]


@pytest.fixture
def plain(torch, monkeypatch):
    """Takes our kernels from the CPU, so that it is as any other device."""
    from ragged._backend.torch import differentiable, engines

    usual = differentiable.engine_for
    monkeypatch.setattr(
        differentiable,
        "engine_for",
        lambda x: usual(x) if x.dtype == torch.float64 else engines.NO_KERNELS,
    )


def assert_both_passes_agree(torch, given, device="cpu", **options):
    tensors, exact = tracked(given, lambda x: x.to(device)), tracked(x.astype("f8") for x in given)
    found, expected = (rg.attention(*x, **options).values for x in (tensors, exact))
    upstream = torch.arange(found.numel()).sin().reshape(found.shape).to(found.dtype)
    ours = torch.autograd.grad(found, [x.values for x in tensors], upstream.to(device))
    theirs = torch.autograd.grad(expected, [x.values for x in exact], upstream.double())
    for a, b in zip([found, *ours], [expected, *theirs], strict=True):
        assert_close(a, b.detach(), given[0].dtype)
    return found


sides = st.none() | st.integers(0, 6)


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 2), max_size=6), st.tuples(sides, sides))
def test_a_padded_batch(torch, plain, lengths, window):
    queries, keys = np.array([*lengths, (2, 3)]).T
    assert_both_passes_agree(torch, qkv(queries, keys, (4, 2), (3, 5), "f4"), window=window)


@pytest.mark.parametrize("causal", [False, True])
def test_skewed_lengths_take_a_few_batches(torch, plain, causal):
    tensors = qkv(SKEWED, dtype="f4")
    assert_both_passes_agree(torch, tensors, causal=causal)
    names = torch_operations(lambda: rg.attention(*(x.to("torch") for x in tensors)))
    assert names.count("scaled_dot_product_attention") == 3


@pytest.mark.parametrize(
    ("queries", "keys"), [([1] * 1000, [2000] + [10] * 999), ([3000, 1], [1, 3000])]
)
def test_padding_takes_a_few_times_the_memory_at_most(torch, plain, queries, keys):
    tensors, kept = tracked(qkv(queries, keys, widths=(32, 32), dtype="f4")), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()), lambda x: x):
        rg.attention(*tensors, dropout=0.1)
    assert max(kept) <= 4 * tensors[1].values.numel()


def test_dropout_is_not_left_to_every_device(torch, plain):
    x = qkv([3, 2], dtype="f4")[0].to("meta")
    for dropout in (0, 0.1):
        names = torch_operations(lambda p=dropout: rg.attention(x, x, x, dropout=p))
        assert ("scaled_dot_product_attention" in names) == (dropout == 0)


def test_too_many_scores_are_left_to_the_definition(torch, plain, monkeypatch):
    from ragged._backend.torch.attention import padded

    monkeypatch.setattr(padded, "_MOST_SCORES", 100)
    x = qkv([9, 9], dtype="f4")[0].to("torch")
    assert "scaled_dot_product_attention" not in torch_operations(lambda: rg.attention(x, x, x))


@pytest.mark.parametrize("options", [{"dropout": 0.1}, {"causal": True}, {"window": (4, 4)}])
def test_what_a_layer_costs(torch, plain, monkeypatch, options):
    q, k, v = tracked(qkv(SENTENCES, dtype="f4"))
    k, v, uploads = q.with_values(k.values), q.with_values(v.values), torch_uploads(monkeypatch)
    with torch.inference_mode():  # whose tensors autograd could not use afterwards
        rg.attention(q, k, v, **options)
    names = torch_operations(lambda: rg.attention(q, k, v, **options))
    assert names.count("scaled_dot_product_attention") == 1
    assert len(names) <= 12, names
    assert len(uploads) == 1


def test_queries_that_meet_other_keys(torch, plain):
    q = qkv([3, 2], dtype="f4")[0]
    for lengths in ([4, 1], [1, 4], [2, 0]):
        assert_both_passes_agree(torch, [q, *qkv(lengths, dtype="f4")[1:]])
    assert len(rg._lod.innermost(q.lod).cache) == 1


def assert_drops_out(torch, device, dtype):
    """With equal scores and the identity for values, the result is the mask."""
    identity = torch.eye(64, device=device, dtype=dtype)[:, None].repeat(40, 2, 1)
    v = rg.from_lengths(identity.requires_grad_(), [64] * 40)
    zeros = v.detach() * 0

    def result():
        torch.manual_seed(0)
        return rg.attention(zeros, zeros, v, dropout=0.25).values

    first = result()
    assert torch.equal(first, result())
    dropped = (first == 0).double().cpu().view(40, 64, 2, 64)
    assert dropped.mean() == pytest.approx(0.25, abs=0.005)
    for axis in range(4):
        assert (dropped * dropped.roll(1, axis)).mean() == pytest.approx(1 / 16, abs=0.005)
    (gradient,) = torch.autograd.grad(first.sum(), identity)
    weights = first.float().view(40, 64, 2, 64).sum(1).transpose(1, 2).flatten(0, 1)
    torch.testing.assert_close(gradient[..., 0].float(), weights, rtol=0.02, atol=0)


def test_dropout_on_a_padded_batch(torch, plain):
    assert_drops_out(torch, "cpu", torch.float32)


@pytest.fixture
def flash(torch, plain, monkeypatch):
    """Lets torch's flash attention run on the CPU, with a definition in place of its kernels.

    It counts the `calls` that are not a trial's, and a `fault` can be put in it.
    """
    if torch.__version__ < "2.11":
        pytest.skip("needs torch 2.11")
    from torch.backends.cuda import flash_sdp_enabled

    from ragged._backend.torch.attention import trial, varlen

    class Flash:
        calls, fault = 0, staticmethod(lambda x, is_gradient: x)

    def define(arrays, levels, is_causal, scale, window_size_left, window_size_right):
        sides = [None if size == -1 else size for size in (window_size_left, window_size_right)]
        assert is_causal == (sides == [None, 0])
        offsets = [level.tolist() for level in levels]
        return one_by_one(torch, *(x.float() for x in arrays), *offsets, *sides, scale)

    def forward(q, k, v, offsets, key_offsets, longest, longest_key, _, causal, *__, **options):
        assert offsets.dtype == key_offsets.dtype == torch.int32
        assert all(x.is_contiguous() and x.data_ptr() % 16 == 0 for x in (q, k, v))
        assert longest >= max(offsets.diff().max(), 2 * (0 in offsets.diff()))
        assert longest_key >= key_offsets.diff().max()
        Flash.calls += offsets.diff().tolist() != trial._QUERIES
        result = define((q, k, v), (offsets, key_offsets), causal, **options).to(q.dtype)
        return Flash.fault(result, False), *(torch.zeros(q.shape[1], len(q)) for _ in range(4))

    def backward(upstream, q, k, v, _, __, offsets, key_offsets, *rest, **options):
        def gradients():
            arrays = [x.detach().requires_grad_() for x in (q, k, v)]
            result = define(arrays, (offsets, key_offsets), rest[3], **options)
            return torch.autograd.grad(result, arrays, upstream.float())

        with trial.ThreadPoolExecutor(1) as thread:  # since autograd is off within an operator
            return tuple(Flash.fault(x, True) for x in thread.submit(gradients).result())

    monkeypatch.setattr(varlen, "has_flash_attention", lambda _: flash_sdp_enabled())
    trial._passes.cache_clear()
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("_flash_attention_forward", forward, "CPU")
        library.impl("_flash_attention_backward", backward, "CPU")
        yield Flash
    trial._passes.cache_clear()


@pytest.mark.parametrize(
    ("shapes", "options", "is_handed_over"),
    [
        ({}, {}, True),
        ({}, {"causal": True}, True),
        ({"heads": (4, 2)}, {"window": (2, None), "scale": 0.1}, True),
        ({"heads": (4, 2), "queries": [1, 0, 1]}, {}, True),
        ({"keys": [1, 2, 9]}, {}, True),
        ({"keys": [6, 2, 9]}, {"causal": True}, True),
        ({}, {"causal": True, "parents": [-1, 0, 1]}, True),
        ({"keys": [1, 2, 9]}, {"causal": True}, False),
        ({"keys": [1, 2, 2]}, {"window": (1, None)}, False),
        ({"keys": [0, 2, 9]}, {}, False),
        ({"queries": [1] * 600}, {}, False),
        ({"dtype": "f4"}, {}, False),
        ({"widths": (12, 12)}, {}, False),
        ({"widths": (8, 16)}, {}, False),
        ({"widths": (264, 264)}, {}, False),
        ({}, {"scale": -1}, False),
        ({}, {"dropout": 1}, False),
    ],
)
def test_what_goes_to_flash_attention(torch, flash, shapes, options, is_handed_over):
    given = qkv(**{"queries": [5, 0, 7], "widths": (8, 8), "dtype": "f2"} | shapes)
    given[0] = given[0].map(np.asfortranarray)
    assert_both_passes_agree(torch, given, **options)
    assert flash.calls == is_handed_over


@pytest.mark.parametrize("count", [600, 65_536])
def test_many_sequences_with_no_gradient(torch, flash, count):
    x = rg.from_lengths(torch.ones(count, 8, dtype=torch.float16), [1] * count)
    assert (rg.attention(x, x, x).values == 1).all()
    assert flash.calls == (count == 600)


def test_values_that_are_not_aligned_do_not(torch, flash):
    x = rg.from_lengths(torch.ones(25, dtype=torch.float16)[1:].view(3, 8), [3])
    assert (rg.attention(x, x, x).values == 1).all()
    assert not flash.calls


@pytest.mark.parametrize("spoils_gradient", [False, True])
def test_a_kernel_that_fails_its_trial_is_not_used(torch, flash, spoils_gradient):
    flash.fault = lambda x, is_gradient: x * 1.05 if is_gradient == spoils_gradient else x
    assert_both_passes_agree(torch, qkv([5, 7], widths=(8, 8), dtype="f2"))
    assert not flash.calls


def test_nor_is_one_that_the_card_cannot_run(torch, flash):
    def refuse(x, is_gradient):
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")

    flash.fault = refuse
    assert_both_passes_agree(torch, qkv([5, 7], widths=(8, 8), dtype="f2"))


def test_dropout_is_left_to_the_padded_batch(torch, flash):
    assert_drops_out(torch, "cpu", torch.float16)
    assert not flash.calls


def test_a_trial_does_not_disturb_checkpointing(torch, flash):
    from torch.utils.checkpoint import checkpoint

    (x,) = tracked(qkv([5, 7], widths=(8, 8), dtype="f2")[:1])

    def attend(values):
        return rg.attention(*[x.with_values(values)] * 3).values

    results = checkpoint(attend, x.values, use_reentrant=False), attend(x.values)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x.values)[0] for y in results))
    assert flash.calls == 3


def test_turning_flash_attention_off(torch, flash):
    from torch.nn.attention import SDPBackend, sdpa_kernel

    (x,) = tracked(qkv([5, 7], widths=(8, 8), dtype="f2")[:1])
    with sdpa_kernel(SDPBackend.MATH):
        result = rg.attention(x, x, x).values
    (gradient,) = torch.autograd.grad(result.square().sum(), x.values, create_graph=True)
    assert torch.autograd.grad(gradient.sum(), x.values)[0].any()
    assert not flash.calls


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_flash_attention_is_called_from_a_compiled_graph(torch, flash):
    def attend(x):
        return rg.attention(x, x * 2, x, causal=True)

    torch.compiler.reset()
    compiled = torch.compile(attend, backend="aot_eager", fullgraph=True)
    for lengths in ([5, 0, 7], [2, 9, 4, 3]):
        x = qkv(lengths, widths=(8, 8), dtype="f2")[0]
        assert_close(compiled(x.to("torch")), attend(x).values, "f2")
    assert flash.calls == 2


DTYPES = ["f2", "bfloat16", "f4"]
LENGTHS = {
    "equal": ([5, 0, 150, 1, 20],) * 2,
    "more keys": ([5, 0, 150, 1, 20], [5, 2, 300, 9, 21]),
    "fewer keys": ([5, 3, 150, 1, 20], [2, 0, 100, 9, 20]),
    "a few keys": ([50, 3], [10, 3]),
    "one query or none": ([1, 0, 1], [7, 4, 300]),
    "one query": ([1, 1, 1], [7, 4, 300]),
    "skewed": (SKEWED,) * 2,
    "many": ([2] * 70_000,) * 2,
}


@pytest.mark.parametrize(("dtype", "name"), list(product(DTYPES, LENGTHS)))
@pytest.mark.parametrize("window", [(None, None), (None, 0), (40, 3), (4, 0), (3, None)])
def test_on_a_gpu(torch, gpu, dtype, name, window):
    given = qkv(*LENGTHS[name], heads=(4, 2), widths=(16, 16), dtype=dtype)
    found = assert_both_passes_agree(torch, given, gpu, window=window)
    if name in ("equal", "more keys") and dtype != "f4":
        assert "varlen" in found.grad_fn.name()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_dropout_on_a_gpu(torch, gpu, dtype):
    assert_drops_out(torch, gpu, getattr(torch, dtype))


@pytest.mark.parametrize(("dtype", "dropout"), list(product(DTYPES, [0, 0.1])))
def test_neither_pass_waits_for_a_gpu(torch, gpu, dtype, dropout):
    def both_passes(x):
        rg.attention(x, x, x, dropout=dropout).values.sum().backward()

    first, second = (
        qkv(SENTENCES, widths=(64, 64), dtype=dtype)[0].to(gpu).requires_grad_() for _ in range(2)
    )
    both_passes(first)
    with waits_for_the_gpu() as waits:
        both_passes(second)
    assert waits == []
