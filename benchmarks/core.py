"""Softmax, expand and list conversion, each against every peer's best idiom."""

from itertools import chain

import awkward as ak
import numpy as np
import pyarrow as pa
import torch

import ragged as rg
from benchmarks import numba_loops
from benchmarks.harness import Contest
from benchmarks.timing import Call
from benchmarks.workloads import Workload, to_torch


def softmax(w: Workload) -> Contest:
    values, lengths, offsets = w.tensors

    def with_numpy() -> object:
        starts, lengths = w.filled
        result = np.maximum.reduceat(w.values, starts).repeat(lengths, 0)
        np.exp(np.subtract(w.values, result, out=result), out=result)
        result /= np.add.reduceat(result, starts).repeat(lengths, 0)
        return result

    def with_torch() -> object:
        def per_item(x: object, how: str) -> object:
            rows = torch.segment_reduce(x, how, offsets=offsets, unsafe=True)
            return rows.repeat_interleave(lengths, dim=0, output_size=w.total)

        exps = (values - per_item(values, "max")).exp_()
        return exps.div_(per_item(exps, "sum"))

    def with_awkward() -> object:
        exps = np.exp(w.awkward - ak.max(w.awkward, axis=1, mask_identity=False))
        return exps / ak.sum(exps, axis=1)

    peers: dict[str, Call] = {"NumPy": with_numpy, "torch": with_torch}
    if w.parts and w.lengths.all() and w.dtype.itemsize > 2:
        peers["loop"] = lambda: torch.cat([to_torch(part).softmax(0) for part in w.parts])
    if w.pads_cheaply:
        peers["jagged"] = lambda: torch.softmax(w.jagged, dim=1)
    contest = Contest(lambda: rg.softmax(w.x, 0), peers, floor=w.values.copy, tolerance=w.tolerance)
    if w.suits_awkward:
        peers["Awkward"] = with_awkward
        contest.numba = lambda: numba_loops.softmax(w.values, w.offsets)
    return contest


def log_softmax(w: Workload) -> Contest:
    def with_numpy() -> object:
        result = w.values - w.repeat(np.maximum.reduceat(w.values, w.starts))
        result -= w.repeat(np.log(np.add.reduceat(np.exp(result), w.starts)))
        return result

    return Contest(lambda: rg.log_softmax(w.x), {"NumPy": with_numpy}, floor=w.values.copy)


def expand(w: Workload) -> Contest:
    rows, lengths = w.draw(w.count), w.tensors[1]
    torch_rows = to_torch(rows)
    peers: dict[str, Call] = {
        "NumPy": lambda: rows.repeat(w.lengths, 0),
        "torch": lambda: torch_rows.repeat_interleave(lengths, dim=0, output_size=w.total),
    }
    contest = Contest(lambda: rg.expand(rows, w.x), peers, floor=lambda: np.ones_like(w.values))
    if w.suits_awkward:
        peers["Awkward"] = lambda: ak.broadcast_arrays(rows, w.awkward)[0]
        contest.numba = lambda: numba_loops.expand(rows, w.offsets)
    return contest


def from_lists(w: Workload) -> Contest:
    lists = w.arrow.to_pylist()

    def with_numpy() -> object:
        lengths = np.fromiter(map(len, lists), np.int64, len(lists))
        return np.fromiter(chain.from_iterable(lists), np.int64, lengths.sum())

    peers: dict[str, Call] = {
        "NumPy": with_numpy,
        "pyarrow": lambda: pa.array(lists, pa.large_list(pa.int64())),
        "Awkward": lambda: ak.from_iter(lists),
    }
    return Contest(lambda: rg.tensor(lists), peers)


def to_lists(w: Workload) -> Contest:
    return Contest(w.x.tolist, {"pyarrow": w.arrow.to_pylist, "Awkward": w.awkward.to_list})
