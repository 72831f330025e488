"""`BaseTensor`: values and their LoD, without the methods and operators.

The library reads one through `values_of`, `lod_of` and the like, from `_native/tensor/tensors.pxi`.
"""

from collections.abc import Sequence
from typing import TypeAlias

from ragged._core import Segments, checked_values, tensor_or_array
from ragged._core import lod_of as lod_of
from ragged._core import parts_of as parts_of
from ragged._core import unchecked_parts as unchecked_parts
from ragged._core import values_of as values_of
from ragged._lod import LoD, levels_of, trusted_lod
from ragged._types import Array, Names


class BaseTensor:
    """Values under a LoD that is known to fit them.

    `RaggedTensor` adds the methods and operators. The code behind those cannot import it, and so
    works with this class. What has no levels is never wrapped, and stays a plain array.
    """

    __slots__ = ("_lod", "_values")

    def __init__(self, values: Array, lod: LoD) -> None:
        self._values = values
        self._lod = lod

    @property
    def values(self) -> Array:
        """The items of all the sequences, in one array.

        >>> rg.tensor([[4, 5], [], [6]]).values
        array([4, 5, 6])
        """
        return checked_values(self)

    @property
    def lod(self) -> LoD:
        """The structure.

        >>> rg.tensor([[4, 5], [], [6]]).lod
        LoD(offsets=[[0, 2, 2, 3]])
        """
        return self._lod

    @property
    def depth(self) -> int:
        """The number of ragged levels.

        >>> rg.tensor([[[4, 5]], [[], [6]]]).depth
        2
        """
        return len(levels_of(self._lod))

    def __len__(self) -> int:
        return len(self._lod)


# A tensor or a plain array.
Operand: TypeAlias = BaseTensor | Array


def with_values(x: Operand, values: Array) -> Operand:
    """Other values with as many rows, in the structure of `x` if it has any."""
    return tensor_or_array(values, lod_of(x))


def with_levels(values: Array, levels: Sequence[Segments], names: Names = ()) -> Operand:
    """A tensor, or the plain values if there are no levels. `names` are for the outer ones."""
    if not levels:
        return values
    names = (names + (None,) * len(levels))[: len(levels)]
    return tensor_or_array(values, trusted_lod(tuple(levels), names))
