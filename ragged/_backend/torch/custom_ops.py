"""Makes each primitive a custom op, `torch.ops.ragged.<name>`, from its record.

Tracers see these where an eager call would go straight to a kernel.
"""

from functools import partial
from typing import Any

import torch

from ragged._backend.primitives import PRIMITIVES, Primitive
from ragged._backend.protocol import Backend
from ragged._backend.torch import bridge, differentiable, op_arguments
from ragged._errors import LoDError
from ragged._lod.checks import run_check
from ragged._protocols.hooks import modes
from ragged._types import Array

_LIBRARY = torch.library.Library("ragged", "DEF")


def register(backend: Backend) -> None:
    for name, record in PRIMITIVES.items():
        _LIBRARY.define(op_arguments.schema(record), tags=torch.Tag.pt2_compliant_tag)
        _LIBRARY.impl(name, partial(_with_gradient, backend, record), "Autograd")
        _LIBRARY.impl(name, partial(_on_contents, backend, record), "CompositeExplicitAutograd")
        fake = partial(_on_shapes, backend, record)
        torch.library.register_fake(f"ragged::{name}", fake, lib=_LIBRARY)
    _LIBRARY.define("check(str request, Tensor[] offsets) -> Tensor")
    _LIBRARY.impl("check", _check, "CompositeExplicitAutograd")
    torch.library.register_fake("ragged::check", lambda *_: _passed(), lib=_LIBRARY)


def _with_gradient(backend: Backend, record: Primitive, *flat: Any) -> Any:
    if not backend.is_tracked(*flat):
        with modes.below_autograd():
            return differentiable.op_of(record.name)(*flat)
    arguments = _read(backend, record, flat, has_contents=not modes.is_intercepted())
    return _as_declared(differentiable.differentiate(backend, record, arguments))


def _on_contents(backend: Backend, record: Primitive, *flat: Any) -> Any:
    arguments = _read(backend, record, flat, has_contents=True)
    return _as_declared(differentiable.run(backend, record.name, arguments))


def _on_shapes(backend: Backend, record: Primitive, *flat: Any) -> Any:
    like = next(filter(torch.is_tensor, flat))
    specs = record.result(backend, *op_arguments.from_op(record, flat, has_contents=False))
    results = [like.new_empty(shape, dtype=bridge.torch_dtype(dtype)) for shape, dtype in specs]
    return results if op_arguments.result_count(record) else results[0]


def _read(backend: Backend, record: Primitive, flat: Any, has_contents: bool) -> list[Any]:
    """The arguments of the primitive, which a kernel can then trust."""
    arguments = op_arguments.from_op(record, flat, has_contents)
    if has_contents:
        arrays = [x for x in arguments if isinstance(x, torch.Tensor)]
        is_together = all(x.ndim and x.device == arrays[0].device for x in arrays)
        arguments = list(map(_contiguous_if_indices, arguments))
        if not (is_together and record.accepts(backend, *arguments)):
            raise _misfit(record, arrays)
    if record.overwrites:  # a custom op must leave its arguments unchanged
        arguments[0] = arguments[0].clone(memory_format=torch.contiguous_format)
    return arguments


def _contiguous_if_indices(x: Any) -> Any:
    return x.contiguous() if isinstance(x, torch.Tensor) and x.dtype == torch.int64 else x


def _as_declared(result: Any) -> Any:
    """The result made contiguous, since `_on_shapes` told the compiler that it would be."""
    if isinstance(result, tuple):
        return [array.contiguous() for array in result if array is not None]
    return result.contiguous()


def _misfit(record: Primitive, arrays: list[Array]) -> LoDError:
    given = ", ".join(f"{x.dtype} of shape {tuple(x.shape)} on {x.device}" for x in arrays)
    return LoDError(
        f"the arguments of ragged::{record.name} do not fit its offsets or one another, or point "
        f"outside the values. The arrays are {given}"
    )


def _check(request: str, offsets: list[Array]) -> Array:
    run_check(request, tuple(map(op_arguments.checked_level, offsets)))
    return _passed()


def _passed() -> Array:
    return torch.ones((), dtype=torch.bool, device="cpu")
