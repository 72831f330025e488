"""Shows a tensor in a few lines at most, whatever its size."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ragged._backend import is_torch, to_host
from ragged._lod import LoD
from ragged._types import Array

_MAX_CHARACTERS = 240
_MAX_CHILDREN = 8


def format_tensor(values: Array, lod: LoD) -> str:
    text = _Printer(values, lod).sequence(0, range(len(lod)))
    shape = f", item_shape={tuple(values.shape[1:])}" if values.ndim > 1 else ""
    names = f", names={lod.names}" if any(lod.names) else ""
    return f"RaggedTensor({text}, dtype={values.dtype}{shape}{names}{_whereabouts(values)})"


def _whereabouts(values: Array) -> str:
    """For torch values: a device other than the CPU, and that gradients are tracked."""
    if not is_torch(values):
        return ""
    device = "" if values.is_cpu else f", device='{values.device}'"
    return device + (", requires_grad=True" if values.requires_grad else "")


class _Printer:
    """Writes nested lists, and puts "..." for the rest once it has no `room` left."""

    def __init__(self, values: Array, lod: LoD) -> None:
        self.values = values
        self.lod = lod
        self.room = _MAX_CHARACTERS

    def sequence(self, level: int, children: range) -> str:
        def show(index: int) -> str:
            if level == self.lod.depth:
                if getattr(self.values, "is_meta", False):  # torch's device with no contents
                    return "..."
                row = to_host(self.values[index : index + 1])
                return self.item(row[0], row.ndim - 1)
            start, stop = self.lod.offsets(level)[index : index + 2]
            return self.sequence(level + 1, range(start, stop))

        return self.listing(children, show)

    def item(self, item: Any, rank: int) -> str:
        if rank:
            return self.listing(range(len(item)), lambda i: self.item(item[i], rank - 1))
        if isinstance(item, np.generic) and not isinstance(item, str | bytes):
            text = str(item)[:_MAX_CHARACTERS]
        else:
            text = reprlib.repr(item.item() if isinstance(item, np.generic) else item)
        self.room -= len(text)
        return text

    def listing(self, indices: range, show: Callable[[int], str]) -> str:
        shown = indices if len(indices) <= _MAX_CHILDREN else [*indices[:3], None, indices[-1]]
        parts = []
        for index in shown:
            if self.room <= 0:
                parts.append("...")
                break
            self.room -= 4
            parts.append("..." if index is None else show(index))
        return f"[{', '.join(parts)}]"
