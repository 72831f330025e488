"""Decides where `pack` puts each sequence, from the lengths alone."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ragged import _core
from ragged._lod.segments import Segments, level_from_lengths, range_indices
from ragged._ops.hashing import fingerprint
from ragged._types import Integers


class Plan(NamedTuple):
    """The sequences as `parts` that each lie in one row, and their `starts` in the flat rows."""

    parts: Segments
    starts: Integers
    rows: int
    length: int


def _best_fit(lengths: Integers, length: int, seed: int | None) -> Plan:
    parts, _ = _cut_at_rows(np.zeros_like(lengths), lengths, length)
    starts, rows = _core.best_fit(parts, np.argsort(-parts.lengths, kind="stable"), length)
    if seed is not None:
        starts = _shuffled(rows, seed)[starts // length] * length + starts % length
    return Plan(parts, starts, rows, length)


def _end_to_end(lengths: Integers, length: int, seed: int | None) -> Plan:
    order = slice(None) if seed is None else _shuffled(len(lengths), seed)
    starts = np.empty_like(lengths)
    starts[order] = level_from_lengths(lengths[order]).offsets[:-1]
    parts, starts = _cut_at_rows(starts, lengths, length)
    return Plan(parts, starts, -(-parts.total // length), length)


def _cut_at_rows(starts: Integers, lengths: Integers, length: int) -> tuple[Segments, Integers]:
    """Sequences that start there in the flat rows, cut where a row ends; and where each part is."""
    counts = level_from_lengths(np.where(lengths, -(-(starts % length + lengths) // length), 0))
    edges = range_indices(starts - starts % length, counts, length)
    stops = np.minimum(edges + length, (starts + lengths).repeat(counts.lengths))
    np.maximum(edges, starts.repeat(counts.lengths), out=edges)
    stops -= edges
    return level_from_lengths(stops), edges


def _shuffled(count: int, seed: int) -> Integers:
    """By hashes, since NumPy may change its generators between a checkpoint and its resuming."""
    return np.argsort(fingerprint(np.arange(count), seed=seed), kind="stable")


PLANNERS: dict[str, Callable[[Integers, int, int | None], Plan]] = {
    "best_fit": _best_fit,
    "concat": _end_to_end,
}
