"""The manual's recipes at a real size, beside the code that they replace.

Their functions are read from the page itself, so what is timed is what users copy.
"""

import doctest
import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

import ragged as rg
from benchmarks import jobs
from benchmarks.jobs import Job

_Rng = np.random.Generator


def _read_recipes() -> dict[str, Any]:
    page = (Path(__file__).parents[1] / "docs/recipes.md").read_text(encoding="utf-8")
    names: dict[str, Any] = {}
    for example in doctest.DocTestParser().get_examples(page):
        exec(example.source, names)
    return names


_RECIPES = _read_recipes()


def _ids(rng: _Rng, count: int, shortest: int, longest: int) -> rg.RaggedTensor:
    lengths = rng.integers(shortest, longest + 1, count)
    return rg.from_lengths(rng.zipf(1.2, lengths.sum()) % 30_000, lengths)


def _vectors(rng: _Rng, like: rg.RaggedTensor, width: int) -> rg.RaggedTensor:
    return like.with_values(rng.standard_normal((len(like.values), width), np.float32))


def _same_lists(ours: Any, theirs: Any) -> bool:
    return bool(ours.tolist() == theirs)


def _close(ours: Any, theirs: Any) -> bool:
    return np.allclose(ours.values, np.concatenate(theirs), atol=1e-5)


def _bag_of_words(rng: _Rng, count: int) -> Iterator[Job]:
    names = [f"Word{i}" for i in range(30_000)]
    words = rg.take(names, _ids(rng, count, 20, 180))
    lists, vocabulary = words.tolist(), {word.lower(): i for i, word in enumerate(names[:20_000])}

    def loop() -> Any:
        counts, terms, offsets = list[int](), list[int](), [0]
        for text in lists:
            counted = Counter(vocabulary.get(word.lower(), 0) for word in text)
            counts += counted.values()
            terms += counted
            offsets.append(len(terms))
        return csr_array((counts, terms, offsets), (count, len(vocabulary)))

    ours = partial(_RECIPES["bag_of_words"], words, vocabulary)
    yield Job("A bag of words", ours, "loop", loop, agree=lambda a, b: (a != b).nnz == 0)


