"""The primitives in plain torch, for devices that have none of our kernels."""

from typing import Any

import torch

from ragged._backend.torch.bridge import to_tensor, torch_dtype
from ragged._core import Segments
from ragged._types import Array, Dtype

_SIGNED_TWINS = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}


def offsets(segments: Segments, like: Array) -> Array:
    key = "torch", like.device
    if key not in segments.cache:
        with torch.inference_mode(False):  # or autograd could not use them later
            segments.cache[key] = to_tensor(segments.offsets).to(like.device)
    return segments.cache[key]


def lengths(segments: Segments, like: Array) -> Array:
    """As a column that broadcasts against rows like those of `like`."""
    return with_item_axes(offsets(segments, like).diff(), like)


def with_item_axes(leading: Array, like: Array) -> Array:
    return leading.reshape(leading.shape + (1,) * (like.ndim - leading.ndim))


def _owners(segments: Segments, like: Array) -> Array:
    return torch.repeat_interleave(offsets(segments, like).diff(), output_size=segments.total)


def _positions(segments: Segments, like: Array) -> Array:
    items = torch.arange(segments.total, device=like.device)
    return items - offsets(segments, like)[_owners(segments, like)]


def _widened(values: Array, dtype: Dtype) -> Array:
    """The values in the dtype to accumulate in. With no pairwise sums, floats need the width."""
    if not torch_dtype(dtype).is_floating_point:
        return values.to(torch.int64)
    return values.to(torch.float64 if values.device.type in ("cpu", "cuda") else torch.float32)


def _fold(values: Array, segments: Segments, how: str, identity: float) -> Array:
    rows = values.new_full((segments.count, *values.shape[1:]), identity)
    owners = with_item_axes(_owners(segments, values), values).expand_as(values)
    return rows.scatter_reduce_(0, owners, values, how, include_self=False)


def _written(result: Array, out: Array | None) -> Array:
    return result if out is None else out.copy_(result)


def take(values: Array, indices: Array) -> Array:
    return values[indices]


def compress(values: Array, mask: Array, count: int) -> Array:
    return values[mask]


def repeat(rows: Array, segments: Segments, out: Array | None = None) -> Array:
    return _written(rows[_owners(segments, rows)], out)


def take_ranges(values: Array, starts: Array, segments: Segments, step: int = 1) -> Array:
    return values[repeat(starts, segments) + step * _positions(segments, values)]


def put_ranges(out: Array, starts: Array, values: Array, segments: Segments) -> None:
    if out.dtype in _SIGNED_TWINS:  # torch cannot assign to these by index
        out, values = (x.view(_SIGNED_TWINS[x.dtype]) for x in (out, values))
    out[repeat(starts, segments) + _positions(segments, values)] = values


def take_within(
    values: Array, segments: Segments, positions: Array, wanted: Segments
) -> Array | None:
    bounds = offsets(segments, values)
    starts, stops = repeat(bounds[:-1], wanted), repeat(bounds[1:], wanted)
    rows = positions + torch.where(positions < 0, stops, starts)
    return None if ((rows < starts) | (rows >= stops)).any() else values[rows]


def softmax_workspace(values: Array, segments: Segments) -> int:
    return 0


def softmax(
    values: Array,
    segments: Segments,
    logarithm: bool,
    dtype: Dtype,
    out: Array | None = None,
    workspace: Any = None,
) -> Array:
    x = _widened(values, dtype)
    shifted = x - repeat(_fold(x, segments, "amax", 0), segments)
    sums = repeat(_fold(shifted.exp(), segments, "sum", 0), segments)
    result = shifted - sums.log() if logarithm else shifted.exp() / sums
    return _written(result.to(torch_dtype(dtype)), out)


def reduce(
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
) -> Array:
    if name in ("any", "all"):
        hits = _fold(((values != 0) == (name == "any")).long(), segments, "sum", 0)
        return (hits > 0) == (name == "any")
    if name in ("argmax", "argmin"):
        x = values if values.is_floating_point() else values.long()
        is_extreme = (x == repeat(_fold(x, segments, f"a{name[3:]}", 0), segments)) | (x != x)
        positions = with_item_axes(_positions(segments, x), x)
        return _fold(torch.where(is_extreme, positions, segments.total), segments, "amin", 0)
    x = _widened(values, dtype)
    if weights is not None:
        x = x * with_item_axes(_widened(weights, dtype), x)
    return _reduce_numbers(name, x, segments, ddof).to(torch_dtype(dtype))


def _reduce_numbers(name: str, x: Array, segments: Segments, ddof: float) -> Array:
    if name in ("sum", "prod", "max", "min"):
        return _fold(x, segments, name if name in ("sum", "prod") else f"a{name}", name == "prod")
    if name == "logsumexp":
        peaks = _fold(x, segments, "amax", -torch.inf)
        sums = _fold((x - repeat(peaks, segments)).exp(), segments, "sum", 0)
        return torch.where(peaks.isfinite(), peaks + sums.log(), peaks)
    counts = lengths(segments, x).to(x.dtype)
    means = _fold(x, segments, "sum", 0) / counts
    if name == "mean":
        return means
    squares = _fold((x - repeat(means, segments)).square(), segments, "sum", 0)
    variances = squares / (counts - ddof).clamp(min=0)
    return variances.sqrt() if name == "std" else variances


def cumsum(values: Array, segments: Segments, dtype: Dtype) -> Array:
    # Doubling the reach keeps sequences apart, which differences of one long sum would not.
    sums, positions, reach = (
        _widened(values, dtype),
        with_item_axes(_positions(segments, values), values),
        1,
    )
    while reach < segments.longest:
        sums = torch.where(positions >= reach, sums + sums.roll(reach, 0), sums)
        reach *= 2
    return sums.to(torch_dtype(dtype), copy=True)


def sort(
    values: Array,
    segments: Segments,
    descending: bool,
    kept: Segments,
    with_values: bool,
    with_positions: bool,
) -> tuple[Array, Array]:
    # Negating, rather than sorting downwards, keeps NaN last.
    keys = values if not descending else -values if values.is_floating_point() else ~values
    order = keys.argsort(dim=0, stable=True)
    order = order.gather(0, _owners(segments, values)[order].argsort(dim=0, stable=True))
    starts = offsets(segments, values)[:-1]
    rows = take_ranges(order, starts, kept)
    return values.gather(0, rows), rows - with_item_axes(repeat(starts, kept), rows)
