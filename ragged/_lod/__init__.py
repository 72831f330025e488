"""The structure of a ragged tensor, apart from its values.

The methods of `LoD` are what users see. The functions after it, and those that it takes from
`_native/lod/lods.pxi`, are for the rest of the library, which never reads a LoD's attributes.
"""

from __future__ import annotations

import copyreg
from typing import Any

import numpy as np

from ragged import _core
from ragged._arguments import as_integer
from ragged._core import Segments
from ragged._core import in_items as in_items
from ragged._core import level_index as level_index
from ragged._core import named_after as named_after
from ragged._core import outer_lod as outer_lod
from ragged._core import trusted_lod as trusted_lod
from ragged._errors import counted, describe_path
from ragged._lod.parsing import parse_levels
from ragged._lod.segments import Levels, path_of
from ragged._types import Integers, IntegersLike, Level, Names, NamesLike, Path

_STORED = np.dtype("<i8")  # of the offsets in a pickle, whatever the byte order of the machine


class LoD:
    """The structure of a tensor ("level of detail"): a list of offsets for each level of nesting.

    It is validated when built, and immutable. The last level cuts the items into sequences, and
    each other level groups the sequences of the next. A `level` argument is 0 for the outermost,
    -1 for the innermost, or a name. Two LoDs are equal when their offsets are, whatever their
    names.

    >>> lod = rg.LoD.from_lengths([[1, 0, 2], [2, 1, 3]], names=("doc", "sent"))
    >>> lod
    LoD(offsets=[[0, 1, 1, 3], [0, 2, 3, 6]], names=('doc', 'sent'))
    >>> len(lod), lod.depth, lod.num_items
    (3, 2, 6)
    """

    __slots__ = ("_in_items", "_levels", "_names")

    _levels: Levels
    _names: Names
    _in_items: dict[int, Segments]  # what `in_items` has worked out so far

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("use LoD.from_offsets or LoD.from_lengths to build a LoD")

    @staticmethod
    def from_offsets(offsets: IntegersLike, *, names: NamesLike = None) -> LoD:
        """From one level of offsets, or a list of levels, outermost first.

        >>> rg.LoD.from_offsets([0, 2, 2, 3]).lengths()
        array([2, 0, 1])
        """
        return trusted_lod(*parse_levels(offsets, "offsets", names))

    @staticmethod
    def from_lengths(lengths: IntegersLike, *, names: NamesLike = None) -> LoD:
        """From one level of lengths, or a list of levels, outermost first.

        >>> rg.LoD.from_lengths([2, 0, 1]).offsets()
        array([0, 2, 2, 3])
        """
        return trusted_lod(*parse_levels(lengths, "lengths", names))

    @property
    def depth(self) -> int:
        """The number of levels.

        >>> rg.LoD.from_lengths([[2], [1, 3]]).depth
        2
        """
        return len(self._levels)

    @property
    def names(self) -> Names:
        """The name of each level, or None.

        >>> rg.LoD.from_lengths([[2], [1, 3]], names=("doc", None)).names
        ('doc', None)
        """
        return self._names

    @property
    def num_items(self) -> int:
        """The number of items under all the sequences.

        >>> rg.LoD.from_lengths([[2], [1, 3]]).num_items
        4
        """
        return self._levels[-1].total

    def offsets(self, level: Level = -1) -> Integers:
        """Where each sequence at `level` starts, and where the last ends.

        They count the sequences of the next level or, at the innermost level, the items.

        >>> rg.LoD.from_lengths([[2, 0], [1, 3]]).offsets(0)
        array([0, 2, 2])
        """
        return self._levels[level_index(self, level)].offsets

    def lengths(self, level: Level = -1) -> Integers:
        """The length of each sequence at `level`, counted as in `offsets`.

        >>> rg.LoD.from_offsets([[0, 2, 2], [0, 1, 4]]).lengths(0)
        array([2, 0])
        """
        return self._levels[level_index(self, level)].lengths

    def item_offsets(self, level: Level = -1) -> Integers:
        """The offsets of `level`, counted in items.

        >>> rg.LoD.from_lengths([[2, 0], [1, 3]]).item_offsets(0)
        array([0, 4, 4])
        """
        return in_items(self, level).offsets

    def count(self, level: Level = -1) -> int:
        """The number of sequences at `level`.

        >>> rg.LoD.from_lengths([[3], [1, 0, 5]]).count(1)
        3
        """
        return self._levels[level_index(self, level)].count

    def locate(self, i: int) -> Path:
        """The nested index of flat item `i`, so that `x[lod.locate(i)]` is `x.values[i]`.

        >>> rg.LoD.from_lengths([[1, 1, 2], [2, 1, 1, 2]]).locate(5)
        (2, 1, 1)
        """
        i = as_integer(i, "i")
        if not -self.num_items <= i < self.num_items:
            raise IndexError(f"item {i} is out of range for {counted(self.num_items, 'item')}")
        return path_of(i % self.num_items, self._levels)

    def __len__(self) -> int:
        return self._levels[0].count

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LoD):
            return NotImplemented
        return self.depth == other.depth and all(map(Segments.same_as, self._levels, other._levels))

    def __hash__(self) -> int:
        return hash(tuple(level.offsets.tobytes() for level in self._levels))

    def __repr__(self) -> str:
        def brief(offsets: Integers) -> str:
            shown = offsets if len(offsets) <= 8 else [*offsets[:4], "...", *offsets[-2:]]
            return f"[{', '.join(map(str, shown))}]"

        levels = ", ".join(brief(level.offsets) for level in self._levels)
        names = f", names={self._names}" if any(self._names) else ""
        return f"LoD(offsets=[{levels}]{names})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Only this class, bytes and text, since `torch.load` trusts little else by default.
        offsets = [level.offsets.astype(_STORED).tobytes() for level in self._levels]
        names = tuple(None if name is None else str(name) for name in self._names)
        return copyreg.__newobj__, (LoD,), (offsets, names)  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[list[bytes], Names]) -> None:
        if hasattr(self, "_levels"):
            raise TypeError("a LoD cannot be changed")
        offsets, names = state
        lod = LoD.from_offsets([np.frombuffer(each, _STORED) for each in offsets], names=names)
        self._levels, self._names, self._in_items = lod._levels, lod._names, lod._in_items


# The structure of a plain array. Users never see a LoD of depth 0.
NO_LEVELS = object.__new__(LoD)
NO_LEVELS._levels = NO_LEVELS._names = ()
_core.use_lod_class(LoD, NO_LEVELS)


def levels_of(lod: LoD) -> Levels:
    return lod._levels


def innermost(lod: LoD) -> Segments:
    return lod._levels[-1]


def with_innermost(lod: LoD, level: Segments) -> LoD:
    """`lod` with other lengths for its innermost sequences."""
    return trusted_lod((*lod._levels[:-1], level), lod._names)


def path_at(lod: LoD, level: int, index: int) -> Path:
    """The path of sequence `index` of `level`. If `level` is the depth, it is that of an item."""
    return path_of(index, lod._levels[:level])


def describe_at(lod: LoD, level: int, index: int) -> str:
    """`path_at` in words, such as "doc 2, sent 1"."""
    return describe_path(path_at(lod, level, index), lod._names)
