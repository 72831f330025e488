"""Against the real seqeval and tokenizers."""

from itertools import product

import numpy as np
import pytest

import ragged as rg
from tests.text.test_tags import SCHEMES, as_triples, random_tags


@pytest.mark.parametrize("scheme", SCHEMES)
def test_spans_are_seqevals(optional, scheme):
    get_entities = optional("seqeval.metrics.sequence_labeling").get_entities
    tags = random_tags(rg.LoD.from_lengths(np.arange(2000) % 9), 0, scheme)
    # Its default mode does not know L and U, which are another spelling of E and S.
    spelling = {"L": "E", "U": "S"}
    expected = [
        get_entities([spelling.get(tag[0], tag[0]) + tag[1:] for tag in sentence])
        for sentence in tags.tolist()
    ]
    found = as_triples(rg.tags_to_spans(tags))
    assert [[(label, a, b - 1) for a, b, label in spans] for spans in found] == expected


@pytest.mark.parametrize("side", ["left", "right"])
def test_balanced_truncation_is_longest_first_but_for_the_odd_token(optional, side):
    tokenizers = optional("tokenizers")
    words = [str(number) for number in range(20)]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: int(w) for w in words}, "0"))
    for a, b, limit in product(range(1, 9), range(1, 9), range(2, 12)):
        tokenizer.enable_truncation(limit, strategy="longest_first", direction=side)
        encoded = tokenizer.encode(words[:a], words[10 : 10 + b], is_pretokenized=True)
        theirs = [[i for i in encoded.ids if i < 10], [i for i in encoded.ids if i >= 10]]
        # Where both are cut and the limit is odd, it favours the longer, or else the second.
        step = -1 if b >= a else 1
        pair = [list(range(a)), list(range(10, 10 + b))][::step]
        assert rg.truncate([pair], limit, side=side, balance=True).tolist()[0][::step] == theirs


@pytest.mark.parametrize(
    ("scheme", "name"), list(zip(SCHEMES, ["IOB2", "IOBES", "BILOU"], strict=True))
)
def test_the_spans_that_are_not_dropped_are_those_of_strict_seqeval(optional, scheme, name):
    schemes = optional("seqeval.scheme")
    tags = random_tags(rg.LoD.from_lengths(np.arange(2000) % 9), 0, scheme)
    expected = schemes.Entities(tags.tolist(), getattr(schemes, name)).entities
    found = as_triples(rg.tags_to_spans(tags, strict="drop"))
    assert found == [[(span.start, span.end, span.tag) for span in spans] for spans in expected]


@pytest.mark.parametrize("limit", [3, 4, 5])
def test_encodings_tell_a_truncated_pair(optional, limit):
    tokenizers = optional("tokenizers")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0, "b": 1}, "a"))
    tokenizer.enable_truncation(limit, strategy="only_second", direction="left")
    pairs = tokenizer.encode_batch([(["a"], ["b"] * 5)], is_pretokenized=True)
    with pytest.raises(rg.RaggedError, match="sent 0 is a pair"):
        rg.from_word_ids([pairs[0].ids], pairs, [5])
    tokenizer.no_truncation()
    singles = tokenizer.encode_batch([["a", "b"], ["b"]], is_pretokenized=True)
    assert rg.from_word_ids([[0, 1], [1]], singles, [2, 1]).tolist() == [[[0], [1]], [[1]]]
