"""Turns what users give as offsets or lengths into checked levels, or says what is wrong."""

import reprlib
from collections.abc import Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import accumulate, islice, repeat
from typing import Any, Literal, TypeAlias

import numpy as np

from ragged import _core
from ragged._errors import (
    LoDError,
    LoDTypeError,
    Problem,
    RaggedError,
    counted,
    describe_level,
    lod_error,
)
from ragged._lod.segments import Levels
from ragged._types import LISTS, Integers, Names, NamesLike

MAX_DEPTH = 32
MAX_PROBLEMS = 20
_INT64 = np.iinfo(np.int64)
_NOT_ARRAYS = str, bytes, dict, set, frozenset
_load = cache(import_module)

Kind: TypeAlias = Literal["offsets", "lengths"]


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise lod_error(MAX_DEPTH, 0, f"the depth would be {depth}, and the limit is {MAX_DEPTH}")


def check_names(names: NamesLike, depth: int) -> Names:
    """One name or None for each level."""
    if names is None:
        return (None,) * depth
    if isinstance(names, str):
        names = (names,)
    is_listed = isinstance(names, (tuple, list, Sequence))
    given = [name for name in names if name is not None] if is_listed else []
    if not is_listed or not all(map(isinstance, given, repeat(str))):
        raise TypeError(f"names must be a list of strings or None, not {names!r}")
    if len(names) != depth:
        raise RaggedError(
            f"{counted(len(names), 'name')} for {counted(depth, 'level')}: give one per level, "
            "outermost first, and none for the items"
        )
    if len(set(given)) < len(given):
        raise RaggedError(f"two levels cannot share a name: {tuple(names)}")
    return tuple(names)


def parse_levels(
    given: Any,
    kind: Kind,
    names: NamesLike,
    num_items: int | None = None,
    mentions_problems: bool = True,
) -> tuple[Levels, Names]:
    """Validates `given` in full, and against the number of items if that is known."""
    is_nested = isinstance(given, LISTS) and given and _is_array_like(given[0])
    arrays = list(given) if is_nested else [given]
    check_depth(len(arrays))
    names = check_names(names, len(arrays))
    for level, raw in enumerate(arrays):
        # A copy of our own, so that nobody can change it once it is checked.
        array = _core.own_integers(raw)
        arrays[level] = _as_integers(raw, kind, level, names) if array is None else array
    levels = _core.valid_levels(arrays, kind, num_items)
    if levels is None:
        problems = list(islice(_find_problems(arrays, kind, num_items), MAX_PROBLEMS))
        message = _describe_problem(problems[0], kind, names)
        if len(problems) > 1:
            at_least = "at least " if len(problems) == MAX_PROBLEMS else ""
            where = " in .problems" if mentions_problems else ""
            message += f" ({at_least}{len(problems) - 1} more{where})"
        hints = " ".join(_hints(arrays, kind, num_items))
        raise LoDError(f"{message}. {hints}" if hints else message, problems)
    return levels, names


def are_valid_lists(levels: Sequence[object], kind: Kind, num_items: int) -> bool:
    """Whether `parse_levels` would accept these lists. It is quicker, since it gives no reason."""
    arrays = []
    for level in levels:
        array = np.empty(0, np.int64) if level == [] else _core.own_integers(level)
        if array is None:
            return False
        arrays.append(array)
    return len(arrays) <= MAX_DEPTH and _core.valid_levels(arrays, kind, num_items) is not None


def one_level_of(lengths: Any, name: str) -> list[Any]:
    """Wraps an argument so that `parse_levels` reads it as exactly one level."""
    if not _is_array_like(lengths):
        raise TypeError(f"{name} must be a list or array, not {type(lengths).__name__}")
    return [lengths]


def _is_array_like(value: Any) -> bool:
    is_sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return is_sized and not isinstance(value, _NOT_ARRAYS)


def _on_host(array: Any) -> Any:
    """Offsets live on the host, wherever torch or CuPy worked them out."""
    if _core.is_torch(array):
        # The back end knows of torch's tracers. It is built on this module, so it is loaded late.
        return _load("ragged._backend.torch.bridge").to_host(array)
    if hasattr(array, "cpu"):
        return array.detach().cpu()
    return array.get() if hasattr(array, "__cuda_array_interface__") else array


