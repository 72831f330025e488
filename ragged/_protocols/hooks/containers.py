"""Hooks for torch's pytrees, checkpoints, indexing and modules."""

import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend.dtypes import is_number
from ragged._lod import LoD
from ragged._protocols.hooks.patching import private
from ragged._tensor.base import unchecked_parts
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array

# The package of the class that `torch.compile` wraps a module in.
COMPILED_MODULES = "torch._dynamo"


def modules_in(model: Any, without: Any = None) -> list[Any]:
    """Those below it, less `without` and all in that. `Module.modules` is several times slower."""
    found = [model]
    for module in found:
        for child in module._modules.values():
            if child is not None and child is not without:
                found.append(child)
    return found[1:]


def hooks_on(modules: list[Any]) -> list[tuple[Any, object]]:
    """Each module with each of its hooks, of both passes. torch has no public way to list them."""
    home = sys.modules["torch.nn.modules.module"]
    everywhere = [
        *(home._global_forward_pre_hooks.values()),
        *(home._global_forward_hooks.values()),
        *(home._global_backward_pre_hooks.values()),
        *(home._global_backward_hooks.values()),
    ]
    found = [(module, hook) for hook in everywhere for module in modules]
    for m in modules:
        tables = m._forward_pre_hooks, m._forward_hooks, m._backward_pre_hooks, m._backward_hooks
        if any(tables):
            found += [(m, hook) for table in tables for hook in list(table.values())]
    return found


def add_pytree(_: ModuleType) -> None:
    """The values are the one leaf, so that `tree_map` leaves the offsets alone."""
    pytree = private("torch.utils._pytree:")
    pytree.register_pytree_node(
        RaggedTensor,
        lambda x: ([_leaf(x)], x.lod),
        _rebuilt,
        serialized_type_name="ragged.RaggedTensor",
        flatten_with_keys_fn=lambda x: ([(pytree.GetAttrKey("values"), _leaf(x))], x.lod),
    )
    pytree.register_pytree_node(
        private("ragged:Records"),  # or it would be a leaf, unlike a plain dict
        lambda records: (list(records.values()), records | dict.fromkeys(records)),
        lambda values, keys: keys | dict(zip(keys, values, strict=True)),
        serialized_type_name="ragged.Records",
        flatten_with_keys_fn=lambda records: (
            [(pytree.MappingKey(name), x) for name, x in records.items()],
            records | dict.fromkeys(records),
        ),
    )


# torch also builds trees of placeholders, so the size is left for `values` to check.


def _leaf(x: RaggedTensor) -> Array:
    return unchecked_parts(x)[0]


def _rebuilt(leaves: Iterable[Array], lod: LoD) -> RaggedTensor:
    (values,) = leaves
    return trusted_tensor(values, lod)


def allow_old_checkpoints(torch: ModuleType) -> None:
    """Version 0.2.0 saved the classes under these names, which `safe_globals` would not match."""
    torch.serialization.add_safe_globals([(x, f"ragged.{x.__name__}") for x in (RaggedTensor, LoD)])


def keep_ids_whole(_: ModuleType) -> None:
    """In `table[ids]`, torch takes any sequence of sequences for a tuple of indices.

    It then never asks `__torch_function__`. But `np.concatenate(x)` needs a sequence. So C code
    that indexes a tensor gets rows which NumPy can convert, and which are no sequences.
    """
    _core.separate_sequence_slot(RaggedTensor, _row_for_c_code)


def _row_for_c_code(x: RaggedTensor, index: int) -> object:
    row = x[index]
    return row if isinstance(row, np.ndarray) and not is_number(row.dtype) else _ArrayLike(row)


class _ArrayLike:
    def __init__(self, row: Array) -> None:
        self._row = row

    def __len__(self) -> int:
        return len(self._row)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self._row, dtype)
