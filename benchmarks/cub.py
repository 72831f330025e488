"""CUB's segmented sum and sort, through `cuda.compute`, on CuPy's arrays."""

from importlib import import_module
from typing import Any

import cupy
import numpy as np

from benchmarks.timing import Call


def _compute() -> Any:
    return import_module("cuda.compute")


def segmented_sum(values: Any, offsets: Any, longest: int) -> Call:
    """Given the longest length, CUB can choose a thread or a warp for each sequence."""
    compute, out = _compute(), cupy.empty(len(offsets) - 1, values.dtype)
    arrays = {"d_in": values, "d_out": out, "op": compute.OpKind.PLUS, **_bounds(offsets)}
    arrays["h_init"] = np.zeros(1, values.dtype)
    run = compute.make_segmented_reduce(**arrays)
    return _prepared(run, out, **arrays, num_segments=len(out), max_segment_size=longest)


def segmented_sort(values: Any, offsets: Any) -> Call:
    compute, out = _compute(), cupy.empty(values.shape, values.dtype)
    arrays = {"d_in_keys": values, "d_out_keys": out, "d_in_values": None, "d_out_values": None}
    arrays |= _bounds(offsets)
    run = compute.make_segmented_sort(**arrays, order=compute.SortOrder.ASCENDING)
    return _prepared(run, out, **arrays, num_items=len(values), num_segments=len(offsets) - 1)


def _bounds(offsets: Any) -> dict[str, Any]:
    return {"start_offsets_in": offsets[:-1], "end_offsets_in": offsets[1:]}


def _prepared(run: Any, out: Any, **arguments: Any) -> Call:
    """Its result and its scratch memory are allocated beforehand."""
    scratch = cupy.empty(run(temp_storage=None, **arguments), np.uint8)

    def call() -> Any:
        run(temp_storage=scratch, **arguments)
        return out

    return call
