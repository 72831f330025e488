"""The reductions, each against every peer's best idiom."""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np
import torch

import ragged as rg
from benchmarks import numba_loops
from benchmarks.harness import Contest
from benchmarks.timing import Call
from benchmarks.workloads import Workload

_UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
    "any": np.logical_or,
    "all": np.logical_and,
}
_IN_POLARS = "sum", "mean", "max", "min", "argmax", "argmin", "first", "last"


def _sums_with_empties(w: Workload, has_items: Any) -> Any:
    sums = np.zeros(w.count, w.dtype)
    sums[has_items] = np.add.reduceat(w.values, w.filled[0])
    return sums


def _means(w: Workload, values: Any) -> Any:
    sums = np.add.reduceat(values, w.starts)
    return np.divide(sums.T, w.lengths, out=sums.T, casting="same_kind").T


def _variances(w: Workload) -> Any:
    return _means(w, np.square(w.values - w.repeat(_means(w, w.values))))


def _log_sum_exps(w: Workload) -> Any:
    peaks = np.maximum.reduceat(w.values, w.starts)
    return peaks + np.log(np.add.reduceat(np.exp(w.values - w.repeat(peaks)), w.starts))


def _positions_of(w: Workload, extreme: np.ufunc) -> Any:
    hits = np.flatnonzero(w.values == w.repeat(extreme.reduceat(w.values, w.starts)))
    return hits[hits.searchsorted(w.starts)] - w.starts


_IDIOMS: dict[str, Callable[[Workload], Any]] = {
    "mean": lambda w: _means(w, w.values),
    "var": _variances,
    "std": lambda w: np.sqrt(_variances(w)),
    "logsumexp": _log_sum_exps,
    "argmax": lambda w: _positions_of(w, np.maximum),
    "argmin": lambda w: _positions_of(w, np.minimum),
    "first": lambda w: w.values.take(w.starts),
    "last": lambda w: w.values.take(w.offsets[1:] - 1),
}


def reduction(name: str) -> Callable[[Workload], Contest]:
    def contest(w: Workload) -> Contest:
        values, _, offsets = w.tensors
        peers: dict[str, Call] = {}
        if name == "sum" and not w.lengths.all():
            has_items = np.flatnonzero(w.lengths)
            peers["NumPy"] = lambda: _sums_with_empties(w, has_items)
        elif name in _UFUNCS:
            reduceat = _UFUNCS[name].reduceat
            peers["NumPy"] = lambda: reduceat(w.values, w.starts)
        elif name in _IDIOMS:
            peers["NumPy"] = lambda: _IDIOMS[name](w)
        if name in ("sum", "prod", "mean", "max", "min"):
            peers["torch"] = lambda: torch.segment_reduce(
                values, name, offsets=offsets, unsafe=True
            )
        if name in ("sum", "mean", "max"):
            table, everything = values.reshape(w.total, -1), torch.arange(w.total)
            peers["embedding_bag"] = lambda: torch.nn.functional.embedding_bag(
                everything, table, offsets, mode=name, include_last_offset=True
            )
        if name in ("first", "last"):
            end = 0 if name == "first" else -1
            peers["Awkward"] = lambda: ak.to_packed(w.awkward[:, end])
        elif hasattr(ak, name) and w.suits_awkward:
            peers["Awkward"] = lambda: getattr(ak, name)(w.awkward, axis=1, mask_identity=False)
        if name in _IN_POLARS and w.suits_awkward:
            peers["Polars"] = getattr(w.polars.list, name.replace("arg", "arg_"))
        if name in ("sum", "mean") and w.parts:
            peers["loop"] = lambda: np.array([getattr(part, name)(0) for part in w.parts])
        ours = getattr(rg, name)
        read = w.values.view(f"i{w.dtype.itemsize}").max
        result = Contest(lambda: ours(w.x, 0), peers, floor=read, tolerance=max(w.tolerance, 1e-3))
        if name == "sum" and w.suits_awkward:
            result.numba = lambda: numba_loops.total(w.values, w.offsets)
        return result

    return contest


def weighted_sum(w: Workload) -> Contest:
    values, _, offsets = w.tensors
    factors = w.rng.random(w.total, np.float32)
    weights, torch_weights = w.x.with_values(factors), torch.from_numpy(factors)
    table, everything = values.reshape(w.total, -1), torch.arange(w.total)
    peers: dict[str, Call] = {
        "NumPy": lambda: np.add.reduceat((w.values.T * factors).T, w.starts),
        "embedding_bag": lambda: torch.nn.functional.embedding_bag(
            everything,
            table,
            offsets,
            mode="sum",
            per_sample_weights=torch_weights,
            include_last_offset=True,
        ),
    }
    return Contest(lambda: rg.sum(w.x, weights=weights), peers, floor=w.values.max)
