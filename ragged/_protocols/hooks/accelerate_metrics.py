"""Refuses ragged tensors within what accelerate is to gather for metrics.

It would gather the container as a list of samples: of a dict, only the keys would come back.
"""

from collections.abc import Mapping
from functools import wraps
from types import ModuleType
from typing import Any

from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS


def register(accelerator: ModuleType) -> None:
    usual = accelerator.Accelerator.gather_for_metrics

    @wraps(usual)
    def gather_for_metrics(self: Any, input_data: object, use_gather_object: bool = False) -> Any:
        if self.num_processes > 1 and not use_gather_object and _holds_ragged(input_data):
            raise TypeError(
                "gather_for_metrics cannot gather a RaggedTensor within a dict, tuple or list; "
                "pass each one by itself, which gives a list of its sequences"
            )
        return usual(self, input_data, use_gather_object)

    accelerator.Accelerator.gather_for_metrics = gather_for_metrics


def _holds_ragged(data: object) -> bool:
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, LISTS) else ()
    return any(isinstance(part, RaggedTensor) or _holds_ragged(part) for part in parts)
