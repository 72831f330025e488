"""Converts tensors to the lists of `reference`, and compares results with those."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

import ragged as rg
from tests.support import reference
from tests.support.strategies import BFLOAT16, FLOATS

# About two units in the last place for the short floats, which are computed in float32.
TOLERANCES = {"float32": 4e-6, "float64": 1e-13, "float16": 2e-3, "bfloat16": 1.6e-2}


def host(x):
    """The values of a tensor or array of any back end, in NumPy."""
    values = x.values if isinstance(x, rg.RaggedTensor) else x
    if hasattr(values, "requires_grad"):
        return rg.group(values[None], [1]).to("numpy").values[0, ...]
    return values.get() if hasattr(values, "get") else np.asarray(values)


def width(x):
    return math.prod(host(x).shape[1:])


def nest(items, x):
    for level in reversed(range(getattr(x, "depth", 0))):
        items = [items[start:stop] for start, stop in pairwise(x.lod.offsets(level).tolist())]
    return items


def lists(x):
    """Nested lists, without the help of `tolist`. NaN becomes a string, so that == works."""
    values = host(x)
    if values.dtype in FLOATS:
        values = np.where(
            np.isnan(values.astype(float)), "nan", values.astype(float).astype(object)
        )
    return nest(values.tolist(), x)


def columns(x):
    """Nested lists in which each item is a flat list of numbers."""
    values = host(x)
    values = values.astype(float) if values.dtype == BFLOAT16 else values
    return nest(values.reshape(len(values), width(x)).tolist(), x)


def assert_matches(result, expected, scale=0.0, roundings=1):
    """Integers must be equal modulo 2**64. Floats must be close, to `scale` if that is larger.

    `roundings` is how many errors may add up, if that is more than a few.
    """
    depth, values = getattr(result, "depth", 0), host(result)
    blank = [
        reference.at_level(lambda _: 0, nested, depth) for nested in (columns(result), expected)
    ]
    assert blank[0] == blank[1]
    numbers = reference.descend(expected, depth + 1)
    if values.dtype not in FLOATS:
        assert [x % 2**64 for x in values.ravel().tolist()] == [x % 2**64 for x in numbers]
        return
    with np.errstate(over="ignore"):
        wanted = np.array(numbers, float).astype(values.dtype).astype(float)
    rtol = TOLERANCES[values.dtype.name] * max(1, roundings / 8)
    tiny = {2: 1e-7, 4: 1e-37, 8: 1e-300}[values.dtype.itemsize]
    atol = tiny + scale * min(rtol, TOLERANCES["float32"])
    np.testing.assert_allclose(values.ravel().astype(float), wanted, rtol, atol)


def assert_exact(result, expected):
    assert repr(columns(result)) == repr(expected)  # which tells -0.0 from 0.0, and equates NaNs


def by_sequence(function, x, **options):
    """A function of `reference`, on each column of each innermost sequence."""
    function = partial(function, **options)
    return reference.transform(function, columns(x), x.depth, x.depth - 1, width(x))


def above(x, level):
    """The lengths of the levels above this one, to which a test adds its own."""
    return [x.lod.lengths(outer) for outer in range(level % x.depth)]


def magnitude(x):
    """The largest finite value, as a measure of the rounding that cancellation can expose."""
    values = np.abs(host(x).astype(float))
    return values[np.isfinite(values)].max(initial=0)


def bits(x):
    return np.ascontiguousarray(host(x)).tobytes()


def random_tensor(lengths, dtype="f4", item_shape=(), seed=0):
    lod = rg.LoD.from_lengths(lengths)
    values = np.random.default_rng(seed).normal(0, 2, (lod.num_items, *item_shape))
    return rg.RaggedTensor(values.astype(dtype), lod)


def split(x):
    """The innermost sequences, as NumPy arrays."""
    return np.split(host(x), x.lod.offsets()[1:-1])


# Lengths around every size at which a kernel changes its method.
EDGE_LENGTHS = [
    length + step
    for length in (1, 4, 8, 16, 32, 48, 64, 128, 256, 512, 1024, 4096, 8192, 16384, 70_000)
    for step in (-1, 0, 1)
]


def assert_identical(actual, expected):
    """Tensors, plain arrays or dicts of them: the same in structure, names, dtype and values."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict)
        assert list(actual) == list(expected)
        for name in expected:
            assert_identical(actual[name], expected[name])
        return
    assert type(actual) is type(expected)
    if isinstance(expected, rg.RaggedTensor):
        assert (actual.lod, actual.lod.names) == (expected.lod, expected.lod.names)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    show = lists if expected.dtype.hasobject else bits
    assert show(actual) == show(expected)
