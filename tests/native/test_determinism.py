"""A sequence's result has the same bits whatever its batch, its address or the thread count."""

import numpy as np
import pytest

import ragged as rg
from ragged import _core
from ragged._backend.primitives.attending import AttentionOptions
from tests.conftest import running_on
from tests.ops.test_reduce import REDUCTIONS
from tests.support.helpers import bits, host, random_tensor, split
from tests.support.strategies import laid_out

BATCHES = {
    "tiny": ([1, 2, 3, 1, 1, 8, 1, 1, 2, 1, 1, 5, 1, 1, 7, 1] * 4 + [9, 1], ()),
    "mixed": ([3, 17, 1, 48, 49, 257, 8, 1025, 4096, 4097, 5, 150_000, 16], ()),
    "narrow": ([3, 40, 1, 6000, 50_000, 7], (3,)),
    "wide": ([3, 1, 40, 200], (1030,)),
}


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "cumsum", *REDUCTIONS])
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_same_bits(put, threads, name, batch, dtype):
    lengths, item_shape = BATCHES[batch]
    operation, x = getattr(rg, name), random_tensor(lengths, dtype, item_shape)
    threads(1)
    alone = [host(operation(put(rg.from_lengths(part, [len(part)])))) for part in split(x)]
    expected = bits(np.concatenate(alone))
    for count, layout in [(1, "plain"), (2, "stepped"), (5, "unaligned"), (16, "plain")]:
        threads(count)
        assert bits(operation(put(x.with_values(laid_out(x.values, layout))))) == expected


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "cumsum", *REDUCTIONS])
def test_same_bits_among_longer_neighbours(put, name):
    operation, x = getattr(rg, name), random_tensor(BATCHES["tiny"][0])
    crowd = random_tensor([300] * 7 + BATCHES["tiny"][0])
    crowd.values[2100:] = x.values
    assert bits(operation(put(crowd))).endswith(bits(operation(put(x))))


@pytest.mark.parametrize("batch", ["tiny", "mixed", "narrow"])
@pytest.mark.parametrize("extreme", [-np.inf, -200, 31, 200, np.nan])
def test_same_softmax_beside_extreme_neighbours(put, batch, extreme):
    lengths, item_shape = BATCHES[batch]
    x = random_tensor(lengths, item_shape=item_shape) * 2
    expected = bits(rg.softmax(put(x))[1::2])
    x[::2, :1] = extreme
    assert bits(rg.softmax(put(x))[1::2]) == expected


@pytest.mark.parametrize("simd", _core.simd_levels())
@pytest.mark.parametrize(("dtype", "reach"), [("f4", 999), ("f8", 70), ("f2", 3)])
def test_same_bits_from_attention_and_its_gradients(threads, simd, dtype, reach):
    def both_passes(lengths, upstream, q, k, v):
        level = _core.level_from_lengths(np.array(lengths))
        arguments = q, k, v, AttentionOptions(level, level, reach, reach, 0.3, 0), None
        return _core.attention(*arguments), *_core.attention_gradients(upstream, *arguments)

    lengths = [3, 17, 1, 0, 300, 64, 65, 8]
    tensors = [random_tensor(lengths, dtype, (heads, 11), heads) for heads in (4, 4, 2, 2)]
    with running_on(simd):
        threads(1)
        alone = [both_passes([len(x[0])], *x) for x in zip(*map(split, tensors), strict=True)]
        expected = [bits(np.concatenate(parts)) for parts in zip(*alone, strict=True)]
        for count, layout in [(1, "plain"), (2, "stepped"), (5, "unaligned"), (16, "plain")]:
            threads(count)
            found = both_passes(lengths, *(laid_out(x.values, layout) for x in tensors))
            assert list(map(bits, found)) == expected
