"""Refuses a module's backward hooks beside a ragged tensor, since torch would never call them."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

import torch

from ragged._tensor.tensor import RaggedTensor


def register(nn: ModuleType) -> None:
    full_hooks = torch.utils.hooks.BackwardHook
    set_up_full, set_up_old = (
        full_hooks._apply_on_tensors,
        nn.Module._maybe_warn_non_full_backward_hook,
    )

    def for_full_hooks(hooks: Any, function: Any, tensors: Any) -> Any:
        _refuse_ragged(hooks.module, tensors)
        return set_up_full(hooks, function, tensors)

    def for_old_hooks(module: Any, inputs: Any, result: Any, step: Any) -> Any:
        _refuse_ragged(module, result if isinstance(result, tuple) else [result])
        return set_up_old(module, inputs, result, step)

    full_hooks._apply_on_tensors = for_full_hooks
    nn.Module._maybe_warn_non_full_backward_hook = for_old_hooks


def _refuse_ragged(module: object, tensors: Iterable[object]) -> None:
    if torch.is_grad_enabled() and any(map(_is_tracked, tensors)):
        raise TypeError(
            f"the backward hooks of {type(module).__name__} cannot see a RaggedTensor; use "
            "x.values.register_hook or, if it treats each item by itself, x.map(module)"
        )


def _is_tracked(x: object) -> bool:
    return isinstance(x, RaggedTensor) and getattr(x.values, "requires_grad", False)
