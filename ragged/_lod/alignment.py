"""Compares structures with each other or with a limit, and says where they first fail.

`names` always has the caller's names for the two operands, for the message.
"""

import numpy as np

from ragged._core import Segments, surely_agree
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._lod import LoD, describe_at, in_items, levels_of, named_after, outer_lod, path_at
from ragged._lod.checks import reads_offsets


def check_batch_sizes(expected: int, actual: int, names: tuple[str, str]) -> None:
    if expected != actual:
        raise AlignmentError(
            f"{names[0]} and {names[1]} differ in batch size: "
            f"{counted(expected, 'sequence')} against {actual}",
            expected=expected,
            actual=actual,
        )


def check_levels(expected: LoD, actual: LoD, names: tuple[str, str], depth: int = -1) -> None:
    """Requires the batch size and the outer `depth` levels to agree: by default, all they share."""
    if not surely_agree(expected, actual, depth):
        _refuse_misalignment(expected, actual, names, depth)


@reads_offsets
def _refuse_misalignment(expected: LoD, actual: LoD, names: tuple[str, str], depth: int) -> None:
    error = find_misalignment(expected, actual, names, depth)
    if error is not None:
        raise error


def find_misalignment(
    expected: LoD, actual: LoD, names: tuple[str, str], depth: int = -1
) -> AlignmentError | None:
    """What `check_levels` would raise, or None. Batch sizes that differ are raised at once."""
    check_batch_sizes(len(expected), len(actual), names)
    for level in range(min(expected.depth, actual.depth) if depth < 0 else depth):
        ours, theirs = levels_of(expected)[level], levels_of(actual)[level]
        if not ours.same_as(theirs):
            return length_difference(ours, theirs, named_after(actual, expected), level, names)
    return None


def length_difference(
    expected: Segments, actual: Segments, lod: LoD, level: int, names: tuple[str, str]
) -> AlignmentError:
    """The error for two versions of a level of `lod` that have equally many sequences."""
    differing = np.flatnonzero(expected.lengths != actual.lengths)
    index = int(differing[0])
    ours, theirs = int(expected.lengths[index]), int(actual.lengths[index])
    verb = "differs" if len(differing) == 1 else "differ"
    return AlignmentError(
        f"{names[0]} and {names[1]} differ at {describe_at(lod, level, index)}: {ours} against "
        f"{theirs} ({len(differing)} of {counted(expected.count, 'sequence')} {verb})",
        level,
        path_at(lod, level, index),
        ours,
        theirs,
    )


def check_item_counts(expected: LoD, actual: LoD, names: tuple[str, str]) -> None:
    """Requires equally many items under each outermost sequence, however they are nested."""
    if not in_items(expected, 0).same_as(in_items(actual, 0)):
        check_batch_sizes(len(expected), len(actual), names)
        lod = named_after(expected, expected, outer_lod(actual, 1))
        names = (f"the item counts of {names[0]}", names[1])
        raise length_difference(in_items(expected, 0), in_items(actual, 0), lod, 0, names)


def check_same_depth(expected: int, actual: int, names: tuple[str, str]) -> None:
    if expected != actual:
        message = f"{names[0]} has depth {expected}, but {names[1]} has depth {actual}"
        raise AlignmentError(message, min(expected, actual), (), expected, actual)


def check_same_structure(expected: LoD, actual: LoD, names: tuple[str, str]) -> None:
    if expected is not actual:
        check_same_depth(expected.depth, actual.depth, names)
        check_levels(expected, actual, names)


def first_longer(lod: LoD, level: int, limit: int, described_limit: str) -> str:
    """For a message: which sequence at `level` is the first to exceed `limit`."""
    lengths = lod.lengths(level)
    longer = np.flatnonzero(lengths > limit)
    return (
        f"{describe_at(lod, level, longer[0])} has length {lengths[longer[0]]}, more than "
        f"{described_limit} ({len(longer)} of {counted(len(lengths), 'sequence')})"
    )


@reads_offsets
def check_longest(lod: LoD, limit: int, name: str, advice: str) -> None:
    """Refuses an innermost sequence longer than `limit`, the argument called `name`."""
    if levels_of(lod)[-1].longest > limit:
        raise RaggedError(f"{first_longer(lod, lod.depth - 1, limit, f'{name}={limit}')}; {advice}")
