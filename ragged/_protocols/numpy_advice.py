"""What to say when a NumPy function is given a tensor that it cannot take.

Advice has to give the result that was asked for. That depends on the axis, and `x.values` runs
across the ends of sequences, so whatever is not listed here gets no advice.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np

_Shape = tuple[int | None, ...]

_SAME_NAME = "all any argmax argmin argsort cumsum max mean median min prod sort std sum var"
# What does the same along the innermost ragged axis.
_WITHIN_SEQUENCES = {name: f"ragged.{name}(x)" for name in _SAME_NAME.split()} | {
    "amax": "ragged.max(x)",
    "amin": "ragged.min(x)",
    "average": "ragged.mean(x)",
    "cumulative_sum": "ragged.cumsum(x)",
    "flip": "ragged.reverse(x)",
    "add.accumulate": "ragged.cumsum(x)",
    "add.reduce": "ragged.sum(x)",
    "logaddexp.reduce": "ragged.logsumexp(x)",
    "logical_and.reduce": "ragged.all(x)",
    "logical_or.reduce": "ragged.any(x)",
    "maximum.accumulate": "ragged.cummax(x)",
    "maximum.reduce": "ragged.max(x)",
    "minimum.accumulate": "ragged.cummin(x)",
    "minimum.reduce": "ragged.min(x)",
    "multiply.reduce": "ragged.prod(x)",
}
# With no axis, these take all the elements as one flat array.
_OVER_ALL = """
    all amax amin any argmax argmin average count_nonzero cumprod cumsum linalg.norm max mean median
    min nanmax nanmean nanmin nansum percentile prod ptp quantile std sum var
""".split()  # noqa: SIM905
_ALONG_THE_LAST_AXIS = ("argsort", "diff", "sort")
_WITH_NO_AXIS = {
    "allclose": "use ragged.allclose",
    "array_equal": "use ragged.array_equal",
    "concatenate": "ragged.concat appends batches, or with level= joins matching sequences",
    "dot": "x @ w acts on the last item axis",
    "ndim": "use len(x.shape)",
    "ravel": "use x.values.ravel()",
    "shape": "use x.shape",
    "searchsorted": "ragged.searchsorted looks within each innermost sequence",
    "stack": "ragged.tensor([x, y]) stacks along a new axis 0, and ragged.stack([x, y]) along 1",
    "take_along_axis": "x[indices] gathers within each sequence",
    "unique": "ragged.unique acts within each innermost sequence, and np.unique(x.values) on all",
    "vecdot": (
        "ragged.sum(x * y) acts within each innermost sequence, and np.linalg.vecdot(x, y) on the "
        "last item axis, if there is one"
    ),
    "vstack": "use ragged.concat",
}


def unsupported_function(
    function: Callable[..., object],
    arguments: Sequence[object],
    options: Mapping[str, object],
    axis: int | None = None,
) -> TypeError:
    """`axis` is the batch's or a ragged one, if the function would have taken an item axis."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    advice = _WITH_NO_AXIS.get(name)
    if name in (*_WITHIN_SEQUENCES, *_OVER_ALL, *_ALONG_THE_LAST_AXIS):
        given = dict(inspect.signature(function).bind(*arguments, **options).arguments)
        x = given.pop(next(iter(given)))
        advice = _advice(name, x, given)
    return _refusal(name, advice, "" if axis is None else f" along axis {axis}")


def unsupported_ufunc(
    ufunc: np.ufunc, method: str, x: object, options: Mapping[str, object]
) -> TypeError:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if method == "outer":
        return _refusal(name, f"np.{name}(x.values, y.values) pairs all the items")
    if method in ("reduce", "accumulate"):
        return _refusal(name, _advice(name, x, dict(options)))
    return _refusal(name, _WITH_NO_AXIS.get(name))


def _advice(name: str, x: object, options: dict[str, object]) -> str | None:
    """What does the same as `np.name(x, **options)`, or None if nothing is sure to."""
    shape: _Shape = getattr(x, "shape", ())
    if None not in shape:  # the tensor was some other argument
        return None
    axis = options.pop("axis", -1 if name in _ALONG_THE_LAST_AXIS else None)
    rest = ", ..." if options else ""
    depth = shape.count(None)
    ours = None if options else _within_sequences(name, depth)
    if axis is None:
        over_all = f"over all the items, use np.{name}(x.values{rest})" if name in _OVER_ALL else ""
        within = f"within each innermost sequence, use {ours}" if ours else ""
        return "; ".join(filter(None, [over_all, within]))
    if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        return None
    axis %= len(shape)
    if axis > depth:
        return f"use x.with_values(np.{name}(x.values{rest}, axis={axis - depth}))"
    return f"use {ours}" if axis == depth and ours else None


def _within_sequences(name: str, depth: int) -> str | None:
    outer = ":, " * depth
    return f"x[{outer}1:] - x[{outer}:-1]" if name == "diff" else _WITHIN_SEQUENCES.get(name)


def _refusal(name: str, advice: str | None, where: str = "") -> TypeError:
    message = f"np.{name} does not take a RaggedTensor{where}"
    return TypeError(f"{message}: {advice}" if advice else message)
