"""Finds the back end that an array belongs to, and moves arrays between back ends."""

from contextlib import AbstractContextManager
from copy import deepcopy
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray  # looking it up on `np` costs a twentieth of a small call

from ragged._backend.cpu import CPU as CPU
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.dtypes import as_dtype, is_number
from ragged._backend.protocol import Backend as Backend
from ragged._core import is_array as is_array
from ragged._core import is_dense_torch, library_of, shared_library, unchecked_parts
from ragged._core import is_torch as is_torch
from ragged._errors import BackendError
from ragged._types import Array, Dtype, HostArray

if TYPE_CHECKING:
    from ragged._backend.torch import TorchBackend

BACKENDS = ("numpy", "cupy", "torch")


@cache
def _load_torch() -> "TorchBackend":
    try:
        import_module("torch")
    except ImportError as error:
        raise BackendError("the torch back end needs torch: install the torch extra") from error
    from ragged._backend.torch import TORCH

    return TORCH


def as_array(value: Any, name: str) -> Array:
    """`value` as a plain array of its back end, without a copy."""
    if type(value) is ndarray or is_dense_torch(value) or library_of(value) == "cupy":
        return value
    if is_torch(value):
        raise TypeError(f"{name} must be a dense tensor; for a nested one, use from_nested")
    if isinstance(value, ndarray) and hasattr(value, "mask"):
        raise TypeError(f"{name} is a masked array, whose mask would be lost; use .filled()")
    if not hasattr(value, "__array__") and not isinstance(value, range | memoryview):
        raise TypeError(f"{name} must be an array or a list, not {type(value).__name__}")
    return np.asarray(value)


def backend_of(*operands: object) -> Backend:
    """The back end of the arrays and tensors among these, which must all be on one device."""
    library = shared_library(operands)
    if library == "numpy":
        return CPU
    if library is None:
        arrays = filter(is_array, (unchecked_parts(x)[0] for x in operands))
        places = dict.fromkeys(map(_place, arrays))
        raise BackendError(
            f"the operands are in different places, {' and '.join(places)}: "
            "move them to one with x.to(...), or convert the plain array"
        )
    return _load_torch() if library == "torch" else load_cuda()


def _place(array: Array) -> str:
    if is_torch(array):
        return f"torch on {array.device}"
    return f"CuPy on device {array.device.id}" if library_of(array) == "cupy" else "NumPy"


def dtype_of(array: Array) -> Dtype:
    """The NumPy dtype of an array whose back end the caller has no other use for."""
    return array.dtype if type(array) is ndarray else backend_of(array).dtype_of(array)


def astype(array: Array, dtype: Any, copy: bool = False) -> Array:
    """`array` as a dtype that a user gave, in any library's spelling."""
    if not isinstance(dtype, type):  # np.dtype would take a class such as StringDType for "object"
        dtype = as_dtype(dtype)
    return backend_of(array).astype(array, dtype, copy)


def using(array: Array) -> AbstractContextManager[object]:
    return backend_of(array).using(array)


def unshared(array: Array) -> Array:
    """What to pickle: torch would otherwise pickle all of the memory that a slice is part of."""
    if is_torch(array) and array.untyped_storage().nbytes() > array.nbytes:
        return array.detach().clone().requires_grad_(array.requires_grad)
    return array


def deep_copy(x: Any, memo: dict[int, Any]) -> Any:
    """As `deepcopy`, which in NumPy 2.0 crashes the process on an array of `StringDType`."""
    if isinstance(x, ndarray) and x.dtype.kind == "T":
        return x.copy()
    return deepcopy(x, memo)


def to_host(array: Array) -> HostArray:
    return array if type(array) is ndarray else backend_of(array).to_host(array)


def move_beside(values: Array, like: Array, combined: bool = True) -> Array:
    """Values that were read from lists, moved to the back end and device of `like`.

    If `like` is torch's, Python floats take its width, as a single float does in torch. So adding
    `[[0.5]]` to float16 gives float16. There are two exceptions. Values that are not `combined`
    with `like` into one result, such as the rows given to `expand`, get at least float32. And if
    one would overflow, they all stay float64.
    """
    if not isinstance(values, ndarray):
        return values
    if is_torch(like) and values.dtype == np.float64:
        dtype = dtype_of(like.new_empty(0) * 0.5)
        with np.errstate(over="ignore"):
            narrow = values.astype(dtype if combined or dtype.itemsize > 2 else np.float32)
        values = narrow if (np.isinf(narrow) == np.isinf(values)).all() else values
    return backend_of(like).from_host(values, like)


def convert(array: Array, backend: str, device: Any) -> Array:
    """`array` on one of `BACKENDS`."""
    if backend == "torch":
        return _load_torch().to_device(array, device)
    if backend == "cupy":
        cuda = load_cuda()
        return cuda.to_device(_load_torch().to_cupy(array) if is_torch(array) else array, device)
    if device not in (None, "cpu"):
        raise BackendError(f"NumPy has no device {device!r}")
    return to_host(array)


def convert_like_torch(array: Array, arguments: tuple[Any, ...], options: dict[str, Any]) -> Array:
    """`array` after `Tensor.to(*arguments, **options)`, unless it holds anything but numbers."""
    first = arguments[0] if isinstance(arguments[0], str) else None
    if first in ("numpy", "cupy"):
        raise TypeError(f"x.to({first!r}) takes only a device; for another dtype, use astype")
    if first == "torch":
        arguments = arguments[1:]
    elif first is not None and not _names_a_torch_device(first):
        check_backend(first, ", or a torch device if torch is installed")
    if len(arguments) <= 2:  # then a None is just the default of `RaggedTensor.to`
        arguments = tuple(argument for argument in arguments if argument is not None)
    if first != "torch" and not is_torch(array) and not is_number(array.dtype):
        return array
    return _load_torch().converted(array, arguments, options)


def _names_a_torch_device(name: str) -> bool:
    try:
        import_module("torch").device(name)
    except (ImportError, RuntimeError):
        return False
    return True


def check_backend(name: str, others: str = "") -> None:
    """Refuses a name that is not in `BACKENDS`. `others` adds the caller's own choices."""
    if name not in BACKENDS:
        message = f"there is no back end {name!r}; choose 'numpy', 'cupy' or 'torch'{others}"
        raise BackendError(message)
