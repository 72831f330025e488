"""The primitives that reduce each sequence to a row."""

from math import prod

from ragged._backend.dtypes import INT64, REDUCTION_DTYPES, is_float, product_dtype, sum_dtype
from ragged._backend.primitives import Backend, Backward, Spec, primitive, rows_like, with_item_axes
from ragged._core import PANEL_COLUMNS, Segments
from ragged._types import Array, Dtype

# The kernel that gives both gradients of a weighted sum needs each weight to multiply this many
# elements, or it cannot fill a SIMD vector.
_FEWEST_TO_FUSE = 8


def _gradient(
    backend: Backend,
    backward: Backward,
    name: str,
    x: Array,
    segments: Segments,
    _: Dtype,
    ddof: float = 0,
) -> list[Array]:
    """The gradient of `reduce`. For "sum" and "mean", `x` was not kept and is only a `Spec`."""
    upstream = backward.upstream
    if name == "sum":
        return [backend.repeat(upstream, segments)]
    upstream = backend.at_least_float32(upstream)
    if name == "mean":
        shares = upstream / backend.lengths(segments, upstream).clip(min=1)
        return [backend.repeat(backend.astype(shares, x.dtype), segments)]
    x = backend.at_least_float32(x)
    if name in ("max", "min"):
        return [_of_extreme(backend, upstream, x, segments, name)]
    if name in ("var", "std"):
        return [_of_variance(backend, name, upstream, x, segments, ddof)]
    if name == "prod":
        return [_of_product(backend, upstream, x, segments)]
    return [backend.repeat(upstream, segments) * backend.softmax(x, segments, False)]  # logsumexp


def _accepts(
    backend: Backend, name: str, x: Array, segments: Segments, dtype: Dtype, _: float = 0
) -> bool:
    if name not in REDUCTION_DTYPES or len(x) != segments.total:
        return False
    usual = REDUCTION_DTYPES[name](backend.dtype_of(x))
    return dtype == usual or (is_float(dtype) and (is_float(usual) or name == "sum"))


@primitive(
    result=lambda backend, _, x, segments, dtype, *__: rows_like(backend, x, segments.count, dtype),
    gradient=_gradient,
    reads=lambda name, *_: "indices" if name in ("sum", "mean") else "arguments",
    accepts=_accepts,
)
def reduce(
    backend: Backend, name: str, values: Array, segments: Segments, dtype: Dtype, ddof: float = 0, /
) -> Array:
    """A row of `dtype` for each sequence, by the public reduction of that name.

    An empty sequence gives the identity, or anything if there is none.
    """
    if name == "any":
        return backend.fold("sum", backend.astype(values != 0, INT64), segments) > 0
    if name == "all":
        return backend.fold("sum", backend.astype(values == 0, INT64), segments) == 0
    if name in ("argmax", "argmin"):
        x = backend.ordered(backend.at_least_float32(values))
        extremes = backend.repeat(backend.fold(name.removeprefix("arg"), x, segments), segments)
        positions = with_item_axes(backend.item_positions(segments, x), x)
        candidates = backend.xp.where((x == extremes) | (x != x), positions, segments.total)
        return backend.fold("min", candidates, segments)
    if name in ("max", "min") and not is_float(dtype):
        return backend.unordered(backend.fold(name, backend.ordered(values), segments), dtype)
    x = backend.in_accumulator(values, dtype)
    return backend.astype(_reduce_numbers(backend, name, x, segments, ddof), dtype)


def _reduce_numbers(
    backend: Backend, name: str, x: Array, segments: Segments, ddof: float
) -> Array:
    """The reductions whose result is of the same kind as `x`."""
    xp = backend.xp
    if name in ("sum", "prod", "max", "min"):
        return backend.fold(name, x, segments)
    if name == "logsumexp":
        peaks = backend.fold("max", x, segments)
        sums = backend.fold("sum", xp.exp(x - backend.repeat(peaks, segments)), segments)
        return xp.where(xp.isfinite(peaks), peaks + xp.log(sums), peaks)
    counts = backend.astype(backend.lengths(segments, x), backend.dtype_of(x))
    means = backend.fold("sum", x, segments) / counts
    if name == "mean":
        return means
    squares = backend.fold("sum", (x - backend.repeat(means, segments)) ** 2, segments)
    variances = squares / (counts - ddof).clip(min=0)
    return xp.sqrt(variances) if name == "std" else variances


def _of_extreme(
    backend: Backend, upstream: Array, x: Array, segments: Segments, name: str
) -> Array:
    """Ties share the gradient equally, as in torch.amax."""
    ties = (x == _at_each_item(backend, name, x, segments)) | (x != x)
    counts = backend.reduce("sum", ties, segments, INT64)
    return backend.repeat(upstream / counts.clip(min=1), segments) * ties


