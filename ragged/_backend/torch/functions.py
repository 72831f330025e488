"""NumPy's functions on torch tensors: by torch's own if the table has one, and else by NumPy."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch

from ragged._backend.dtypes import as_dtype, is_float
from ragged._backend.protocol import Backend
from ragged._backend.torch.bridge import numpy_dtype, torch_dtype
from ragged._backend.torch.differentiable import numpy_can_stand_in
from ragged._types import LISTS, Array

_Function = Callable[..., Any]

# NumPy widens these in other ways than torch does, or not at all.
_NARROW_INTEGERS = torch.int8, torch.uint8, torch.int16, torch.int32


def _dtype(given: Any) -> Any:
    return None if given is None else torch_dtype(as_dtype(given))


def _floats(x: Array, dtype: Any = None) -> Array:
    return x.to(_dtype(dtype) or (x.dtype if x.is_floating_point() or x.is_complex() else float))


def _of_floats(function: _Function, x: Array, *rest: Any, **options: Any) -> Array:
    return function(_floats(x), *rest, **options)


def _alike(*operands: Any) -> list[Any]:
    """Tensors, numbers and lists as tensors of the dtype that NumPy would give them together."""
    given = [numpy_dtype(x.dtype) if torch.is_tensor(x) else x for x in operands if x is not None]
    dtype = np.result_type(*(np.array(x) if isinstance(x, LISTS) else x for x in given))
    device = next(filter(torch.is_tensor, operands)).device
    convert = partial(torch.as_tensor, dtype=torch_dtype(dtype), device=device)
    return [None if x is None else convert(x) for x in operands]


def _typed(function: _Function) -> _Function:
    return lambda x, axis, dtype=None, **options: function(x, axis, dtype=_dtype(dtype), **options)


def _spread(function: _Function) -> _Function:
    return lambda x, axis, dtype=None, ddof=0, keepdims=False: function(
        _floats(x, dtype), axis, correction=ddof, keepdim=keepdims
    )


def _average(x: Array, axis: Any, weights: Any = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return _floats(x).mean(axis, keepdim=keepdims)
    x, weights = _alike(_floats(x).movedim(axis, -1), weights)
    if weights.shape != x.shape[-1:]:
        raise NotImplementedError
    means = (x * weights).sum(-1) / weights.sum()
    return means.unsqueeze(axis) if keepdims else means


def _diff(x: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    x, *ends = _alike(x, prepend, append)
    edge = x.narrow(axis, 0, 1)
    return x.diff(n, axis, *(e if e is None or e.ndim else e.expand_as(edge) for e in ends))


def _expand_dims(x: Array, axis: Any) -> Array:
    for each in sorted(axis if isinstance(axis, tuple) else [axis], reverse=True):
        x = x.unsqueeze(each)  # every axis here counts from the end
    return x


def _split(x: Array, sections: Any, axis: int) -> list[Array]:
    if isinstance(sections, int) and x.shape[axis] % sections:
        raise ValueError("array split does not result in an equal division")
    return list(x.tensor_split(sections, axis))


def _take(x: Array, indices: Any, axis: int) -> Array:
    return x[(..., _widened(torch.as_tensor(indices, device=x.device)), *[slice(None)] * ~axis)]


def _round(x: Array, decimals: int = 0) -> Array:
    return x.clone() if x.dtype == torch.int64 and decimals >= 0 else x.round(decimals=decimals)


def _median(x: Array, axis: Any, overwrite_input: bool = False, keepdims: bool = False) -> Array:
    return _floats(x).quantile(0.5, axis, keepdims)


def _nan_to_num(x: Array, copy: bool = True, *rest: Any, **options: Any) -> Array:
    return (x.nan_to_num if copy else x.nan_to_num_)(*rest, **options)


def _clip(x: Array, a_min: Any = None, a_max: Any = None, min: Any = None, max: Any = None) -> Any:
    return torch.clamp(*_alike(x, min if a_min is None else a_min, max if a_max is None else a_max))


def _full_like(x: Array, fill_value: Any, dtype: Any = None) -> Array:
    return torch.full_like(x, 0, dtype=_dtype(dtype)).fill_(fill_value)


_SAME = "all amax amin any isneginf isposinf moveaxis real squeeze swapaxes"
# By NumPy's name, with NumPy's parameters. A call with any other raises, and is left to NumPy.
_IN_TORCH: dict[str, _Function] = {
    **{name: getattr(torch, name) for name in _SAME.split()},
    **{f: _typed(getattr(torch, f)) for f in ("cumprod", "cumsum", "nansum", "prod", "sum")},
    **{name: _spread(getattr(torch, name)) for name in ("std", "var")},
    **{f: partial(_of_floats, getattr(torch, f)) for f in ("angle", "i0", "sinc")},
    **dict.fromkeys(["around", "round"], _round),
    **dict.fromkeys(["empty_like", "zeros_like"], lambda x, dtype=None: _full_like(x, 0, dtype)),
    "argmax": lambda x, *rest, **options: _widened(x).argmax(*rest, **options),
    "argmin": lambda x, *rest, **options: _widened(x).argmin(*rest, **options),
    "argsort": lambda x, axis=-1, kind=None, stable=None: x.argsort(dim=axis, stable=True),
    "array_split": lambda x, sections, axis: list(x.tensor_split(sections, axis)),
    "astype": lambda x, dtype: x.to(_dtype(dtype), copy=True),
    "average": _average,
    "clip": _clip,
    "concatenate": lambda xs, axis: torch.cat(_alike(*xs), axis),
    "copy": lambda x: x.clone(),
    "count_nonzero": lambda x, *rest, **options: (x != 0).sum(*rest, **options),
    "diff": _diff,
    "expand_dims": _expand_dims,
    "fix": torch.trunc,
    "flip": lambda x, axis: x.flip(axis),
    "full_like": _full_like,
    "imag": lambda x: x.imag if x.is_complex() else torch.zeros_like(x),
    "isclose": lambda a, b, *rest, **options: torch.isclose(*_alike(a, b), *rest, **options),
    "max": torch.amax,
    "mean": lambda x, axis, dtype=None, **options: _floats(x, dtype).mean(axis, **options),
    "median": _median,
    "min": torch.amin,
    "nan_to_num": _nan_to_num,
    "nanmean": _typed(torch.nanmean),
    "norm": partial(_of_floats, torch.linalg.norm),
    "ones_like": lambda x, dtype=None: _full_like(x, 1, dtype),
    "ptp": lambda x, axis, **options: x.amax(axis, **options) - x.amin(axis, **options),
    "repeat": lambda x, repeats, axis: x.repeat_interleave(x.new_tensor(repeats, dtype=int), axis),
    "roll": lambda x, shift, axis: x.roll(shift, axis),
    "sort": lambda x, axis=-1, kind=None, stable=None: x.sort(dim=axis, stable=True).values,
    "split": _split,
    "stack": lambda xs, axis: torch.stack(_alike(*xs), axis),
    "take": _take,
    "take_along_axis": lambda x, indices, axis=-1: x.take_along_dim(_widened(indices), axis),
    "tril": lambda x, k=0: x.tril(k),
    "triu": lambda x, k=0: x.triu(k),
    "unstack": torch.unbind,
    "vecdot": torch.linalg.vecdot,
    "vector_norm": torch.linalg.vector_norm,
    "where": lambda condition, a, b: torch.where(condition.bool(), *_alike(a, b)),
}


def call_numpy(
    backend: Backend, function: Callable[..., Any], like: Array, /, *arguments: Any, **options: Any
) -> Any:
    """In NumPy itself, unless torch's version can keep a gradient or save a trip to the host."""
    tensors: list[Array] = []
    _converted(tensors.append, torch.Tensor, [arguments, options])
    if not numpy_can_stand_in(tensors) and tensors[0].dtype not in _NARROW_INTEGERS:
        with suppress(KeyError, RuntimeError, TypeError):  # for a function, dtype or option
            by_position, by_name = _converted(np.generic.item, np.generic, [arguments, options])
            return _IN_TORCH[function.__name__](*by_position, **by_name)

    def moved_back(array: Array) -> Array:
        if is_float(array.dtype) and backend.is_tracked(*tensors):
            raise TypeError(
                f"np.{function.__name__} would lose the gradient here; use torch's own functions, "
                "or x.detach() if none is needed"
            )
        return backend.from_host(array, like)

    arguments, options = _converted(backend.to_host, torch.Tensor, [arguments, options])
    return _converted(moved_back, np.ndarray, function(*arguments, **options))


def _widened(x: Array) -> Array:
    return x.long() if x.dtype in (torch.bool, *_NARROW_INTEGERS) else x


def _converted(convert: Callable[[Any], object], kind: type, x: object) -> Any:
    """`x`, with everything of that kind converted, however deep in lists and dicts."""
    if isinstance(x, kind):
        return convert(x)
    if isinstance(x, LISTS):
        return type(x)([_converted(convert, kind, part) for part in x])
    if isinstance(x, dict):
        return {key: _converted(convert, kind, part) for key, part in x.items()}
    return x
