"""Reductions: one row for each sequence at a level, under the levels above it."""

from numbers import Real
from typing import Any

from ragged._arguments import settled
from ragged._lod.traced import compiles
from ragged._ops._reduction import reduce_level
from ragged._ops.operands import TensorLike
from ragged._types import Level


@compiles
def sum(
    x: TensorLike, level: Level = -1, *, empty: Any = None, weights: TensorLike | None = None
) -> Any:
    """The sum of the items under each sequence at `level`; 0, or `empty`, where there are none.

    `weights` multiplies the items first. It has the structure of `x`, and its item shape is a
    leading part of that of `x`: for items of shape `(heads, width)`, it may also be `()` or
    `(heads,)`.

    >>> x = rg.tensor([[[1, 2]], [[3], []], []], names=("doc", "sent"))
    >>> rg.sum(x)
    RaggedTensor([[3], [3, 0], []], dtype=int64, names=('doc',))
    >>> rg.sum(x, "doc")
    array([3, 3, 0])
    >>> rg.sum([[1, 2], [3]], weights=[[0.5, 0.25], [2.0]])
    array([1., 6.])
    """
    return reduce_level("sum", x, level, empty, weights)


@compiles
def mean(
    x: TensorLike, level: Level = -1, *, empty: Any = None, weights: TensorLike | None = None
) -> Any:
    """The mean of the items under each sequence. An empty one is refused, or gives `empty`.

    With `weights`, as for `sum`, it is the weighted sum over the sum of the weights.

    >>> rg.mean([[1, 2], [], [3]], empty=0)
    array([1.5, 0. , 3. ])
    >>> rg.mean([[0, 4]], weights=[[1, 3]])
    array([3.])
    """
    return reduce_level("mean", x, level, empty, weights)


@compiles
def median(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The middle item under each sequence, or the mean of the two. An empty one needs `empty`.

    As in NumPy, integers give float64, and a sequence with a NaN gives NaN.

    >>> rg.median([[9, 1, 2], [], [4, 7]], empty=0)
    array([2. , 0. , 5.5])
    """
    return reduce_level("median", x, level, empty)


@compiles
def max(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The largest item under each sequence, or NaN if any is. An empty one needs `empty`.

    >>> rg.max([[-3, -1], []], empty=0)
    array([-1,  0])
    >>> rg.max([[-3, -1], []])
    Traceback (most recent call last):
    ragged.EmptySequenceError: sequence 1 is empty and has no max (1 of 2 sequences); ...
    """
    return reduce_level("max", x, level, empty)


@compiles
def min(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The smallest item under each sequence, or NaN if any is. An empty one needs `empty`.

    >>> rg.min([[3, 1], [], [2]], empty=9)
    array([1, 9, 2])
    """
    return reduce_level("min", x, level, empty)


@compiles
def prod(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The product of the items under each sequence; 1, or `empty`, where there are none.

    >>> rg.prod([[2, 3], [], [4]])
    array([6, 1, 4])
    """
    return reduce_level("prod", x, level, empty)


@compiles
def var(x: TensorLike, level: Level = -1, *, empty: Any = None, ddof: float = 0) -> Any:
    """The variance of the items under each sequence. An empty one needs `empty`.

    As in NumPy, the divisor is the number of items minus `ddof`.

    >>> rg.var([[1, 3], [5]]), rg.var([[1, 3], [5]], ddof=1)
    (array([1., 0.]), array([ 2., nan]))
    """
    return reduce_level("var", x, level, empty, ddof=_checked_ddof(ddof))


@compiles
def std(x: TensorLike, level: Level = -1, *, empty: Any = None, ddof: float = 0) -> Any:
    """The square root of `var`.

    >>> rg.std([[1, 5], []], empty=0)
    array([2., 0.])
    """
    return reduce_level("std", x, level, empty, ddof=_checked_ddof(ddof))


@compiles
def logsumexp(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """log(sum(exp(x))) under each sequence, without overflow; `-inf` where there are no items.

    >>> rg.logsumexp([[1000.0, 0.0], []])
    array([1000.,  -inf])
    """
    return reduce_level("logsumexp", x, level, empty)


@compiles
def argmax(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The position of each sequence's first `max`, counted in items. An empty one needs `empty`.

    >>> rg.argmax([[[1], [9, 9]], []], level=0, empty=-1)
    array([ 1, -1])
    """
    return reduce_level("argmax", x, level, empty)


@compiles
def argmin(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The position of each sequence's first `min`, counted in items. An empty one needs `empty`.

    >>> rg.argmin([[3, 1, 1], [2]])
    array([1, 0])
    """
    return reduce_level("argmin", x, level, empty)


@compiles
def first(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The first item under each sequence, of any dtype. An empty one needs `empty`.

    >>> rg.first([["a", "b"], []], empty="").tolist()
    ['a', '']
    """
    return reduce_level("first", x, level, empty)


@compiles
def last(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """The last item under each sequence, of any dtype. An empty one needs `empty`.

    >>> rg.last([[1, 2], [3]])
    array([2, 3])
    """
    return reduce_level("last", x, level, empty)


@compiles
def any(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """Whether any item under each sequence is not zero; False where there are none.

    >>> rg.any([[0, 2], [0], []])
    array([ True, False, False])
    """
    return reduce_level("any", x, level, empty)


@compiles
def all(x: TensorLike, level: Level = -1, *, empty: Any = None) -> Any:
    """Whether no item under each sequence is zero; True where there are none.

    >>> rg.all([[0, 2], [3], []])
    array([False,  True,  True])
    """
    return reduce_level("all", x, level, empty)


def _checked_ddof(ddof: Any) -> float:
    if not isinstance(ddof := settled(ddof), (int, float, Real)):
        raise TypeError(f"ddof must be a number, not {type(ddof).__name__}")
    return float(ddof)
