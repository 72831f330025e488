"""Softmax, the reductions and running sums: the launches of compute.cu."""

from math import prod
from typing import Any

import cupy
import numpy as np

from ragged._backend import dtypes
from ragged._backend.cuda import plans
from ragged._backend.cuda.launch import (
    NO_ARRAY,
    check_rows,
    column_stride,
    could_overwrite,
    describe,
    launch,
    readable,
)
from ragged._backend.cuda.limits import THREADS
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array, Dtype

# The type in recipes.cuh that computes each operation.
RECIPES = {
    "sum": "Fold<{}, Add>",
    "weighted sum": "WeightedSum<{}>",
    "prod": "Product<{}>",
    "mean": "Mean<{}>",
    "var": "Variance<{}, false>",
    "std": "Variance<{}, true>",
    "max": "Fold<{}, Max>",
    "min": "Fold<{}, Min>",
    "argmax": "Position<{}, Max>",
    "argmin": "Position<{}, Min>",
    "any": "Truth<{}, Max>",
    "all": "Truth<{}, Min>",
    "logsumexp": "LogSumExp<{}>",
    "softmax": "Softmax<{}, false>",
    "log_softmax": "Softmax<{}, true>",
    "cumsum": "Cumsum<{}>",
}
_NUMBER_TYPES = {"float32": "float", "float64": "double", "int64": "Index", "uint64": "Unsigned"}
_STORED_TYPES = {"float16": "Half", "bfloat16": "BFloat16", "float32": "float", "float64": "double"}
_COMPARISONS = {"max", "min", "argmax", "argmin", "any", "all"}
_STATE_BYTES = 24  # the most that any recipe's state takes


def number_dtype(operation: str, source: Dtype, result: Dtype) -> Dtype:
    """The dtype to compute in. Integer sums wrap around, which only unsigned ones may in C++."""
    model = source if operation in _COMPARISONS else result
    if dtypes.is_float(model):
        return dtypes.accumulator_dtype(model)
    return dtypes.INT64 if operation in _COMPARISONS and source.kind == "i" else dtypes.UINT64


def template_arguments(operation: str, source: Dtype, result: Dtype) -> tuple[str, str]:
    """The recipe, and the type that the values are read as."""
    number = number_dtype(operation, source, result)
    is_direct = dtypes.is_float(source) and dtypes.accumulator_dtype(source) == number
    stored = _STORED_TYPES[source.type.__name__] if is_direct else "Any"
    return RECIPES[operation].format(_NUMBER_TYPES[number.type.__name__]), stored


class _Job:
    """The launches that run one recipe from `x`, with any weights `w`, to `out`."""

    def __init__(
        self, name: str, x: Array, segments: Segments, out: Array, w: Array = None, ddof: float = 0
    ) -> None:
        check_rows(x, segments.total)
        self.recipe, self.stored = template_arguments(name, x.dtype, out.dtype)
        self.segments, self.cols, self.ddof = segments, prod(x.shape[1:]), float(ddof)
        self.is_wide = self.cols != 1
        self.plan = plans.plan(segments, self.is_wide)
        weighting: tuple[Any, int] = NO_ARRAY, 1
        if w is not None and self.cols:
            check_rows(w, segments.total)
            weighting = describe(w), self.cols // prod(w.shape[1:])
        self.arrays = describe(x), describe(out), *weighting

    def reduce(self) -> None:
        self.run_uncut()
        if len(self.plan.too_long):
            self.merge_pieces(plans.cut(self.segments, self.is_wide), None, finish=True)

    def run_uncut(self) -> None:
        """Does all that is to be done for the sequences that fit in one piece."""
        offsets, packs, blocks, _ = self.plan
        if self.is_wide and offsets is not None:
            self.launch("columns", self.segments.count, offsets, None)
        if packs is not None:
            self.launch("packs", len(packs), offsets, packs)
        if blocks is not None:
            self.run_pieces(blocks)

    def run_pieces(self, pieces: Array, states: Array = None, is_partial: bool = False) -> None:
        """With `is_partial`, it only writes the state of each piece. Otherwise it reads them."""
        kernel = "columns" if self.is_wide else "blocks"
        self.launch(kernel, len(pieces), None, pieces, states, is_partial)

    def merge_pieces(self, cut: plans.Cut, workspace: Array | None, finish: bool) -> Array:
        """Works out the states of the cut sequences, and finishes them or returns them."""
        if workspace is None:
            workspace = cupy.empty(_workspace_bytes(cut, self.cols), np.uint8)
        boundary = len(cut.pieces) * self.cols * _STATE_BYTES
        states, spare = workspace[:boundary], workspace[boundary:]
        self.run_pieces(cut.pieces, states, is_partial=True)
        for groups in cut.merges:
            merged = None if finish and groups is cut.merges[-1] else spare
            count = len(groups) - 1
            job = self.struct(count, offsets=groups, pieces=cut.wholes, states=states)
            launch("compute.cu", f"merge<{self.recipe}>", count * self.cols, job, merged)
            states, spare = spare, states
        return states

    def launch(self, kernel: str, count: int, *fields: Any) -> None:
        threads = count * (self.cols if self.is_wide else THREADS)
        name = f"{kernel}<{self.recipe}, {self.stored}>"
        launch("compute.cu", name, threads, self.struct(count, *fields))

    def struct(
        self, count: int, offsets: Array, pieces: Array, states: Array = None, partial: bool = False
    ) -> tuple[Any, ...]:
        """The fields of `Job` in compute.cu."""
        return *self.arrays, offsets, pieces, count, states, partial, self.ddof


