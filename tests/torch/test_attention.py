"""Attention on torch values: against torch's own, and with dropout."""

from itertools import pairwise

import numpy as np
import pytest

import ragged as rg
from tests.ops.test_attention import assert_close, qkv


def tracked(tensors, move=lambda x: x.to("torch")):
    return [move(x).requires_grad_() for x in tensors]


def one_by_one(torch, q, k, v, offsets, key_offsets, left=None, right=None, scale=None):
    """torch's attention, on each sequence."""
    parts = []
    for rows, cols in zip(pairwise(offsets), pairwise(key_offsets), strict=True):
        m, n = rows[1] - rows[0], cols[1] - cols[0]
        mask = torch.ones(m, n, dtype=torch.bool, device=q.device)
        mask = mask if left is None else mask.triu(n - m - left)
        mask = mask if right is None else mask.tril(n - m + right)
        heads_first = (
            x.transpose(0, 1) for x in (q[slice(*rows)], k[slice(*cols)], v[slice(*cols)])
        )
        attend = torch.nn.functional.scaled_dot_product_attention
        parts.append(attend(*heads_first, mask, scale=scale, enable_gqa=True).transpose(0, 1))
    return torch.cat(parts)


@pytest.mark.parametrize("window", [(None, None), (None, 0), (40, 3)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "bfloat16"])
def test_results_and_gradients_are_those_of_torch(torch, on_torch, window, dtype):
    given = [x.astype(dtype) for x in qkv([5, 0, 150, 1, 20], [5, 2, 170, 9, 20], (4, 2), (8, 5))]
    tensors, exact = tracked(given, on_torch), tracked(x.astype("f8") for x in given)
    found = rg.attention(*tensors, window=window)
    offsets = [x.lod.offsets().tolist() for x in given[:2]]
    expected = one_by_one(torch, *(x.values for x in exact), *offsets, *window)
    upstream = (
        torch.linspace(-1, 1, expected.numel()).reshape(expected.shape).to(found.values.dtype)
    )
    ours = torch.autograd.grad(found.values, [x.values for x in tensors], upstream.to(found.device))
    theirs = torch.autograd.grad(expected, [x.values for x in exact], upstream.double())
    for a, b in zip([found.values, *ours], [expected, *theirs], strict=True):
        assert a.dtype == found.values.dtype
        assert_close(a, b.detach(), given[0].dtype)


@pytest.mark.parametrize("window", [None, (4, None)])
def test_a_tree_has_the_gradients_of_its_sequences(torch, on_torch, window):
    tree = rg.prefix_tree([[1] * 6 + [2] * 3, [1] * 6 + [2, 3, 3], [1] * 4, [], [1] * 5 + [4], [5]])
    tensors = tracked(qkv(tree.tensor.lod.lengths(), heads=(4, 2)), on_torch)
    found = tree.merge(rg.attention(*tensors, causal=True, window=window, parents=tree.parents))
    expected = rg.attention(*map(tree.merge, tensors), causal=True, window=window)
    ours, theirs = (
        [x.values, *torch.autograd.grad(x.values.sin().sum(), [y.values for y in tensors])]
        for x in (found, expected)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("form", ["list", "numpy", "torch"])
def test_parents_in_a_compiled_function(torch, form):
    tensors = tracked(qkv([3, 2, 4]))
    convert = {"list": list, "numpy": np.array, "torch": torch.tensor}[form]

    def attend(parents):
        return rg.attention(*tensors, causal=True, parents=parents).values * 2

    compiled = torch.compile(attend, backend="aot_eager")
    for parents in map(convert, ([-1, 0, 0], [-1, 0, 1])):
        torch.testing.assert_close(compiled(parents), attend(parents))


def test_second_derivatives_with_dropout_and_queries_that_see_nothing(torch, on_torch):
    q, k, v = tracked(qkv([4, 2, 0, 3], [2, 0, 1, 3], (2, 1), (2, 3)), on_torch)

    def attend(*values):
        torch.manual_seed(0)
        tensors = map(rg.RaggedTensor.with_values, (q, k, v), values)
        return rg.attention(*tensors, causal=True, dropout=0.3).values

    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(attend, (q.values, k.values, v.values), fast_mode=True, nondet_tol=1e-12)


def test_dropout(torch, on_torch):
    """With equal scores and the identity for values, the result is the mask."""
    zeros = on_torch(rg.from_lengths(np.zeros((400, 2, 1)), [200, 200]))
    identity = on_torch(zeros.to("numpy").with_values(np.tile(np.eye(200)[:, None], (2, 2, 1))))

    def mask(dropout, seed=None):
        if seed is not None:
            torch.manual_seed(seed)
        return rg.attention(zeros, zeros, identity, dropout=dropout).values.cpu() * 200

    first = mask(0.25, seed=1)
    assert torch.unique(first.round(decimals=9)).tolist() == pytest.approx([0, 4 / 3])
    dropped = (first == 0).double()
    assert dropped.mean() == pytest.approx(0.25, abs=0.005)
    for axis in range(3):  # neighbouring queries, heads and keys are independent
        assert (dropped * dropped.roll(1, axis)).mean() == pytest.approx(1 / 16, abs=0.005)
    assert (dropped[:200] * dropped[200:]).mean() == pytest.approx(1 / 16, abs=0.005)
    assert not torch.equal(mask(0.25), first)
    assert torch.equal(mask(0.25, seed=1), first)
    assert not mask(1).any()


def test_autograd_keeps_only_the_arguments(torch, on_torch):
    tensors, kept = tracked(qkv([300, 200]), on_torch), []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()), lambda x: x):
        rg.attention(*tensors, dropout=0.1)
    assert sum(kept) == 3 * 500 * 2 * 4 + 500 * 2  # and a seed for each query and head


def test_autocast(torch, on_torch):
    q, k, v = (on_torch(x) for x in qkv([70, 3], dtype="f4"))
    expected = rg.attention(*(x.to(torch.bfloat16) for x in (q, k, v)))
    with torch.autocast(q.device.type, torch.bfloat16):
        assert torch.equal(rg.attention(q, k, v.to(torch.bfloat16)).values, expected.values)
        assert rg.attention(*[q.to(torch.float64)] * 3).values.dtype == torch.float64


def test_torchs_own_attention_points_to_ours(torch, nn):
    x = qkv([2, 3], dtype="f4")[0].to("torch")
    with pytest.raises(TypeError, match=r"use ragged\.attention"):
        nn.functional.scaled_dot_product_attention(x, x, x)
    with pytest.raises(TypeError, match=r"use ragged\.attention"):
        nn.MultiheadAttention(4, 1)(*[x[..., 0, :]] * 3)
