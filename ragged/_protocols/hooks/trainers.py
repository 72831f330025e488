"""DDP, accelerate and Lightning look through a batch or an output for dense tensors alone.

The private functions here call themselves by name for each part of a list or a dict.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import torch

from ragged._backend import dtype_of
from ragged._backend.dtypes import is_number
from ragged._protocols.hooks.patching import patch, private
from ragged._tensor.base import values_of
from ragged._tensor.construct import tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS

_Usual = Callable[..., Any]


def patch_ddp(_: ModuleType) -> None:
    """`find_unused_parameters=True` takes for unused whatever no dense output leads to."""
    patch("torch.nn.parallel.distributed:_find_tensors", lambda usual, x: usual(values_of(x)))


def patch_gather_for_metrics(_: ModuleType) -> None:
    """It would gather a container as a list of samples: of a dict, only the keys."""

    def gather(usual: _Usual, self: Any, input_data: Any, use_gather_object: bool = False) -> Any:
        is_container = not isinstance(input_data, RaggedTensor) and _holds_ragged(input_data)
        if self.num_processes > 1 and not use_gather_object and is_container:
            raise TypeError(
                "gather_for_metrics cannot gather a RaggedTensor within a dict, tuple or list; "
                "pass each one by itself, which gives a list of its sequences"
            )
        return usual(self, input_data, use_gather_object)

    patch("accelerate.accelerator:Accelerator.gather_for_metrics", gather)


def patch_batch_size(lightning: ModuleType) -> None:
    """For a mean over an epoch, Lightning would take the length of the first sequence."""

    def refuse(usual: _Usual, self: Any, batch: Any, *rest: Any, **options: Any) -> Any:
        if _holds_ragged(batch):
            raise TypeError("this Lightning cannot tell the size of a ragged batch; pad it")
        return usual(self, batch, *rest, **options)

    data = f"{lightning.__name__}.utilities.data"
    with suppress(NotImplementedError):
        patch(
            f"{data}:_extract_batch_size",
            lambda usual, x: [len(x)] if isinstance(x, RaggedTensor) else usual(x),
        )
    with suppress(Exception):
        if private(f"{data}:extract_batch_size")(tensor([[], []])) == 2:
            return
    patch(f"{lightning.__name__}:LightningModule.transfer_batch_to_device", refuse)


def patch_precision(_: ModuleType) -> None:
    """Lightning casts a batch by applying a function to each dense tensor in it."""

    def apply(usual: _Usual, data: Any, kind: Any, f: _Usual, /, *rest: Any, **options: Any) -> Any:
        if not (_stands_for_dense(data, kind) and _is_lightnings(f)):
            return usual(data, kind, f, *rest, **options)
        values = data.to("torch").values  # as a trainer is about to do in any case
        result = usual(values, kind, f, *rest, **options)
        if getattr(result, "shape", None) != values.shape:
            raise TypeError(
                "Lightning can gather or reduce only dense tensors; pass ragged.pad(x, length=...) "
                "in place of a RaggedTensor"
            )
        return data if result is values else data.with_values(result)

    patch("lightning_utilities.core.apply_func:_apply_to_collection_slow", apply)


def _holds_ragged(data: object) -> bool:
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, LISTS) else ()
    return isinstance(data, RaggedTensor) or any(map(_holds_ragged, parts))


def _stands_for_dense(data: object, kind: Any) -> bool:
    if not isinstance(data, RaggedTensor) or isinstance(data, kind):
        return False
    return issubclass(torch.Tensor, kind) and is_number(dtype_of(data.values))


def _is_lightnings(function: object) -> bool:
    """The user's own function might mix the items of different sequences."""
    module = getattr(getattr(function, "func", function), "__module__", None) or ""
    return module.partition(".")[0] in ("lightning", "lightning_fabric", "pytorch_lightning")
