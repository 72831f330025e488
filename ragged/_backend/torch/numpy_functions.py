"""Runs a NumPy function on torch tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch._numpy  # NumPy's interface over torch's operators, which its compiler uses
from torch.utils._pytree import tree_leaves, tree_map_only

from ragged._backend.dtypes import is_float
from ragged._backend.protocol import Backend
from ragged._types import Array


def call_numpy(
    backend: Backend, function: Callable[..., Any], like: Array, *arguments: Any, **options: Any
) -> Any:
    namespace = torch._numpy.linalg if "linalg" in function.__module__ else torch._numpy
    if twin := getattr(namespace, function.__name__, None):
        try:
            result = twin(*map(_named, arguments), **{k: _named(x) for k, x in options.items()})
            return tree_map_only(torch._numpy.ndarray, lambda x: x.tensor, result)
        except (NotImplementedError, TypeError):
            pass  # it lacks that option or dtype, which NumPy itself has
    is_tracked = backend.is_tracked(*tree_leaves((arguments, options)))

    def moved_back(array: Array) -> Array:
        if is_tracked and is_float(array.dtype):
            raise TypeError(
                f"np.{function.__name__} would lose the gradient here; use torch's own functions, "
                "or x.detach() if none is needed"
            )
        return backend.from_host(array, like)

    arguments, options = tree_map_only(torch.Tensor, backend.to_host, (arguments, options))
    return tree_map_only(np.ndarray, moved_back, function(*arguments, **options))


def _named(argument: object) -> object:
    """NumPy's dtypes and scalars, as torch's copy of its interface can read them."""
    if isinstance(argument, np.generic):
        return argument.item()
    is_scalar_type = isinstance(argument, type) and issubclass(argument, np.generic)
    return np.dtype(argument).name if is_scalar_type or isinstance(argument, np.dtype) else argument
