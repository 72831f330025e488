"""Hypothesis strategies for tensors of every structure, dtype, item shape and memory layout."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

import ragged as rg

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
FLOATS = [np.dtype("f4"), np.dtype("f8"), np.dtype("f2"), BFLOAT16]
INTEGERS = [np.dtype(code) for code in ("i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")]
NUMBERS = FLOATS + INTEGERS
# Floats come up as often as all the others together.
MOSTLY_FLOATS = FLOATS * 2 + INTEGERS
UNCOMPUTABLE = [np.dtypes.StringDType(), *map(np.dtype, ("O", "U3", "c16", "M8[s]"))]

ITEM_SHAPES = [(), (), (), (), (1,), (2,), (3,), (17,), (2, 3), (4, 8), (0,), (130,)]
LAYOUTS = ["plain", "read-only", "stepped", "reversed", "transposed", "zero-stride", "unaligned"]

seeds = st.integers(0, 2**32 - 1)


@st.composite
def lods(draw, min_depth=1, max_depth=4, allow_empty=True):
    rng = np.random.default_rng(draw(seeds))
    depth = draw(st.integers(min_depth, max_depth))
    least = 0 if allow_empty else 1
    count = draw(st.sampled_from([3, 1, 2, 5, 0, 40] if depth == 1 else [3, 1, 2, 5, 0]))
    levels = []
    for level in range(depth):
        longest = draw(st.sampled_from([3, 9, 70, 300, least])) if level == depth - 1 else 3
        longest = min(longest, 70) if count > 8 else longest
        levels.append(rng.integers(least, longest + 1, count))
        count = int(levels[-1].sum())
    return rg.LoD.from_lengths(levels)


def random_values(rng, shape, dtype, special=False):
    if dtype in FLOATS:
        # Halves give ties. The rest give rounding.
        values = np.where(
            rng.random(shape) < 0.3, rng.integers(-4, 5, shape) / 2, rng.normal(0, 2, shape)
        )
        if special:
            odd = rng.choice([np.nan, np.inf, -np.inf, -np.inf, -0.0], shape)
            values = np.where(rng.random(shape) < 0.05, odd, values)
        return values.astype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < rng.choice([0.1, 0.5, 0.9])
    if dtype.kind in "iu" and special:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return rng.integers(-9 if dtype.kind == "i" else 0, 10, shape).astype(dtype)


def laid_out(values, layout):
    """The same values, except under "zero-stride", arranged otherwise in memory."""
    if layout == "read-only":
        values.flags.writeable = False
    elif layout == "stepped":
        steps = (2, *[1] * (values.ndim - 2), 2) if values.ndim > 1 else (4,)
        spaced = np.ones(np.multiply(values.shape, steps), values.dtype)
        spaced = spaced[tuple(slice(None, None, step) for step in steps)]
        spaced[...] = values  # np.repeat would corrupt long strings in NumPy 2.0
        values = spaced
    elif layout == "reversed":
        values = np.flip(np.flip(values).copy())
    elif layout == "transposed":
        values = np.asfortranarray(values)
    elif layout == "zero-stride" and len(values):
        values = np.broadcast_to(values[:1], values.shape)
    elif layout == "unaligned" and not values.dtype.hasobject and values.size:
        shifted = np.empty(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
        shifted[...] = values
        values = shifted
    return values


@st.composite
def arrays(draw, rows, dtypes=MOSTLY_FLOATS, item_shapes=ITEM_SHAPES, special=None):
    dtype = draw(st.sampled_from(dtypes))
    fitting = [shape for shape in item_shapes if rows * np.prod(shape) <= 20_000] or item_shapes[:1]
    shape = (rows, *draw(st.sampled_from(fitting)))
    special = draw(st.booleans()) if special is None else special
    values = random_values(np.random.default_rng(draw(seeds)), shape, dtype, special)
    return laid_out(values, draw(st.sampled_from(LAYOUTS)))


@st.composite
def tensors(draw, structures=None, **options):
    lod = draw(lods() if structures is None else structures)
    return rg.RaggedTensor(draw(arrays(lod.num_items, **options)), lod)


# For operations with no kernel of their own, whose method no size changes.
SMALL = lods(max_depth=3).filter(lambda lod: lod.num_items < 100)
FEW_SHAPES = [(), (), (3,), (2, 2), (0,)]


def small_tensors(**options):
    return tensors(SMALL, **{"item_shapes": FEW_SHAPES} | options)


def levels_of(x):
    return st.integers(0, x.depth - 1)
