"""NumPy's own elementwise functions, shared among threads and fed repeated operands in chunks."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.cpu.threads import share_rows
from ragged._backend.dtypes import is_number
from ragged._core import Repeated
from ragged._types import Array, HostArray

# Small enough to stay in cache between being written and being used.
_CHUNK_ELEMENTS = 1 << 16
# Waking a Python thread takes as long as adding a few hundred thousand numbers.
_ELEMENTS_PER_THREAD = 1 << 19


def _whole_or_in_parts(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: tuple[HostArray | None, ...],
    options: dict[str, Any],
) -> Array:
    """In one call if the operands are small, and otherwise a part of the rows at a time."""
    call: Callable[..., Any] = _where if function is np.where else function
    if function is np.matmul:  # which has threads of its own
        return call(*operands, out=outs or None, **options)
    whole = None if "where" in options else _core.written_out(operands, _CHUNK_ELEMENTS)
    if whole is None:
        return _in_parts(call, operands, outs, options)
    return call(*whole, out=outs, **options) if outs else call(*whole, **options)


# Most calls are of a ufunc with no options on a small batch, and those never enter Python.
elementwise = partial(_core.call_if_small, _CHUNK_ELEMENTS, _whole_or_in_parts)


def _in_parts(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[HostArray | None],
    options: dict[str, Any],
) -> Array:
    outs = outs or [None] * getattr(function, "nout", 1)
    inputs = [*operands, options.get("where")]
    repeated = [x for x in inputs if isinstance(x, Repeated)]
    arrays = [x for x in (*inputs, *outs) if isinstance(x, np.ndarray)]
    # Whatever has a row for each item has the most axes.
    rank = max(array.ndim for array in arrays)
    total = next(len(array) for array in arrays if array.ndim == rank)
    given = [out for out in outs if out is not None]
    operands = [_copy_if_overwritten(x, given) for x in operands]
    mask = _copy_if_overwritten(options.get("where"), given)

    def run(start: int, stop: int, targets: Sequence[HostArray | None]) -> Sequence[HostArray]:
        def part(x: Any) -> Any:
            if isinstance(x, Repeated):
                return _core.repeat(x.rows, x.segments, None, start, stop)
            return x[start:stop] if isinstance(x, np.ndarray) and x.ndim == rank else x

        parts = options if mask is None else options | {"where": part(mask)}
        return _call(function, [*map(part, operands)], [*map(part, targets)], parts)

    # A run on no items finds the results' dtypes, and any type error before `out` is touched.
    results = [
        np.empty((total, *sample.shape[1:]), sample.dtype) if out is None else out
        for sample, out in zip(run(0, 0, outs), outs, strict=True)
    ]
    has_temporaries = repeated or not isinstance(function, np.ufunc)
    chunk = _CHUNK_ELEMENTS // max(1, prod(results[0].shape[1:])) if has_temporaries else total

    def run_in_chunks(begin: int, end: int) -> None:
        aligned = min(begin + _rows_before_a_line(results[0][begin:]), end)
        for start, stop in pairwise(sorted({begin, *range(aligned, end, max(1, chunk)), end})):
            run(start, stop, results)

    needs_gil = any(array.dtype.hasobject for array in (*arrays, *results))
    share_rows(run_in_chunks, total, 1 if needs_gil else results[0].size // _ELEMENTS_PER_THREAD)
    return results[0] if len(results) == 1 else tuple(results)


def _rows_before_a_line(array: HostArray) -> int:
    """How many rows come before the first 64-byte boundary.

    NumPy aligns arrays to 16 bytes only, and its loops are a quarter faster if they start on 64.
    """
    return int(-array.ctypes.data % 64 // max(array.strides[0], 1))


def _call(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[HostArray | None],
    options: dict[str, Any],
) -> Sequence[HostArray]:
    """One call on whole operands, with a list of results whatever the function returns."""
    if isinstance(function, np.ufunc):
        results = function(*operands, out=tuple(outs), **options)
        return results if isinstance(results, tuple) else [results]
    result = function(*operands, **options)
    if outs[0] is not None:
        outs[0][...] = result
    return [result]


def _where(cond: Any, a: Any, b: Any) -> Any:
    """np.where branches on every element. Arithmetic on the bits is several times faster."""
    if getattr(cond, "size", 1) < 1024 or not all(hasattr(x, "dtype") for x in (a, b)):
        return np.where(cond, a, b)
    if a.dtype != b.dtype or not is_number(a.dtype) or a.itemsize > 8 or not a.dtype.isnative:
        return np.where(cond, a, b)
    yes, no = (np.asarray(x).view(f"u{a.itemsize}") for x in (a, b))
    bits = (yes ^ no) * cond.astype(bool, copy=False)
    bits ^= no
    return bits.view(a.dtype)


def _copy_if_overwritten(operand: Any, outs: list[HostArray]) -> Any:
    """`operand`, or a copy if writing one chunk of `outs` could spoil it for another chunk."""
    if isinstance(operand, Repeated):
        is_at_risk = any(_overlap(operand.rows, out) for out in outs)
        return Repeated(operand.rows.copy(), operand.segments) if is_at_risk else operand
    if not isinstance(operand, np.ndarray):
        return operand
    others = (out for out in outs if _layout(out) != _layout(operand))
    return operand.copy() if any(_overlap(operand, out) for out in others) else operand


def _layout(array: HostArray) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.itemsize


def _overlap(a: HostArray, b: HostArray) -> bool:
    try:
        return np.shares_memory(a, b, max_work=1000)  # type: ignore[arg-type,unused-ignore]
    except np.exceptions.TooHardError:
        return True
