"""Checks that the contenders agree, and measures memory."""

import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import awkward as ak
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import torch

import ragged as rg
from benchmarks.timing import Call


@dataclass
class Contest:
    ours: Call
    peers: dict[str, Call]
    # Shown beside the peers, but not counted among them.
    numba: Call | None = None
    floor: Call | None = None
    tolerance: float = 1e-4
    # If it is not just the workload's tensor.
    input_bytes: int = 0
    # If `ours` throws its result away, that would be weighed as scratch memory.
    keeps_result: bool = True
    # More, if a call is so long that a round holds only one.
    rounds: int = 3
    # Seconds of sleep before every call, in place of calling in bursts.
    pause: float = 0


def after_a_pause(build: Callable[..., Contest]) -> Callable[..., Contest]:
    """As in a program that does other work between calls, so that every pool falls asleep."""
    return lambda workload: replace(build(workload), pause=0.01, numba=None)


def flat(result: Any) -> list[Any]:
    """The items in a result of any library, as a list of arrays."""
    if isinstance(result, dict | pa.Table):
        return flat(result["labels"])
    if isinstance(result, tuple):
        return [array for part in result for array in flat(part)]
    if isinstance(result, Iterator):  # from a loop, whose time should not include making an array
        result = np.array(list(result))
    if isinstance(result, pl.Series):
        result = result.to_arrow()
    if isinstance(result, rg.RaggedTensor):
        result = result.values
    elif isinstance(result, list):
        return [np.array([len(row) for row in result]), np.concatenate(result)]
    elif isinstance(result, ak.Array):
        result = ak.to_numpy(ak.flatten(result, axis=None))
    elif isinstance(result, torch.Tensor):
        result = result.values() if result.is_nested else result
        result = (result.float() if result.dtype == torch.bfloat16 else result).numpy()
    elif isinstance(result, pa.Array | pa.ChunkedArray) and pa.types.is_nested(result.type):
        result = pc.list_flatten(result)
    array = np.asarray(result).ravel()
    return [array.astype(np.float32) if "float16" in array.dtype.name else array]


def check_agreement(contest: Contest) -> None:
    expected = flat(contest.ours())
    others = contest.peers | ({"Numba": contest.numba} if contest.numba else {})
    for name, call in others.items():
        for ours, theirs in zip(expected, flat(call()), strict=True):
            message = f"{name} disagrees with ragged"
            if ours.dtype.kind == "T":
                np.testing.assert_array_equal(theirs.astype("T"), ours, message)
                continue
            tolerance = contest.tolerance if ours.dtype.kind == "f" else 0
            scale = float(np.abs(ours[np.isfinite(ours)]).mean()) if tolerance and ours.size else 0
            ours, theirs = (a.astype(int) if a.dtype == bool else a for a in (ours, theirs))
            np.testing.assert_allclose(theirs, ours, tolerance, tolerance * scale, err_msg=message)


def memory_beyond_result(call: Call) -> int:
    """The most bytes that NumPy and Python held during the call, less those that they still do."""
    tracemalloc.start()
    try:
        _result = call()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - held
