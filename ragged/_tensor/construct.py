"""Builds tensors from lists, offsets and lengths."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ragged._arguments import as_integer
from ragged._backend import as_array, astype, dtype_of, is_array, using
from ragged._backend.dtypes import as_dtype
from ragged._convert.casting import cast
from ragged._convert.columns import is_column
from ragged._core import is_list_in_array
from ragged._errors import lod_error
from ragged._lod import levels_of, trusted_lod
from ragged._lod.parsing import check_depth, check_names, parse_levels
from ragged._tensor.base import BaseTensor, Operand, lod_of, unchecked_parts, values_of, with_values
from ragged._tensor.nested import read_lists, with_depth
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import LISTS, Array, Dtype, IntegersLike, NamesLike

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


def tensor(
    nested: Any,
    dtype: DTypeLike | None = None,
    *,
    depth: int | None = None,
    names: NamesLike = None,
) -> RaggedTensor:
    """Copies nested lists into a tensor.

    Lists and tuples are ragged levels. An array in a list is one sequence, and keeps its dtype
    and item shape; a list of tensors gains a level. Lists deeper than `depth` become the item
    shape. The dtype is inferred as NumPy would, with `StringDType` for strings. `None`, numbers
    among strings and values that the dtype cannot hold are refused, and the error says where.

    A Series, a dataset's column or a generator is read as a list. So is an object array of arrays
    or lists, as pandas gives them, unless `dtype=object` keeps those as items.

    >>> rg.tensor([[[4, 5]], [], [[7], [8, 9]]], names=("doc", "sent"))
    RaggedTensor([[[4, 5]], [], [[7], [8, 9]]], dtype=int64, names=('doc', 'sent'))
    >>> rg.tensor([np.ones((2, 3), "float32"), np.ones((1, 3), "float32")]).shape
    (2, None, 3)
    >>> rg.tensor([[[1, 2], [3, 4]], [[5, 6]]], depth=1).shape
    (2, None, 2)
    >>> rg.tensor([[1, 2], [None]])
    Traceback (most recent call last):
    TypeError: None at [1][0] is not a value; pass dtype=object to keep it
    """
    wanted = None if dtype is None else as_dtype(dtype)
    if depth is not None:
        depth = as_integer(depth, "depth", minimum=1)
        check_depth(depth)
    x = _read(nested, wanted, depth)
    if not isinstance(x, BaseTensor):
        if len(x):
            reason = "a flat list has no sequences; for a batch of one, put it in another list"
            raise lod_error(0, 0, reason)
        x = with_depth(x, 1)
    values, lod = unchecked_parts(x)
    if names is not None:
        lod = trusted_lod(levels_of(lod), check_names(names, lod.depth))
    return trusted_tensor(values, lod)


def from_offsets(values: Array, offsets: IntegersLike, *, names: NamesLike = None) -> RaggedTensor:
    """Cuts `values` into sequences by their offsets. An array is shared, not copied.

    `offsets` is one level, or a list of levels with the outermost first.

    >>> rg.from_offsets(np.arange(4), [[0, 2, 3], [0, 1, 1, 4]])
    RaggedTensor([[[0], []], [[1, 2, 3]]], dtype=int64)
    """
    values = as_values(values)
    lod = trusted_lod(*parse_levels(offsets, "offsets", names, values.shape[0]))
    return trusted_tensor(values, lod)


def from_lengths(values: Array, lengths: IntegersLike, *, names: NamesLike = None) -> RaggedTensor:
    """Cuts `values` into sequences by their lengths. An array is shared, not copied.

    `lengths` is one level, or a list of levels with the outermost first.

    >>> rg.from_lengths(np.arange(4), [[2, 1], [1, 0, 3]])
    RaggedTensor([[[0], []], [[1, 2, 3]]], dtype=int64)
    """
    values = as_values(values)
    lod = trusted_lod(*parse_levels(lengths, "lengths", names, values.shape[0]))
    return trusted_tensor(values, lod)


def _read(nested: Any, dtype: Dtype | None, depth: int | None) -> Operand:
    if isinstance(nested, LISTS):
        return read_lists(nested, dtype, depth)
    if isinstance(nested, RaggedTensor):
        return _copy(nested, dtype, depth)
    if is_column(nested) or is_list_in_array(nested):
        return read_lists(list(nested), dtype, depth)
    if not is_array(nested) or nested.ndim == 0:
        is_arrow = hasattr(nested, "__arrow_c_array__") or hasattr(nested, "__arrow_c_stream__")
        hint = "; from_arrow reads it" if is_arrow else ""
        raise TypeError(f"expected nested lists, not {type(nested).__name__}{hint}")
    if dtype_of(nested).kind == "O" and nested.ndim == 1:
        return read_lists(list(nested), dtype, depth)
    return _copy(with_depth(as_array(nested, "nested"), min(nested.ndim - 1, 1)), dtype, depth)


def _copy(x: Operand, dtype: Dtype | None, depth: int | None) -> Operand:
    values = values_of(x)
    with using(values):
        values = astype(values, values.dtype, copy=True)
        if dtype is not None:
            values = cast(values, dtype, lambda index: f"flat item {index}")
    return with_depth(with_values(x, values), depth or lod_of(x).depth)
