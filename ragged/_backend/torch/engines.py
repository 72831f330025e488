"""The kernels of NumPy's and CuPy's back ends, as torch tensors use them."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

from ragged._backend.cpu import CPU
from ragged._backend.cuda_loader import load_cuda
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.torch.bridge import to_array, to_tensor
from ragged._core import converted_if_torch, is_array
from ragged._errors import BackendError

# By the name of a primitive: a kernel that takes tensors, and any test of which calls it takes.
Engine: TypeAlias = dict[str, tuple[Callable[..., Any], Callable[..., bool] | None]]


def in_numpy(function: Callable[..., Any], *arguments: Any) -> Any:
    """A function of NumPy's arrays, on tensors."""
    arrays: Sequence[Any] = converted_if_torch(to_array, arguments)
    result = function(*arrays)
    if result is arrays[0]:  # as from `put_ranges`
        return arguments[0]
    if type(result) is tuple:
        return tuple([to_tensor(x) if is_array(x) else x for x in result])
    return to_tensor(result) if is_array(result) else result


NO_KERNELS: Engine = {}
ON_CPU: Engine = {
    name: (partial(in_numpy, p.__get__(CPU)), None)
    for name, p in PRIMITIVES.items()
    if "cpu" in p.kernels
}


@cache
def on_cupy() -> Engine:
    """CuPy only compiles and launches these. They take the tensors' addresses as they are."""
    try:
        load_cuda()
    except BackendError:
        return NO_KERNELS
    return {name: p.kernels["cuda"] for name, p in PRIMITIVES.items() if "cuda" in p.kernels}
