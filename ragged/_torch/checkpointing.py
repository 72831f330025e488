"""Lets `checkpoint(..., use_reentrant=True)` see the values within a tensor.

It looks only for plain tensors, and offers no hook. Left alone, it would give no gradient to the
checkpointed layers or to any before them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ragged._lod import LoD
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.tensor import RaggedTensor, tensor_or_array


def register(checkpoint: ModuleType) -> None:
    step = checkpoint.CheckpointFunction
    step.apply = staticmethod(partial(_apply, step.apply))


def _apply(
    apply: Callable[..., Any], function: Callable[..., Any], keeps_random_state: bool, *inputs: Any
) -> Any:
    """Whatever is no tensor of ours goes in and comes out as it is."""
    input_lods = list(map(lod_of, inputs))
    output_lods: list[LoD] = []

    def on_values(*values: Any) -> Any:
        result = function(*_with_lods(values, input_lods))
        if not any(isinstance(x, RaggedTensor) for x in _as_tuple(result)):
            return result
        output_lods[:] = map(lod_of, _as_tuple(result))
        return tuple(map(values_of, result)) if isinstance(result, tuple) else result.values

    result = apply(on_values, keeps_random_state, *map(values_of, inputs))
    if not output_lods:
        return result
    outputs = _with_lods(_as_tuple(result), output_lods)
    return outputs if isinstance(result, tuple) else outputs[0]


def _as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _with_lods(values: Sequence[Any], lods: Sequence[LoD]) -> tuple[Any, ...]:
    return tuple(map(tensor_or_array, values, lods))
