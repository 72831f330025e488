"""The public checks of offsets, lengths and alignment."""

from typing import Any

from ragged._convert.columns import column_as_list
from ragged._core import is_list_in_array
from ragged._errors import LoDError
from ragged._lod import LoD
from ragged._lod.alignment import check_batch_sizes, check_levels
from ragged._lod.parsing import parse_levels
from ragged._ops.operands import as_lod
from ragged._tensor.nested import lod_of_lists
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.tensor import RaggedTensor
from ragged._types import LISTS, Array, IntegersLike


def validate(
    values: Array, *, offsets: IntegersLike | None = None, lengths: IntegersLike | None = None
) -> None:
    """Raises `LoDError` unless the offsets, or else the lengths, describe `values`.

    >>> rg.validate([7, 8, 9], offsets=[0, 2, 3])
    >>> rg.validate([7, 8, 9], offsets=[0, 1, 2])
    Traceback (most recent call last):
    ragged.LoDError: bad offsets at level 0, index 2: they end at 2, but the values have 3 items
    """
    if (offsets is None) == (lengths is None):
        raise TypeError("give either offsets= or lengths=")
    num_items = len(values) if isinstance(values, LISTS) else as_values(values).shape[0]
    if lengths is None:
        parse_levels(offsets, "offsets", None, num_items)
    else:
        parse_levels(lengths, "lengths", None, num_items)


def is_valid(
    values: Array, *, offsets: IntegersLike | None = None, lengths: IntegersLike | None = None
) -> bool:
    """Whether `validate` would accept these.

    >>> rg.is_valid([7, 8, 9], lengths=[2, 1]), rg.is_valid([7, 8, 9], offsets=[2, 1])
    (True, False)
    """
    try:
        validate(values, offsets=offsets, lengths=lengths)
    except LoDError:
        return False
    return True


def check_aligned(**fields: Any) -> None:
    """Raises `AlignmentError` unless all the fields agree in structure.

    A shallower field must equal the outer levels of a deeper one, and a plain array or flat list
    must have one row per outermost sequence.

    >>> tokens = rg.tensor([["Hi"], ["See", "you"]], names=["sent"])
    >>> rg.check_aligned(tokens=tokens, tags=[[0], [1, 2]], speaker=[7, 8])
    >>> rg.check_aligned(tokens=tokens, tags=[[0], [1]])
    Traceback (most recent call last):
    ragged.AlignmentError: tokens and tags differ at sent 1: 2 against 1 (1 of 2 sequences differs)
    """
    structures = [(name, _structure(field, name)) for name, field in fields.items()]
    if not structures:
        return
    # Whatever agrees with the deepest field so far agrees with all before it.
    deepest_name, deepest = structures[0]
    for name, structure in structures[1:]:
        if isinstance(deepest, LoD) and isinstance(structure, LoD):
            check_levels(deepest, structure, (deepest_name, name))
        else:
            check_batch_sizes(len(deepest), len(structure), (deepest_name, name))
        if getattr(structure, "depth", 0) > getattr(deepest, "depth", 0):
            deepest_name, deepest = name, structure


def _structure(field: Any, name: str) -> LoD | range:
    """The LoD of a field or, if it has no levels, something of its length."""
    if isinstance(field, (RaggedTensor, LoD)):
        return as_lod(field)
    field = list(field) if is_list_in_array(field) else column_as_list(field)
    if isinstance(field, LISTS):
        lod = lod_of_lists(field)
        return lod if lod.depth else range(len(field))
    return range(len(as_values(field, name)))
