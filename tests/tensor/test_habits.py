"""What someone who knows another kind of array will try on a tensor."""

import re

import numpy as np
import pytest

import ragged as rg


def test_lengths_and_offsets(anywhere):
    x = anywhere(rg.tensor([[[1, 2], []], [[3]]], names=("doc", "sent")))
    assert (x.lengths().tolist(), x.lengths("doc").tolist()) == ([2, 0, 1], [2, 1])
    assert (x.offsets().tolist(), x.offsets(level=0).tolist()) == ([0, 2, 2, 3], [0, 2, 3])


def advice_for(x, name):
    with pytest.raises(AttributeError) as caught:
        getattr(x, name)()
    return str(caught.value)


def results_of(advice, x):
    calls = re.findall(r"use (.*?)(?:;|$)", advice)
    return [eval(call, {"np": np, "ragged": rg, "x": x}).tolist() for call in calls]


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("sum", [9, [4, 5]]),
        ("argmax", [2, [0, 0]]),
        ("cumsum", [[3, 4, 9], [[3, 4], [5]]]),
        ("argsort", [[[1, 0], [0]]]),
        ("ravel", [[3, 1, 5]]),
        ("numpy", [[3, 1, 5], [[3, 1], [5]]]),
    ],
)
def test_a_missing_method_names_the_call_that_does_its_job(name, results):
    x = rg.tensor([[3, 1], [5]])
    assert results_of(advice_for(x, name), x) == results


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("pad", "ragged.pad("),
        ("topk", "ragged.topk("),
        ("clip", "np.clip("),
        ("round", "np.round("),
    ],
)
def test_a_function_that_is_no_method_is_named(name, call):
    assert call in advice_for(rg.tensor([[1]]), name)


@pytest.mark.parametrize("name", ["abacus", "load", "tensor", "size", "_ops"])
def test_other_names_get_no_advice(name):
    assert advice_for(rg.tensor([[1]]), name) == f"'RaggedTensor' object has no attribute {name!r}"


def test_the_methods_of_torchs_that_do_not_mix_items(torch):
    x = rg.tensor([[3.0, 1.0], [5.0]]).to("torch") * torch.ones((), requires_grad=True)
    assert results_of(advice_for(x, "numpy"), x) == [[3, 1, 5], [[3, 1], [5]]]
    for name in ("numpy", "backward", "retain_grad", "data_ptr", "new_zeros", "grad"):
        assert "mix" not in advice_for(x, name)
        assert name == "numpy" or f"x.values.{name}" in advice_for(x, name)
    assert "ragged.unique" in advice_for(x, "unique")
