"""The functions on the recipes page, on the inputs that its examples are too short to show."""

import doctest
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import ragged as rg


@pytest.fixture(scope="module")
def page():
    text = (Path(__file__).parents[2] / "docs/recipes.md").read_text(encoding="utf-8")
    names = {}
    for example in doctest.DocTestParser().get_examples(text):
        exec(example.source, names)
    return SimpleNamespace(**names)


def tags_for(page, start, end):
    bounds = rg.tensor([[(0, 3), (4, 8)]], depth=1)
    return page.entity_tags(["New York "], bounds, [[start]], [[end]], [["X"]]).tolist()[0]


def test_an_entity_takes_the_tokens_that_it_touches(page):
    assert tags_for(page, 2, 5) == ["B-X", "I-X"]
    assert tags_for(page, 0, 4) == ["B-X", "O"]
    assert tags_for(page, 3, 9) == ["O", "B-X"]


@pytest.mark.parametrize(("start", "end"), [(4, 10), (-1, 3), (5, 5), (6, 5), (3, 4)])
def test_an_entity_that_has_no_place_is_refused(page, start, end):
    with pytest.raises((rg.RaggedError, IndexError)):
        tags_for(page, start, end)


@pytest.mark.parametrize("seed", range(5))
def test_the_best_answer_is_the_best_span_of_any_window(page, anywhere, seed):
    rng = np.random.default_rng(seed)
    questions, contexts = rg.arange([2, 4, 1, 3]), rg.arange([30, 3, 17, 0])
    inputs, cut = page.question_rows(anywhere(questions), anywhere(contexts), 14, 4)
    logits = rng.standard_normal((*inputs["input_ids"].shape, 2))
    spans = [[], [], [], [(0, 0, 0)]]
    for row, size in enumerate(cut.tensor.lengths()):
        skip, at = questions.lengths()[cut.source[row]] + 2, cut.start[row]
        types = [0] * skip + [1] * (size + 1)
        assert inputs["token_type_ids"][row].tolist() == types + [0] * (14 - len(types))
        as_start, as_end = logits[row, skip:].T
        spans[cut.source[row]] += [
            (as_start[i] + as_end[j], at + i, at + j + 1) for j in range(size) for i in range(j + 1)
        ]
    found = page.best_answers(anywhere(rg.from_lengths(logits, [len(logits)])).values, inputs, cut)
    assert list(zip(*found, strict=True)) == [max(each)[1:] for each in spans]


def test_vectors_that_still_have_their_special_tokens_are_refused(page):
    with pytest.raises(rg.AlignmentError):
        page.entity_vectors(rg.tensor([["O", "B-LOC"]]), rg.tensor([[100.0, 1.0, 2.0, 200.0]]))


def test_late_interaction_has_the_gradients_of_a_loop(page, torch):
    values = torch.randn(12, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    queries, passages = rg.from_lengths(values[:5], [2, 3]), rg.from_lengths(values[5:], [1, 4, 2])
    found = page.late_interaction(queries, passages)
    expected = torch.stack([(q @ p.T).amax(1).sum() for q in queries for p in passages]).view(2, 3)
    torch.testing.assert_close(found, expected)
    ours, theirs = (torch.autograd.grad(y.square().sum(), values) for y in (found, expected))
    torch.testing.assert_close(ours, theirs)


def test_the_others_take_a_models_torch_outputs(page, torch):
    hidden = page.tags.with_values(torch.arange(6.0, requires_grad=True))
    vectors = page.entity_vectors(page.tags, hidden)[1]
    assert (vectors.tolist(), vectors.requires_grad) == ([[1.5, 4.0], []], True)
    tokens, rewards = rg.tensor([[1, 0, 2], [2]]).to("torch"), torch.tensor([4.0, 8.0])
    assert page.advantages(tokens, 0, rewards, [2]).round().tolist() == [[-1, -1], [1]]
    assert page.returns(tokens, rewards, 0.5).tolist() == [[1, 2, 4], [8]]
