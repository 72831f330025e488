"""A tensor as a pytree: its values are the one leaf, so that `tree_map` leaves offsets alone."""

from collections.abc import Iterable
from types import ModuleType

from ragged._lod import LoD
from ragged._tensor.base import unchecked_parts
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array


def register(pytree: ModuleType) -> None:
    pytree.register_pytree_node(
        RaggedTensor,
        lambda x: ([_leaf(x)], x.lod),
        _rebuilt,
        serialized_type_name="ragged.RaggedTensor",
        flatten_with_keys_fn=lambda x: ([(pytree.GetAttrKey("values"), _leaf(x))], x.lod),
    )


# torch also builds trees of placeholders, so the size is left for `values` to check.


def _leaf(x: RaggedTensor) -> Array:
    return unchecked_parts(x)[0]


def _rebuilt(leaves: Iterable[Array], lod: LoD) -> RaggedTensor:
    (values,) = leaves
    return trusted_tensor(values, lod)
