"""`lookup` and `join`."""

import subprocess
import sys
from collections import Counter, defaultdict
from datetime import date, datetime, timedelta
from itertools import permutations
from types import MappingProxyType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import columns, lists, width

# NumPy keeps up to 15 bytes in the array, and from 256 on has another kind of length.
WORDS = ["", "a", "b", "a\0b", "é", "😀", "w" * 15, "w" * 16, "w" * 15 + "x", "é" * 200]
WITH_A_GAP = np.array(["a", None], np.dtypes.StringDType(na_object=None))


@st.composite
def texts(draw):
    lod, shape = draw(strategies.SMALL), draw(st.sampled_from([(), (), (2,), (0,)]))
    picks = np.random.default_rng(draw(strategies.seeds)).integers(0, 10, (lod.num_items, *shape))
    values = np.array(WORDS, draw(st.sampled_from("TTUO")))[picks]
    layout = draw(st.sampled_from(["plain", "read-only", "stepped", "reversed"]))
    return rg.RaggedTensor(strategies.laid_out(values, layout), lod)


@given(x=texts(), known=st.integers(0, 10))
def test_lookup(x, known):
    ids = {word: number for number, word in enumerate(WORDS[:known])}
    result = rg.lookup(x, ids, default=-1)
    assert (result.lod, result.shape, result.dtype) == (x.lod, x.shape, "i8")
    assert columns(result) == reference.at_level(lambda w: ids.get(w, -1), columns(x), x.depth + 1)


def test_lookup_of_many_distinct_words():
    words = [str(number) * (number % 9) for number in range(30_000)] * 2
    ids = {word: number for number, word in enumerate(words)}
    assert rg.lookup(rg.tensor([words]), ids).tolist() == [[ids[word] for word in words]]


def test_moving_strings_keeps_those_that_are_missing():
    x = rg.from_lengths(WITH_A_GAP, [2])
    assert (rg.reverse(x).tolist(), x[:, :1].tolist()) == ([[None, "a"]], [["a"]])
    assert x[:, :1].dtype == WITH_A_GAP.dtype


def test_numbers_stay_on_their_back_end(anywhere):
    x = anywhere([[7, 8], []])
    result = rg.lookup(x, {7: 0.5}, default=0)
    assert (type(result.values), result.tolist()) == (type(x.values), [[0.5, 0], []])
    assert rg.lookup(x, {7: "a", 8: "b"}).tolist() == [["a", "b"], []]


@pytest.mark.parametrize("form", [list, rg.tensor, lambda x: rg.tensor(x, "U3")])
def test_a_missing_key_is_named(form):
    with pytest.raises(KeyError) as caught:
        rg.lookup(form([["a", "a"], [], ["a", "dog", "dog"]]), {"a": 1})
    assert isinstance(caught.value, rg.RaggedError)
    assert str(caught.value).startswith("'dog' at sequence 2, item 1 is not in the mapping (2 of 5")


def test_values_of_other_kinds():
    words = rg.tensor([["a", "b", "a"], []])
    assert rg.lookup(words, {"a": 2**53 + 1}, default=0).tolist() == [[2**53 + 1, 0, 2**53 + 1], []]
    assert rg.lookup(words, {"a": [5, 6]}, default=[]).tolist() == [[[5, 6], [], [5, 6]], []]
    vectors = rg.lookup(words, {"a": np.ones(2, "f4")}, default=np.zeros(2, "f4"))
    assert (vectors.shape, vectors.dtype, vectors[0, :, 0].tolist()) == (
        (2, None, 2),
        "f4",
        [1, 0, 1],
    )


def test_mappings_of_other_kinds():
    words, growing = rg.tensor([["b", "a", "b"]]), defaultdict(lambda: len(growing))
    assert rg.lookup(words, growing).tolist() == [[0, 1, 0]]
    assert rg.lookup(words, Counter("bb")).tolist() == [[2, 0, 2]]
    assert rg.lookup(words, MappingProxyType({"a": 1}), default=0).tolist() == [[0, 1, 0]]


@pytest.mark.parametrize("keys", list(permutations(["<unk>", "a", ("a", "b")])))
def test_the_order_of_the_keys_makes_no_difference(keys):
    mapping = {key: int(key == ("a", "b")) for key in keys}
    for pairs in (rg.ngrams([["a", "b", "a"]], 2), [[("a", "b"), ("b", "a")]]):
        assert rg.lookup(pairs, mapping, default=0).tolist() == [[1, 0]]
        assert rg.lookup(pairs, mapping, default=7, whole=False).tolist() == [[[0, 7], [7, 0]]]


def test_tuples_of_any_form():
    assert rg.lookup([[], [("a",), ("a", "b")]], {("a",): 1, ("a", "b"): 2}).tolist() == [
        [],
        [1, 2],
    ]
    assert rg.lookup([[("a", "b")]], {"a": 1, "b": 2}).tolist() == [[[1, 2]]]
    assert rg.lookup(rg.tensor([[("a", "b")]]), {("a", "b"): 1}, whole=True).tolist() == [[1]]
    squares = rg.ngrams(rg.ngrams([[1, 2, 3, 4]], 2), 2)
    assert rg.lookup(squares, {((1, 2), (2, 3)): 5, (2, 3, 3, 4): 6}).tolist() == [[5, 6]]


