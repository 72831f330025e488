"""NumPy's elementwise functions, as torch's of the same meaning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ragged._backend.protocol import Backend
from ragged._backend.torch.bridge import torch_dtype
from ragged._core import Repeated, is_torch, torch_tensors_in
from ragged._errors import BackendError
from ragged._types import Array

_OTHER_NAMES = {
    "conjugate": "conj_physical", "degrees": "rad2deg", "equal": "eq", "fabs": "abs",
    "invert": "bitwise_not", "left_shift": "bitwise_left_shift", "power": "pow",
    "radians": "deg2rad", "right_shift": "bitwise_right_shift", "rint": "round",
}  # fmt: skip
# These take a Python number on either side, and do not round it to a short float first.
_TAKE_NUMBERS = {"add", "subtract", "multiply", "divide", "floor_divide", "remainder", "pow"}
_COMPARISONS = {"eq", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_NUMBERS = int, float, complex, torch.SymInt, torch.SymFloat
_PARTS_OF_DIVMOD = "floor_divide", "remainder"
_WANT_ONE_DTYPE = {"isclose", "heaviside", "matmul"}


def elementwise(
    backend: Backend,
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[Array | None],
    options: dict[str, Any],
    /,
) -> Array:
    operands = [x if is_torch(x) else _as_torch_takes(backend, x) for x in operands]
    if not outs and not options:
        return _call(function.__name__, operands, operands, options)
    options = {name: _as_torch_takes(backend, x) for name, x in options.items()}
    mask, dtype = options.pop("where", True), options.pop("dtype", None)
    if any(out is not None for out in outs) and backend.is_tracked(*operands):
        # The gradient may need an operand that is about to be overwritten.
        operands = [x.clone() if is_torch(x) else x for x in operands]
    if dtype is not None and not _is_predicate(function):
        operands = [x.to(torch_dtype(dtype)) if is_torch(x) else x for x in operands]
    result = _call(function.__name__, operands, [*operands, *outs], options)
    if not outs:
        return result
    if isinstance(result, tuple):
        return tuple(_copy_to_out(part, out, mask) for part, out in zip(result, outs, strict=True))
    return _copy_to_out(result, outs[0], mask)


def _is_predicate(function: Any) -> bool:
    """Whether it gives bools for floats. Then `dtype=` says nothing of how to cast the operands."""
    return "dd->?" in function.types or "d->?" in function.types


def _as_torch_takes(backend: Backend, operand: Any) -> Any:
    """An operand as a tensor or a Python number."""
    if isinstance(operand, Repeated):
        return backend.repeat(operand.rows, operand.segments)
    return operand.item() if isinstance(operand, np.generic) else operand


def _call(name: str, operands: list[Any], beside: list[Any], options: dict[str, Any]) -> Any:
    """Calls torch's version of a function, with each operand in a form that it accepts.

    There is a tensor among `beside`, on the right device.
    """
    if name == "divmod":
        return tuple(_call(part, operands, beside, options) for part in _PARTS_OF_DIVMOD)
    name = _OTHER_NAMES.get(name, name)
    function, are_tensors = getattr(torch, name, None), True
    if function is None:
        raise BackendError(f"torch has no {name}; move the tensor with x.to('numpy')")
    for x in operands:
        if not is_torch(x):
            are_tensors = False
            if not isinstance(x, _NUMBERS):
                raise BackendError(f"torch takes only numbers, not {x!r}")
    if name == "where":
        cond, a, b = operands
        cond = cond if is_torch(cond) else torch.as_tensor(cond, device=_device_of(beside))
        return function(cond.bool(), a, b)
    takes_number = name in _TAKE_NUMBERS or (name in _COMPARISONS and is_torch(operands[0]))
    if name in _WANT_ONE_DTYPE or not (are_tensors or takes_number or len(operands) != 2):
        dtype, keeps_tensors = torch.result_type(*operands), name not in _WANT_ONE_DTYPE
        convert = partial(torch.as_tensor, dtype=dtype, device=_device_of(beside))
        operands = [x if keeps_tensors and is_torch(x) else convert(x) for x in operands]
    return function(*operands, **options)


def _device_of(operands: list[Any]) -> Any:
    return torch_tensors_in(operands)[0].device


def _copy_to_out(result: Array, out: Array | None, mask: Any) -> Array:
    if out is None:
        return result
    if not torch.can_cast(result.dtype, out.dtype):
        raise TypeError(f"cannot cast the result from {result.dtype} to out's {out.dtype}")
    if mask is not True:
        result = torch.where(torch.as_tensor(mask, device=out.device), result, out)
    return out.copy_(result)
