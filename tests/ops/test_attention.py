import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ragged as rg
from ragged._backend import CPU
from ragged._backend.primitives import attending, padded_groups
from ragged._lod import innermost
from tests.backends.test_primitives import WithNoKernels
from tests.support import reference
from tests.support.helpers import bits, host, random_tensor
from tests.support.strategies import BFLOAT16, FLOATS, LAYOUTS, laid_out, seeds

TOLERANCES = {"float64": 1e-12, "float32": 3e-5, "float16": 4e-3, "bfloat16": 3e-2}
NO_LIMIT = 2**59
# Around the lanes of each vector, and the 64 queries of a block and keys of a chunk.
EDGES = [0, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 33, 63, 64, 65, 130]


def qkv(queries, keys=None, heads=(2, 2), widths=(4, 4), dtype="f8", seed=0):
    keys = queries if keys is None else keys
    shapes = (heads[0], widths[0]), (heads[1], widths[0]), (heads[1], widths[1])
    return [
        random_tensor(lengths, dtype, shape, seed + number)
        for number, (lengths, shape) in enumerate(zip([queries, keys, keys], shapes, strict=True))
    ]


@st.composite
def cases(draw, lengths, widths, most=4):
    rng = np.random.default_rng(draw(seeds))
    queries = rng.choice(lengths, rng.integers(0, most + 1))
    keys = queries if rng.random() < 0.5 else rng.choice(lengths, len(queries))
    key_heads = rng.integers(1, 3)
    heads = key_heads * rng.integers(1, 4), key_heads
    tensors = qkv(queries, keys, heads, rng.choice(widths, 2), draw(st.sampled_from(FLOATS)))
    sizes = st.sampled_from([None, 0, 1, 3, 70, 2**70])
    options = {
        "causal": draw(st.booleans()),
        "window": draw(st.none() | st.tuples(sizes, sizes)),
        "scale": draw(st.sampled_from([None, 0.1, -0.2, 0])),
    }
    return [x.with_values(laid_out(x.values, rng.choice(LAYOUTS))) for x in tensors], options


def assert_close(found, expected, dtype):
    tolerance = TOLERANCES[np.dtype(dtype).name]
    expected = np.asarray(expected, float).reshape(host(found).shape)
    scale = max(np.abs(expected).max(initial=0), 1)
    np.testing.assert_allclose(host(found).astype(float), expected, 0, tolerance * scale)


def by_definition(q, k, v, **options):
    lists = (x.astype("f8").tolist() for x in (q, k, v))
    rows = [
        reference.attention(*parts, v.shape[-1], **options) for parts in zip(*lists, strict=True)
    ]
    return reference.descend(rows, 1)


@given(cases([0, 1, 2, 3, 9, 17], [0, 1, 3, 8]))
def test_attention(anywhere, case):
    (q, k, v), options = case
    found = rg.attention(*map(anywhere, (q, k, v)), **options)
    assert (found.lod, host(found).dtype) == (q.lod, q.dtype)
    assert host(found).shape[1:] == (q.shape[-2], v.shape[-1])
    assert_close(found, by_definition(q, k, v, **options), q.dtype)


@given(cases([0, 1, 2, 3, 9], [1, 3], most=8), seeds)
def test_a_sequence_sees_its_ancestors(anywhere, case, seed):
    (q, k, v), options = case
    parents = some_parents(len(q), seed)
    found = rg.attention(*map(anywhere, (q, k, v)), **options, parents=parents)
    expected = [
        reference.attention(
            queries,
            *(reference.lineage(x.astype("f8").tolist(), parents, i) for x in (k, v)),
            v.shape[-1],
            **options,
        )
        for i, queries in enumerate(q.astype("f8").tolist())
    ]
    assert (found.lod, host(found).dtype) == (q.lod, q.dtype)
    assert_close(found, reference.descend(expected, 1), q.dtype)


def some_parents(count, seed):
    """Trees of any depth, in which a parent may come before or after its child."""
    rng, parents = np.random.default_rng(seed), [-1] * count
    order = rng.permutation(count).tolist()
    for place, child in enumerate(order):
        parents[child] = [-1, *order][rng.integers(max(place - 2, 0), place + 1)]
    return parents


