"""A call that touches a few items does no work for all the others. Memory shows that, untimed."""

import tracemalloc

import numpy as np
import pytest

import ragged as rg
from ragged._backend import CPU

COUNT = 200_000
TABLES = {
    "strings": lambda: np.arange(COUNT).astype("T"),
    "objects": lambda: np.arange(COUNT).astype(object),
    "numbers": lambda: np.arange(COUNT),
    "irregular strides": lambda: np.arange(COUNT * 9).reshape(COUNT, 3, 3)[:, :2, :2],
}
CALLS = {
    "take": (lambda x: rg.take(x.values, [[3, -1]]), [3, -1]),
    "gather": (lambda x: x[[[3, -1]]], [3, -1]),
    "slice": (lambda x: x[:, 1:3], [1, 2]),
    "gather sequences": (lambda x: x[[[3, -1]]], [3, -1]),
}


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", CALLS)
def test_reading_a_few_items(table, name):
    values, (call, rows) = TABLES[table](), CALLS[name]
    lengths = [[COUNT], np.ones(COUNT, int)] if name == "gather sequences" else [COUNT]
    x = rg.from_lengths(values, lengths)
    result, peak = with_peak(lambda: call(x))
    assert result.values.tolist() == values[rows].tolist()
    assert peak < COUNT


@pytest.mark.parametrize("lengths", [[COUNT], [[COUNT], np.ones(COUNT, int)]])
def test_writing_a_few_items(lengths):
    x = rg.from_lengths(np.zeros(COUNT, int), lengths)
    _, peak = with_peak(lambda: x.__setitem__([[3, -1]], 1))
    assert np.flatnonzero(x.values).tolist() == [3, COUNT - 1]
    assert peak < COUNT


def test_ngrams_that_no_sequence_has_two_of_need_no_sorting(monkeypatch):
    monkeypatch.setattr(CPU, "argsort", None)
    assert rg.unique(rg.ngrams([[1, 2]], 10**7)).shape == (1, None, 10**7)
    assert rg.unique(rg.ngrams([[2, 1], [3]], 2)).tolist() == [[[2, 1]], []]


def test_a_gradient_needs_only_the_ngrams_that_are_kept(torch):
    x = rg.from_lengths(torch.zeros(2100, requires_grad=True), [2] * 1000 + [100])
    with torch.profiler.profile(profile_memory=True) as profile:
        rg.ngrams(x, 100).values.sum().backward()
    assert max(event.cpu_memory_usage for event in profile.events()) < 100_000
    assert x.values.grad.tolist() == [0] * 2000 + [1] * 100
