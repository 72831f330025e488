"""Keeps one copy of each prefix that sequences share, and puts a model's outputs back together."""

from math import prod

import numpy as np

from ragged._backend import backend_of, to_host
from ragged._convert.no_items import is_undecided
from ragged._core import find_branches
from ragged._errors import counted
from ragged._lod import innermost, trusted_lod
from ragged._lod.alignment import check_same_structure
from ragged._lod.segments import Segments, range_indices
from ragged._ops.operands import TensorLike, as_tensor, as_tensor_like
from ragged._tensor.base import parts_of
from ragged._tensor.construct import tensor
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Integers


class PrefixTree:
    """What `prefix_tree` returns.

    `tensor` has an item for each distinct prefix, in runs. `parents` says which run each continues,
    always an earlier one, or -1 if it starts a sequence.

    >>> rg.prefix_tree([[1, 2, 3], [1, 2, 4]])
    <PrefixTree: 4 of 6 items, in 3 runs>
    """

    def __init__(self, x: RaggedTensor) -> None:
        found = find_branches(*_as_numbers(x), innermost(x.lod))
        self._begins, branches, befores, self._starts, parts = found
        runs, self.parents = _runs(branches, befores)
        self._branches, self._parts, self._runs = (
            trusted_lod((level,), (None,)) for level in (branches, parts, runs)
        )
        self._whole = x.lod
        self.tensor = self.cut(x)

    @property
    def positions(self) -> RaggedTensor:
        """Where each item of `tensor` stands in the sequences that have it.

        >>> rg.prefix_tree([[7, 8, 9], [7, 5]]).positions.tolist()
        [[0], [1, 2], [1]]
        """
        offsets, like = self._whole.offsets(), self.tensor.values
        firsts = self._begins - offsets[offsets.searchsorted(self._begins, "right") - 1]
        positions = range_indices(firsts, innermost(self._branches))
        return trusted_tensor(backend_of(like).from_host(positions, like), self._runs)

    def cut(self, y: TensorLike) -> RaggedTensor:
        """The same items of an aligned tensor. A shared one comes from its first sequence.

        >>> rg.prefix_tree([[1, 2], [1, 3]]).cut([["a", "b"], ["c", "d"]]).tolist()
        [['a'], ['b'], ['d']]
        """
        values, lod = parts_of(as_tensor_like(y, "y", self._whole))
        check_same_structure(self._whole, lod, ("the sequences of the tree", "y"))
        values = backend_of(values).ranges_at(values, self._begins, innermost(self._branches))
        return trusted_tensor(values, self._runs)

    def merge(self, outputs: TensorLike) -> RaggedTensor:
        """From outputs aligned with `tensor` to the sequences. Each copy of an item gets its row.

        >>> rg.prefix_tree([[1, 2], [1, 3]]).merge([[0.5], [1.5], [2.5]]).tolist()
        [[0.5, 1.5], [0.5, 2.5]]
        """
        is_list = isinstance(outputs, LISTS)
        y = tensor(outputs, depth=1) if is_list else as_tensor(outputs, "outputs")
        values, lod = parts_of(y)
        check_same_structure(self._runs, lod, ("the runs", "outputs"))
        values = backend_of(values).ranges_at(values, self._starts, innermost(self._parts))
        return trusted_tensor(values, self._whole)

    def __repr__(self) -> str:
        items, runs = counted(self._whole.num_items, "item"), counted(len(self._runs), "run")
        return f"<PrefixTree: {self._runs.num_items} of {items}, in {runs}>"


def prefix_tree(x: TensorLike) -> PrefixTree:
    """The innermost sequences of `x`, with one copy of each prefix that they share.

    An item is an integer, or an array of them, such as an id and its token type. The items that are
    kept stay in their order, and a run ends wherever another continues from it. The result has
    `.tensor`, `.parents` for `attention`, `.positions`, `.cut(y)` and `.merge(outputs)`.

    >>> tree = rg.prefix_tree([[1, 2, 3], [1, 2, 4, 5], [1], [6]])
    >>> tree.tensor.tolist(), tree.parents.tolist()
    ([[1, 2], [3], [4, 5], [6]], [-1, 0, 0, -1])
    """
    return PrefixTree(as_tensor(x))


def _as_numbers(x: RaggedTensor) -> tuple[Integers, int]:
    """Flat, and how many make an item. Large unsigned ones wrap around, and so stay distinct."""
    values = to_host(x.values)
    width = prod(values.shape[1:])
    if not (values.dtype.kind in "iu" or is_undecided(values)) or not width:
        hint = "; lookup gives words their ids" if values.dtype.kind in "OSTU" else ""
        items = f"{values.dtype} of item shape {values.shape[1:]}"
        raise TypeError(f"the items of x must be integers, not {items}{hint}")
    return np.require(values, np.int64, ["C", "A"]).reshape(-1), width


def _runs(branches: Segments, befores: Integers) -> tuple[Segments, Integers]:
    """The branches, cut after each item that another continues; and the parents of those runs."""
    is_start = np.zeros(branches.total + 1, bool)
    is_start[branches.offsets] = is_start[befores + 1] = True
    offsets = np.flatnonzero(is_start).astype(np.int64, copy=False)
    run_at = np.empty(branches.total + 1, np.int64)  # which is read only where a run starts
    run_at[offsets] = np.arange(len(offsets))
    parents = np.arange(len(offsets) - 1) - 1
    # The run before the cut that a branch continues from. With no item before it, that gives -1.
    parents[run_at[branches.offsets[:-1]]] = run_at[befores + 1] - 1
    return Segments(offsets), parents