def test_parents_at_an_outer_level(anywhere):
    tensors = qkv([[2, 1], [3, 1, 2]])
    found = rg.attention(*map(anywhere, tensors), 0, causal=True, parents=np.array([-1, 0], "i1"))
    whole = [rg.from_lengths(x.values, [6]) for x in tensors]
    assert_close(found, by_definition(*whole, causal=True), "f8")


@given(cases(EDGES, [0, 1, 5, 16, 24, 70]), st.sampled_from([0, 0, 0.3, 1]))
def test_each_kernel_agrees_with_the_portable_definition(put, case, dropout):
    """Forward and backward, at sizes for which plain Python would be too slow."""
    (q, k, v), options = case
    left, right = (
        NO_LIMIT if n is None else min(n, NO_LIMIT) for n in options["window"] or [None] * 2
    )
    rng = np.random.default_rng(0)
    settings = attending.AttentionOptions(
        *(innermost(x.lod) for x in (q, k)),
        *(left, 0 if options["causal"] else right, options["scale"] or 0.05, dropout),
    )
    drawn = rng.integers(0, 2**32, q.values.shape[:2])
    upstream = rng.normal(size=(*drawn.shape, v.shape[-1])).astype(q.dtype)

    def both_passes(backend, move, arrays):
        arguments = *map(move, arrays[1:]), settings, move(drawn)
        gradients = attending.attention_gradients(backend, move(arrays[0]), *arguments)
        return attending.attention(backend, *arguments), *gradients

    arrays = [upstream, q.values, k.values, v.values]
    expected = both_passes(WithNoKernels(), np.asarray, [x.astype("f8") for x in arrays])
    found = both_passes(rg._backend.backend_of(put(drawn)), put, arrays)
    for ours, theirs in zip(found, expected, strict=True):
        assert (host(ours).dtype, ours.shape) == (q.dtype, theirs.shape)
        assert_close(ours, theirs, q.dtype)


@pytest.mark.parametrize("options", [{}, {"causal": True}, {"window": (2, 1)}])
def test_the_portable_definition_in_small_parts(monkeypatch, options):
    q, k, v = qkv([3, 20, 3, 0, 3, 11, 4], [3, 9, 3, 2, 3, 25, 0])
    upstream = random_tensor(q.lod.lengths(), "f8", (2, 4)).values
    left, right = options.get("window", (NO_LIMIT, 0 if options else NO_LIMIT))
    levels = [innermost(x.lod) for x in (q, k)]
    drawn = np.arange(88).reshape(44, 2)
    options = attending.AttentionOptions(*levels, left, right, 0.5, 0.25)
    arguments = q.values, k.values, v.values, options, drawn
    for module in (attending, padded_groups):
        monkeypatch.setattr(module, "MOST_ELEMENTS", 120)
    ours, plain = (
        (
            attending.attention(backend, *arguments),
            *attending.attention_gradients(backend, upstream, *arguments),
        )
        for backend in (CPU, WithNoKernels())
    )
    for pair in zip(ours, plain, strict=True):
        assert_close(*pair, "f8")


def test_by_hand(anywhere):
    q = anywhere(rg.tensor([[[1.0]], [[0.0], [0.0], [0.0]], [[1.0]]], depth=1))
    k = anywhere(rg.tensor([[[0.0], [np.log(3)]], [[1.0], [2.0]], []], depth=1))
    v = anywhere(rg.tensor([[[4.0, 0.0], [8.0, 4.0]], [[2.0, 2.0], [4.0, 0.0]], []], depth=1))
    assert_close(rg.attention(q, k, v), [[7, 3], [3, 1], [3, 1], [3, 1], [0, 0]], "f8")
    # The last query is level with the last key, so the first of three is ahead of both.
    assert_close(rg.attention(q, k, v, causal=True), [[7, 3], [0, 0], [2, 2], [3, 1], [0, 0]], "f8")
    assert_close(
        rg.attention(q, k, v, window=(0, 0)), [[8, 4], [0, 0], [2, 2], [4, 0], [0, 0]], "f8"
    )


