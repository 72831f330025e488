"""Has Lightning do to a ragged tensor's values what it does to each dense tensor in a collection.

That is how it casts a batch to the precision of the model.
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from ragged._backend import dtype_of
from ragged._backend.dtypes import is_number
from ragged._tensor.tensor import RaggedTensor


def register(_: ModuleType) -> None:
    walker = import_module("lightning_utilities.core.apply_func")
    usual = walker._apply_to_collection_slow  # which calls itself by that name, for each part

    def apply(
        data: Any, kind: Any, function: Callable[..., Any], *rest: Any, **options: Any
    ) -> Any:
        if not (_stands_for_dense(data, kind) and _is_lightnings(function)):
            return usual(data, kind, function, *rest, **options)
        values = data.to("torch").values  # as a trainer is about to do in any case
        result = usual(values, kind, function, *rest, **options)
        if getattr(result, "shape", None) != values.shape:
            raise TypeError(
                "Lightning can gather or reduce only dense tensors; pass ragged.pad(x, length=...) "
                "in place of a RaggedTensor"
            )
        return data if result is values else data.with_values(result)

    vars(walker)["_apply_to_collection_slow"] = apply


def _stands_for_dense(data: object, kind: Any) -> bool:
    if not isinstance(data, RaggedTensor) or isinstance(data, kind):
        return False
    return issubclass(torch.Tensor, kind) and is_number(dtype_of(data.values))


def _is_lightnings(function: object) -> bool:
    """The user's own function might mix the items of different sequences."""
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] in ("lightning", "lightning_fabric", "pytorch_lightning")
