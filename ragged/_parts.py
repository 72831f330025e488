"""Operands as values plus a LoD, for the code that the tensor class itself calls."""

from typing import Any, NamedTuple

from ragged._alignment import check_same_structure
from ragged._backend import adopt, as_array, backend_of, is_array
from ragged._lod import LoD
from ragged._nested import blank_like, flatten_lists
from ragged._types import Array, Nested


class Parts(NamedTuple):
    values: Array
    lod: LoD


def read_lists(nested: Nested, beside: Parts | None = None) -> tuple[Array, LoD | None]:
    """Lists take the back end of `beside`, and if they have no items, its depth and items too."""
    flat = flatten_lists(nested)
    if beside is not None and flat.is_blank:
        flat = blank_like(flat, beside.values, beside.lod.depth)
    values = flat.values if beside is None else adopt(flat.values, beside.values)
    return values, flat.lod() if flat.levels else None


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
        raise ValueError(
            f"the result's values have shape {shape}, but those of out have {out.shape}"
        )
    backend_of(out).check_writable(out)
    return out
