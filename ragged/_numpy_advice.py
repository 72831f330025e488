"""What to say when a NumPy function that has no ragged meaning is given a tensor."""

from typing import Any

import numpy as np

_SAME_NAME = """
    all allclose any argmax argmin argsort array_equal concat cumsum max mean min pad prod sort std
    sum var where
"""
_INSTEAD = {name: f"ragged.{name}" for name in _SAME_NAME.split()} | {
    "amax": "ragged.max",
    "amin": "ragged.min",
    "append": "ragged.concat",
    "argpartition": "ragged.topk",
    "astype": "x.astype",
    "average": "ragged.mean with weights=",
    "broadcast_to": "ragged.expand",
    "clip": "np.minimum and np.maximum",
    "concatenate": "ragged.concat",
    "copy": "x.copy",
    "cumulative_sum": "ragged.cumsum",
    "dot": "x @ w",
    "flip": "ragged.reverse",
    "hstack": "ragged.concat with level=",
    "ndim": "len(x.shape)",
    "ravel": "ragged.flatten",
    "repeat": "ragged.expand",
    "reshape": "ragged.regroup",
    "shape": "x.shape",
    "stack": "ragged.tensor",
    "take": "x[indices]",
    "take_along_axis": "x[ragged_indices]",
    "vstack": "ragged.concat",
    "add.accumulate": "ragged.cumsum",
    "add.reduce": "ragged.sum",
    "logaddexp.reduce": "ragged.logsumexp",
    "logical_and.reduce": "ragged.all",
    "logical_or.reduce": "ragged.any",
    "maximum.reduce": "ragged.max",
    "minimum.reduce": "ragged.min",
    "multiply.reduce": "ragged.prod",
}


def unsupported_function(function: Any) -> TypeError:
    return _refusal(function.__name__)


def unsupported_ufunc(ufunc: np.ufunc, method: str) -> TypeError:
    return _refusal(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}")


def _refusal(name: str) -> TypeError:
    instead = _INSTEAD.get(name.removesuffix("at") if name.endswith(".reduceat") else name)
    advice = f"use {instead}, or apply it" if instead else "apply it"
    return TypeError(f"np.{name} does not take a RaggedTensor: {advice} to x.values")