def _of_variance(
    backend: Backend, name: str, upstream: Array, x: Array, segments: Segments, ddof: float
) -> Array:
    """The gradient of "var" or "std"."""
    where, dtype, counts = backend.xp.where, backend.dtype_of(x), backend.lengths(segments, x)
    if name == "std":
        deviations = backend.reduce("std", x, segments, dtype, ddof)
        is_flat = (deviations == 0) | (counts == 0)  # where torch.std gives 0 too
        upstream = where(is_flat, 0, upstream / (2 * where(is_flat, 1, deviations)))
    scales = 2 * upstream / where(counts > 0, backend.astype(counts, dtype) - ddof, 1)
    return backend.repeat(scales, segments) * (x - _at_each_item(backend, "mean", x, segments))


def _of_product(backend: Backend, upstream: Array, x: Array, segments: Segments) -> Array:
    """An item's gradient is the product of the others, which dividing by a zero could not give."""
    is_zero, where = backend.astype(x == 0, INT64), backend.xp.where
    nonzero = where(x == 0, 1, x)
    products = backend.reduce("prod", nonzero, segments, backend.dtype_of(x))
    others = backend.repeat(upstream * products, segments) / nonzero
    # With one zero among the others, the gradient is 0 but its own derivative is not.
    other_zeros = _at_each_item(backend, "sum", is_zero, segments) - is_zero
    lone_zero = _at_each_item(backend, "sum", x * is_zero, segments) - x * is_zero
    return others * where(other_zeros == 0, 1, lone_zero * (other_zeros == 1))


def _at_each_item(backend: Backend, name: str, x: Array, segments: Segments) -> Array:
    """For each item, the reduction of its sequence."""
    return backend.repeat(backend.reduce(name, x, segments, backend.dtype_of(x)), segments)


def _weighted_gradient(
    backend: Backend, backward: Backward, x: Array, w: Array, segments: Segments, dtype: Dtype
) -> tuple[Array, Array]:
    cols, weight_cols = prod(x.shape[1:]), prod(w.shape[1:])
    if all(backward.wanted) and 0 < _FEWEST_TO_FUSE * weight_cols <= cols <= PANEL_COLUMNS:
        return weighted_sum_gradients(backend, backward.upstream, x, w, segments)
    return _of_weighted_sum(backend, backward.upstream, x, w, segments, backward.wanted)


def _weights_fit(backend: Backend, x: Array, w: Array, segments: Segments, dtype: Dtype) -> bool:
    if len(x) != segments.total or x.shape[: w.ndim] != w.shape:
        return False
    product = product_dtype(backend.dtype_of(x), backend.dtype_of(w))
    return is_float(dtype) or dtype == sum_dtype(product)


@primitive(
    result=lambda backend, x, w, segments, dtype: rows_like(backend, x, segments.count, dtype),
    gradient=_weighted_gradient,
    reads=lambda *_: "arguments",
    accepts=_weights_fit,
)
def weighted_sum(
    backend: Backend, values: Array, weights: Array, segments: Segments, dtype: Dtype, /
) -> Array:
    """Each sequence's sum of values times weights, whose item shape starts that of the values."""
    x, w = (backend.in_accumulator(array, dtype) for array in (values, weights))
    return backend.astype(backend.fold("sum", x * with_item_axes(w, x), segments), dtype)


def _can_fuse(backend: Backend, upstream: Array, x: Array, w: Array, segments: Segments) -> bool:
    dtype, item_shape = backend.dtype_of(upstream), x.shape[1:]
    shapes_fit = upstream.shape == (segments.count, *item_shape)
    is_fusable = is_float(dtype) and 0 < prod(item_shape) <= PANEL_COLUMNS
    return shapes_fit and is_fusable and _weights_fit(backend, x, w, segments, dtype)


@primitive(
    result=lambda backend, up, x, w, _: [Spec(a.shape, backend.dtype_of(up)) for a in (x, w)],
    accepts=_can_fuse,
)
def weighted_sum_gradients(
    backend: Backend, upstream: Array, values: Array, weights: Array, segments: Segments, /
) -> tuple[Array, Array]:
    """The gradients of the values and the weights, as one primitive so that a kernel can fuse them.

    An item has at most `PANEL_COLUMNS` elements.
    """
    return _of_weighted_sum(backend, upstream, values, weights, segments, [True, True])


def _of_weighted_sum(
    backend: Backend, upstream: Array, x: Array, w: Array, segments: Segments, wanted: list[bool]
) -> tuple[Array, Array]:
    """The gradients of the values `x` and of the weights `w`, or None where not wanted."""
    spread, for_weights = backend.repeat(backend.at_least_float32(upstream), segments), None
    if wanted[1] and x.ndim == w.ndim:
        for_weights = spread * x
    elif wanted[1]:  # as dot products, which need no array of all the products
        span, x = prod(x.shape[w.ndim :]), backend.astype(x, backend.dtype_of(spread))
        dots = spread.reshape(*w.shape, 1, span) @ x.reshape(*w.shape, span, 1)
        for_weights = dots.reshape(w.shape)
    return backend.scaled(spread, with_item_axes(w, x)) if wanted[0] else None, for_weights
