"""The primitives that normalise each sequence."""

from ragged._backend.dtypes import float_dtype, is_float
from ragged._backend.primitives import Backend, Backward, Spec, primitive
from ragged._core import Segments
from ragged._types import Array


def _result(backend: Backend, values: Array, *_: object) -> list[Spec]:
    return [Spec(values.shape, float_dtype(backend.dtype_of(values)))]


def _gradient(
    backend: Backend, backward: Backward, values: Spec, segments: Segments, logarithm: bool
) -> list[Array]:
    upstream, result, _ = backward
    if not logarithm:
        return [softmax_gradient(backend, upstream, result, segments)]
    sums = backend.repeat(backend.reduce("sum", upstream, segments, values.dtype), segments)
    return [upstream - backend.scaled(sums, backend.xp.exp(result))]


@primitive(_result, _gradient, reads=lambda *_: "result")
def softmax(backend: Backend, values: Array, segments: Segments, logarithm: bool, /) -> Array:
    """The softmax of each sequence, or its logarithm, for each position of the item shape."""
    dtype = float_dtype(backend.dtype_of(values))
    x = backend.in_accumulator(values, dtype)
    shifted = x - backend.repeat(backend.fold("max", x, segments), segments)
    exps = backend.xp.exp(shifted)
    sums = backend.repeat(backend.fold("sum", exps, segments), segments)
    return backend.astype(shifted - backend.xp.log(sums) if logarithm else exps / sums, dtype)


@primitive(overwrites=True)
def softmax_into(
    backend: Backend, out: Array, x: Array, segments: Segments, logarithm: bool, workspace: Array, /
) -> None:
    """`out` has the result's shape and dtype, and may overlap `x`."""
    out[...] = backend.softmax(x, segments, logarithm)


@primitive()
def softmax_workspace(backend: Backend, values: Array, segments: Segments, /) -> int:
    """The bytes of `workspace` that `softmax_into` needs, if it is to allocate none."""
    return 0


def _are_alike(backend: Backend, upstream: Array, softmax: Array, segments: Segments) -> bool:
    shapes_fit = upstream.shape == softmax.shape and len(softmax) == segments.total
    return shapes_fit and all(is_float(backend.dtype_of(x)) for x in (upstream, softmax))


@primitive(_result, accepts=_are_alike)
def softmax_gradient(
    backend: Backend, upstream: Array, softmax: Array, segments: Segments, /
) -> Array:
    """The gradient of a softmax. It is a primitive so that a kernel can do it in one pass."""
    means = backend.weighted_sum(upstream, softmax, segments, backend.dtype_of(upstream))
    centered = backend.repeat(-means, segments)
    centered += upstream
    return backend.scaled(centered, softmax)