def test_levels(anywhere):
    q, k, v = qkv([[2, 0, 1], [3, 1, 2]], [[2, 0, 1], [1, 4, 0]])
    q = rg.RaggedTensor(
        q.values, rg.LoD.from_lengths([[2, 0, 1], [3, 1, 2]], names=("doc", "sent"))
    )
    flat = [rg.flatten(x) for x in (q, k, v)]
    by_document = rg.attention(*map(anywhere, (q, k, v)), "doc")
    assert (by_document.lod, by_document.lod.names) == (q.lod, ("doc", "sent"))
    assert_close(by_document, by_definition(*flat), "f8")
    assert_close(rg.attention(*map(anywhere, (flat[0], k, v)), 0), by_definition(*flat), "f8")
    sentences = [rg.flatten(x, 0) for x in (q, k, v)]
    assert_close(rg.attention(*map(anywhere, (q, k, v))), by_definition(*sentences), "f8")
    assert_close(rg.attention(*map(anywhere, (q, *sentences[1:]))), by_definition(*sentences), "f8")


def test_one_head_needs_no_axis(anywhere):
    q, k, v = qkv([2, 3], heads=(3, 1))
    expected = by_definition(q, k, v)
    shared = [anywhere(x.with_values(x.values[:, 0])) for x in (k, v)]
    assert_close(rg.attention(anywhere(q), *shared), expected, "f8")
    found = rg.attention(anywhere(q.with_values(q.values[:, 1])), *shared)
    assert found.shape == (2, None, 4)
    assert_close(found, np.array(expected)[:, 1], "f8")


@pytest.mark.parametrize(
    ("given", "expected"),
    [("i4 i4 i4", "f8"), ("f2 f4 f2", "f4"), ("f2 f2 bfloat16", "f4"), (">f4 >f4 >f4", "f4")],
)
def test_dtypes(on_each, given, expected):
    tensors = [x.astype(dtype) for x, dtype in zip(qkv([3, 2]), given.split(), strict=True)]
    found = rg.attention(*(on_each(x) if x.dtype.isnative else x for x in tensors))
    assert found.dtype == expected
    assert_close(found, by_definition(*tensors), expected)


@pytest.mark.parametrize("dtype", ["f2", BFLOAT16])
def test_short_floats_are_summed_in_float32(anywhere, dtype):
    q = rg.from_lengths(np.full((1, 64), 200, dtype), [1])  # its scores overflow float16
    k = rg.from_lengths(np.full((5000, 64), 200, dtype), [5000])
    v = k.with_values(np.tile(np.array([[1], [3]], dtype), (2500, 1)))
    assert host(rg.attention(*map(anywhere, (q, k, v)))).tolist() == [[2]]


def test_large_scores(anywhere):
    q = rg.tensor([[[1e4], [-1e4]]], "f4", depth=1)
    assert host(rg.attention(*[anywhere(q)] * 3)).tolist() == [[1e4], [-1e4]]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("which", range(3))
def test_a_bad_value_stays_in_its_sequence(anywhere, which, bad):
    tensors = qkv([3, 2, 4], widths=(3, 3))
    clean = host(rg.attention(*map(anywhere, tensors)))
    tensors[which].values[3:5] = bad
    with np.errstate(invalid="ignore"):
        found = host(rg.attention(*map(anywhere, tensors)))
    assert not np.isfinite(found[3:5]).any()
    assert bits(np.delete(found, [3, 4], 0)) == bits(np.delete(clean, [3, 4], 0))


