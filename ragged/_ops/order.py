"""Operations along each innermost sequence: reversing and sorting."""

from typing import NamedTuple

from ragged._backend import Backend, backend_of
from ragged._backend.dtypes import computable_dtype, is_text
from ragged._backend.primitives.ordering import items_at
from ragged._convert.strings import ranks_of_text
from ragged._core import sliced_level
from ragged._lod import innermost, with_innermost
from ragged._lod.segments import Segments
from ragged._lod.traced import compiles
from ragged._ops.operands import SizesLike, TensorLike, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.sizes import read_sizes
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array


class TopK(NamedTuple):
    """What `topk` returns: the largest `values`, and their `indices` within their sequences.

    >>> rg.topk([[3, 9, 5], [1]], 1).indices.tolist()
    [[1], [0]]
    """

    values: RaggedTensor
    indices: RaggedTensor


@compiles
def reverse(x: TensorLike) -> RaggedTensor:
    """Reverses each innermost sequence.

    >>> rg.reverse([[1, 2, 3], [], [4, 5]]).tolist()
    [[3, 2, 1], [], [5, 4]]
    """
    values, lod = parts_of(as_tensor(x))
    flipped = backend_of(values).in_one_step(Backend.flipped, values, innermost(lod))
    return trusted_tensor(flipped, lod)


@compiles
def sort(x: TensorLike, *, descending: bool = False) -> RaggedTensor:
    """Sorts each innermost sequence, separately for each position of the item shape.

    The sort is stable, and NaN comes last in both directions.

    >>> rg.sort([[2.0, np.nan, 3.0], [1.0]], descending=True).tolist()
    [[3.0, 2.0, nan], [1.0]]
    """
    x = as_tensor(x)
    values, _ = _sorted(x, descending, innermost(x.lod), with_values=True, with_positions=False)
    return trusted_tensor(values, x.lod)


@compiles
def argsort(x: TensorLike, *, descending: bool = False) -> RaggedTensor:
    """The positions within each innermost sequence that would `sort` it.

    >>> words = rg.tensor([["b", "c", "a"], ["d"]])
    >>> words[rg.argsort([[0.5, 0.9, 0.1], [0.3]])].tolist()
    [['a', 'b', 'c'], ['d']]
    """
    x = as_tensor(x)
    _, order = _sorted(x, descending, innermost(x.lod), with_values=False, with_positions=True)
    return trusted_tensor(order, x.lod)


def topk(x: TensorLike, k: SizesLike) -> TopK:
    """The `k` largest items of each innermost sequence, largest first, and their positions.

    A shorter sequence gives all its items. `k` may be an array, with a number for each sequence.

    >>> values, indices = rg.topk([[3, 9, 5], [1]], 2)
    >>> values.tolist(), indices.tolist()
    ([[9, 5], [1]], [[1, 2], [0]])
    """
    x = as_tensor(x)
    _, kept, _ = sliced_level(innermost(x.lod), slice(read_sizes(k, "k", x.lod, x.depth - 1, 0)))
    values, order = _sorted(x, True, kept, with_values=True, with_positions=True)
    lod = with_innermost(x.lod, kept)
    return TopK(trusted_tensor(values, lod), trusted_tensor(order, lod))


def _sorted(
    x: RaggedTensor, descending: bool, kept: Segments, *, with_values: bool, with_positions: bool
) -> tuple[Array, Array]:
    """The sorted items and their positions. One that is not asked for may be None."""
    values, segments = x.values, innermost(x.lod)
    backend = backend_of(values)
    if is_text(backend.dtype_of(values)):
        positions = backend.argsort(ranks_of_text(values), segments, descending, kept)
        return items_at(backend, values, segments, positions, kept), positions
    computable_dtype(backend.dtype_of(values))
    if not with_values:
        return None, backend.argsort(values, segments, descending, kept)
    return backend.sort(values, segments, descending, kept, with_positions)
