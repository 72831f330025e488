"""Operands as values plus a LoD, for the code that the tensor class itself calls."""

from collections.abc import Sequence
from typing import Any

from ragged._backend import as_array, backend_of, is_array, move_beside
from ragged._convert.no_items import decided_by
from ragged._errors import RaggedError
from ragged._lod import LoD, levels_of
from ragged._lod.alignment import check_same_structure
from ragged._tensor.nested import Flat, blank_like, flatten_lists
from ragged._types import Array


class Parts:
    """Not a tuple, which would be taken for nested lists."""

    __slots__ = ("lod", "values")

    def __init__(self, values: Array, lod: LoD) -> None:
        self.values = values
        self.lod = lod


def read_lists(
    operands: Sequence[Any], keep_depth: bool = False, combined: bool = True
) -> list[Any]:
    """The operands, with lists read into `Parts` or plain arrays.

    Lists move to where the other operands are. Those with no items also take their dtype, item
    shape and, unless `keep_depth`, their depth. For `combined`, see `move_beside`.
    """
    flats = {i: flatten_lists(x) for i, x in enumerate(operands) if isinstance(x, list | tuple)}
    results = list(operands)
    if not flats:
        return results
    given = [Flat(x.values, levels_of(x.lod)) for x in operands if isinstance(x, Parts)]
    given += [Flat(x, ()) for x in operands if is_array(x) and x.ndim]
    model = max([*given, *flats.values()], key=lambda flat: (not flat.is_blank, len(flat.levels)))
    for index, flat in flats.items():
        if flat.is_blank:
            flat = blank_like(flat, model.values, 0 if keep_depth else len(model.levels))
        values = move_beside(flat.values, given[0].values, combined) if given else flat.values
        results[index] = Parts(values, flat.lod()) if flat.levels else values
    return results


def values_of(operand: Any) -> Any:
    return operand.values if isinstance(operand, Parts) else operand


def decided_beside(operand: Any, others: Sequence[Any]) -> Any:
    """`decided_by`, for operands that may be `Parts`."""
    values = decided_by(values_of(operand), *map(values_of, others))
    return Parts(values, operand.lod) if isinstance(operand, Parts) else values


def writable_values(out: Any, lod: LoD | None, shape: tuple[int, ...]) -> Array:
    """The array behind `out`, once it is certain that it can take a result of this structure."""
    if isinstance(out, Parts) and lod is not None:
        check_same_structure(lod, out.lod, ("the result", "out"))
        out = out.values
    if not is_array(out):
        kind = "RaggedTensor" if isinstance(out, Parts) else type(out).__name__
        raise TypeError(f"out must be of the same kind as the result, not {kind}")
    out = as_array(out, "out")
    if out.shape != shape:
        raise RaggedError(
            f"the result's values have shape {shape}, but those of out have {out.shape}"
        )
    backend_of(out).check_writable(out)
    return out
