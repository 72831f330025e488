"""Refuses a module's backward hooks beside a ragged tensor, since torch would never call them."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from ragged._protocols.hooks.patching import patch
from ragged._tensor.tensor import RaggedTensor


def refuse_full_hooks(_: ModuleType) -> None:
    def set_up(usual: Callable[..., Any], hooks: Any, tensors: Any) -> Any:
        _refuse_ragged(hooks.module, (), tensors)
        return usual(hooks, tensors)

    patch("torch.utils.hooks:BackwardHook.setup_input_hook", set_up)
    patch("torch.utils.hooks:BackwardHook.setup_output_hook", set_up)


def refuse_old_hooks(_: ModuleType) -> None:
    def on_each_call(usual: Callable[..., Any], module: Any, inputs: Any, *rest: Any) -> Any:
        _refuse_ragged(module, inputs, rest[0])
        return usual(module, inputs, *rest)

    def on_registering(usual: Callable[..., Any], module: Any, hook: Any) -> Any:
        module.register_forward_hook(_refuse_ragged)  # which outlasts the user's hook
        return usual(module, hook)

    try:
        patch("torch.nn:Module._maybe_warn_non_full_backward_hook", on_each_call)
    except NotImplementedError:
        patch("torch.nn:Module.register_backward_hook", on_registering)


def _refuse_ragged(module: object, _: object, found: object) -> None:
    tensors = found if isinstance(found, tuple) else (found,)
    if torch.is_grad_enabled() and any(map(_is_tracked, tensors)):
        raise TypeError(
            f"the backward hooks of {type(module).__name__} cannot see a RaggedTensor; use "
            "x.values.register_hook or, if it treats each item by itself, x.map(module)"
        )


def _is_tracked(x: object) -> bool:
    return isinstance(x, RaggedTensor) and getattr(x.values, "requires_grad", False)
