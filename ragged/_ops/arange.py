"""Builds a tensor of ranges."""

from typing import Any

import numpy as np

from ragged._backend import Backend, as_array, backend_of, dtype_of, is_array, to_host
from ragged._backend.dtypes import INT64, computable_dtype, is_float
from ragged._convert.casting import cast
from ragged._convert.no_items import is_undecided
from ragged._core import are_plain_integers, level_of_ranges
from ragged._errors import AlignmentError, RaggedError
from ragged._lod import NO_LEVELS, LoD, describe_at, levels_of, trusted_lod
from ragged._lod.parsing import check_depth
from ragged._lod.segments import Segments, level_from_lengths
from ragged._ops.operands import as_operands
from ragged._tensor.elementwise import line_up, written_out
from ragged._tensor.sizes import host_integers
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Sizes

_NUMBERS = int, float


def arange(starts: Any = None, stops: Any = None, step: Any = 1) -> RaggedTensor:
    """A tensor of ranges, one for each entry of `starts` and `stops`. `arange(stops)` starts at 0.

    Each argument is a number, a flat array or a tensor, and not all may be numbers. For a tensor,
    the result has its levels and one more. Integers give int64.

    >>> rg.arange([2, 0, 3]).tolist()
    [[0, 1], [], [0, 1, 2]]
    >>> rg.arange([[4, 1], [9]], 0, -2).tolist()
    [[[4, 2], [1]], [[9, 7, 5, 3, 1]]]
    """
    if stops is None:
        starts, stops = None, starts
    if stops is None:
        raise TypeError("arange needs the stops of its ranges")
    given = {"starts": 0 if starts is None else starts, "stops": stops, "step": step}
    backend, bounds, lod = _read(given)
    check_depth(lod.depth + 1)
    like = next(filter(is_array, bounds.values()))
    if not isinstance(step := bounds["step"], _NUMBERS):
        _refuse(to_host(step) == 0, lod, "the step is zero")
    elif step == 0:
        raise RaggedError("the step cannot be zero")
    build = _of_floats if any(map(_has_floats, bounds.values())) else _of_integers
    values, level = backend.in_one_step(build, like, lod, *bounds.values())
    return trusted_tensor(values, trusted_lod((*levels_of(lod), level), (*lod.names, None)))


def _read(given: dict[str, Any]) -> tuple[Backend, dict[str, Any], LoD]:
    """Each argument as a Python number or a flat array, and the LoD that those are under."""
    bounds = {name: _as_number(x) for name, x in given.items()}
    named = {name: x for name, x in bounds.items() if not isinstance(x, _NUMBERS)}
    names, arrays = list(named), as_operands(named)
    if not arrays:
        raise TypeError("arange needs an array of bounds; for one range, put its stop in a list")
    backend, lod = backend_of(*arrays), NO_LEVELS
    if not all(map(is_array, arrays)):
        arrays, lod, _ = line_up(arrays)
        arrays = list(map(written_out, arrays))
    for name, array in zip(names, arrays, strict=True):
        if array.ndim != 1 or computable_dtype(backend.dtype_of(array)).kind == "b":
            raise TypeError(
                f"{name} must hold single numbers, not {array.dtype} with item shape "
                f"{tuple(array.shape[1:])}"
            )
        if len(array) != len(arrays[0]):
            message = (
                f"{names[0]} and {name} differ in length: {len(arrays[0])} against {len(array)}"
            )
            raise AlignmentError(message, expected=len(arrays[0]), actual=len(array))
        bounds[name] = array
    return backend, bounds, lod


def _as_number(x: Any) -> Any:
    """A Python number for any kind of scalar. Anything else is left alone."""
    is_scalar = isinstance(x, np.generic) or (is_array(x) and not x.ndim)
    return as_array(x, "a bound").item() if is_scalar else x


def _has_floats(bound: Any) -> bool:
    if not is_array(bound):
        return isinstance(bound, float)
    return is_float(dtype_of(bound)) and not is_undecided(bound)


def _of_integers(backend: Backend, like: Array, lod: LoD, *bounds: Any) -> tuple[Array, Segments]:
    starts, stops, step = (_as_int64(bound, lod) for bound in bounds)
    level = level_of_ranges(len(like), starts, stops, step)
    starts = np.full(len(like), starts) if isinstance(starts, int) else starts
    firsts = backend.from_host(starts, like)
    if isinstance(step, int):
        return backend.ranges(firsts, level, step), level
    return _stepped(backend, firsts, backend.from_host(step, like), level), level


def _as_int64(bound: Any, lod: LoD) -> Sizes:
    if isinstance(bound, int):
        if not -(2**63) <= bound < 2**63:
            raise RaggedError(f"{bound} does not fit int64")
        return int(bound)
    if not are_plain_integers(bound):
        bound = cast(to_host(bound), INT64, lambda index: describe_at(lod, lod.depth, index))
    return host_integers(bound, "a bound")


def _of_floats(backend: Backend, like: Array, lod: LoD, *bounds: Any) -> tuple[Array, Segments]:
    """As `np.arange` does, this works out the lengths in float64."""
    start, stop, step = (to_host(x).astype(float) if is_array(x) else x for x in bounds)
    with np.errstate(all="ignore"):
        lengths = np.ceil((stop - start) / step)
    _refuse(~(lengths < 2**63 - 1), lod, "the range has no end")
    level = level_from_lengths(lengths.clip(min=0))
    dtypes = [backend.dtype_of(x) for x in bounds if is_array(x) and _has_floats(x)]
    wide = backend.widest_float(like)
    firsts, _, steps = (
        backend.astype(x if is_array(x) else backend.from_host(np.full(len(like), x), like), wide)
        for x in bounds
    )
    values = _stepped(backend, firsts, steps, level)
    return backend.astype(values, np.result_type(*dtypes) if dtypes else wide), level


def _stepped(backend: Backend, firsts: Array, steps: Array, level: Segments) -> Array:
    positions = backend.item_positions(level, firsts)
    return backend.repeat(firsts, level) + backend.repeat(steps, level) * positions


def _refuse(is_wrong: Array, lod: LoD, fault: str) -> None:
    if is_wrong.any():
        raise RaggedError(f"{fault} at {describe_at(lod, lod.depth, int(is_wrong.argmax()))}")
