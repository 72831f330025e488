import json
from pathlib import Path

import numpy as np
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from ragged import _core
from tests.support.strategies import lods, seeds

STORED = Path(__file__).parents[1] / "data/stored/fingerprints.json"
INTEGERS = [f"{sign}{size}" for sign in "iu" for size in (1, 2, 4, 8)]


def hashed(value, seed=0):
    if isinstance(value, str):
        return xxhash.xxh64_intdigest(value.encode(), seed)
    words = [v % 2**64 if isinstance(v, int) else hashed(v, seed) for v in value]
    return xxhash.xxh64_intdigest(b"".join(word.to_bytes(8, "little") for word in words), seed)


def at_level(lists, level, function):
    return [at_level(each, level - 1, function) if level else function(each) for each in lists]


@given(lod=lods(max_depth=3), seed=seeds, dtype=st.sampled_from([*INTEGERS, ">i4", "T", "U", "O"]))
def test_fingerprint_is_xxh64(lod, seed, dtype):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(-(2**63), 2**63, lod.num_items)
    words = ["\u00e9x" * (n % 23) + "y" * (n % 5) for n in numbers.tolist()]
    x = rg.RaggedTensor(np.array(words, dtype) if dtype in "TUO" else numbers.astype(dtype), lod)
    for level in range(lod.depth):
        expected = at_level(x.tolist(), level, lambda each: hashed(each, seed))
        assert rg.fingerprint(x, level, seed=seed).tolist() == expected
    for n in (1, 2, 5):

        def grams(row, n=n):
            return [hashed(row[i : i + n], seed) for i in range(len(row) - n + 1)]

        expected = at_level(x.tolist(), lod.depth - 1, grams)
        assert rg.fingerprint(x, ngram=n, seed=seed).tolist() == expected


def test_stored_fingerprints_stay():
    for case in json.loads(STORED.read_text()):
        assert rg.fingerprint(case["x"], **case["options"]).tolist() == case["expected"]


def test_rows_of_plain_arrays_and_items_with_axes():
    assert rg.fingerprint(["a", ""]).tolist() == [hashed("a"), hashed("")]
    assert rg.fingerprint(np.array([5, -1])).tolist() == [hashed([5]), hashed([-1])]
    assert rg.fingerprint(np.arange(6).reshape(2, 3).T)[1] == hashed([1, 4])
    assert rg.fingerprint(np.array([["a", "b"]])).tolist() == [hashed(["a", "b"])]
    pairs = rg.ngrams([[1, 2, 3]], 2)
    assert rg.fingerprint(pairs, ngram=1).tolist() == [[hashed([1, 2]), hashed([2, 3])]]
    assert rg.fingerprint([[], []]).tolist() == [hashed([])] * 2
    assert rg.fingerprint([[1]], ngram=2**50).tolist() == [[]]


def test_the_spread():
    ids = rg.from_lengths(np.indices((64, 64, 64)).reshape(3, -1).T.ravel(), [3] * 64**3)
    hashes = rg.fingerprint(ids)
    assert len(np.unique(hashes)) == len(hashes)
    for shift in range(0, 64, 8):
        counts = np.bincount((hashes >> shift).astype(np.uint8), minlength=256)
        assert 180 < ((counts - 1024) ** 2 / 1024).sum() < 340  # chi-squared, 255 degrees
    # Another seed, or one other bit of input, flips each bit half of the time.
    for other in (rg.fingerprint(ids, seed=1), rg.fingerprint(ids ^ np.array(1 << 40))):
        flips = np.unpackbits((hashes ^ other).view(np.uint8)).reshape(-1, 64)
        assert np.abs(flips.mean(0) - 0.5).max() < 0.005


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[0.5]], {}, "integers or strings, not float64"),
        (rg.tensor([["a"], [None]], object), {}, "sequence 1, item 0"),
        ([[1]], {"seed": 2**64}, "64 bits"),
        ([[1]], {"ngram": 0}, "at least 1"),
        ([[[1]]], {"ngram": 1, "level": 0}, "innermost"),
        (["a"], {"level": 1}, "no level 1"),
    ],
)
def test_what_fingerprint_refuses(x, options, message):
    with pytest.raises((rg.RaggedError, TypeError), match=message):
        rg.fingerprint(x, **options)


def repeats():
    seen = []
    return lambda each: each in seen or bool(seen.append(each))