def _entities(rng: _Rng, count: int) -> Iterator[Job]:
    """Every token has four letters, and every tenth starts an entity of two."""
    tokens = _ids(rng, count, 20, 180)
    token_starts, texts = 5 * rg.positions(tokens), ["word " * n for n in tokens.lengths()]
    starts = token_starts[:, :-1:10]
    bounds = token_starts, token_starts + 4
    given = starts, starts + 9, rg.expand(["LOC"] * count, starts)
    rows = list(zip(*(x.tolist() for x in (*bounds, *given)), strict=True))

    def tags_of(begins: list[int], ends: list[int], *entities: list[Any]) -> list[str]:
        tags = ["O"] * len(begins)
        for start, end, label in zip(*entities, strict=True):
            first, stop = bisect_right(ends, start), bisect_left(begins, end)
            tags[first:stop] = [f"B-{label}"] + [f"I-{label}"] * (stop - first - 1)
        return tags

    ours = partial(_RECIPES["entity_tags"], texts, np.stack(bounds, -1), *given)
    yield Job("Entities to tags", ours, "loop", lambda: [tags_of(*x) for x in rows], 0, _same_lists)
    tags, hidden = ours()[: count // 10], _vectors(rng, tokens[: count // 10], 384)
    pairs = list(zip(tags.tolist(), hidden, strict=True))

    def means(tags: list[str], vectors: Any) -> Iterator[Any]:
        for start in (i for i, tag in enumerate(tags) if tag[0] == "B"):
            stop = start + 1
            while stop < len(tags) and tags[stop][0] == "I":
                stop += 1
            yield vectors[start:stop].mean(0)

    yield Job(
        "Tags to vectors",
        lambda: _RECIPES["entity_vectors"](tags, hidden)[1],
        "loop",
        lambda: [list(means(*pair)) for pair in pairs],
        agree=_close,
    )


def _answers(rng: _Rng, count: int) -> Iterator[Job]:
    questions, contexts = _ids(rng, count, 5, 25), _ids(rng, count, 100, 1200)
    pairs, length, overlap = list(zip(questions.tolist(), contexts.tolist(), strict=True)), 384, 128
    rows = partial(_RECIPES["question_rows"], questions, contexts, length, overlap)
    logits = rng.standard_normal((*rows()[0]["input_ids"].shape, 2), np.float32)

    def ours() -> Any:
        inputs, cut = rows()
        answers = np.stack(_RECIPES["best_answers"](logits, inputs, cut), -1)
        return inputs["input_ids"], inputs["token_type_ids"], answers

    def loop() -> Any:
        (ids, types), answers, row = np.zeros((2, *logits.shape[:2]), np.int64), [], 0
        for question, context in pairs:
            skip, size, found = len(question) + 2, length - 3 - len(question), []
            for at in range(0, max(len(context) - overlap, 1), size - overlap):
                window = context[at : at + size]
                ids[row, : skip + len(window) + 1] = [101, *question, 102, *window, 102]
                types[row, skip : skip + len(window) + 1] = 1
                as_start, as_end = logits[row, skip : skip + len(window)].T
                scores = np.maximum.accumulate(as_start) + as_end
                stop = scores.argmax() + 1
                found.append((scores[stop - 1], at + as_start[:stop].argmax(), at + stop))
                row += 1
            answers.append(max(found)[1:])
        return ids, types, answers

    yield Job("Question answering", ours, "loop", loop, 0, lambda *x: all(map(np.array_equal, *x)))


def _completions(rng: _Rng, count: int) -> Iterator[Job]:
    prompts, tokens = _ids(rng, count, 20, 180), _ids(rng, count, 20, 180)
    pairs = list(zip(prompts.tolist(), tokens.tolist(), strict=True))
    yield Job(
        "Labels on the completion",
        partial(_RECIPES["ids_and_labels"], prompts, tokens),
        "loop",
        lambda: ([p + c for p, c in pairs], [[-100] * len(p) + c for p, c in pairs]),
        agree=lambda *both: all(map(_same_lists, *both)),
    )
    rewards, end, arrays = rng.random(count), 20, list(tokens)

    def advantages() -> Any:
        groups = rewards.reshape(-1, 8)
        scaled = (groups - groups.mean(1)[:, None]) / (groups.std(1)[:, None] + 1e-6)
        lengths = (c.index(end) + 1 if end in c else len(c) for _, c in pairs)
        return list(map(np.full, lengths, scaled.ravel()))

    def returns() -> Any:
        return [r * 0.99 ** np.arange(len(x))[::-1] for r, x in zip(rewards, arrays, strict=True)]

    ours = partial(_RECIPES["advantages"], tokens, end, rewards, [8] * (count // 8))
    yield Job("Advantages", ours, "loop", advantages, agree=_close)
    ours = partial(_RECIPES["returns"], tokens, rewards, 0.99)
    yield Job("Returns", ours, "loop", returns, agree=_close)

    def masked() -> Iterator[Any]:
        noise = np.random.default_rng(0)
        for ids in arrays:
            chosen = noise.random(len(ids)).argsort()[-math.ceil(0.15 * len(ids)) :]
            inputs, labels = ids.copy(), np.full_like(ids, -100)
            inputs[chosen], labels[chosen] = 103, ids[chosen]
            yield inputs, labels

    yield Job(
        "Random masking",
        lambda: _RECIPES["masked"](tokens, 0.15, np.random.default_rng(0)),
        "loop",
        lambda: list(zip(*masked(), strict=True)),
        agree=lambda *both: all(map(_close, *both)),
    )


def _late_interaction(rng: _Rng, count: int) -> Iterator[Job]:
    queries = _vectors(rng, _ids(rng, count, 4, 32), 128)
    passages = _vectors(rng, _ids(rng, count, 40, 180), 128)
    q, (p, mask) = rg.pad(queries).values, rg.pad(passages)

    def padded() -> Any:
        matches = np.einsum("aid,bjd->abij", q, p, optimize=True)
        return np.where(mask[:, None], matches, -np.inf).max(-1).sum(-1)

    ours = partial(_RECIPES["late_interaction"], queries, passages)
    agree = partial(np.allclose, rtol=1e-4)
    yield Job(f"Late interaction, {count} by {count}", ours, "`einsum`", padded, agree=agree)


def report(only: str, check_only: bool) -> None:
    rng, count = np.random.default_rng(0), 80 if check_only else 10_000
    all_jobs = chain(
        *(each(rng, count) for each in (_bag_of_words, _entities, _completions)),
        _answers(rng, count // 10),
        *(_late_interaction(rng, n) for n in (16, 128)[: 1 if check_only else 2]),
    )
    jobs.report(all_jobs, only, check_only)
