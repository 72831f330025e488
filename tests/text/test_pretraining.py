"""Packed rows as a dataset, and a sampler that resumes."""

import pickle
import tracemalloc
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support.strategies import lods, seeds

OPTIONS = [
    {"too_long": "split"},
    {"too_long": "truncate", "seed": 3},
    {"how": "concat"},
    {"how": "concat", "too_long": "truncate", "seed": 3},
]


@given(lod=lods(max_depth=1), length=st.integers(1, 9), options=st.sampled_from(OPTIONS))
def test_rows_are_those_of_the_fields(anywhere, lod, length, options):
    ids = rg.RaggedTensor(np.arange(1, lod.num_items + 1, dtype="uint8"), lod)
    wide = ids.with_values(np.stack([ids.values, ids.values], -1).astype("f4"))
    given = {"ids": anywhere(ids), "labels": anywhere(ids), "wide": anywhere(wide)}
    packed = rg.pack(given, length, fill={"ids": 7}, **options)
    rows = list(packed)
    for name, whole in (packed.fields | {"position_ids": packed.position_ids}).items():
        assert [row[name].tolist() for row in rows] == whole.tolist()
        assert [row[name].tolist() for row in packed] == whole.tolist()
    for row in (*rows, *packed):
        assert {type(x) for x in row.values()} == {type(given["ids"].values)}
        assert [str(x.dtype).split(".")[-1] for x in row.values()] == [
            "int64",
            "int64",
            "float32",
            "int64",
        ]
    kept = rg.truncate(ids, length) if options.get("too_long") == "truncate" else ids
    assert packed.unpack(packed.fields["ids"]).tolist() == kept.tolist()


@given(lod=lods(max_depth=1), length=st.integers(1, 9), seed=st.none() | seeds)
def test_concat_cuts_the_sequences_end_to_end(lod, length, seed):
    x = rg.RaggedTensor(np.arange(lod.num_items), lod)
    packed = rg.pack({"labels": x}, length, how="concat", seed=seed)
    order = (
        range(len(x)) if seed is None else np.argsort(rg.fingerprint(np.arange(len(x)), seed=seed))
    )
    flat = [(item, owner) for owner in order for item in x[owner].tolist()]
    flat += [(-100, -1)] * (-len(flat) % length)
    found = zip(packed.fields["labels"].flat, packed.sequence_ids.flat, strict=True)
    assert (list(found), len(packed)) == (flat, len(flat) // length)
    positions = []
    for place, (_, owner) in enumerate(flat):
        positions.append(positions[-1] + 1 if place % length and flat[place - 1][1] == owner else 0)
    assert packed.position_ids.ravel().tolist() == positions


@pytest.mark.parametrize("how", ["best_fit", "concat"])
def test_a_seed_shuffles(how):
    def firsts(seed):
        return [
            row["x"][0] for row in rg.pack({"x": [[n] for n in range(20)]}, 1, how=how, seed=seed)
        ]

    assert firsts(1) == firsts(1) != firsts(2) != firsts(None) == sorted(firsts(1))


def test_packing_holds_nothing_for_each_item():
    tokens = rg.from_lengths(np.broadcast_to(np.uint16(5), 2**32), [2**22] * 2**10)
    tracemalloc.start()
    packed = rg.pack({"input_ids": tokens, "labels": tokens}, 2**17, how="concat", seed=0)
    assert (len(packed), packed[-1]["labels"][-1]) == (2**15, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
    with pytest.raises(rg.RaggedError, match="too many for int32"):
        _ = packed.cu_seqlens
    with pytest.raises(IndexError, match="row 32768 is out of range"):
        packed[2**15]


def test_rows_follow_what_is_written_to_the_fields():
    packed = pickle.loads(pickle.dumps(rg.pack({"labels": [[1, 2], [3]]}, 3)))
    packed.fields["labels"][packed.position_ids == 0] = -100
    packed[0]["labels"][1] = 0
    assert packed[0]["labels"].tolist() == [-100, 2, -100]


def test_a_gradient_is_kept_wherever_the_fields_are_first_read(torch):
    x = rg.from_lengths(torch.ones(3, requires_grad=True), [1, 2])
    packed = rg.pack({"x": x}, 4)
    with torch.no_grad():
        assert packed.fields["x"].requires_grad


def sampler(**options):
    return rg.TokenBudgetSampler(np.arange(40) % 7, 12, **options)


@pytest.mark.parametrize("done", [0, 3, len(sampler(world_size=2))])
def test_a_sampler_resumes_on_any_rank(done):
    first, whole = sampler(world_size=2), sampler(rank=1, world_size=2)
    for each in (first, whole):
        each.set_epoch(5)
    batches = iter(first)
    for _ in range(done):
        next(batches)
    resumed = sampler(rank=1, world_size=2)
    resumed.load_state_dict(first.state_dict())
    resumed.set_epoch(5)
    assert resumed.state_dict() == first.state_dict()
    assert (list(resumed), list(resumed)) == (list(whole)[done:], list(whole))
    resumed.load_state_dict(first.state_dict())
    for each in (resumed, whole):
        each.set_epoch(6)
    assert list(resumed) == list(whole)
    for other in (sampler(), sampler(world_size=2, seed=1), sampler(world_size=2, shuffle=False)):
        with pytest.raises(rg.RaggedError, match="lost or repeated"):
            other.load_state_dict(first.state_dict())


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("done", [3, len(sampler()) + 1])
def test_resuming_under_a_plain_loader_with_workers(torch, done):
    first, resumed = sampler(), sampler()
    first.set_epoch(2)
    whole = list(first)
    given = list(islice(first, done))
    resumed.load_state_dict(first.state_dict())
    loader = torch.utils.data.DataLoader(range(40), batch_sampler=resumed, num_workers=1)
    assert given + [batch.tolist() for batch in loader] == whole


@pytest.mark.filterwarnings("ignore:.*(set_vital|fork|worker processes)")
@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("stop", ["within", "last batch", "after the epoch"])
def test_under_a_stateful_loader(optional, torch, workers, stop):
    loaders = optional("torchdata.stateful_dataloader")

    def epochs(numbers, state=None):
        loader = loaders.StatefulDataLoader(range(40), batch_sampler=sampler(), num_workers=workers)
        loader.load_state_dict(state or {})
        for epoch in numbers:
            loader.batch_sampler.set_epoch(epoch)
            for batch in loader:
                yield batch.tolist(), loader.state_dict()
            yield [], loader.state_dict()

    whole, size = list(epochs([1, 2])), len(sampler())
    at = {"within": 2, "last batch": size - 1, "after the epoch": size}[stop]
    expected = [batch for batch, _ in whole[at + 1 :] if batch]
    for numbers in {"within": [[1, 2]], "last batch": [[1, 2], [2]], "after the epoch": [[2]]}[
        stop
    ]:
        assert [batch for batch, _ in epochs(numbers, whole[at][1]) if batch] == expected