@given(lod=lods(max_depth=3), seed=seeds, dtype=st.sampled_from(["i1", "?", "f4", "c8", *"TUSO"]))
def test_duplicated(lod, seed, dtype):
    x = rg.RaggedTensor((np.random.default_rng(seed).random(lod.num_items) < 0.1) + 0, lod)
    x = x.astype(dtype)
    for level in range(lod.depth):
        assert rg.duplicated(x, level).tolist() == at_level(x.tolist(), level, repeats())
    assert rg.duplicated(x.values).tolist() == at_level(x.values.tolist(), 0, repeats())


def test_what_counts_as_equal():
    assert rg.duplicated([[0.0, np.nan], [-0.0, -np.nan]]).tolist() == [False, True]
    for lists in ([[[1], [2]], [[1, 2]]], [["a", "b"], ["ab", ""]], ["a\0b", "a\0c"]):
        assert not rg.duplicated(lists).any()
    assert rg.duplicated(rg.from_lengths(np.ones((4, 0)), [1, 2, 1])).tolist() == [0, 0, 1]


@pytest.mark.parametrize("count", [1, 3])
def test_large_inputs_on_threads(threads, count):
    threads(count)
    rng = np.random.default_rng(0)
    lengths = rng.integers(0, 7, 100_000)
    x = rg.from_lengths(rng.integers(0, 9, lengths.sum()), lengths)
    for each in (x, rg.join(x.astype("T"))):
        firsts = {}
        expected = [firsts.setdefault(tuple(row), i) < i for i, row in enumerate(each.tolist())]
        assert rg.duplicated(each).tolist() == expected
    grams = rg.fingerprint(x, ngram=3)
    assert np.array_equal(grams.values, rg.fingerprint(rg.ngrams(x, 3).values))
    known = grams.values[:300]
    assert np.array_equal(np.isin(grams, known).values, np.isin(grams.values, known))


def test_the_results_stay_with_the_values(anywhere):
    x = anywhere([[1, 2], [3], [1, 2]])
    for result, expected in (
        (rg.duplicated(x), [False, False, True]),
        (rg.fingerprint(x), [hashed(row) for row in x.tolist()]),
    ):
        assert (type(result), result.tolist()) == (type(x.values), expected)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("known", [[], [-1, 3], [2**64 - 1, 3], [2**63 - 1, 255], [2**63 - 2]])
def test_isin_is_exact(dtype, known):
    x = rg.from_lengths(np.array([-1, -2, 3, 2**63 - 1]).astype(dtype), [4])
    assert np.isin(x, set(known)).tolist() == [[item in known for item in x.values.tolist()]]


def test_a_key_table_keeps_its_numbers_as_it_grows():
    table, numbers = _core.KeyTable(2), {}
    for keys in np.random.default_rng(0).integers(0, 50, (40, 100, 2)):
        rows = list(map(tuple, keys.tolist()))
        assert table.contains(keys).tolist() == [row in numbers for row in rows]
        assert table.add(keys).tolist() == [numbers.setdefault(row, len(numbers)) for row in rows]


@given(lod=lods(max_depth=2), seed=seeds, dtype=st.sampled_from(["i8", "u8", "f4", "T"]))
def test_group_by(lod, seed, dtype):
    x = rg.RaggedTensor(np.arange(lod.num_items), lod)
    for each in (x, x.values):
        keys = np.random.default_rng(seed).integers(8, 12, len(each)).astype(dtype)
        pairs = list(zip(keys.tolist(), each.tolist(), strict=True))
        distinct, groups = rg.group_by(each, keys)
        assert distinct.tolist() == sorted(set(keys.tolist()))
        assert groups.tolist() == [[v for k, v in pairs if k == key] for key in distinct.tolist()]


def test_keys_that_do_not_fit():
    with pytest.raises(rg.AlignmentError, match="x and keys differ in batch size"):
        rg.group_by([[1], [2]], [0])
    with pytest.raises(TypeError, match="fingerprint"):
        rg.group_by([[1], [2]], [[0], [1]])


def test_raw_text_is_hashed_as_plain_text():
    texts = ["[1]", "", "<JSON>", "[1]"]
    raw = np.array(texts, np.dtypes.StringDType(na_object="<JSON>"))
    assert rg.fingerprint(raw).tolist() == list(map(hashed, texts))
    assert rg.duplicated(raw).tolist() == [False, False, False, True]


def test_errors_say_what_to_give():
    with pytest.raises(TypeError, match="or an integer dtype, not 2 at sequence 0, item 1"):
        rg.fingerprint(rg.tensor([["a", 2]], object))
    with pytest.raises(TypeError, match="keys must be all numbers or all strings"):
        rg.group_by([[1], [2]], np.array(["a", None]))
    with pytest.raises(TypeError, match=r"pass its \.values"):
        np.isin(rg.tensor([[1]]), rg.tensor([[1]]))
