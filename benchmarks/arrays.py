"""Elementwise work, indexing, rearranging and padding, each against every peer's best idiom."""

from collections.abc import Callable
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
import pyarrow.compute as pc
import torch

import ragged as rg
from benchmarks.harness import Contest
from benchmarks.timing import Call
from benchmarks.workloads import Workload


def _positions(w: Workload) -> Any:
    return np.arange(w.total) - w.repeat(w.starts)


def _ranges(starts: Any, lengths: Any) -> Any:
    ends = np.cumsum(lengths)
    return np.arange(ends[-1]) + np.repeat(starts - ends + lengths, lengths)


def strided(ufunc: np.ufunc) -> Callable[[Workload], Contest]:
    def contest(w: Workload) -> Contest:
        a, b = w.draw(2 * w.total)[::2], w.values[::-1]
        x, y = w.x.with_values(a), w.x.with_values(b)
        return Contest(lambda: ufunc(x, y), {"NumPy": lambda: ufunc(a, b)})

    return contest


def add(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values + w.values,
        "jagged": lambda: w.jagged + w.jagged,
        "Awkward": lambda: w.awkward + w.awkward,
    }
    return Contest(lambda: w.x + w.x, peers)


def subtract_rows(w: Workload) -> Contest:
    rows, (values, lengths, _) = w.draw(w.count), w.tensors
    torch_rows = torch.from_numpy(rows)
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values - w.repeat(rows),
        "torch": lambda: values - torch_rows.repeat_interleave(lengths, 0, output_size=w.total),
    }
    if not w.item_shape:
        peers["Awkward"] = lambda: w.awkward - rows
    return Contest(lambda: w.x - rows[:, None], peers)


def where(w: Workload) -> Contest:
    cond, jagged_cond, awkward_cond = w.x > 0, w.jagged > 0, w.awkward > 0
    peers: dict[str, Call] = {
        "NumPy": lambda: np.where(cond.values, w.values, 0),
        "jagged": lambda: torch.where(jagged_cond, w.jagged, torch.zeros(())),
        "Awkward": lambda: ak.where(awkward_cond, w.awkward, 0),
    }
    return Contest(lambda: rg.where(cond, w.x, 0), peers)


def matmul(w: Workload) -> Contest:
    matrix = w.draw(16).T
    return Contest(lambda: w.x @ matrix, {"NumPy": lambda: w.values @ matrix})


def compare(name: str) -> Callable[[Workload], Contest]:
    def contest(w: Workload) -> Contest:
        y, offsets = rg.from_offsets(w.values.copy(), w.offsets), w.offsets.copy()
        ours, theirs = getattr(rg, name), getattr(np, name)
        peers: dict[str, Call] = {
            "NumPy": lambda: np.array_equal(w.offsets, offsets) and theirs(w.values, y.values)
        }
        return Contest(
            lambda: ours(w.x, y), peers, input_bytes=2 * (w.values.nbytes + offsets.nbytes)
        )

    return contest


def pick_sequences(w: Workload) -> Contest:
    picks = w.rng.permutation(w.count)
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values[_ranges(w.starts[picks], w.lengths[picks])],
        "pyarrow": lambda: w.arrow.take(picks),
        "Polars": lambda: w.polars.gather(picks),
        # Awkward only notes the order until it is asked to pack the values.
        "Awkward": lambda: ak.to_packed(w.awkward[picks]),
    }
    return Contest(lambda: w.x[picks], peers)


def slice_sequences(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values[_ranges(w.starts + 1, np.minimum(w.lengths, 16) - 1)],
        "pyarrow": lambda: pc.list_slice(w.arrow, 1, 16),
        "Polars": lambda: w.polars.list.slice(1, 15),
        "Awkward": lambda: ak.to_packed(w.awkward[:, 1:16]),
    }
    return Contest(lambda: w.x[:, 1:16], peers)


def filter_items(w: Workload) -> Contest:
    mask, awkward_mask = w.x > 0, w.awkward > 0

    def with_numpy() -> object:
        np.add.reduceat(mask.values, w.starts, dtype=np.int64).cumsum()
        return w.values.compress(mask.values)

    peers: dict[str, Call] = {
        "NumPy": with_numpy,
        "Awkward": lambda: ak.to_packed(w.awkward[awkward_mask]),
    }
    return Contest(lambda: w.x[mask], peers)


def gather_items(w: Workload) -> Contest:
    order = rg.argsort(w.x)
    awkward_order = ak.unflatten(order.values, w.lengths)
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values.take(order.values + w.repeat(w.starts)),
        "Awkward": lambda: ak.to_packed(w.awkward[awkward_order]),
    }
    return Contest(lambda: w.x[order], peers)


def concat(w: Workload) -> Contest:
    def with_numpy() -> object:
        np.concatenate([w.offsets, w.offsets[1:] + w.total])
        return np.concatenate([w.values, w.values])

    peers: dict[str, Call] = {
        "NumPy": with_numpy,
        "Awkward": lambda: ak.concatenate([w.awkward] * 2),
    }
    return Contest(lambda: rg.concat([w.x, w.x]), peers)


def join(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values[_ranges(w.starts.repeat(2), w.lengths.repeat(2))],
        "Awkward": lambda: ak.concatenate([w.awkward] * 2, axis=1),
    }
    return Contest(lambda: rg.concat([w.x, w.x], 0), peers)


