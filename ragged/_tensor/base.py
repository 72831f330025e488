"""The one type in which the library holds values together with their structure."""

from collections.abc import Sequence
from typing import TypeAlias

from ragged._core import Segments
from ragged._errors import resized
from ragged._lod import NO_LEVELS, LoD, innermost, levels_of, trusted_lod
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
        # The user still owns the array, and may have resized it.
        shape, items = self._values.shape, innermost(self._lod).total
        if not shape or shape[0] != items:
            raise resized(shape[0] if shape else 0, items)
        return self._values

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


def unchecked_parts(x: BaseTensor) -> tuple[Array, LoD]:
    """`x.values` and `x.lod`, without the check that they still fit. Kernels make their own."""
    return x._values, x._lod


def values_of(x: Operand) -> Array:
    """The values of a tensor. Anything else is left alone."""
    return x.values if isinstance(x, BaseTensor) else x


def lod_of(x: Operand) -> LoD:
    return x._lod if isinstance(x, BaseTensor) else NO_LEVELS


def with_values(x: Operand, values: Array) -> Operand:
    """Other values with as many rows, in the structure of `x` if it has any."""
    return BaseTensor(values, x._lod) if isinstance(x, BaseTensor) else values


def with_levels(values: Array, levels: Sequence[Segments], names: Names = ()) -> Operand:
    """A tensor, or the plain values if there are no levels. `names` are for the outer ones."""
    names = (names + (None,) * len(levels))[: len(levels)]
    return BaseTensor(values, trusted_lod(tuple(levels), names)) if levels else values
