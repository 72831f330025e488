"""The errors for a NumPy or torch function or method that a tensor does not take.

Advice has to give the result that was asked for. That depends on the axis, and `x.values` runs
across the ends of sequences, so a function that is not listed here gets none.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence

import numpy as np

import ragged
from ragged._protocols.call import Call, MixesItems
from ragged._tensor.base import BaseTensor
from ragged._types import LISTS

_SAME_NAME = "all any argmax argmin argsort cumsum log_softmax logsumexp mean prod softmax sum"
_OTHER_NAMES = {
    "amax": "max", "amin": "min", "average": "mean", "cumulative_sum": "cumsum", "flip": "reverse",
    "add.accumulate": "cumsum", "add.reduce": "sum", "logaddexp.reduce": "logsumexp",
    "logical_and.reduce": "all", "logical_or.reduce": "any", "maximum.accumulate": "cummax",
    "maximum.reduce": "max", "minimum.accumulate": "cummin", "minimum.reduce": "min",
    "multiply.reduce": "prod",
}  # fmt: skip
# Our call that does the same along the innermost ragged axis, for a name in either library.
_IN_BOTH = {name: f"ragged.{name}(x)" for name in _SAME_NAME.split()}
_IN_BOTH |= {theirs: f"ragged.{ours}(x)" for theirs, ours in _OTHER_NAMES.items()}
_IN_NUMPY = _IN_BOTH | {f: f"ragged.{f}(x)" for f in ("max", "median", "min", "sort", "std", "var")}
_IN_TORCH = _IN_BOTH | {
    **{f: f"ragged.{f}(x), which gives no indices" for f in ("cummax", "cummin")},
    **{f: f"ragged.{f}(x), and ragged.arg{f}(x) for the indices" for f in ("max", "min", "sort")},
    **{f: f"ragged.{f}(x, ddof=1)" for f in ("std", "var")},
}
# With no axis, these take all the elements as one flat array.
_OVER_ALL = """
    all amax amin any argmax argmin average count_nonzero cumprod cumsum linalg.norm max mean median
    min nanmax nanmean nanmin nansum norm percentile prod ptp quantile std sum var vector_norm