def levels(name: str) -> Callable[[Workload], Contest]:
    def contest(w: Workload) -> Contest:
        sizes = np.diff(np.arange(0, w.count, 8), append=w.count)
        # A LoD remembers its item offsets, so each of our calls pays for a new one.
        deep, awkward_deep = partial(rg.group, w.x, sizes), ak.unflatten(w.awkward, sizes)
        flat, awkward_flat = rg.flatten(deep()), ak.flatten(awkward_deep, 2)
        pairs: dict[str, tuple[Call, Call]] = {
            "flatten": (lambda: rg.flatten(deep()), lambda: ak.flatten(awkward_deep, 2)),
            "group": (deep, lambda: ak.unflatten(w.awkward, sizes)),
            "regroup": (
                lambda: rg.regroup(flat, deep()),
                lambda: ak.unflatten(awkward_flat, w.lengths, axis=1),
            ),
        }
        ours, theirs = pairs[name]
        return Contest(ours, {"Awkward": theirs})

    return contest


def from_row_ids(w: Workload) -> Contest:
    ids = w.rng.permutation(w.row_ids)

    def with_numpy() -> object:
        np.bincount(ids).cumsum()
        return w.values[ids.argsort(kind="stable")]

    def with_torch() -> object:
        torch.bincount(torch.from_numpy(ids)).cumsum(0)
        return w.tensors[0][torch.from_numpy(ids).argsort(stable=True)]

    return Contest(
        lambda: rg.from_row_ids(w.values, ids),
        {"NumPy": with_numpy, "torch": with_torch},
        input_bytes=w.values.nbytes + ids.nbytes,
    )


def row_ids(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: w.repeat(np.arange(w.count)),
        "torch": lambda: torch.repeat_interleave(w.tensors[1], output_size=w.total),
        "pyarrow": lambda: pc.list_parent_indices(w.arrow),
    }
    return Contest(lambda: rg.row_ids(w.x), peers)


def positions(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: _positions(w),
        "Awkward": lambda: ak.local_index(w.awkward),
    }
    return Contest(lambda: rg.positions(w.x), peers)


def reverse(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: w.values.take(w.repeat(w.starts + w.offsets[1:] - 1) - np.arange(w.total)),
        "Awkward": lambda: ak.to_packed(w.awkward[:, ::-1]),
        "Polars": w.polars.list.reverse,
    }
    return Contest(lambda: rg.reverse(w.x), peers)


def cumsum(w: Workload) -> Contest:
    def with_numpy() -> object:
        # Each sequence's first item cancels the sequence before it. That drifts in float32.
        steps = w.values.copy()
        steps[w.starts[1:]] -= np.add.reduceat(w.values, w.starts)[:-1]
        return np.cumsum(steps, out=steps)

    return Contest(lambda: rg.cumsum(w.x), {"NumPy": with_numpy}, tolerance=1e-2)


def _packed_sort(w: Workload, descending: bool = False) -> Any:
    """NumPy's quickest: one sort of integers made of the row id and the float's bits."""
    bits = (-w.values if descending else w.values).view(np.int32)
    return w.row_ids << 32 | (bits ^ (bits >> 31 | np.int32(-(2**31)))).view(np.uint32)


def sort(w: Workload) -> Contest:
    def with_numpy() -> object:
        keys = _packed_sort(w)
        keys.sort()
        bits = keys.astype(np.int32)
        return (bits ^ (~bits >> 31 | np.int32(-(2**31)))).view(np.float32)

    peers: dict[str, Call] = {
        "NumPy": with_numpy,
        "Awkward": lambda: ak.sort(w.awkward),
        "Polars": w.polars.list.sort,
    }
    if w.parts:
        peers["loop"] = lambda: np.concatenate([np.sort(part) for part in w.parts])
    return Contest(lambda: rg.sort(w.x), peers)


def argsort(w: Workload) -> Contest:
    peers: dict[str, Call] = {
        "NumPy": lambda: _packed_sort(w).argsort(kind="stable") - w.repeat(w.starts),
        "Awkward": lambda: ak.argsort(w.awkward),
    }
    return Contest(lambda: rg.argsort(w.x), peers)


def topk(w: Workload) -> Contest:
    def with_numpy() -> object:
        kept = np.minimum(w.lengths, 5)
        order = _packed_sort(w, descending=True).argsort(kind="stable")[_ranges(w.starts, kept)]
        return w.values[order], order - w.starts.repeat(kept)

    def with_awkward() -> object:
        order = ak.argsort(w.awkward, ascending=False)[:, :5]
        return w.awkward[order], order

    return Contest(lambda: rg.topk(w.x, 5), {"NumPy": with_numpy, "Awkward": with_awkward})


def pad(w: Workload) -> Contest:
    width = int(w.lengths.max())

    def with_numpy() -> object:
        mask = np.arange(width) < w.lengths[:, None]
        values = np.zeros(mask.shape, w.values.dtype)
        values[mask] = w.values
        return values, mask

    peers: dict[str, Call] = {
        "NumPy": with_numpy,
        "jagged": lambda: (
            w.jagged.to_padded_tensor(0),
            torch.arange(width) < w.tensors[1][:, None],
        ),
    }
    return Contest(
        lambda: rg.pad(w.x), peers, floor=lambda: np.ones((w.count, width), w.values.dtype)
    )


def unpad(w: Workload) -> Contest:
    values, mask = rg.pad(w.x)

    def with_numpy() -> object:
        np.count_nonzero(mask, axis=1).cumsum()
        return values[mask]

    return Contest(
        lambda: rg.unpad(values, mask=mask),
        {"NumPy": with_numpy},
        input_bytes=values.nbytes + mask.nbytes,
    )
