"""The primitives with their gradients. Those are primitives too, so they can be differentiated.

A gradient that takes more than one rounding is worked in float32 or wider. Autograd narrows it to
the input's dtype at the end.
"""

from collections.abc import Callable
from typing import Any

import torch

from ragged._backend.dtypes import accumulator_dtype
from ragged._backend.torch import bridge, plain
from ragged._backend.torch.bridge import numpy_dtype
from ragged._backend.torch.plain import lengths, offsets, with_item_axes
from ragged._core import Segments
from ragged._types import Array, Dtype


def engine_for(tensor: Array) -> Any:
    """What does the work on this tensor's device, with no regard for gradients."""
    if tensor.device.type == "cpu":
        return bridge.ON_CPU
    return (
        bridge.on_cupy() if tensor.device.type == "cuda" and not torch.version.hip else None
    ) or plain


def is_tracked(*tensors: Array | None) -> bool:
    return torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)


class _Tracked(torch.autograd.Function):  # type: ignore[misc]
    """compute(*inputs), whose gradients are derive(gradient, wanted, *saved).

    `saves` is "result", "inputs" or None. What is not saved may be written to afterwards.
    """

    @staticmethod
    def forward(
        context: Any, compute: Any, derive: Any, saves: str | None, *inputs: Array
    ) -> Array:
        # A view could not be written to in place afterwards.
        result = compute(*inputs).detach()
        context.derive = derive
        if saves:
            context.save_for_backward(*([result] if saves == "result" else inputs))
        return result

    @staticmethod
    def backward(context: Any, gradient: Array) -> tuple[Array | None, ...]:
        wanted = context.needs_input_grad[3:]
        return None, None, None, *context.derive(gradient, wanted, *context.saved_tensors)


def _widened(x: Array) -> Array:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def _linear(
    compute: Callable[[Array], Array], transpose: Callable[[Array], Array], x: Array
) -> Array:
    """For a function whose gradient does not depend on `x`."""
    if not is_tracked(x):
        return compute(x)
    return _Tracked.apply(compute, lambda gradient, _: [transpose(gradient)], None, x)


def _moved(move: Callable[[Array], Array], values: Array) -> Array:
    """For a function that picks rows: each gradient goes back to the row that it came from."""
    shape = values.shape

    def scatter_add(gradient: Array) -> Array:
        rows = move(torch.arange(shape[0], device=gradient.device))
        gradient = _widened(gradient)
        return gradient.new_zeros(shape).index_add_(0, rows, gradient)

    return _linear(move, scatter_add, values)


def _into(out: Array | None, compute: Callable[[Array | None], Array], *inputs: Array) -> Array:
    if out is None:
        return compute(None)
    if is_tracked(out, *inputs):
        return out.copy_(compute(None))
    compute(out)
    torch.autograd.graph.increment_version(out)  # autograd did not see the kernel write
    return out


def _sum(values: Array, segments: Segments, weights: Array | None = None) -> Array:
    return reduce("sum", values, segments, numpy_dtype(values.dtype), weights)


def _may_fuse(tensor: Array) -> bool:
    """Whether the CPU's fused gradients will do: they have no derivatives of their own."""
    return engine_for(tensor) is bridge.ON_CPU and not torch.is_grad_enabled()


def _scaled(fresh: Array, factor: Array) -> Array:
    """`fresh * factor`, reusing `fresh` unless it is needed for a second derivative."""
    return fresh * factor if torch.is_grad_enabled() else fresh.mul_(factor)


def take(values: Array, indices: Array) -> Array:
    return _moved(lambda x: engine_for(x).take(x, indices), values)


def compress(values: Array, mask: Array, count: int) -> Array:
    mask = mask.clone() if is_tracked(values) else mask  # the caller may reuse it before backward
    return _moved(lambda x: engine_for(x).compress(x, mask, count), values)


def take_ranges(values: Array, starts: Array, segments: Segments, step: int = 1) -> Array:
    return _moved(lambda x: engine_for(x).take_ranges(x, starts, segments, step), values)


