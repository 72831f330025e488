import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from tests.support import reference, strategies
from tests.support.helpers import lists

SCHEMES = ["BI", "BIES", "BILU"]


def random_tags(lod, seed, scheme):
    """Most runs of them are ill-formed, as a model's early guesses are."""
    tags = ["O", *(f"{prefix}-{label}" for prefix in scheme for label in ("PER", "WORK-OF-ART"))]
    drawn = np.random.default_rng(seed).choice(tags, lod.num_items)
    return rg.RaggedTensor(drawn.astype("T"), lod)


def as_triples(spans):
    depth = spans.starts.depth
    return reference.in_step(lambda *span: span, depth, *map(lists, spans))


@given(
    lod=strategies.lods(),
    seed=strategies.seeds,
    scheme=st.sampled_from(SCHEMES),
    dtype=st.sampled_from(["T", "U13", "O"]),
)
def test_there_and_back(lod, seed, scheme, dtype):
    tags, level = random_tags(lod, seed, scheme), lod.depth - 1
    spans = rg.tags_to_spans(tags.astype(dtype))
    expected = reference.at_level(reference.tags_to_spans, lists(tags), level)
    assert as_triples(spans) == expected

    in_bio = rg.spans_to_tags(*map(rg.reverse, spans), tags)
    lengths = reference.at_level(len, lists(tags), level)
    assert lists(in_bio) == reference.in_step(reference.spans_to_tags, level, lengths, expected)
    assert as_triples(rg.tags_to_spans(in_bio, strict=True)) == expected


def test_no_span_crosses_into_the_next_sequence():
    tags = rg.tensor([["B-X"], [], ["I-X"], []], names=("sent",))
    spans = rg.tags_to_spans(tags)
    assert as_triples(spans) == [[(0, 1, "X")], [], [(0, 1, "X")], []]
    assert spans.labels.lod.names == rg.spans_to_tags(*spans, tags.lod).lod.names == ("sent",)


def test_with_no_tags_or_no_spans():
    assert as_triples(rg.tags_to_spans([[], []])) == [[], []]
    assert rg.spans_to_tags([[], []], [[], []], [[], []], [[7], []]).tolist() == [["O"], []]


def test_tags_with_no_label():
    assert as_triples(rg.tags_to_spans([["B", "I", "B"]])) == [[(0, 2, "_"), (2, 3, "_")]]


def test_positions_may_be_on_any_back_end(anywhere):
    tags = rg.spans_to_tags(anywhere([[1]]), anywhere([[3]]), [["X"]], anywhere([[7, 8, 9]]))
    assert tags.tolist() == [["O", "B-X", "I-X"]]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ("O I-X", "'I-X' at sequence 1, item 1 begins a span"),
        ("B-X I-Y", "'I-Y' at sequence 1, item 1 begins a span"),
        ("S-X E-X", "'E-X' at sequence 1, item 1 begins a span"),
        ("U-X B-X I-X O", "'I-X' at sequence 1, item 2 ends a span"),
        ("B-X B-X E-X I-X", "'B-X' at sequence 1, item 0 ends a span"),
    ],
)
def test_strict_names_the_first_fault(tags, message):
    with pytest.raises(rg.RaggedError, match=message):
        rg.tags_to_spans([["O"], tags.split()], strict=True)


@pytest.mark.parametrize("tags", ["B-X I-X B-X", "B-X I-X E-X S-X", "U-X B-X L-X"])
def test_strict_takes_each_scheme(tags):
    assert rg.tags_to_spans([tags.split()], strict=True).starts.lod.num_items == 2


@pytest.mark.parametrize("tag", ["PER", "", "b-PER", "B_PER", "PER-B", "O-PER", "O "])
def test_what_is_no_tag_is_named(tag):
    with pytest.raises(rg.RaggedError, match=f"{tag!r} at sequence 1, item 1 is not a tag"):
        rg.tags_to_spans([["O"], ["O", tag]])


@pytest.mark.parametrize(
    ("spans", "error", "message"),
    [
        ([(2, 4), (0, 3)], rg.RaggedError, "span 0 of sequence 1 overlaps span 1 at item 2"),
        ([(0, 4), (1, 2)], rg.RaggedError, "span 1 of sequence 1 overlaps span 0 at item 1"),
        ([(1, 2), (1, 2)], rg.RaggedError, "span 1 of sequence 1 overlaps span 0 at item 1"),
        ([(0, 1), (2, 2)], rg.RaggedError, "span 1 of sequence 1 is empty"),
        ([(0, 1), (3, 5)], IndexError, "span 1, from 3 to 5, is out of range for sequence 1"),
    ],
)
def test_spans_that_tags_cannot_show(spans, error, message):
    starts, stops = ([[], list(each)] for each in zip(*spans, strict=True))
    with pytest.raises(error, match=message):
        rg.spans_to_tags(starts, stops, [[], ["X", "Y"]], [[7], [7] * 4])


def test_other_refusals():
    with pytest.raises(TypeError, match=r"take\(names, ids\)"):
        rg.tags_to_spans([[0, 1]])
    with pytest.raises(TypeError, match="None at sequence 0, item 1 is not a string"):
        rg.tags_to_spans(rg.tensor([["O", None]], object))
    with pytest.raises(rg.AlignmentError, match="starts and labels differ at sequence 0"):
        rg.spans_to_tags([[0]], [[1]], [[]], [[7]])


def test_ill_formed_spans_can_be_dropped():
    tags = [["I-LOC", "I-LOC", "O", "B-PER"], ["I-PER"]]
    assert as_triples(rg.tags_to_spans(tags, strict="drop")) == [[(3, 4, "PER")], []]
    with pytest.raises(rg.RaggedError, match="strict must be False, True or 'drop'"):
        rg.tags_to_spans(tags, strict="skip")


def test_a_scheme_that_is_named_does_not_depend_on_the_batch():
    tags = [["B-A", "I-A", "O"]]
    assert as_triples(rg.tags_to_spans(tags, strict="drop")) == [[(0, 2, "A")]]
    assert as_triples(rg.tags_to_spans(tags, strict="drop", scheme="BIOES")) == [[]]
    with pytest.raises(rg.RaggedError, match="scheme must be"):
        rg.tags_to_spans(tags, scheme="IOE")
