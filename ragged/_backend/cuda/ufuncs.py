"""Elementwise functions: CuPy's, with NumPy's dtypes, and our own where CuPy's answers differ."""

from collections.abc import Callable, Sequence
from typing import Any

import cupy
import numpy as np

from ragged._backend.cuda import move
from ragged._backend.cuda.launch import NO_ARRAY, launch, stream_of
from ragged._backend.dtypes import FLOAT64, is_float, is_number
from ragged._core import Repeated, View, readable_view
from ragged._errors import BackendError
from ragged._types import Array, Dtype

# Which of the quotient and the remainder each gives.
_DIVISIONS: dict[Any, list[int]] = {np.floor_divide: [0], np.remainder: [1], np.divmod: [0, 1]}


def elementwise(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[Array | None],
    options: dict[str, Any],
) -> Array:
    given = (*operands, *outs, *options.values())
    arrays = (x.rows if isinstance(x, Repeated) else x for x in given)
    with next(x for x in arrays if isinstance(x, cupy.ndarray)).device:
        operands = [_as_cupy_takes(x) for x in operands]
        if function is np.where:
            operands[0] = cupy.asarray(operands[0])
        if function is np.matmul or not isinstance(function, np.ufunc):
            return _copy_to_out([_in_cupy(function)(*operands, **options)], outs or [None], True)[0]
        results = _call_ufunc(function, operands, outs or [None] * function.nout, dict(options))
        return results[0] if len(results) == 1 else tuple(results)


def _call_ufunc(
    ufunc: np.ufunc, operands: list[Any], outs: Sequence[Array | None], options: dict[str, Any]
) -> list[Array]:
    """CuPy's ufuncs take no `where=`, so a masked result is copied to `out` afterwards."""
    mask = _copy_if_overwritten(_as_cupy_takes(options.pop("where", True)), outs)
    operands = [_copy_if_overwritten(x, outs) for x in operands]
    dtypes = _result_dtypes(ufunc, operands, outs, options)
    shape = np.broadcast_shapes(*(getattr(x, "shape", ()) for x in (*operands, *outs, mask)))
    if ufunc in _DIVISIONS and is_float(dtypes[0]):
        return _copy_to_out(_divide(operands, shape, dtypes[0], _DIVISIONS[ufunc]), outs, mask)
    is_direct = mask is True and ufunc.nout == 1 and outs[0] is not None
    targets = list(outs) if is_direct else [cupy.empty(shape, dtype) for dtype in dtypes]
    target = tuple(targets) if ufunc.nout > 1 else targets[0]
    _in_cupy(ufunc)(*operands, out=target, dtype=options.get("dtype"), casting="unsafe")
    return _copy_to_out(targets, outs, mask)


def _in_cupy(function: Callable[..., Any]) -> Any:
    if not hasattr(cupy, function.__name__):
        raise BackendError(f"CuPy has no {function.__name__}; move the tensor with x.to('numpy')")
    return getattr(cupy, function.__name__)


def _as_cupy_takes(operand: Any) -> Any:
    """An operand as an array on the device, or a scalar."""
    if isinstance(operand, Repeated):
        return move.repeat(stream_of(operand.rows), operand.rows, operand.segments)
    if isinstance(operand, cupy.ndarray):
        return operand
    if not is_number(np.asarray(operand).dtype) and not isinstance(operand, int):
        raise BackendError(f"the GPU takes only numbers, not {operand!r}")
    return operand[()] if isinstance(operand, np.ndarray) else operand


def _copy_if_overwritten(operand: Any, outs: Sequence[Array | None]) -> Any:
    """CuPy copies an operand that overlaps `out` too, but it does not see every overlap."""
    if not isinstance(operand, cupy.ndarray):
        return operand
    view = View(operand)
    is_at_risk = any(view.overlaps(View(out), in_place=True) for out in outs if out is not None)
    return operand.copy() if is_at_risk else operand


def _result_dtypes(
    ufunc: np.ufunc, operands: Sequence[Any], outs: Sequence[Array | None], options: dict[str, Any]
) -> list[Dtype]:
    """Has NumPy run on no items, which also raises what it would for a bad cast or scalar."""

    def stand_in(x: Any) -> Any:
        return np.empty(0, x.dtype) if isinstance(x, cupy.ndarray) else x

    inputs = [stand_in(x) for x in operands]
    if any(out is not None for out in outs):
        ufunc(*inputs, out=tuple(map(stand_in, outs)), **options)
    samples = ufunc(*inputs, **options)
    return [sample.dtype for sample in (samples if ufunc.nout > 1 else [samples])]


def _divide(
    operands: Sequence[Any], shape: tuple[int, ...], dtype: Dtype, wanted: list[int]
) -> list[Array]:
    """The `wanted` ones of the floored quotient (0) and the remainder (1), as NumPy has them."""
    results = {which: cupy.empty(shape, dtype) for which in wanted}
    stream, inputs = stream_of(results[wanted[0]]), []
    for x in operands:
        array = x if isinstance(x, cupy.ndarray) else cupy.asarray(np.asarray(x, dtype))
        array = cupy.broadcast_to(array.astype(dtype, copy=False), shape)
        inputs.append(readable_view(stream, array))
    outputs = [View(results[which]) if which in results else NO_ARRAY for which in (0, 1)]
    size = results[wanted[0]].size
    kernel = f"divide<{'double' if dtype == FLOAT64 else 'float'}>"
    launch(stream, "divide.cu", kernel, size, *inputs, *outputs, size)
    return list(results.values())


def _copy_to_out(results: list[Array], outs: Sequence[Array | None], mask: Any) -> list[Array]:
    for result, out in zip(results, outs, strict=True):
        if out is not None and out is not result:
            where = None if mask is True else cupy.asarray(mask)
            cupy.copyto(out, result, casting="unsafe", where=where)
    return [result if out is None else out for result, out in zip(results, outs, strict=True)]
