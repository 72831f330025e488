import gc
import sys
from collections import namedtuple
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import host, lists


def numbered(lod):
    return rg.RaggedTensor(np.arange(lod.num_items), lod)


def test_a_word_with_no_pieces(on_each):
    x = rg.from_word_ids(on_each([[101, 5, 6, 7, 102], []]), [[None, 0, 2, 2, None], []], [4, 1])
    assert (x.tolist(), x.lod.names) == ([[[5], [], [6, 7], []], [[]]], ("sent", "word"))


@pytest.mark.parametrize("given", [list, rg.tensor, np.array])
def test_minus_one_drops_a_piece_as_none_does(given):
    x = rg.from_word_ids([[101, 5, 6], [7, 8, 102]], given([[-1, 0, 0], [0, 1, -1]]), [1, 2])
    assert x.tolist() == [[[5, 6]], [[7], [8]]]


def test_padded_hidden_states(on_each):
    hidden = np.arange(12.0).reshape(2, 3, 2)
    x = rg.from_word_ids(on_each(hidden), [[None, 0, 0], [0, 1, None]], np.array([1, 2]))
    assert rg.mean(x).tolist() == [[[3, 4]], [[6, 7], [8, 9]]]


@pytest.mark.parametrize(
    ("word_ids", "counts", "message"),
    [
        ([0, 1, None, 0], [2], "restart at sent 1, item 3"),
        ([0, None, 0, 1], [2], "restart at sent 1, item 2"),
        ([0, None, 3, 4], [5], "leap from 0 to 3 across a None at sent 1, item 2"),
        ([0, 1, 2, None], [2], "id 2 at sent 1, item 2"),
        ([0, -2, 1, 1], [2], "id -2"),
        ([0, -1, 0, 1], [2], "restart at sent 1, item 2"),
        ([0, 0.5, 1, 1], [2], "sent 1, item 1"),
        ([0, 1, 1], [2], "differ at sent 1: 4 against 3"),
        ([0, 1, 1, 1], [], "word_counts differ in batch size"),
    ],
)
def test_bad_word_ids(word_ids, counts, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.from_word_ids([[7], [1, 2, 3, 4]], [[0], word_ids], [1, *counts])


@pytest.mark.parametrize("word_ids", [[0, -1, 3], [0, None, 2], [None, 0, 3]])
def test_words_may_be_skipped_within_one_sentence(word_ids):
    assert rg.from_word_ids([[5, 6, 7]], [word_ids], [4]).lod.num_items == 2


@pytest.mark.parametrize("name", ["labels", "label", "label_ids", "ner_labels"])
@pytest.mark.parametrize("fill", [None, 9, {"ids": 9}])
def test_packed_labels_have_no_loss_in_the_padding(anywhere, name, fill):
    ids = anywhere([[5, 6]])
    fields = rg.pack({"ids": ids, name: ids, "label_mask": ids}, 3, fill=fill).fields
    assert fields[name].tolist() == [[5, 6, -100]]
    assert fields["ids"].tolist() == [[5, 6, 9 if fill else 0]]
    assert fields["label_mask"].tolist() == [[5, 6, 9 if fill == 9 else 0]]


def test_other_fills_for_packed_labels():
    def padding(labels, **options):
        return rg.pack({"labels": labels}, 2, **options).fields["labels"].tolist()[0][1]

    assert [padding([[5]]), padding([[5]], fill=-1), padding([["O"]])] == [-100, -1, ""]
    assert rg.pack({"words": [["a"]], "labels": [["O"]]}, 2, fill="-").fields["labels"][0, 1] == "-"
    assert padding(rg.tensor([[5]], "u2"), fill={"labels": 0}) == 0
    assert padding(rg.tensor([[5]], "u2")) == -100
    with pytest.raises(rg.RaggedError, match="uint64, which cannot hold the -100"):
        padding(rg.tensor([[5]], "u8"))


def test_the_round_trip(on_each):
    pieces, labels = on_each([[[5], [], [6, 7]], [[8]]]), [[1, 2, 3], [4]]
    ids, mask = rg.pad(rg.wrap(pieces, 101, 102))
    targets, _ = rg.pad(rg.wrap(rg.expand(labels, pieces, rest=-100), -100, -100), -100)
    assert ids.tolist() == [[101, 5, 6, 7, 102], [101, 8, 102, 0, 0]]
    assert targets.tolist() == [[-100, 1, 3, -100, -100], [-100, 4, -100, -100, -100]]
    words = rg.mean(rg.regroup(rg.unpad(ids, mask=mask, skip=(1, 1)), pieces), empty=0)
    assert words.tolist() == [[5, 0, 6.5], [8]]


@given(
    data=st.data(),
    lod=strategies.lods(),
    limit=st.integers(0, 12),
    side=st.sampled_from(["left", "right"]),
    whole=st.booleans(),
)
def test_truncate(on_each, data, lod, limit, side, whole):
    level = data.draw(strategies.levels_of(lod))
    whole &= level < lod.depth - 1
    result = rg.truncate(on_each(numbered(lod)), limit, level, side=side, whole=whole)
    assert lists(result) == reference.truncate(
        lists(numbered(lod)), lod.depth, limit, level, side, whole
    )


@pytest.mark.parametrize("whole", [False, True])
def test_a_limit_of_zero_keeps_the_empty_children_of_the_side_that_stays(on_each, whole):
    x = on_each([[[], [1], [], []]])
    assert lists(rg.truncate(x, 0, whole=whole)) == [[[]]]
    assert lists(rg.truncate(x, 0, side="left", whole=whole)) == [[[], []]]


def test_whole_needs_a_level_above_the_words():
    for call in (rg.truncate, rg.windows):
        with pytest.raises(ValueError, match="whole=True"):
            call([[1, 2]], 1, whole=True)


def test_wrap():
    x = rg.tensor([[["a"], []], []], names=("doc", "sent"))
    assert rg.wrap(x, "<", ">", "sent").tolist() == [[["<", "a", ">"], ["<", ">"]], []]
    assert (rg.wrap(x, end=".").tolist(), rg.wrap(x).lod.names) == ([["a", "."], ["."]], ("doc",))
    assert repr(rg.wrap([[], []], 101).tolist()) == "[[101], [101]]"
    with pytest.raises(ValueError, match="start="):
        rg.wrap(rg.tensor([[1]], "u1"), -100)


@given(
    lod=strategies.lods(), size=st.integers(1, 12), overlap=st.integers(0, 11), whole=st.booleans()
)
def test_windows(on_each, lod, size, overlap, whole):
    whole &= lod.depth > 1
    size = max(size, lod.lengths().max(initial=0)) if whole else size
    overlap, x = overlap % size, numbered(lod)
    cut = rg.windows(on_each(x), size, overlap=overlap, whole=whole)
    expected = reference.windows(lists(x), lod.depth, size, overlap, whole)
    assert list(zip(cut.source, cut.start, lists(cut.tensor), strict=True)) == expected
    assert (
        lists(cut.merge(cut.tensor, "center"))
        == lists(cut.merge(cut.cut(on_each(x * 1.0))))
        == lists(x)
    )


def test_merging():
    cut = rg.windows([[0] * 7], 5, overlap=3)
    assert cut.merge(rg.row_ids(cut.tensor), "center").tolist() == [[0, 0, 0, 0, 1, 1, 1]]
    assert cut.merge(rg.row_ids(cut.tensor) * 1.0).tolist() == [[0, 0, 0.5, 0.5, 0.5, 1, 1]]
    with pytest.raises(TypeError, match="center"):
        cut.merge(cut.tensor)
    with pytest.raises(rg.AlignmentError, match="sequence 1"):
        cut.merge([[0.0] * 5, [0.0] * 4])
    with pytest.raises(rg.AlignmentError, match="7 against 6"):
        cut.cut([[0] * 6])


def test_windows_that_cannot_be():
    with pytest.raises(ValueError, match="sent 1, word 1 has 3 items"):
        rg.windows(rg.tensor([[[1]], [[2], [3, 4, 5]]], names=("sent", "word")), 2, whole=True)
    with pytest.raises(ValueError, match="overlap"):
        rg.windows([[1]], 2, overlap=2)


@given(
    lengths=st.lists(st.integers(0, 20), max_size=30),
    length=st.integers(1, 24),
    too_long=st.sampled_from(["truncate", "split"]),
)
def test_pack(on_each, lengths, length, too_long):
    x = numbered(rg.LoD.from_lengths(lengths))
    fields = {"items": on_each(x), "owners": on_each(rg.row_ids(x))}
    packed = rg.pack(fields, length, fill={"owners": -1}, too_long=too_long)
    kept = lists(x if too_long == "split" else x[:, :length])
    assert lists(packed.unpack(packed.fields["items"])) == kept
    assert packed.sequence_ids.tolist() == packed.fields["owners"].tolist()

    sizes = [len(row[i : i + length]) for row in kept for i in range(0, len(row), length)]
    used = (host(packed.sequence_ids) >= 0).sum(axis=1)
    assert sorted(used) == reference.best_fit_decreasing(sizes, length)
    owners, edges = host(packed.sequence_ids).ravel(), host(packed.cu_seqlens)
    assert (edges.dtype, packed.max_seqlen) == ("i4", np.diff(edges).max(initial=0))
    assert edges.tolist() == [
        i for i in range(len(owners) + 1) if i % length == 0 or owners[i] != owners[i - 1]
    ]
    assert host(packed.position_ids).ravel().tolist() == [
        i for a, b in pairwise(edges) for i in range(b - a)
    ]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"a": rg.tensor([[1], [2, 3, 4]], names=["sent"])}, {}, "sent 1 has length 3"),
        ({"a": [[1]], "b": [[1, 2]]}, {}, "a and b differ"),
        ({"a": [[[1]]]}, {}, "depth 1"),
        ({"a": [[1]]}, {"fill": {"b": 0}}, "fill names"),
        ({"a": [[1]]}, {"fill": 0.5}, r"fill\['a'\]"),
        ({"a": [[1]]}, {"too_long": "drop"}, "too_long"),
    ],
)
def test_pack_refusals(fields, options, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.pack(fields, 2, **options)


@given(
    lengths=st.lists(st.integers(0, 10), max_size=60),
    budget=st.integers(10, 60),
    ranks=st.integers(1, 4),
    shuffle=st.booleans(),
)
def test_the_sampler(lengths, budget, ranks, shuffle):
    fewest = len(rg.TokenBudgetSampler(lengths, budget))
    if -(-fewest // ranks) * ranks > len(lengths):
        with pytest.raises(ValueError, match="equally many"):
            rg.TokenBudgetSampler(lengths, budget, world_size=ranks)
        return
    samplers = [
        rg.TokenBudgetSampler(lengths, budget, shuffle=shuffle, rank=rank, world_size=ranks)
        for rank in range(ranks)
    ]
    for epoch in range(2):
        batches = []
        for sampler in samplers:
            sampler.set_epoch(epoch)
            assert len(list(sampler)) == len(sampler) == -(-fewest // ranks)
            batches += sampler
        assert sorted(i for batch in batches for i in batch) == list(range(len(lengths)))
        assert all(len(batch) * max(lengths[i] for i in batch) <= budget for batch in batches)


@pytest.mark.parametrize(
    ("lengths", "budget", "ranks"),
    [(range(100, 112), 448, 1), (range(100, 113), 448, 1), (range(1, 17), 1000, 4)],
)
def test_batch_mates_change_between_epochs(lengths, budget, ranks):
    samplers = [
        rg.TokenBudgetSampler(lengths, budget, rank=rank, world_size=ranks) for rank in range(ranks)
    ]
    mates = [set() for _ in lengths]
    for epoch, sampler in product(range(10), samplers):
        sampler.sampler.set_epoch(epoch)
        for batch in sampler:
            assert len(batch) * max(lengths[i] for i in batch) <= budget
            for i in batch:
                mates[i].add(frozenset(batch))
    assert min(map(len, mates)) > 5


def test_the_seed_and_the_epoch_decide_the_shuffle():
    def batches(seed, epoch):
        sampler = rg.TokenBudgetSampler([1] * 40, 4, seed=seed)
        sampler.set_epoch(epoch)
        return str(list(sampler))

    assert batches(1, 2) == batches(1, 2)
    assert len({batches(seed, epoch) for seed in range(3) for epoch in range(3)}) == 9


def test_shuffled_batches_still_pad_little():
    lengths = np.random.default_rng(0).lognormal(3, 0.7, 5000).astype(int) + 1
    padded = sum(len(b) * lengths[b].max() for b in rg.TokenBudgetSampler(lengths, 1024))
    assert padded < 1.05 * lengths.sum()


def test_a_sample_over_the_budget_is_named():
    with pytest.raises(ValueError, match=r"sequence 1 has length 9, more than max_tokens=8"):
        rg.TokenBudgetSampler([1, 9], 8)


def test_collate():
    Pair = namedtuple("Pair", "name vectors")
    samples = [
        {"ids": [i, 2], "pair": Pair("ab"[i], np.ones((2, 3), "f4")), "doc": rg.tensor([[i], []])}
        for i in range(2)
    ]
    batch = rg.collate(samples)
    assert (batch["ids"].shape, batch["doc"].tolist()) == ((2, None), [[[0], []], [[1], []]])
    assert batch["pair"].name.tolist() == ["a", "b"]
    assert (batch["pair"].vectors.shape, batch["pair"].vectors.dtype) == ((2, None, 3), "f4")


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([{"a": 1}, {"b": 1}], "sample 1 is a dict of"),
        ([{"a": [1]}, {"a": 1}], r"sample 1\['a'\] is a scalar"),
        ([{"a": [1]}, {"a": [None]}], r"samples\['a'\]: None at \[1\]\[0\]"),
        ([], "no samples"),
        ({"a": [1]}, "list of samples"),
    ],
)
def test_collate_refusals(samples, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rg.collate(samples)


def test_pack_keeps_the_names_of_any_field():
    packed = rg.pack({"a": [[1]], "b": rg.tensor([[2]], names="sent")}, 2)
    assert packed.unpack(packed.fields["a"]).lod.names == ("sent",)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: rg.collate([{"a": None}]), TypeError, r"None at \[0\] is not a value$"),
        (lambda: rg.wrap([[1]], "a", 2), TypeError, "'a' at start= cannot be stored as int64"),
        (lambda: rg.windows([[1]], 2).cut([[]]), rg.AlignmentError, "what was cut and y differ"),
        (lambda: rg.group([[1], [2]], 2), TypeError, "lengths must be a list"),
        (lambda: rg.from_word_ids([[1]], [[0]], 1), TypeError, "word_counts must be a list"),
        (lambda: rg.TokenBudgetSampler(5, 9), TypeError, "lengths must be a list"),
    ],
)
def test_errors_speak_of_the_callers_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_collate_takes_dtypes_by_field():
    pair = namedtuple("pair", "ids label")
    samples = [{"pair": pair([1], 0), "extra": ([], 0.5), "other": 1}] * 2
    batch = rg.collate(
        samples, dtypes={"pair": {"ids": "u1", 1: bool}, "extra": {0: "i2", 1: "f4"}}
    )
    dtypes = [x.dtype for x in (*batch["pair"], *batch["extra"], batch["other"])]
    assert dtypes == ["u1", bool, "i2", "f4", "i8"]
    assert rg.collate([[1], []], dtypes="i1").dtype == "i1"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"dtypes": {"id": "i4"}}, rg.RaggedError, r"has 'id', but the fields are \['ids', 'y'\]"),
        ({"dtypes": {"ids": "i1"}}, rg.RaggedError, r"\['ids'\]: 300 at \[0\]\[1\] does not fit"),
        ({"dtypes": {"y": "i8"}}, rg.RaggedError, r"\['y'\]: 0.5 at \[0\] does not fit"),
        ({"dtypes": {"ids": {0: "i4"}}}, TypeError, "has no fields"),
        ({"dtypes": "i4"}, TypeError, "must be a dict by field"),
        ({"backend": "cuda"}, rg.BackendError, "no back end 'cuda'"),
    ],
)
def test_collate_refuses_options_that_do_not_fit(options, error, message):
    with pytest.raises(error, match=message):
        rg.collate([{"ids": [1, 300], "y": 0.5}], **options)


def test_whole_windows_take_no_python_step_for_each_window():
    def lines_run(words):
        x, events = rg.from_lengths(np.arange(2 * words), [[words], [2] * words]), []

        def trace(*event):
            events.append(event)
            return trace

        before = sys.gettrace()
        gc.disable()  # a collection would run Hypothesis's callback, whose lines would be counted
        sys.settrace(trace)
        try:
            assert len(rg.windows(x, 5, overlap=2, whole=True).source) == words - 1
        finally:
            sys.settrace(before)
            gc.enable()
        return len(events)

    assert lines_run(10) == lines_run(1000)
