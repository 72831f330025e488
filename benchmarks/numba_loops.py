"""What one would write by hand in Numba, for comparison."""

from typing import Any

import numba
import numpy as np


def _softmax(values: Any, offsets: Any) -> Any:
    out = np.empty_like(values)
    for s in numba.prange(len(offsets) - 1):
        start, stop = offsets[s], offsets[s + 1]
        peak = values[start]
        for i in range(start, stop):
            peak = max(peak, values[i])
        total = 0.0
        for i in range(start, stop):
            out[i] = np.exp(values[i] - peak)
            total += out[i]
        scale = np.float32(1 / total)
        for i in range(start, stop):
            out[i] *= scale
    return out


def _expand(rows: Any, offsets: Any) -> Any:
    out = np.empty(offsets[-1], rows.dtype)
    for s in numba.prange(len(rows)):
        out[offsets[s] : offsets[s + 1]] = rows[s]
    return out


def _total(values: Any, offsets: Any) -> Any:
    out = np.empty(len(offsets) - 1, values.dtype)
    for s in numba.prange(len(out)):
        total = 0.0
        for i in range(offsets[s], offsets[s + 1]):
            total += values[i]
        out[s] = total
    return out


softmax, expand, total = map(numba.njit(parallel=True, fastmath=True), (_softmax, _expand, _total))
