"""`lookup`: maps each item through a dict."""

from collections.abc import Mapping
from itertools import islice, repeat
from math import prod
from typing import Any, cast

import numpy as np

from ragged._backend import backend_of, is_array, move_beside, to_host
from ragged._backend.dtypes import OBJECT, is_number
from ragged._convert.casting import Place, array_of
from ragged._convert.columns import column_as_list
from ragged._core import gather
from ragged._errors import MissingKeyError, counted, with_no_dtype_to_pass
from ragged._lod import describe_at, levels_of, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._ops.operands import TensorLike, as_tensor
from ragged._tensor.base import Operand, parts_of
from ragged._tensor.construct import tensor
from ragged._tensor.nested import read_lists
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._text.keys import keys_of
from ragged._types import LISTS, Array, Integers


def lookup(
    x: TensorLike, mapping: Mapping[Any, Any], *, default: Any = None, whole: bool | None = None
) -> RaggedTensor:
    """`mapping[item]` for each item, or `default` if there is one and the item is missing.

    Without `default`, a missing item raises a `RaggedError` that is also a `KeyError`.

    >>> vocabulary = {"a": 1, "cat": 2}
    >>> rg.lookup([["a", "cat"], ["dog"]], vocabulary, default=0).tolist()
    [[1, 2], [0]]
    >>> try:
    ...     rg.lookup([["a", "cat"], ["dog"]], vocabulary)
    ... except KeyError as error:
    ...     print(error)
    'dog' at sequence 1, item 0 is not in the mapping (1 of 3 items); pass default= for those

    The values may also be arrays, which become items, or lists, which add a level.

    >>> rg.lookup([["playing"]], {"playing": [6, 7]}).tolist()
    [[[6, 7]]]

    An item with axes, such as an n-gram, is looked up `whole`, as a tuple, if any key is a tuple or
    the mapping is an empty `defaultdict`. Otherwise each of its elements is looked up. If the items
    have no axes, `whole=True` takes each innermost sequence of a deeper tensor for a tuple.

    >>> rg.lookup(rg.ngrams([["a", "b", "a"]], 2), {"<unk>": 0, ("a", "b"): 1}, default=0).tolist()
    [[1, 0]]
    """
    if not hasattr(mapping, "keys"):
        raise TypeError(f"mapping must be a dict, not {type(mapping).__name__}; a list needs take")
    x = column_as_list(x)
    # The strings in lists are objects already, and know their hashes.
    values, lod = parts_of(tensor(x, OBJECT) if isinstance(x, LISTS) else as_tensor(x))
    keys, lod, shape, numbers = keys_of(x, to_host(values), lod, mapping, whole)

    def place(key: int) -> str:
        element = key if numbers is None else int(np.argmax(numbers == key))
        return describe_at(lod, lod.depth, element // prod(shape))

    try:
        if default is None:
            found = list(map(mapping.__getitem__, keys))
        else:
            found = list(map(mapping.get, keys, repeat(default)))
    except KeyError:
        raise _missing(keys, numbers, mapping, place) from None
    try:
        results, below = parts_of(_as_values(found, mapping, default, place))
    except TypeError as error:
        raise with_no_dtype_to_pass(error) from None
    levels = levels_of(below)
    if numbers is not None:
        results, levels = gather(backend_of(results), results, levels, numbers)
    if levels and shape:
        raise TypeError(f"lists can stand only for whole items, not for elements of shape {shape}")
    if shape:
        results = results.reshape(lod.num_items, *shape, *results.shape[1:])
    if type(results) is np.ndarray and is_number(results.dtype):
        results = move_beside(results, values, combined=False)
    if not levels:
        return trusted_tensor(results, lod)
    check_depth(lod.depth + len(levels))
    return trusted_tensor(results, trusted_lod(levels_of(lod) + levels, lod.names + below.names))


def _as_values(found: list[Any], mapping: Mapping[Any, Any], default: Any, place: Place) -> Operand:
    if not found:  # then another value shows what they would have been
        sample = [*islice(mapping.values(), 1)] or ([] if default is None else [default])
        if not sample:
            return read_lists([])
        return cast(Array, _as_values(sample, mapping, default, str))[:0]
    if isinstance(found[0], LISTS):
        return read_lists(found)
    if is_array(found[0]) or is_array(default):
        return read_lists(found, depth=0)
    values = array_of(found, None, lambda key: f"the value for {place(key)}")
    if values.dtype == OBJECT and any(isinstance(x, LISTS) or is_array(x) for x in found):
        return read_lists(found)  # which says that only some of them are lists
    return values


def _missing(
    keys: list[Any], numbers: Integers | None, mapping: Mapping[Any, Any], place: Place
) -> MissingKeyError:
    is_missing = np.array([key not in mapping for key in keys])
    first, each = int(is_missing.argmax()), is_missing if numbers is None else is_missing[numbers]
    return MissingKeyError(
        f"{keys[first]!r} at {place(first)} is not in the mapping ({each.sum()} of "
        f"{counted(len(each), 'item')}); pass default= for those"
    )
