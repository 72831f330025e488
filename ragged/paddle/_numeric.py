"""The operations that compute, and those that slide a window."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ragged._arguments import as_integer
from ragged._backend import astype, backend_of, dtype_of, to_host, using
from ragged._backend.dtypes import accumulator_dtype, float_dtype, is_float
from ragged._backend.primitives import with_item_axes
from ragged._convert.casting import cast
from ragged._convert.fills import as_fill, fill_row
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import describe_at
from ragged._lod.alignment import check_batch_sizes, check_levels
from ragged._ops import reduce
from ragged._ops.compare import where
from ragged._ops.expand import expand
from ragged._ops.levels import from_row_ids, positions
from ragged._ops.operands import TensorLike, as_tensor, one_level
from ragged._ops.softmax import softmax
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS, Array
from ragged.paddle._inputs import column, rows_of

_POOLS: dict[str, Callable[..., Any]] = {
    "sum": reduce.sum,
    "average": reduce.mean,
    "sqrt": reduce.sum,
    "max": reduce.max,
    "first": reduce.first,
    "last": reduce.last,
}
_ACTIVATIONS: dict[str | None, Callable[[Any], Any]] = {
    None: lambda x: x,
    "relu": lambda x: where(x <= 0, 0, x),
    "tanh": np.tanh,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
}


def sequence_softmax(
    input: TensorLike, use_cudnn: bool = False, name: str | None = None
) -> RaggedTensor:
    """Softmax within each innermost sequence.

    >>> rg.paddle.sequence_softmax([[-200.0, -200.0], [89.0]]).tolist()
    [[0.5, 0.5], [1.0]]
    """
    return softmax(as_tensor(input, "input"))


def sequence_pool(
    input: TensorLike, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Any:
    """Reduces each innermost sequence by sum, average, sqrt, max, first or last.

    "sqrt" is the sum over the root of the length. An empty sequence gives `pad_value`, which for
    floats is first rounded to float32, as in Paddle.

    >>> rg.paddle.sequence_pool([[1.0, 1.0, 1.0, 1.0], []], "sqrt", pad_value=-1.0)
    array([ 2., -1.])
    """
    x, kind = as_tensor(input, "input"), str(pool_type).lower()
    if kind not in _POOLS:
        raise RaggedError(f"pool_type must be one of {', '.join(_POOLS)}, not {pool_type!r}")
    if is_float(dtype_of(x.values)):
        pad_value = as_fill(pad_value, np.dtype(np.float32), (), "pad_value").item()
    if kind != "sqrt":
        return _POOLS[kind](x, empty=pad_value)
    # A sum of short floats can overflow where this does not.
    dtype = float_dtype(dtype_of(x.values))
    wide = accumulator_dtype(dtype)
    pooled = reduce.sum(x.with_values(astype(x.values, wide)), empty=pad_value)
    rows = rows_of(pooled, "input")
    roots = with_item_axes(np.sqrt(np.maximum(x.lod.lengths(), 1), dtype=wide), rows)
    with using(rows):
        rows = astype(rows / backend_of(rows).from_host(roots, rows), dtype)
    return pooled.with_values(rows) if isinstance(pooled, RaggedTensor) else rows


def sequence_first_step(input: TensorLike) -> Any:
    """The first item of each innermost sequence, or 0 if it is empty.

    >>> rg.paddle.sequence_first_step([[1.0, 2.0], []])
    array([1., 0.])
    """
    return sequence_pool(input, "first")


def sequence_last_step(input: TensorLike) -> Any:
    """The last item of each innermost sequence, or 0 if it is empty.

    >>> rg.paddle.sequence_last_step([[1.0, 2.0], []])
    array([2., 0.])
    """
    return sequence_pool(input, "last")


def sequence_scatter(
    input: Array, index: TensorLike, updates: TensorLike, name: str | None = None
) -> Array:
    """A copy of `input`, with sequence i of `updates` added to row i at the columns in `index`.

    >>> rg.paddle.sequence_scatter([[0, 0], [5, 5]], [[1, 1], [0]], [[1, 2], [3]]).tolist()
    [[0, 3], [8, 5]]
    """
    is_list = isinstance(updates, LISTS)
    index, updates = one_level(index, "index"), one_level(updates, "updates")
    dense, amounts = as_values(input, "input", updates.values), column(updates.values, "updates")
    if dense.ndim != 2:
        raise AlignmentError(f"input must have shape [N, D], not {list(dense.shape)}")
    check_batch_sizes(len(dense), len(index), ("input", "index"))
    check_levels(index.lod, updates.lod, ("index", "updates"))
    if is_list:
        amounts = cast(amounts, dtype_of(dense), lambda i: f"updates item {i}")
        amounts = backend_of(dense).from_host(amounts, dense)
    if dtype_of(amounts) != dtype_of(dense):
        raise TypeError(f"input has dtype {dense.dtype}, but updates has {amounts.dtype}")

    columns, width = to_host(column(index.values, "index", integers=True)), dense.shape[1]
    outside = np.flatnonzero((columns < 0) | (columns >= width))
    if len(outside):
        raise RaggedError(
            f"index {columns[outside[0]]} at {describe_at(index.lod, 1, outside[0])} "
            f"is not one of the {width} columns of input"
        )
    cells = expand(np.arange(len(dense)) * width, index.lod).values + columns.astype(np.int64)
    with backend_of(dense, amounts).using(dense):
        totals = reduce.sum(from_row_ids(amounts, cells, prod(dense.shape)))
        return dense + astype(totals, dtype_of(dense)).reshape(dense.shape)


def sequence_enumerate(
    input: TensorLike, win_size: int, pad_value: int = 0, name: str | None = None
) -> RaggedTensor:
    """For each id, the `win_size` ids from there on, with `pad_value` past its sequence's end.

    >>> rg.paddle.sequence_enumerate([[1, 2, 3], [4]], 2).tolist()
    [[[1, 2], [2, 3], [3, 0]], [[4, 0]]]
    """
    x = as_tensor(input, "input")
    ids = x.with_values(column(x.values, "input", integers=True))
    size = as_integer(win_size, "win_size", minimum=1)
    with using(x.values):
        return x.with_values(_windows(ids, 0, size, pad_value))


def sequence_conv(
    input: TensorLike,
    filter: Array,
    *,
    num_filters: int | None = None,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias: Array | None = None,
    bias_attr: bool | None = None,
    act: str | None = None,
    name: str | None = None,
) -> RaggedTensor:
    """Convolves along each innermost sequence, with zeros beyond its ends.

    Row t is rows `t + padding_start` onwards, `filter_size` of them laid end to end, times
    `filter`. Then come `bias` and `act`, which is "relu", "tanh" or "sigmoid". It creates no
    parameters, so `bias_attr` may only be None or False.

    >>> x = rg.tensor([[[1.0], [2.0], [4.0]], [[8.0]]], depth=1)
    >>> rg.paddle.sequence_conv(x, np.ones((3, 1))).tolist()
    [[[3.0], [7.0], [6.0]], [[8.0]]]
    """
    x = as_tensor(input, "input")
    weights = as_values(filter, "filter", x.values)
    size = as_integer(filter_size, "filter_size", minimum=1)
    if filter_stride != 1:
        raise RaggedError(f"filter_stride must be 1, not {filter_stride!r}")
    if bias_attr is not None and bias_attr is not False:
        raise TypeError("this creates no parameters: pass the bias itself as bias=")
    if act not in _ACTIVATIONS:
        raise RaggedError(f"act must be relu, tanh, sigmoid or None, not {act!r}")
    if x.values.ndim != 2:
        raise AlignmentError(f"input must have shape [R, D], not {list(x.values.shape)}")
    shape = (size * x.values.shape[1], weights.shape[-1] if num_filters is None else num_filters)
    if weights.shape != shape:
        raise AlignmentError(
            f"filter must have shape [filter_size * D, num_filters] = {list(shape)}, "
            f"not {list(weights.shape)}"
        )
    start = -(size // 2) if padding_start is None else as_integer(padding_start, "padding_start")
    with using(x.values):
        contexts = _windows(x, start, size, 0).reshape(len(x.values), shape[0])
    result = x.with_values(contexts) @ weights
    activated: RaggedTensor = _ACTIVATIONS[act](result if bias is None else result + bias)
    return activated


def _windows(x: RaggedTensor, start: int, size: int, fill: Any) -> Array:
    """For each item, the `size` items from `start` places on; `fill` outside its sequence."""
    values, backend = x.values, backend_of(x.values)
    count, item_shape = len(values), values.shape[1:]
    filler = fill_row(backend, fill, backend.dtype_of(values), values, "pad_value")
    shifts = backend.arange(size, values) + max(-count - size, min(start, count))
    places = positions(x).values[:, None] + shifts
    lengths = expand(backend.from_host(x.lod.lengths(), values), x, -1).values[:, None]
    is_inside = (places >= 0) & (places < lengths)
    rows = (backend.arange(count, values)[:, None] + shifts + 1) * is_inside  # row 0 is the fill
    taken = backend.take(backend.concatenate([filler, values]), rows.reshape(count * size))
    return taken.reshape(count, size, *item_shape)
