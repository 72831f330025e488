"""NumPy's own elementwise functions, fed a chunk at a time where an operand is repeated."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.protocol import Repeated
from ragged._core import Segments
from ragged._types import HostArray

# Small enough to stay in cache between being repeated and being used.
_CHUNK_ELEMENTS = 1 << 15


def repeat_part(rows: HostArray, segments: Segments, start: int, stop: int) -> HostArray:
    if not rows.dtype.hasobject:
        return _core.repeat(rows, segments, None, start, stop)
    return rows[segments.offsets[1:].searchsorted(np.arange(start, stop), side="right")]


def elementwise(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[HostArray | None],
    options: dict[str, Any],
) -> Sequence[HostArray]:
    repeated = [x for x in (*operands, *options.values()) if isinstance(x, Repeated)]
    if not repeated:
        return _call(function, operands, outs, options)

    total, rank = repeated[0].segments.total, repeated[0].rows.ndim
    given = [out for out in outs if out is not None]
    operands = [_safe_from(x, given) for x in operands]
    options = {name: _safe_from(x, given) for name, x in options.items()}

    def run(start: int, stop: int, targets: Sequence[HostArray | None]) -> Sequence[HostArray]:
        def part(x: Any) -> Any:
            if isinstance(x, Repeated):
                return repeat_part(x.rows, x.segments, start, stop)
            return x[start:stop] if isinstance(x, np.ndarray) and x.ndim == rank else x

        parts = {name: part(x) for name, x in options.items()}
        return _call(function, [*map(part, operands)], [*map(part, targets)], parts)

    # A run on no items finds the results' dtypes, and any type error before `out` is touched.
    results = [
        np.empty((total, *sample.shape[1:]), sample.dtype) if out is None else out
        for sample, out in zip(run(0, 0, outs), outs, strict=True)
    ]
    rows = max(1, _CHUNK_ELEMENTS // max(1, prod(results[0].shape[1:])))
    for start in range(0, total, rows):
        run(start, min(start + rows, total), results)
    return results


def _call(
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[HostArray | None],
    options: dict[str, Any],
) -> Sequence[HostArray]:
    if isinstance(function, np.ufunc):
        results = function(*operands, out=tuple(outs), **options)
        return results if isinstance(results, tuple) else [results]
    result = function(*operands, **options)
    if outs[0] is not None:
        outs[0][...] = result
    return [result]


def _safe_from(operand: Any, outs: list[HostArray]) -> Any:
    """`operand`, or a copy if writing one chunk of `outs` could spoil it for a later chunk."""
    if isinstance(operand, Repeated):
        is_at_risk = any(_overlap(operand.rows, out) for out in outs)
        return operand._replace(rows=operand.rows.copy()) if is_at_risk else operand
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