def peak_memory(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_the_portable_definition_never_holds_all_the_scores(monkeypatch):
    for module in (attending, padded_groups):
        monkeypatch.setattr(module, "MOST_ELEMENTS", 1 << 14)
    for lengths in ([2000], [100] * 400, [2000] + [1] * 2000):  # 4 million scores or more
        x = random_tensor(lengths, "f4", (1, 1))
        level = innermost(x.lod)
        options = attending.AttentionOptions(level, level, NO_LIMIT, NO_LIMIT, 1.0, 0.0)
        arguments = WithNoKernels(), *[x.values] * 4, options, None
        assert peak_memory(lambda given=arguments: attending.attention_gradients(*given)) < 4e6


Q, K, V = qkv([[2, 1], [3, 1, 2]], heads=(4, 2))
NAMED = rg.RaggedTensor(Q.values, rg.LoD.from_lengths([[2, 1], [3, 1, 2]], names=("doc", "sent")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Q, K, qkv([[2, 1], [3, 2, 1]])[2]), r"k and v differ at sequence \(0, 1\): 1 against 2"),
        ((Q, K, rg.flatten(V)), "k has depth 2, but v has depth 1"),
        ((Q, K[:1], V[:1]), "q and k differ in batch size: 2 sequences against 1"),
        ((NAMED, *qkv([[1, 2], [3, 1, 2]])[1:]), "q and k differ at doc 0: 2 against 1"),
        ((NAMED, *qkv([5, 1])[1:]), r"3 sequences at level 1 \(sent\), but k has 2 at level 0"),
        ((NAMED, *qkv([5, 1])[1:], "sent"), "in k, there is no level 'sent'"),
        ((Q, K, Q), "k has 2 heads, but v has 4"),
        ((K, Q, Q), "q has 2 heads and k has 4"),
        ((Q.map(lambda x: x[:, :3]), K, V), "q has 3 heads and k has 2"),
        ((Q.map(lambda x: x[:, :0]), K, V), "q has 0 heads and k has 2"),
        ((Q, *[K.map(lambda x: x[:, :0])] * 2), "q has 4 heads and k has 0"),
        ((Q, K[..., :3], V), "heads of q have width 4, but those of k have width 3"),
    ],
)
def test_misalignment_is_refused_by_name(arguments, message):
    with pytest.raises(rg.AlignmentError, match=message):
        rg.attention(*arguments)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"window": 3}, TypeError, "window must be a pair"),
        ({"window": (1, 2, 3)}, TypeError, "window must be a pair"),
        ({"window": (1.5, 2)}, TypeError, r"window\[0\] must be an integer"),
        ({"window": (1, -1)}, rg.RaggedError, r"window\[1\] must be at least 0"),
        ({"scale": "1"}, TypeError, "scale must be a number"),
        ({"scale": np.nan}, rg.RaggedError, "scale must be finite"),
        ({"dropout": 1.5}, rg.RaggedError, "dropout must be from 0 to 1"),
        ({"dropout": 0.1}, rg.BackendError, "dropout needs torch values"),
        ({"parents": [-1, 0]}, rg.AlignmentError, "parents has 2 numbers for 3 sequences"),
        (
            {"parents": [-1, 3, 0]},
            rg.RaggedError,
            r"parents has 3 for sequence \(0, 1\), .* 0 to 2",
        ),
        ({"parents": [-2, 0, 0]}, rg.RaggedError, r"parents has -2 for sequence \(0, 0\)"),
        ({"parents": [-1, 1, 0]}, rg.RaggedError, r"circle: sequence \(0, 1\) is its own ancestor"),
        ({"parents": [1, 0, 1]}, rg.RaggedError, r"circle: sequence \(0, 1\) is its own ancestor"),
        ({"parents": [1, 2, 0]}, rg.RaggedError, "parents has a circle"),
        ({"parents": [-1.0, 0.0, 0.0]}, TypeError, "parents must hold single integers"),
        ({"parents": [[-1, 0], [0]]}, TypeError, "parents must be flat"),
        ({"parents": -1}, TypeError, "parents must be an array or a list"),
        ({"level": 2}, rg.RaggedError, "there is no level 2"),
        ({"v": V.values}, TypeError, "v must be a RaggedTensor"),
        ({"k": [[[1.0]]]}, rg.RaggedError, r"items of k must have the shape .* depth=1"),
        ({"q": Q.map(lambda x: x[:, None])}, rg.RaggedError, r"items of q .* not \(1, 4, 4\)"),
        ({"v": V.astype("c16")}, TypeError, "cannot compute on"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        rg.attention(**{"q": Q, "k": K, "v": V} | options)