def test_a_vocabulary_of_ngrams_that_grows():
    pairs, growing = rg.ngrams([["a", "b", "a", "b"]], 2), defaultdict(lambda: len(growing))
    assert rg.lookup(pairs, growing).tolist() == [[0, 1, 0]]
    assert list(growing) == [("a", "b"), ("b", "a")]
    seeded = defaultdict(lambda: len(seeded), {"<unk>": 0})
    with pytest.raises(rg.RaggedError, match="pass whole=True"):
        rg.lookup(pairs, seeded)
    assert rg.lookup(pairs, seeded, whole=True).tolist() == [[1, 2, 1]]
    assert rg.lookup(pairs, Counter("aa")).tolist() == [[[2, 0], [0, 2], [2, 0]]]


@pytest.mark.parametrize("unit", ["M", "D", "s", "ns"])
@pytest.mark.parametrize(
    "key", [date(2020, 3, 1), datetime(2020, 3, 1), *(np.datetime64("2020-03", u) for u in "MDs")]
)
def test_a_time_is_found_however_it_is_spelt(key, unit):
    times = np.array(["2020-03", "2020-04", "NaT"], f"M8[{unit}]")
    mapping = {key: 1}
    as_listed = dict(zip(times.tolist(), [5, 6, 7], strict=True))
    assert (
        rg.lookup([times], as_listed).tolist()
        == rg.lookup(rg.tensor([times]), as_listed).tolist()
        == [[5, 6, 7]]
    )
    for x in (rg.tensor([times]), [list(times)]):
        assert rg.lookup(x, mapping, default=0).tolist() == [[1, 0, 0]]
    assert rg.lookup(rg.ngrams([times], 1), {(key,): 1}, default=0).tolist() == [[1, 0, 0]]


def test_a_duration_is_found_however_it_is_spelt():
    x = rg.tensor([np.array([60 * 10**9, 1], "m8[ns]")])
    assert rg.lookup(x, {timedelta(minutes=1): 1}, default=0).tolist() == [[1, 0]]


@pytest.mark.parametrize("words", [["a", "b"], ["b", "a"]])
def test_lists_and_numbers_do_not_mix_in_any_order(words):
    with pytest.raises(rg.LoDError):
        rg.lookup([words], {"a": [5, 6]}, default=0)


def test_with_no_items_the_mapping_gives_the_dtype():
    assert rg.lookup([[], []], {"a": 1}).dtype == "i8"
    assert rg.lookup([[], []], {"a": np.ones(3)}).shape == (2, None, 3)
    assert rg.lookup([[], []], {}).tolist() == [[], []]


@given(data=st.data(), x=texts(), separator=st.sampled_from([" ", "", "—", "\0-"]))
def test_join(data, x, separator):
    level = data.draw(strategies.levels_of(x))
    if x.values.ndim > 1:
        with pytest.raises(rg.RaggedError, match="axis=-1"):
            rg.join(x, separator, level)
        x, expected = rg.join(x, separator, axis=-1), map(separator.join, x.values.tolist())
        assert x.values.tolist() == list(expected)
    result = rg.join(x, separator, level)
    assert result.dtype.kind == "T"
    assert columns(result) == reference.reduce(separator.join, columns(x), x.depth, level, width(x))


def test_join_within_items():
    pairs = rg.ngrams([["a", "b", "c", "d"], ["e"]], 2)
    assert rg.join(pairs, axis=-1).tolist() == [["a b", "b c", "c d"], []]
    assert rg.join(rg.ngrams(pairs, 3), "", axis=1).tolist() == [[["abc", "bcd"]], []]
    assert rg.join(pairs.values, "-", axis=0).tolist() == ["a-b-c", "b-c-d"]
    assert rg.join(rg.ngrams([[]], 2), axis=-1).tolist() == [[]]
    with pytest.raises(rg.RaggedError, match="axis 0 of the values"):
        rg.join([["a"]], axis=-1)
    with pytest.raises(rg.RaggedError, match="either axis or level"):
        rg.join(pairs, level=0, axis=-1)


def test_join_with_no_items():
    assert lists(rg.join([[], []])) == ["", ""]


def test_join_lets_go_of_the_text():
    # A StringDType keeps the text of the first array made with it, hence the fresh process.
    code = (
        "import tracemalloc, numpy as np, ragged as rg; "
        "x = rg.from_lengths(np.full(10_000, 'w' * 200), [10_000]); "
        "tracemalloc.start(); rg.join(x); print(tracemalloc.get_traced_memory()[0])"
    )
    bytes_of_text = 10_000 * 200
    assert int(subprocess.check_output([sys.executable, "-c", code])) < bytes_of_text / 10


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.lookup([[0]], ["a"]), TypeError, "a list needs take"),
        (lambda: rg.lookup([["a", "b"]], {"a": 1}, default="?"), TypeError, "item 1 .* item 0$"),
        (lambda: rg.lookup(rg.ngrams([[1, 1]], 2), {1: [2]}), TypeError, "whole items"),
        (lambda: rg.join([[1]]), TypeError, r"take\(words, ids\)"),
        (lambda: rg.join([["a"]], 0), TypeError, "separator must be a string"),
        (lambda: rg.join(rg.tensor([["a", None]], object)), TypeError, "item 1 is not a value$"),
        (
            lambda: rg.join(rg.from_lengths(WITH_A_GAP, [0, 2])),
            rg.RaggedError,
            "sequence 1, item 1 is missing",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
