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
