"""Softmax, the reductions and scans: the launches of compute.cu."""

from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from ragged._backend import dtypes
from ragged._backend.cuda import plans, tables
from ragged._backend.cuda.launch import NO_ARRAY, launch
from ragged._backend.cuda.limits import THREADS
from ragged._backend.primitives.scanning import decay_over
from ragged._backend.streams import Stream
from ragged._core import Segments, View, readable_view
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
    "cumsum": "Running<{}, Add>",
    "decaying sum": "Running<{}, Decay>",
    "cummax": "Running<{}, Max>",
    "cummin": "Running<{}, Min>",
}
_NUMBER_TYPES = {"float32": "float", "float64": "double", "int64": "Index", "uint64": "Unsigned"}
_STORED_TYPES = {"float16": "Half", "bfloat16": "BFloat16", "float32": "float", "float64": "double"}
_COMPARISONS = {"max", "min", "argmax", "argmin", "any", "all", "cummax", "cummin"}
_STATE_BYTES = 24  # the most that any recipe's state takes


def number_dtype(operation: str, source: Dtype, result: Dtype) -> Dtype:
    """The dtype to compute in. Integer sums wrap around, which only unsigned ones may in C++."""
    if operation == "decaying sum":  # in float32, a decay of 0.9999 is out in its fourth digit
        return dtypes.FLOAT64
    model = source if operation in _COMPARISONS else result
    if dtypes.is_float(model):
        return dtypes.accumulator_dtype(model)
    return dtypes.INT64 if operation in _COMPARISONS and source.kind == "i" else dtypes.UINT64


@cache
def template_arguments(operation: str, source: Any, result: Any) -> tuple[str, str]:
    """The recipe, and the type that the values are read as. The dtypes may be torch's."""
    source, result = dtypes.as_dtype(source), dtypes.as_dtype(result)
    number = number_dtype(operation, source, result)
    is_direct = dtypes.is_float(source) and dtypes.accumulator_dtype(source) == number
    stored = _STORED_TYPES[source.type.__name__] if is_direct else "Any"
    return RECIPES[operation].format(_NUMBER_TYPES[number.type.__name__]), stored


class _Job(NamedTuple):
    """A recipe and its arrays, to run on a table of pieces."""

    stream: Stream
    recipe: str
    stored: str
    cols: int
    fields: tuple[Any, ...]  # those of `Job` in compute.cu that no launch changes

    def run_pieces(self, pieces: plans.Table, states: Any, is_partial: bool = False) -> None:
        """With `is_partial`, it only writes the state of each piece. Otherwise it reads them."""
        kernel, lanes = ("blocks", THREADS) if self.cols == 1 else ("columns", self.cols)
        job = self.fields, None, pieces.address, pieces.rows, states, is_partial
        name = f"{kernel}<{self.recipe}, {self.stored}>"
        launch(self.stream, "compute.cu", name, pieces.rows * lanes, job)

    def merge_pieces(self, cut: plans.Cut, workspace: Array, finish: bool) -> int:
        """Works out the states of the cut sequences, and finishes them or says where they are."""
        states = View(workspace).address
        spare = states + cut.pieces.rows * self.cols * _STATE_BYTES
        self.run_pieces(cut.pieces, states, is_partial=True)
        for groups in cut.merges:
            merged = None if finish and groups is cut.merges[-1] else spare
            count = groups.rows - 1
            job = self.fields, groups.address, cut.wholes.address, count, states, False
            name = f"merge<{self.recipe}>"
            launch(self.stream, "compute.cu", name, count * self.cols, job, merged)
            states, spare = spare, states
        return states


