"""Runs an operation on traced levels, for the call that a stand-in puts into a graph."""

from collections.abc import Callable
from typing import Any

import torch

from ragged._backend.torch.op_arguments import checked_level, sizes_in
from ragged._core import Segments
from ragged._lod import NO_LEVELS, LoD, levels_of, trusted_lod
from ragged._lod.traced import traced_level
from ragged._protocols.hooks import modes
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS

# What a stand-in may ask for, by name. `compiling.py` adds the functions and the other methods.
BY_NAME: dict[str, Callable[..., Any]] = {
    "RaggedTensor": RaggedTensor,
    "__getitem__": RaggedTensor.__getitem__,
}


def run(key: str, arguments: Any, options: dict[str, Any]) -> tuple[Any, torch.Size, torch.Size]:
    """The values of the result, and which of the arguments' levels and names make up its LoD.

    Their indices come as a `torch.Size`, the one kind of constant that may leave a graph.
    """
    reader = _Reader()
    arguments, options = reader.read(arguments), {k: reader.read(x) for k, x in options.items()}
    try:
        result, lod = _values_and_lod(BY_NAME[key](*arguments, **options))
        levels = [reader.levels.index(level) for level in levels_of(lod)]
    except Exception as error:
        if not modes.is_intercepted():
            raise
        # This breaks the graph. The eager call then gives the result, or the error as it should be.
        raise NotImplementedError(f"this call cannot be traced: {error}") from error
    return result, torch.Size(levels), torch.Size(map(reader.names.index, lod.names))


def _values_and_lod(result: Any) -> tuple[Any, LoD]:
    """Tensors that are returned together have one LoD."""
    if not isinstance(result, tuple):
        return values_of(result), lod_of(result)
    lod = lod_of(result[0]) if result else NO_LEVELS
    return type(result)(list(map(values_of, result))) if lod.depth else result, lod


class _Reader:
    """Puts together what a stand-in took apart, and lists the levels and names in its order."""

    def __init__(self) -> None:
        self.levels: list[Segments] = []
        self.names: list[str | None] = [None]

    def read(self, x: Any) -> Any:
        if isinstance(x, dict):
            lod = self.lod(x)
            return trusted_tensor(x["values"], lod) if "values" in x else lod
        if isinstance(x, LISTS):
            parts = list(map(self.read, x))
            return parts if isinstance(x, list) else tuple(parts)
        return x

    def lod(self, parts: dict[str, Any]) -> LoD:
        levels: list[Segments] = []
        for offsets, sizes in reversed(parts["levels"]):
            total, longest = sizes_in(sizes)
            # A size that is already a symbol elsewhere needs no second one.
            if levels:
                total = levels[0].count
            elif "values" in parts:
                total = parts["values"].shape[0]
            if modes.is_intercepted():
                levels.insert(0, traced_level(offsets, total, longest))
            else:  # a compiler back end that runs the graph as it is
                levels.insert(0, checked_level(offsets, total))
        self.levels += levels
        self.names += parts["names"]
        return trusted_lod(tuple(levels), tuple(parts["names"]))
