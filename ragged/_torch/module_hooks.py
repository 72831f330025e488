"""Refuses a module's backward hooks beside a ragged tensor, since torch would never call them."""

from types import ModuleType
from typing import Any

import torch

from ragged._tensor.tensor import RaggedTensor


def register(hooks: ModuleType) -> None:
    usual = hooks.BackwardHook._apply_on_tensors

    def apply_on_tensors(self: Any, function: Any, arguments: Any) -> Any:
        if torch.is_grad_enabled() and any(map(_is_tracked, arguments)):
            raise TypeError(
                f"the backward hooks of {type(self.module).__name__} cannot see a RaggedTensor; "
                "use x.values.register_hook or, if it treats each item by itself, x.map(module)"
            )
        return usual(self, function, arguments)

    hooks.BackwardHook._apply_on_tensors = apply_on_tensors


def _is_tracked(x: object) -> bool:
    return isinstance(x, RaggedTensor) and getattr(x.values, "requires_grad", False)