""".split()  # noqa: SIM905
_ALONG_THE_LAST_AXIS = ("argsort", "diff", "sort")
# For functions that are refused whatever the axis.
_FOR_TORCHS = {
    "allclose": "use ragged.allclose",
    "conv1d": "to run it along each sequence, pad first, with ragged.pad(x).values",
    "equal": "use ragged.array_equal",
    "multi_head_attention_forward": "project with nn.Linear, and use ragged.attention",
    "scaled_dot_product_attention": "use ragged.attention, whose items are (heads, width)",
}
_FOR_NUMPYS = {
    "allclose": "use ragged.allclose",
    "array_equal": "use ragged.array_equal",
    "concatenate": "ragged.concat appends batches, or with level= joins matching sequences",
    "dot": "x @ w acts on the last item axis",
    "ndim": "use len(x.shape)",
    "ravel": "use x.values.ravel()",
    "searchsorted": "ragged.searchsorted looks within each innermost sequence",
    "shape": "use x.shape",
    "stack": "ragged.tensor([x, y]) stacks along a new axis 0, and ragged.stack([x, y]) along 1",
    "take_along_axis": "x[indices] gathers within each sequence",
    "unique": "ragged.unique acts within each innermost sequence, and np.unique(x.values) on all",
    "vecdot": (
        "ragged.sum(x * y) acts within each innermost sequence, and np.linalg.vecdot(x, y) on the "
        "last item axis, if there is one"
    ),
    "vstack": "use ragged.concat",
}
# For methods that people know from other kinds of array.
_FOR_METHODS = {
    "flatten": "for all the elements, use x.values.ravel(); ragged.flatten(x) removes one level",
    "ndim": _FOR_NUMPYS["ndim"],
    "numpy": "for the flat items, use x.to('numpy').values; to keep the LoD, use x.to('numpy')",
    "ravel": _FOR_NUMPYS["ravel"],
    "to_list": "use x.tolist()",
}
_MAP = (
    "x.map(f) calls f on the items of all the sequences at once, so it is right only if f treats "
    "each item by itself"
)


def no_attribute(name: str, advice: str | None) -> AttributeError:
    message = f"'RaggedTensor' object has no attribute {name!r}"
    return AttributeError(f"{message}: {advice}" if advice else message)


def for_method(x: BaseTensor, name: str) -> str | None:
    """What to call in place of `x.name()`, if some function does that job."""
    if name in _FOR_METHODS:
        return _FOR_METHODS[name]
    if name in _IN_NUMPY and hasattr(np, name):
        return _same_result(name, x, {})
    ours = vars(ragged).get(name)
    if inspect.isfunction(ours) and "x" in inspect.signature(ours).parameters:
        return f"see the function ragged.{name}(x, ...)"
    if isinstance(getattr(np, name, None), np.ufunc) or name in ("clip", "round"):
        return f"see the function np.{name}(x, ...)"
    return None


def for_torch_function(name: str) -> str:
    advice = _FOR_TORCHS.get(name.rpartition(".")[2], _MAP)
    return f"{name} does not take a RaggedTensor, since it could mix items: {advice}"


def for_torch_axis(call: Call, mixing: MixesItems) -> TypeError:
    name, key, axis, depth = call.name.rpartition(".")[2], mixing.key, mixing.axis, mixing.depth
    given, usual = call.arguments.get(key), (0, "input", key, "_stacklevel")
    has_options = any(x is not None for k, x in call.arguments.items() if k not in usual)
    is_simple = not has_options and (not isinstance(given, LISTS) or len(given) == 1)
    advice = []
    if axis is None and name in _OVER_ALL:
        advice.append("over all the items, call it on x.values")
    if axis is not None and name in ("cat", "concat", "concatenate"):
        advice.append(f"use ragged.concat(xs{f', level={axis - 1}' if axis else ''})")
    if axis == 1 and name == "stack":
        advice.append("use ragged.stack(xs)")
    if name in ("moveaxis", "movedim", "transpose"):
        advice.append("for a layer such as nn.Conv1d, pad first, with ragged.pad(x).values")
    if axis in (None, depth) and is_simple and name in _IN_TORCH:
        advice.append(f"within each innermost sequence, use {_IN_TORCH[name]}")
    if any(len(x.shape) > x.depth + 1 for x in call.tensors):
        advice.append(f"the item axes start at {depth + 1}")
    which = "every axis" if axis is None else f"axis {axis}"
    return call.refusal("; ".join([f"would mix items along {which} of a RaggedTensor", *advice]))


def for_numpy_function(
    function: Callable[..., object],
    arguments: Sequence[object],
    options: Mapping[str, object],
    axis: int | None = None,
) -> TypeError:
    """`axis` is the batch's or a ragged one, if the function would have taken an item axis."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    advice = _FOR_NUMPYS.get(name)
    if name in (*_IN_NUMPY, *_OVER_ALL, *_ALONG_THE_LAST_AXIS):
        given = dict(inspect.signature(function).bind(*arguments, **options).arguments)
        advice = _same_result(name, given.pop(next(iter(given))), given)
    return _numpy_refusal(name, advice, "" if axis is None else f" along axis {axis}")


def for_ufunc(ufunc: np.ufunc, method: str, x: object, options: Mapping[str, object]) -> TypeError:
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    if method == "outer":
        return _numpy_refusal(name, f"np.{name}(x.values, y.values) pairs all the items")
    if method in ("reduce", "accumulate"):
        return _numpy_refusal(name, _same_result(name, x, dict(options)))
    return _numpy_refusal(name, _FOR_NUMPYS.get(name))


def _same_result(name: str, x: object, options: dict[str, object]) -> str | None:
    """A call that gives `np.name(x, **options)`, or None if none is sure to."""
    shape: tuple[int | None, ...] = getattr(x, "shape", ())
    if None not in shape:  # the tensor was some other argument
        return None
    axis = options.pop("axis", -1 if name in _ALONG_THE_LAST_AXIS else None)
    rest, depth = ", ..." if options else "", shape.count(None)
    differences = f"x[{':, ' * depth}1:] - x[{':, ' * depth}:-1]"
    ours = None if options else differences if name == "diff" else _IN_NUMPY.get(name)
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


def _numpy_refusal(name: str, advice: str | None, where: str = "") -> TypeError:
    message = f"np.{name} does not take a RaggedTensor{where}"
    return TypeError(f"{message}: {advice}" if advice else message)
