"""Makes each primitive that is not composite a custom op, `torch.ops.ragged.<name>`.

Tracers see these where an eager call would go straight to a kernel.
"""

from functools import partial
from typing import Any

import torch

from ragged._backend.primitives import PRIMITIVES, AnyPrimitive
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge, differentiable, op_arguments
from ragged._errors import LoDError
from ragged._lod.checks import run_check
from ragged._protocols.hooks import modes
from ragged._types import Array

_LIBRARY = torch.library.Library("ragged", "DEF")


def register(backend: Backend) -> None:
    for name, primitive in PRIMITIVES.items():
        if primitive.result is None:
            continue
        _LIBRARY.define(op_arguments.schema(primitive), tags=torch.Tag.pt2_compliant_tag)
        _LIBRARY.impl(name, partial(_with_gradient, backend, primitive), "Autograd")
        _LIBRARY.impl(name, partial(_on_contents, backend, primitive), "CompositeExplicitAutograd")
        fake = partial(_on_shapes, backend, primitive)
        torch.library.register_fake(f"ragged::{name}", fake, lib=_LIBRARY)
    _LIBRARY.define("check(str request, Tensor[] offsets) -> Tensor")
    _LIBRARY.impl("check", _check, "CompositeExplicitAutograd")
    torch.library.register_fake("ragged::check", lambda *_: _passed(), lib=_LIBRARY)


def _with_gradient(backend: Backend, primitive: AnyPrimitive, *flat: Any) -> Any:
    if not backend.is_tracked(*flat):
        with modes.below_autograd():
            return differentiable.op_of(primitive.name)(*flat)
    arguments = _read(backend, primitive, flat, has_contents=not modes.is_intercepted())
    return _as_declared(differentiable.differentiate(backend, primitive, arguments))


def _on_contents(backend: Backend, primitive: AnyPrimitive, *flat: Any) -> Any:
    arguments = _read(backend, primitive, flat, has_contents=True)
    return _as_declared(differentiable.run(backend, primitive, arguments))


def _on_shapes(backend: Backend, primitive: AnyPrimitive, *flat: Any) -> Any:
    like = next(filter(torch.is_tensor, flat))
    specs = primitive.specs(backend, op_arguments.from_op(primitive, flat, has_contents=False))
    results = [like.new_empty(shape, dtype=bridge.torch_dtype(dtype)) for shape, dtype in specs]
    return results if op_arguments.result_count(primitive) else results[0]


def _read(backend: Backend, primitive: AnyPrimitive, flat: Any, has_contents: bool) -> list[Any]:
    """The arguments of the primitive, which a kernel can then trust."""
    arguments = op_arguments.from_op(primitive, flat, has_contents)
    if has_contents:
        arrays = [x for x in arguments if isinstance(x, torch.Tensor)]
        is_together = all(x.ndim and x.device == arrays[0].device for x in arrays)
        arguments = list(map(_contiguous_if_indices, arguments))
        if not (is_together and primitive.accepts(backend, *arguments)):
            raise _misfit(primitive, arrays)
    if primitive.overwrites:  # a custom op must leave its arguments unchanged
        arguments[0] = arguments[0].clone(memory_format=torch.contiguous_format)
    return arguments


def _contiguous_if_indices(x: Any) -> Any:
    return x.contiguous() if isinstance(x, torch.Tensor) and x.dtype == torch.int64 else x


def _as_declared(result: Any) -> Any:
    """The result made contiguous, since `_on_shapes` told the compiler that it would be."""
    if isinstance(result, tuple):
        return [array.contiguous() for array in result if array is not None]
    return result.contiguous()


def _misfit(primitive: AnyPrimitive, arrays: list[Array]) -> LoDError:
    given = ", ".join(f"{x.dtype} of shape {tuple(x.shape)} on {x.device}" for x in arrays)
    return LoDError(
        f"the arguments of ragged::{primitive.name} do not fit its offsets or one another, or "
        f"point outside the values. The arrays are {given}"
    )


def _check(request: str, offsets: list[Array]) -> Array:
    run_check(request, tuple(map(op_arguments.checked_level, offsets)))
    return _passed()


def _passed() -> Array:
    return torch.ones((), dtype=torch.bool, device="cpu")