def take_within(
    values: Array, segments: Segments, positions: Array, wanted: Segments
) -> Array | None:
    engine = engine_for(values)
    if not is_tracked(values):
        return engine.take_within(values, segments, positions, wanted)
    rows = engine.take_within(
        torch.arange(len(values), device=values.device), segments, positions, wanted
    )
    return None if rows is None else take(values, rows)


def put_ranges(out: Array, starts: Array, values: Array, segments: Segments) -> None:
    if is_tracked(out, values):
        rows = take_ranges(torch.arange(len(out), device=out.device), starts, segments)
        out.index_put_((rows,), values)
    else:
        engine_for(out).put_ranges(out, starts, values, segments)


def repeat(rows: Array, segments: Segments, out: Array | None = None) -> Array:
    def compute(target: Array | None) -> Array:
        engine = engine_for(rows)
        return _linear(
            lambda x: engine.repeat(x, segments, target), lambda g: _sum(g, segments), rows
        )

    return _into(out, compute, rows)


def cumsum(values: Array, segments: Segments, dtype: Dtype) -> Array:
    def transpose(gradient: Array) -> Array:
        lasts = offsets(segments, gradient)[1:] - 1
        sums = cumsum(take_ranges(gradient, lasts, segments, -1), segments, dtype)
        return take_ranges(sums, lasts, segments, -1)

    return _linear(lambda x: engine_for(x).cumsum(x, segments, dtype), transpose, values)


def sort(
    values: Array,
    segments: Segments,
    descending: bool,
    kept: Segments,
    with_values: bool,
    with_positions: bool,
) -> tuple[Array, Array]:
    engine, tracked = engine_for(values), with_values and is_tracked(values)
    result, positions = engine.sort(
        values.detach(),
        segments,
        descending,
        kept,
        with_values and not tracked,
        with_positions or tracked,
    )
    if tracked:
        starts = repeat(offsets(segments, values)[:-1], kept)
        result = values.gather(0, with_item_axes(starts, positions) + positions)
    return result, positions


def softmax_workspace(values: Array, segments: Segments) -> int:
    return int(engine_for(values).softmax_workspace(values, segments))


def softmax(
    values: Array,
    segments: Segments,
    logarithm: bool,
    dtype: Dtype,
    out: Array | None = None,
    workspace: Array | None = None,
) -> Array:
    def derive(gradient: Array, _: Any, y: Array) -> list[Array]:
        if logarithm:
            return [gradient - _scaled(repeat(_sum(gradient, segments), segments), y.exp())]
        if _may_fuse(y):
            return [bridge.ON_CPU.softmax_gradient(gradient, y, segments)]
        centered = repeat(-_sum(gradient, segments, y), segments)
        return [_scaled(centered.add_(gradient), y)]

    def compute(target: Array | None) -> Array:
        engine = engine_for(values)
        if not is_tracked(values):
            return engine.softmax(values, segments, logarithm, dtype, target, workspace)

        def forward(x: Array) -> Array:
            return engine.softmax(x, segments, logarithm, accumulator_dtype(dtype), None, workspace)

        # The gradient needs the result as it was before being rounded to a short float.
        return _Tracked.apply(forward, derive, "result", _widened(values)).to(values.dtype)

    return _into(out, compute, values)


def reduce(
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    weights: Array | None = None,
    ddof: float = 0,
) -> Array:
    def compute(x: Array, w: Array | None = None) -> Array:
        return engine_for(x).reduce(name, x, segments, dtype, w, ddof)

    def derive(
        gradient: Array, wanted: Any, x: Array, w: Array | None = None
    ) -> list[Array | None]:
        if w is not None:
            return _weighted_sum_gradients(gradient, wanted, x, w, segments)
        return [_GRADIENTS[name](_widened(gradient), _widened(x), segments, ddof)]

    def spread_evenly(gradient: Array) -> Array:
        shares = _widened(gradient) / lengths(segments, gradient).clamp(min=1)
        return repeat(shares.to(gradient.dtype), segments)

    if not is_tracked(values, weights) or name in ("argmax", "argmin", "any", "all"):
        return compute(values.detach(), None if weights is None else weights.detach())
    if name == "mean":
        return _linear(compute, spread_evenly, values)
    if name == "sum" and weights is None:
        return _linear(compute, lambda g: repeat(g, segments), values)
    return _Tracked.apply(
        compute, derive, "inputs", values, *([] if weights is None else [weights])
    )


