"""Sequences that continue others: checks their `parents`, and puts each behind its ancestors."""

from typing import Any

import numpy as np

from ragged._errors import AlignmentError, RaggedError, counted
from ragged._lod import LoD, describe_at
from ragged._lod.segments import Segments, level_from_lengths, range_indices
from ragged._ops.operands import as_operand
from ragged._tensor.sizes import host_integers
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Integers


def read_parents(given: Any, lod: LoD, level: int) -> Integers:
    """For each sequence at `level`, the number of another, or -1."""
    if isinstance(given := as_operand(given, "parents"), RaggedTensor):
        raise TypeError("parents must be flat, and number the sequences of the whole batch")
    parents = host_integers(given, "parents")
    if len(parents) != (count := lod.count(level)):
        message = f"parents has {counted(len(parents), 'number')} for {counted(count, 'sequence')}"
        raise AlignmentError(message, level, (), count, len(parents))
    if (is_outside := (parents < -1) | (parents >= count)).any():
        first = int(is_outside.argmax())
        raise RaggedError(
            f"parents has {parents[first]} for {describe_at(lod, level, first)}, but a parent is "
            f"from 0 to {count - 1}, or -1 for none"
        )
    # Each step doubles how far up it looks. Past `count` steps, only a circle has more to go.
    above = np.append(parents, -1)
    for _ in range(count.bit_length()):
        above = above[above]
    if (last := int(above.max())) >= 0:
        raise RaggedError(
            f"parents has a circle: {describe_at(lod, level, last)} is its own ancestor"
        )
    return parents


def with_ancestors(sequences: Segments, parents: Integers) -> tuple[Integers, Segments]:
    """Each sequence behind its ancestors, the root first: the numbers of the items, and a level."""
    heirs = ancestors = np.arange(sequences.count)
    generations = [(heirs, ancestors)]
    while (goes_on := parents[ancestors] >= 0).any():
        heirs, ancestors = heirs[goes_on], parents[ancestors[goes_on]]
        generations.append((heirs, ancestors))
    heirs, ancestors = np.concatenate(generations[::-1], axis=1)
    ancestors = ancestors[np.argsort(heirs, kind="stable")]
    parts = level_from_lengths(sequences.lengths[ancestors])
    lines = level_from_lengths(np.bincount(heirs)).counted_in(parts)
    return range_indices(sequences.offsets[ancestors], parts), lines
