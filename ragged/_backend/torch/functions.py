"""Runs a NumPy function on torch tensors."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
import torch

from ragged._backend.dtypes import is_float
from ragged._backend.protocol import Backend
from ragged._backend.torch.bridge import torch_dtype
from ragged._backend.torch.differentiable import numpy_can_stand_in
from ragged._types import LISTS, Array

# `torch._numpy` is torch's copy of NumPy's interface. For floats, these replace the functions that
# it lacks or gets wrong: its `fix` rounds, where NumPy's truncates.
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "astype": lambda x, dtype: x.to(torch_dtype(dtype), copy=True),
    "fix": torch.trunc,
    "nanmean": torch.nanmean,
    "nansum": torch.nansum,
    "take_along_axis": lambda x, indices, axis=-1: x.take_along_dim(_widened(indices), axis),
    "unstack": torch.unbind,
    "vecdot": torch.linalg.vecdot,
    "vector_norm": torch.linalg.vector_norm,
}
# `torch._numpy` sums these in their own dtype, where they overflow.
_NARROW_INTEGERS = torch.int8, torch.uint8, torch.int16, torch.int32


def call_numpy(
    backend: Backend, function: Callable[..., Any], like: Array, /, *arguments: Any, **options: Any
) -> Any:
    """In NumPy itself, unless torch's version can keep a gradient or save a trip to the host."""
    tensors: list[Array] = []
    _converted(tensors.append, torch.Tensor, [arguments, options])
    if not numpy_can_stand_in(tensors) and tensors[0].dtype not in _NARROW_INTEGERS:
        # It may lack that function, option or dtype.
        with suppress(AttributeError, NotImplementedError, TypeError):
            if function.__name__ in _ON_FLOATS and tensors[0].is_floating_point():
                return _ON_FLOATS[function.__name__](*arguments, **options)
            return _in_torchs_copy(function, arguments, options)

    def moved_back(array: Array) -> Array:
        if is_float(array.dtype) and backend.is_tracked(*tensors):
            raise TypeError(
                f"np.{function.__name__} would lose the gradient here; use torch's own functions, "
                "or x.detach() if none is needed"
            )
        return backend.from_host(array, like)

    arguments, options = _converted(backend.to_host, torch.Tensor, [arguments, options])
    return _converted(moved_back, np.ndarray, function(*arguments, **options))


def _in_torchs_copy(function: Callable[..., Any], arguments: object, options: object) -> object:
    twins = import_module("torch._numpy")  # NumPy's interface as torch's compiler runs it
    twin = getattr(twins.linalg if "linalg" in function.__module__ else twins, function.__name__)
    by_position, by_name = _converted(_named, (np.generic, np.dtype, type), [arguments, options])
    return _converted(lambda x: x.tensor, twins.ndarray, twin(*by_position, **by_name))


def _widened(indices: Array) -> Array:
    return indices.long() if indices.dtype in _NARROW_INTEGERS else indices


def _named(x: np.generic | np.dtype[Any] | type) -> object:
    """NumPy's scalars and dtypes, as torch can read them."""
    return x.item() if isinstance(x, np.generic) else np.dtype(x).name


def _converted(convert: Callable[[Any], object], kind: type | tuple[type, ...], x: object) -> Any:
    """`x`, with everything of that kind converted, however deep in lists and dicts."""
    if isinstance(x, kind):
        return convert(x)
    if isinstance(x, LISTS):
        return type(x)([_converted(convert, kind, part) for part in x])
    if isinstance(x, dict):
        return {key: _converted(convert, kind, part) for key, part in x.items()}
    return x
