"""Operations that carry items along each innermost sequence: shifts, and running results."""

from typing import Any

from ragged._arguments import as_finite, as_integer
from ragged._backend import Backend, backend_of
from ragged._backend.dtypes import REDUCTION_DTYPES, float_dtype
from ragged._convert.fills import fill_row
from ragged._lod import innermost
from ragged._lod.segments import Segments
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array


@compiles
def shift(x: TensorLike, n: int = 1, fill: Any = None) -> RaggedTensor:
    """Moves item i of each innermost sequence to i + n, and drops those that pass an end.

    The places that are left get `fill`, which defaults to the dtype's zero.

    >>> rg.shift([[1, 2, 3], [], [4]]).tolist()
    [[0, 1, 2], [], [0]]
    >>> rg.shift([["a", "b"], ["c"]], -1, "</s>").tolist()
    [['b', '</s>'], ['</s>']]
    """
    values, lod = parts_of(as_tensor(x, "x", (fill,)))
    arguments = values, innermost(lod), as_integer(n, "n"), fill
    return trusted_tensor(backend_of(values).in_one_step(_shifted, *arguments), lod)


def _shifted(backend: Backend, values: Array, segments: Segments, n: int, fill: Any) -> Array:
    row = fill_row(backend, fill, backend.dtype_of(values), values, "fill")
    return backend.shifted(values, segments, n, row)


@compiles
def cumsum(
    x: TensorLike, *, reverse: bool = False, exclusive: bool = False, decay: float | None = None
) -> RaggedTensor:
    """Running sums within each innermost sequence, with the dtype of `sum`.

    `reverse` starts from the end. With `decay`, `y[i] = x[i] + decay * y[i - 1]`, and integers give
    float64. `exclusive` moves the sums along by one, so that each leaves out its own item and the
    first is 0.

    >>> rg.cumsum([[1, 2, 3], [], [4, 5]]).tolist()
    [[1, 3, 6], [], [4, 9]]
    >>> rg.cumsum([[1, 2, 3]], exclusive=True).tolist()
    [[0, 1, 3]]
    >>> rg.cumsum([[0, 0, 8]], reverse=True, decay=0.5).tolist()  # discounted returns
    [[2.0, 4.0, 8.0]]
    """
    decay = None if decay is None else as_finite(decay, "decay")
    return _scan("sum", x, reverse, exclusive, decay)


@compiles
def cummax(x: TensorLike, *, reverse: bool = False) -> RaggedTensor:
    """The largest item so far in each innermost sequence. From a NaN on, it is NaN.

    >>> rg.cummax([[1, 3, 2], [], [-5, -6]]).tolist()
    [[1, 3, 3], [], [-5, -5]]
    """
    return _scan("max", x, reverse)


@compiles
def cummin(x: TensorLike, *, reverse: bool = False) -> RaggedTensor:
    """The smallest item so far in each innermost sequence. From a NaN on, it is NaN.

    >>> rg.cummin([[1, 3, 2], [4]], reverse=True).tolist()
    [[1, 2, 2], [4]]
    """
    return _scan("min", x, reverse)


def _scan(
    name: str, x: TensorLike, reverse: bool, exclusive: bool = False, decay: float | None = None
) -> RaggedTensor:
    values, lod = parts_of(as_tensor(x))
    backend = backend_of(values)
    values = backend.autocast_for(f"cum{name}", values)
    dtype = (REDUCTION_DTYPES[name] if decay is None else float_dtype)(backend.dtype_of(values))
    options = bool(reverse), bool(exclusive), 1.0 if decay is None else decay
    return trusted_tensor(backend.scan(name, values, innermost(lod), dtype, *options), lod)