def _workspace_bytes(cut: plans.Cut, cols: int) -> int:
    return (len(cut.pieces) + len(cut.merges[0]) - 1) * cols * _STATE_BYTES


def softmax_workspace(values: Array, segments: Segments) -> int:
    cols = prod(values.shape[1:])
    # Uploading the plans now leaves the call itself nothing to allocate.
    if not len(plans.plan(segments, cols != 1).too_long):
        return 0
    return _workspace_bytes(plans.cut(segments, cols != 1), cols)


def softmax(values: Array, segments: Segments, logarithm: bool) -> Array:
    out = cupy.empty(values.shape, dtypes.float_dtype(values.dtype))
    softmax_into(out, values, segments, logarithm, None)
    return out


def softmax_into(
    out: Array, values: Array, segments: Segments, logarithm: bool, workspace: Array | None
) -> None:
    if workspace is not None:
        workspace = _as_bytes(workspace, values, out)
    if column_stride(out) is None:
        out[...] = softmax(values, segments, logarithm)
        return
    values = readable(values, out, in_place=True)
    job = _Job("log_softmax" if logarithm else "softmax", values, segments, out)
    job.run_uncut()
    if len(job.plan.too_long):
        cut = plans.cut(segments, job.is_wide)
        job.run_pieces(cut.pieces, job.merge_pieces(cut, workspace, finish=False))


def _as_bytes(workspace: Array, *others: Array) -> Array:
    if not workspace.flags.c_contiguous or workspace.data.ptr % 8:
        raise RaggedError("the workspace must be contiguous and aligned to 8 bytes")
    if any(could_overwrite(other, workspace) for other in others):
        raise RaggedError("the workspace must not overlap x or out")
    return workspace.reshape(workspace.size).view(np.uint8)


def reduce(name: str, values: Array, segments: Segments, dtype: Dtype, ddof: float = 0) -> Array:
    out = cupy.empty((segments.count, *values.shape[1:]), dtype)
    _Job(name, readable(values), segments, out, ddof=ddof).reduce()
    return out


def weighted_sum(values: Array, weights: Array, segments: Segments, dtype: Dtype) -> Array:
    out = cupy.empty((segments.count, *values.shape[1:]), dtype)
    _Job("weighted sum", readable(values), segments, out, readable(weights)).reduce()
    return out


def cumsum(values: Array, segments: Segments) -> Array:
    values, out = readable(values), cupy.empty(values.shape, dtypes.sum_dtype(values.dtype))
    job = _Job("cumsum", values, segments, out)
    job.run_uncut()
    if len(job.plan.too_long):
        # Each piece carries on from the running sum of the totals of those before it.
        pieces, pieces_per_whole = plans.chained(segments, job.is_wide)
        wide = number_dtype("cumsum", values.dtype, out.dtype)
        totals = cupy.empty((len(pieces), *values.shape[1:]), wide)
        _Job("sum", values, segments, totals).run_pieces(pieces)
        job.run_pieces(pieces, cumsum(totals, pieces_per_whole))
    return out