def _as_integers(raw: Any, kind: Kind, level: int, names: Names) -> Integers:
    """A copy in int64 of one level, in whatever form it came."""

    def fault(error: type[LoDError], index: int, reason: str) -> LoDError:
        problem = Problem(level, index, reason)
        return error(_describe_problem(problem, kind, names), [problem])

    if not _is_array_like(raw):
        raise fault(LoDTypeError, 0, f"expected a list or array, not {type(raw).__name__}")
    if not isinstance(raw, LISTS):
        if hasattr(raw, "mask") and np.ma.is_masked(raw):
            raise fault(LoDTypeError, int(np.argmax(raw.mask)), "the entry is masked")
        raw = np.asarray(_on_host(raw))
        if raw.ndim != 1:
            raise fault(LoDError, 0, f"expected one dimension, not shape {raw.shape}")
        if raw.dtype.kind == "i" or (raw.dtype.kind == "u" and raw.max(initial=0) <= _INT64.max):
            return np.array(raw, np.int64)

    entries = []
    for index, entry in enumerate(raw):
        entry = entry.item() if isinstance(entry, np.generic) else entry
        if isinstance(entry, bool) or not hasattr(entry, "__index__") or _is_array_like(entry):
            raise fault(LoDTypeError, index, f"{reprlib.repr(entry)} is not an integer")
        if not _INT64.min <= entry <= _INT64.max:
            raise fault(LoDError, index, "the entry does not fit in int64")
        entries.append(entry)
    return np.array(entries, np.int64)


def _find_problems(arrays: list[Integers], kind: Kind, num_items: int | None) -> Iterator[Problem]:
    find = _offset_problems if kind == "offsets" else _length_problems
    for level, array in enumerate(arrays):
        if level + 1 < len(arrays):
            below: int | None = max(len(arrays[level + 1]) - (kind == "offsets"), 0)
            whereas = f"level {level + 1} has {counted(below or 0, 'sequence')}"
        else:
            below = num_items
            whereas = f"the values have {counted(below or 0, 'item')}"
        for index, reason in find(array, below, whereas):
            yield Problem(level, index, reason)


def _offset_problems(offsets: Integers, end: int | None, whereas: str) -> Iterator[tuple[int, str]]:
    """Each index with its fault. They should stop at `end`, as the words `whereas` explain."""
    if len(offsets) == 0:
        yield 0, "there are no offsets; for no sequences, give [0]"
        return
    if offsets[0] != 0:
        yield 0, f"they start at {offsets[0]}, not at 0"
    for i in np.flatnonzero(offsets[1:] < offsets[:-1]):
        yield int(i) + 1, f"they go back from {offsets[i]} to {offsets[i + 1]}"
    if end is not None and offsets[-1] != end:
        yield len(offsets) - 1, f"they end at {offsets[-1]}, but {whereas}"


def _length_problems(lengths: Integers, end: int | None, whereas: str) -> Iterator[tuple[int, str]]:
    negative = np.flatnonzero(lengths < 0)
    for i in negative:
        yield int(i), f"the length {lengths[i]} is negative"
    if len(negative):
        return
    if _core.accumulate(lengths) is None:
        totals = enumerate(accumulate(map(int, lengths)))
        yield next(i for i, total in totals if total > _INT64.max), "their sum overflows int64"
    elif end is not None and lengths.sum() != end:
        yield max(len(lengths) - 1, 0), f"they add up to {lengths.sum()}, but {whereas}"


def _hints(arrays: list[Integers], kind: Kind, num_items: int | None) -> Iterator[str]:
    """Tries the usual mistakes, and names those that would explain the input."""

    def would_do(candidate: Sequence[Integers], as_kind: Kind = kind) -> bool:
        return _core.valid_levels(candidate, as_kind, num_items) is not None

    if would_do(arrays[::-1]):
        yield "The levels look swapped: give the outermost first."
    if kind == "lengths":
        if would_do(arrays, "offsets"):
            yield "These look like offsets: use from_offsets, or offsets=."
        return
    if would_do([array - array[:1].clip(0, 1) for array in arrays]):
        yield "They look 1-based: subtract 1."
    # Nearly anything is a valid list of lengths, so this needs some evidence.
    has_evidence = num_items is not None or len(arrays) > 1 or arrays[0][:1].any()
    if has_evidence and not all(map(_core.never_decreases, arrays)) and would_do(arrays, "lengths"):
        yield "These look like lengths: use from_lengths, or lengths=."
    if all(map(len, arrays)) and would_do([np.insert(array, 0, 0) for array in arrays]):
        yield "They look like the ends of the sequences: put a 0 in front."


def _describe_problem(problem: Problem, kind: Kind, names: Names) -> str:
    level, index, reason = problem
    return f"bad {kind} at {describe_level(level, names)}, index {index}: {reason}"