def _weighted_sum_gradients(
    gradient: Array, wanted: Any, x: Array, w: Array, segments: Segments
) -> list[Array | None]:
    is_wide = 0 < 8 * w.numel() <= x.numel() <= 1024 * len(x)
    if is_wide and all(wanted) and _may_fuse(x):
        return list(bridge.ON_CPU.weighted_sum_gradients(gradient, x, w, segments))
    spread = repeat(_widened(gradient), segments)
    for_weights = None
    if wanted[1] and x.ndim == w.ndim:
        for_weights = spread * x
    elif wanted[1]:  # as dot products, which need no array of all the products
        rows, columns = (t.to(spread.dtype).flatten(w.ndim) for t in (spread, x))
        for_weights = (rows.unsqueeze(-2) @ columns.unsqueeze(-1)).reshape(w.shape)
    return [_scaled(spread, with_item_axes(w, x)) if wanted[0] else None, for_weights]


def _again(name: str, x: Array, segments: Segments, ddof: float = 0) -> Array:
    return reduce(name, x, segments, numpy_dtype(x.dtype), None, ddof)


def _extreme_gradient(name: str) -> Callable[..., Array]:
    def gradient_of(gradient: Array, x: Array, segments: Segments, _: float) -> Array:
        # Ties share it equally, as in torch.amax.
        ties = (x == repeat(_again(name, x.detach(), segments), segments)) | x.isnan()
        counts = reduce("sum", ties, segments, numpy_dtype(torch.int64))
        return repeat(gradient / counts.clamp(min=1), segments) * ties

    return gradient_of


def _variance_gradient(gradient: Array, x: Array, segments: Segments, ddof: float) -> Array:
    counts = lengths(segments, x)
    scales = 2 * gradient / torch.where(counts > 0, counts.to(x.dtype) - ddof, 1)
    return repeat(scales, segments) * (x - repeat(_again("mean", x, segments), segments))


def _deviation_gradient(gradient: Array, x: Array, segments: Segments, ddof: float) -> Array:
    deviations = _again("std", x, segments, ddof)
    is_flat = (deviations == 0) | (lengths(segments, x) == 0)  # where torch.std gives 0 too
    outer = (gradient / (2 * deviations.masked_fill(is_flat, 1))).masked_fill(is_flat, 0)
    return _variance_gradient(outer, x, segments, ddof)


def _product_gradient(gradient: Array, x: Array, segments: Segments, _: float) -> Array:
    """The product of the other items, which dividing by a zero could not give."""
    is_zero = x == 0
    nonzero = x.masked_fill(is_zero, 1)
    zeros = repeat(reduce("sum", is_zero, segments, numpy_dtype(torch.int64)), segments)
    others = repeat(gradient * _again("prod", nonzero, segments), segments) / nonzero
    # With one zero among the others, the gradient is 0 but its own derivative is not.
    other_zeros = zeros - is_zero.long()
    lone_zero = repeat(_sum(x * is_zero, segments), segments) - x * is_zero
    return others * torch.where(other_zeros == 0, 1, lone_zero * (other_zeros == 1))


def _logsumexp_gradient(gradient: Array, x: Array, segments: Segments, _: float) -> Array:
    return repeat(gradient, segments) * softmax(x, segments, False, numpy_dtype(x.dtype))


_GRADIENTS: dict[str, Callable[..., Array]] = {
    "max": _extreme_gradient("max"),
    "min": _extreme_gradient("min"),
    "var": _variance_gradient,
    "std": _deviation_gradient,
    "prod": _product_gradient,
    "logsumexp": _logsumexp_gradient,
}
