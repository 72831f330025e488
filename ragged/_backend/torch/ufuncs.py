"""NumPy's elementwise functions, as torch's of the same meaning."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ragged._backend.protocol import Backend, Repeated
from ragged._backend.torch.bridge import torch_dtype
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
_WANT_ONE_DTYPE = {"isclose", "heaviside", "matmul"}


def elementwise(
    backend: Backend,
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[Array | None],
    options: dict[str, Any],
    /,
) -> Sequence[Array]:
    operands = [_as_torch_takes(backend, x) for x in operands]
    options = {name: _as_torch_takes(backend, x) for name, x in options.items()}
    mask, dtype = options.pop("where", True), options.pop("dtype", None)
    if any(out is not None for out in outs) and backend.is_tracked(*operands):
        # The gradient may need an operand that is about to be overwritten.
        operands = [x.clone() if torch.is_tensor(x) else x for x in operands]
    if dtype is not None and not _is_predicate(function):
        operands = [x.to(torch_dtype(dtype)) if torch.is_tensor(x) else x for x in operands]
    like = next(filter(torch.is_tensor, (*operands, *outs)))
    names = ("floor_divide", "remainder") if function is np.divmod else (function.__name__,)
    results = [_call(_OTHER_NAMES.get(name, name), operands, like, options) for name in names]
    results = list(results[0]) if isinstance(results[0], tuple) else results
    return [_copy_to_out(result, out, mask) for result, out in zip(results, outs, strict=True)]


def _is_predicate(function: Any) -> bool:
    """`dtype=` names the result's, which for these is not that of the operands."""
    return "dd->?" in function.types or "d->?" in function.types


def _as_torch_takes(backend: Backend, operand: Any) -> Any:
    """An operand as a tensor or a Python number."""
    if isinstance(operand, Repeated):
        return backend.repeat(*operand)
    return operand.item() if isinstance(operand, np.generic) else operand


def _call(name: str, operands: list[Any], like: Array, options: dict[str, Any]) -> Any:
    """Calls torch's function of that name, with each operand in a form that it accepts."""
    if not hasattr(torch, name):
        raise BackendError(f"torch has no {name}; move the tensor with x.to('numpy')")
    for x in operands:
        if not torch.is_tensor(x) and not isinstance(x, _NUMBERS):
            raise BackendError(f"torch takes only numbers, not {x!r}")
    if name == "where":
        return torch.where(torch.as_tensor(operands[0], device=like.device).bool(), *operands[1:])
    takes_number = name in _TAKE_NUMBERS or (name in _COMPARISONS and torch.is_tensor(operands[0]))
    if len(operands) == 2 and not takes_number:
        convert = partial(torch.as_tensor, dtype=torch.result_type(*operands), device=like.device)
        keeps_tensors = name not in _WANT_ONE_DTYPE
        operands = [x if keeps_tensors and torch.is_tensor(x) else convert(x) for x in operands]
    return getattr(torch, name)(*operands, **options)


def _copy_to_out(result: Array, out: Array | None, mask: Any) -> Array:
    if out is None:
        return result
    if not torch.can_cast(result.dtype, out.dtype):
        raise TypeError(f"cannot cast the result from {result.dtype} to out's {out.dtype}")
    if mask is not True:
        result = torch.where(torch.as_tensor(mask, device=out.device), result, out)
    return out.copy_(result)
