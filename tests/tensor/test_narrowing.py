"""No integer wraps around or is rounded on its way into another dtype."""

from itertools import product
from math import trunc

import numpy as np
import pytest

import ragged as rg

INTEGERS = [kind + size for kind in "iu" for size in "1248"]
EDGES = [
    sign * 2**bits + step
    for sign in (1, -1)
    for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)
    for step in (-1, 0)
]


def holds(dtype, number):
    return np.iinfo(dtype).min <= number <= np.iinfo(dtype).max


@pytest.mark.parametrize("source", [*INTEGERS, "f4", "f8"])
def test_astype_refuses_just_what_is_out_of_range(anywhere, source):
    numbers = [n for n in EDGES if source[0] == "f" or holds(source, n)]
    for number, target in product(np.array(numbers, source), INTEGERS):
        x = anywhere(rg.from_lengths(np.array([0, 1, number], source), [1, 2]))
        if holds(target, trunc(number.item())):
            assert x.astype(target).tolist() == [[0], [1, trunc(number.item())]]
        else:
            with pytest.raises(rg.RaggedError, match="at sequence 1, item 1 is out of range"):
                x.astype(target)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_floats_lose_their_fraction_but_must_be_finite(anywhere, dtype):
    assert anywhere(rg.tensor([[-0.5, 2.75]], dtype)).astype("u1").tolist() == [[0, 2]]
    for bad in (np.nan, np.inf):
        with pytest.raises(rg.RaggedError, match=f"{bad} at sequence 0, item 1"):
            anywhere(rg.tensor([[1, bad]], dtype)).astype("i8")


@pytest.mark.parametrize(
    "call",
    [
        lambda ids: np.where(ids == 2, -100, ids),
        lambda ids: np.where(ids == 2, ids, 70000),
        lambda ids: np.full_like(ids, -100),
        lambda ids: np.full_like(ids, np.int64(-100)),
        lambda ids: np.full_like(ids, 300, "u1"),
        lambda ids: np.full_like(ids, 0.5),
        lambda ids: np.astype(ids, np.uint8),
        lambda ids: ids.to("numpy").astype("M8[s]").astype("u1"),
        lambda ids: np.stack([ids, ids], -1, dtype="u1"),
        lambda ids: np.concatenate([ids[..., None]] * 2, -1, dtype="u1"),
        lambda ids: np.sum(ids[..., None], -1, "u1"),
        lambda ids: np.maximum(ids, 0, dtype="u1"),
    ],
)
def test_numpys_functions_refuse_too(anywhere, call):
    with pytest.raises(rg.RaggedError, match=r"does not fit uint|out of range for uint8"):
        call(anywhere(rg.tensor([[300, 2], [9]], "uint16")))


def test_what_fits_is_as_numpy_has_it():
    ids = rg.tensor([[300, 2], [9]], "uint16")
    assert repr(np.where(ids > 5, 0, ids)) == "RaggedTensor([[0, 2], [0]], dtype=uint16)"
    assert np.where(ids > 5, -100, ids.astype("i4")).tolist() == [[-100, 2], [-100]]
    assert np.full_like(ids, 7, "u1").tolist() == [[7, 7], [7]]
    assert np.nansum(rg.tensor([[[1, np.nan]]], depth=1), -1, int).tolist() == [[1]]
    assert np.where(ids > 5, ids.astype("m8[s]"), 0).astype("i2").tolist() == [[300, 0], [9]]
    assert ids.map(lambda values: values.astype("u1")).tolist() == [[44, 2], [9]]


@pytest.mark.parametrize("where", [np.where, rg.where])
def test_uint64_is_not_rounded_beside_signed_integers(where):
    hashes, ids = rg.tensor([[2**63 + 1, 4]], "u8"), rg.tensor([[-1, 3]])
    with pytest.raises(rg.RaggedError, match="9223372036854775809 at element 0 of a"):
        where(ids < 0, hashes, ids)
    assert where(ids < 0, hashes, 0).tolist() == [[2**63 + 1, 0]]


def test_searchsorted_compares_large_integers_exactly(anywhere):
    big = 2**60
    x, wanted = rg.tensor([[big, big + 1, big + 2]]), rg.tensor([[big + 1]], "u8")
    assert rg.searchsorted(anywhere(x), anywhere(wanted)).tolist() == [[1]]
    assert rg.searchsorted(anywhere(x.astype("u8")), anywhere([[-1, big + 2]])).tolist() == [[0, 2]]
    with pytest.raises(rg.RaggedError, match="item 1 of x does not fit float64"):
        rg.searchsorted(anywhere(x), anywhere([[float(big)]]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_a_compiled_graph_makes_the_check(torch):
    narrow = torch.compile(
        lambda x: x.astype("int16"), backend="aot_eager", fullgraph=torch.__version__ >= "2.9"
    )
    assert narrow(rg.tensor([[7, 8], [9]]).to("torch")).dtype == torch.int16
    with pytest.raises(rg.RaggedError, match="out of range for int16"):
        narrow(rg.tensor([[7, 70000], [9]]).to("torch"))