def _run_uncut(
    stream: Stream,
    operation: str,
    x: View,
    segments: Segments,
    out: View,
    parameter: float = 0,
    is_reversed: bool = False,
    weights: View | None = None,
) -> _Job | None:
    """Runs the sequences that fit in one piece, and returns a job for any others."""
    if not (cols := x.cols):
        return None
    recipe, stored = template_arguments(operation, x.array.dtype, out.array.dtype)
    weighting = (NO_ARRAY, 1) if weights is None else (weights, cols // weights.cols)
    fields = x, out, weighting, float(parameter), is_reversed
    offsets, packs, blocks, too_long = plans.plan(stream, segments, cols != 1)
    if packs.rows:
        job = fields, offsets.address, packs.address, packs.rows, None, False
        launch(stream, "compute.cu", f"packs<{recipe}, {stored}>", packs.rows * THREADS, job)
    elif offsets.rows:
        job = fields, offsets.address, 0, segments.count, None, False
        launch(stream, "compute.cu", f"columns<{recipe}, {stored}>", segments.count * cols, job)
    if blocks.rows:
        _Job(stream, recipe, stored, cols, fields).run_pieces(blocks, None)
    return _Job(stream, recipe, stored, cols, fields) if len(too_long) else None


def softmax_workspace(stream: Stream, values: Array, segments: Segments) -> int:
    cols = prod(values.shape[1:])
    # Uploading the plans now leaves the call itself nothing to allocate.
    if not len(plans.plan(stream, segments, cols != 1).too_long):
        return 0
    cut = plans.cut(stream, segments, cols != 1)
    return (cut.pieces.rows + cut.merges[0].rows - 1) * cols * _STATE_BYTES


def _new_workspace(stream: Stream, values: Array, segments: Segments) -> Array:
    return stream.empty((softmax_workspace(stream, values, segments),), np.uint8)


def softmax(stream: Stream, values: Array, segments: Segments, logarithm: bool) -> Array:
    out = stream.empty(values.shape, dtypes.float_dtype(dtypes.as_dtype(values.dtype)))
    softmax_into(stream, out, values, segments, logarithm, None)
    return out


def softmax_into(
    stream: Stream, out: Array, x: Array, segments: Segments, logarithm: bool, workspace: Array
) -> None:
    if workspace is not None:
        _check_workspace(workspace, x, out)
    if not (target := View(out)).is_regular:
        out[...] = softmax(stream, x, segments, logarithm)
        return
    source = readable_view(stream, x, segments.total, target, in_place=True)
    operation = "log_softmax" if logarithm else "softmax"
    if job := _run_uncut(stream, operation, source, segments, target):
        cut = plans.cut(stream, segments, job.cols != 1)
        workspace = _new_workspace(stream, x, segments) if workspace is None else workspace
        job.run_pieces(cut.pieces, job.merge_pieces(cut, workspace, finish=False))


def _check_workspace(workspace: Array, *others: Array) -> None:
    view = View(workspace)
    if not view.is_contiguous or view.address % 8:
        raise RaggedError("the workspace must be contiguous and aligned to 8 bytes")
    if any(view.overlaps(View(other)) for other in others):
        raise RaggedError("the workspace must not overlap x or out")


def reduce(
    stream: Stream,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    ddof: float = 0,
    weights: View | None = None,
) -> Array:
    out = stream.empty((segments.count, *values.shape[1:]), dtype)
    source = readable_view(stream, values, segments.total)
    if job := _run_uncut(stream, name, source, segments, View(out), ddof, weights=weights):
        cut = plans.cut(stream, segments, job.cols != 1)
        job.merge_pieces(cut, _new_workspace(stream, values, segments), finish=True)
    return out


def weighted_sum(stream: Stream, x: Array, w: Array, segments: Segments, dtype: Dtype) -> Array:
    weights = readable_view(stream, w, segments.total)
    return reduce(stream, "weighted sum", x, segments, dtype, weights=weights)


def can_scan(
    name: str, x: Array, _: Segments, dtype: Dtype, reverse: bool, exclusive: bool, decay: float
) -> bool:
    """The definition of an exclusive sum comes back to the kernel for the plain one within it."""
    source = dtypes.as_dtype(x.dtype)
    return not exclusive and (source == dtype or not dtypes.is_float(source))


def scan(
    stream: Stream,
    name: str,
    values: Array,
    segments: Segments,
    dtype: Dtype,
    reverse: bool,
    exclusive: bool,
    decay: float,
) -> Array:
    operation = f"cum{name}" if decay == 1 else "decaying sum"
    out, source = stream.empty(values.shape, dtype), readable_view(stream, values, segments.total)
    if job := _run_uncut(stream, operation, source, segments, View(out), decay, reverse):
        # Each piece carries on from a scan of the last results of the pieces by themselves.
        pieces, counts = plans.chained(stream, segments, job.cols != 1, reverse)
        wide = number_dtype(operation, dtypes.as_dtype(values.dtype), dtype)
        lasts = stream.empty((pieces.rows, job.cols), wide)
        job.run_pieces(pieces, lasts, is_partial=True)
        per_piece = decay_over(tables.piece_size(job.cols != 1), decay)
        job.run_pieces(pieces, scan(stream, name, lasts, counts, wide, reverse, False, per_piece))
    return out
