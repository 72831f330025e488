"""The `scan` primitive: running sums and extremes within each sequence."""

import math
import sys
from typing import Any

import numpy as np

from ragged._backend.dtypes import REDUCTION_DTYPES, is_float
from ragged._backend.primitives import Backend, Backward, Spec, primitive, with_item_axes
from ragged._core import Segments
from ragged._types import Array, Dtype


def _gradient(backend: Backend, backward: Backward, *arguments: Any) -> list[Array]:
    """The gradient of `scan`. For a sum, `x` was not kept and is only a `Spec`."""
    name, x, segments, dtype, reverse, exclusive, decay = arguments
    if name == "sum":
        upstream = backward.upstream
        return [backend.scan(name, upstream, segments, dtype, not reverse, exclusive, decay)]
    # The gradient goes to the extreme item so far: in a tie the nearest, as in torch.cummax.
    holds = (x == backend.scan(name, x, segments, dtype, reverse, False, 1.0)) | (x != x)
    count, cols = x.shape[0], math.prod(x.shape[1:])
    elements = backend.arange(count * cols, x).reshape(x.shape)
    nearest, never = ("min", count * cols) if reverse else ("max", -1)
    marked = backend.xp.where(holds, elements, never)
    sources = backend.scan(nearest, marked, segments, backend.dtype_of(marked), reverse, False, 1.0)
    flat = backend.at_least_float32(backward.upstream).reshape(count * cols)
    sums = backend.combine_rows("sum", flat, sources.reshape(flat.shape), count * cols)
    return [sums.reshape(x.shape)]


def _accepts(backend: Backend, *arguments: Any) -> bool:
    name, x, segments, dtype, _, exclusive, decay = arguments
    if name not in ("sum", "max", "min") or len(x) != segments.total:
        return False
    if name == "sum" and is_float(dtype):
        return True
    is_plain = decay == 1 and (name == "sum" or not exclusive)
    return bool(is_plain and dtype == REDUCTION_DTYPES[name](backend.dtype_of(x)))


@primitive(
    result=lambda backend, _, x, __, dtype, *___: [Spec(x.shape, dtype)],
    gradient=_gradient,
    reads=lambda name, *_: "indices" if name == "sum" else "arguments",
    accepts=_accepts,
)
def scan(
    backend: Backend,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    reverse: bool,
    exclusive: bool,
    decay: float,
    /,
) -> Array:
    """The running "sum", "max" or "min" of each sequence, from its end if `reverse`.

    For a sum, the total so far is multiplied by `decay` before each item is added, and `exclusive`
    gives each item the result of the one before it.
    """
    if reverse:
        backwards = backend.flipped(values, segments)
        results = backend.scan(name, backwards, segments, dtype, False, exclusive, decay)
        return backend.flipped(results, segments)
    if exclusive:
        sums = backend.scan(name, values, segments, dtype, False, False, decay)
        return backend.shifted(sums, segments, 1, backend.zero_row(dtype, sums))
    if name == "sum" or is_float(dtype):
        wide = backend.in_accumulator(values, dtype)
        return backend.astype(_by_doubling(backend, name, wide, segments, decay), dtype, True)
    extremes = _by_doubling(backend, name, backend.ordered(values), segments, decay)
    return backend.unordered(extremes, dtype)


def _by_doubling(backend: Backend, name: str, x: Array, segments: Segments, decay: float) -> Array:
    """A scan in log2(longest) steps, each of which reaches twice as far back.

    Differences of one running sum over all the items would let a sequence's NaN or rounding reach
    the next.
    """
    xp, reach = backend.xp, 1
    combine = {"sum": xp.add, "max": xp.maximum, "min": xp.minimum}[name]
    positions = with_item_axes(backend.item_positions(segments, x), x)
    while reach < segments.longest:
        earlier = backend.concatenate([x[:reach], x[:-reach]])
        x = xp.where(positions >= reach, combine(x, earlier if decay == 1 else decay * earlier), x)
        decay, reach = decay_over(2, decay), 2 * reach
    return x


def decay_over(even_steps: int, decay: float) -> float:
    """If it became 0 or infinite, an infinite or zero sum would turn into NaN."""
    with np.errstate(all="ignore"):
        power = np.float64(decay) ** even_steps
    return decay and float(power.clip(sys.float_info.min, sys.float_info.max))
