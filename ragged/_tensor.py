"""The tensor class: structure, conversion, and the operators' way to the code that does them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from ragged import _core, _indexing
from ragged._backend import as_array
from ragged._lod import LoD, trusted_lod
from ragged._nested import Flat, flatten_lists
from ragged._repr import format_tensor
from ragged._types import Array, Dtype, NamesLike
from ragged._validation import check_depth, check_names, parse_levels

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class RaggedTensor:
    """Nested sequences of unequal length: one flat array of `values`, and a `LoD`.

    The first axis of `values` runs over the items, and its other axes are the item shape.
    `values` is shared, not copied. See also `tensor`, `from_offsets` and `from_lengths`.

    >>> x = rg.RaggedTensor(np.array([4, 5, 6]), rg.LoD.from_lengths([2, 0, 1]))
    >>> x
    RaggedTensor([[4, 5], [], [6]], dtype=int64)
    >>> [len(sequence) for sequence in x]
    [2, 0, 1]
    """

    __module__ = "ragged"
    __slots__ = ("_lod", "_values")

    _values: Array
    _lod: LoD

    def __init__(self, values: Array, lod: LoD) -> None:
        if not isinstance(lod, LoD):
            raise TypeError(
                f"lod must be a LoD, not {type(lod).__name__}; "
                "for lists of numbers, use from_offsets or from_lengths"
            )
        values = as_values(values)
        if len(values) != lod.num_items:
            parse_levels(
                [level.offsets for level in lod._levels], "offsets", lod.names, len(values)
            )
        self._values = values
        self._lod = lod

    @property
    def values(self) -> Array:
        """The items of all the sequences, in one array.

        >>> rg.tensor([[4, 5], [], [6]]).values
        array([4, 5, 6])
        """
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
        return len(self._lod._levels)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The batch size, None for each ragged axis, and the item shape.

        >>> rg.from_lengths(np.zeros((3, 8)), [2, 1]).shape
        (2, None, 8)
        """
        return (len(self._lod), *(None,) * self.depth, *self._values.shape[1:])

    @property
    def dtype(self) -> Dtype:
        """The dtype of the values.

        >>> rg.tensor([[0.5], []]).dtype
        dtype('float64')
        """
        dtype: Dtype = self._values.dtype
        return dtype

    def with_values(self, v: Array) -> RaggedTensor:
        """Other values, of any dtype and item shape, under the same LoD.

        >>> embeddings = np.array([[0.0, 0.1], [1.0, 1.1]])
        >>> ids = rg.tensor([[1, 0], [1]])
        >>> ids.with_values(embeddings[ids.values]).shape
        (2, None, 2)
        """
        return RaggedTensor(v, self._lod)

    def astype(self, t: DTypeLike) -> RaggedTensor:
        """A copy with another dtype, cast as NumPy casts.

        >>> rg.tensor([[1, 2], [3]]).astype("float32")
        RaggedTensor([[1.0, 2.0], [3.0]], dtype=float32)
        """
        return trusted_tensor(self._values.astype(t), self._lod)

    def copy(self) -> RaggedTensor:
        """A tensor with values of its own.

        >>> x = rg.tensor([[1, 2], [3]])
        >>> x.copy().values[0] = 9
        >>> x.tolist()
        [[1, 2], [3]]
        """
        return trusted_tensor(self._values.copy(), self._lod)

    def tolist(self) -> list[Any]:
        """Nested lists of Python values.

        >>> rg.from_lengths(["a", "b", "c"], [2, 0, 1]).tolist()
        [['a', 'b'], [], ['c']]
        """
        nested: list[Any] = self._values.tolist()
        for level in reversed(self._lod._levels):
            nested = _core.split_list(nested, level)
        return nested

    def __len__(self) -> int:
        return len(self._lod)

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            yield from_parts(*_indexing.sequence_at(self._values, self._lod, index))

    def __repr__(self) -> str:
        return format_tensor(self._values, self._lod)

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedTensor, (self._values, self._lod)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "a RaggedTensor is not a rectangular array: use .values for its flat items, "
            ".tolist() for lists, or ragged.pad"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "the truth of a RaggedTensor is ambiguous: use len(x), x.values.any(), "
            "x.values.all() or ragged.array_equal"
        )


def trusted_tensor(values: Array, lod: LoD) -> RaggedTensor:
    """A tensor from values that are known to fit the LoD."""
    x = object.__new__(RaggedTensor)
    x._values = values
    x._lod = lod
    return x


def from_parts(values: Array, lod: LoD | None) -> Any:
    """A tensor, or the plain values if no level is left."""
    return values if lod is None else trusted_tensor(values, lod)


def from_flat(flat: Flat, names: NamesLike = None) -> RaggedTensor:
    depth = len(flat.levels)
    check_depth(depth)
    if names is None:
        names = (flat.names + (None,) * depth)[:depth]
    return trusted_tensor(flat.values, trusted_lod(flat.levels, check_names(names, depth)))


def as_values(values: Any) -> Array:
    if isinstance(values, RaggedTensor):
        raise TypeError("values must be a flat array, not a RaggedTensor; pass its .values")
    if isinstance(values, list | tuple):
        return flatten_lists(values, depth=0).values
    array = as_array(values, "values")
    if array.ndim == 0:
        raise TypeError("values must have an axis of items, but it is a scalar")
    return array
