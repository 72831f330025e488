"""Refuses a module's backward hooks beside a ragged tensor, since torch would never call them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from ragged._protocols.hooks.patching import patch
from ragged._tensor.tensor import RaggedTensor


def refuse_backward_hooks(_: ModuleType) -> None:
    try:
        patch("torch.utils.hooks:BackwardHook.setup_input_hook", _set_up_full_hook)
        patch("torch.utils.hooks:BackwardHook.setup_output_hook", _set_up_full_hook)
        patch("torch.nn:Module._maybe_warn_non_full_backward_hook", _set_up_old_hook)
    except NotImplementedError:
        for kind in ("backward", "full_backward", "full_backward_pre"):
            patch(f"torch.nn:Module.register_{kind}_hook", _register)


def _set_up_full_hook(usual: Callable[..., Any], hooks: Any, tensors: Any) -> Any:
    _refuse_ragged(hooks.module, (), tensors)
    return usual(hooks, tensors)


def _set_up_old_hook(usual: Callable[..., Any], module: Any, inputs: Any, *rest: Any) -> Any:
    _refuse_ragged(module, inputs, rest[0])
    return usual(module, inputs, *rest)


def _register(usual: Callable[..., Any], module: Any, *arguments: Any, **options: Any) -> Any:
    module.register_forward_hook(_refuse_ragged)  # which outlasts the user's hook
    return usual(module, *arguments, **options)


def _refuse_ragged(module: object, _: object, found: object) -> None:
    tensors = found if isinstance(found, tuple) else (found,)
    if torch.is_grad_enabled() and any(map(_is_tracked, tensors)):
        raise TypeError(
            f"the backward hooks of {type(module).__name__} cannot see a RaggedTensor; use "
            "x.values.register_hook or, if it treats each item by itself, x.map(module)"
        )


def _is_tracked(x: object) -> bool:
    return isinstance(x, RaggedTensor) and getattr(x.values, "requires_grad", False)
