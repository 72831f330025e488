"""A tensor with no items takes no part in choosing a dtype."""

import pickle

import numpy as np
import pyarrow as pa
import pytest

import ragged as rg
from tests.support.helpers import assert_identical, random_tensor

STRING = np.dtypes.StringDType()


@pytest.fixture(params=["lists", "JSON Lines", "Arrow", "collated", "derived"])
def nothing(request, tmp_path):
    """Two empty sequences, whose dtype nobody has chosen."""
    (tmp_path / "x.jsonl").write_text('{"t": []}\n' * 2)
    return {
        "lists": rg.tensor([[], []]),
        "JSON Lines": rg.load(tmp_path / "x.jsonl")["t"],
        "Arrow": rg.from_arrow(pa.array([[], []])),
        "collated": pickle.loads(pickle.dumps(rg.collate([[], []]))),
        "derived": rg.truncate(rg.tensor([[], [], []])[1:], 5),
    }[request.param]


@pytest.mark.parametrize(
    "other",
    [
        rg.tensor([[3, 4], []]),
        rg.tensor([["a"], []]),
        rg.tensor([[[1]], [[]]], "u1"),
        random_tensor([2, 1], "f2", (3,)),
        rg.tensor([[], []], "i2"),
    ],
)
def test_it_joins_as_plain_lists_do(nothing, other):
    for join in (rg.concat, lambda xs: rg.concat(xs, 0), rg.tensor):
        for order in (1, -1):
            found = join([nothing, other][::order])
            assert found.dtype == other.dtype
            assert_identical(found, join([[[], []], other][::order]))


def test_two_loaded_shards(tmp_path):
    shards = []
    for text in ('{"t": []}', '{"t": [3, 4]}'):
        (tmp_path / "x.jsonl").write_text(text)
        shards.append(rg.load(tmp_path / "x.jsonl")["t"])
    assert_identical(rg.concat(shards), rg.tensor([[], [3, 4]]))


@pytest.mark.parametrize("dtype", ["f8", "f4", "?"])
def test_a_chosen_dtype_gives_way_in_a_join(on_each, dtype):
    empty, ids = on_each(rg.tensor([[]], dtype)), on_each(rg.tensor([[2**53 + 1]]))
    assert rg.concat([empty, ids, empty], 0).tolist() == [[2**53 + 1]]
    assert rg.tensor([empty, ids]).dtype == ids.dtype
    assert ids[empty[:, :0].astype("f4")].tolist() == [[]]
    with pytest.raises(TypeError, match=r"xs\[1\] has dtype int64, but xs\[2\] has int8"):
        rg.concat([empty, ids, (ids % 2).astype("i1")])
    with pytest.raises(rg.AlignmentError, match="item shape"):
        rg.concat([empty[..., None], ids])


WITH_A_FILL = {
    "pad": lambda x, fill: rg.pad(x, fill, length=1).values,
    "wrap": lambda x, fill: rg.wrap(x, fill),
    "pack": lambda x, fill: rg.pack({"x": x}, 2, fill=fill).fields["x"],
    "first": lambda x, fill: rg.first(x, empty=fill),
    "last": lambda x, fill: rg.last(x, empty=fill),
    "expand": lambda x, fill: rg.expand(x, x, rest=fill),
    "where": lambda x, fill: rg.where(x == x, x, fill),
}


@pytest.mark.parametrize("name", WITH_A_FILL)
def test_a_fill_decides(nothing, name):
    assert WITH_A_FILL[name](nothing, 101).dtype == "i8"
    assert WITH_A_FILL[name](nothing, "[PAD]").dtype.kind in "TU"


@pytest.mark.parametrize("name", WITH_A_FILL)
@pytest.mark.parametrize("dtype", ["f8", "f2", "u1"])
def test_a_chosen_dtype_stays_beside_a_fill(name, dtype):
    assert WITH_A_FILL[name](rg.tensor([[], []], dtype), 101).dtype == dtype


def test_other_operands_decide(nothing):
    halves, mask = nothing.astype("f2"), nothing > 0
    assert rg.max(nothing, empty=-1).dtype == rg.min(nothing, empty=-1).dtype == "i8"
    assert rg.sum(halves, weights=nothing).dtype == rg.mean(nothing, weights=halves, empty=0).dtype
    assert rg.where(mask, nothing, halves).dtype == rg.sum(halves, weights=nothing).dtype == "f2"
    assert (nothing == "O").dtype == (nothing & mask).dtype == (~nothing).dtype == bool
    assert (nothing + nothing.astype(STRING)).dtype == STRING
    assert ((nothing << 1).dtype, (nothing - mask).dtype) == ("i8", "f8")


def test_it_is_an_index(nothing):
    x = rg.tensor([[1], [2, 3]])
    assert (x[nothing].tolist(), x[nothing.values].tolist()) == ([[], []], [])


def test_the_placeholder_does_not_reach_cuda(cupy, nothing):
    assert nothing.to("cupy").dtype.metadata is None


def test_the_placeholder_does_not_reach_other_results(nothing):
    floats = rg.tensor([[0.5], []])
    for result in (rg.sum(nothing), rg.concat([nothing, floats]), rg.tensor([nothing, floats])):
        assert result.dtype.metadata is None
