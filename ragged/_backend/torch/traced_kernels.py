"""Kernels for a traced level, where the definition would size an array by reading the offsets."""

import torch

from ragged._backend.primitives import filling, with_item_axes
from ragged._backend.torch.backend import TORCH
from ragged._core import Segments
from ragged._lod.traced import is_traced
from ragged._types import Array


def _fill_empties(rows: Array, segments: Segments, fill: Array) -> Array:
    return torch.where(TORCH.lengths(segments, rows) == 0, fill, rows)


def _shifted(values: Array, segments: Segments, n: int, fill: Array) -> Array:
    sources = TORCH.item_positions(segments, values) - n
    lengths = TORCH.repeat(TORCH.lengths(segments, sources), segments)
    is_filled = with_item_axes((sources < 0) | (sources >= lengths), values)
    return torch.where(is_filled, fill, values.roll(n, 0))


def _pad(
    x: Array, segments: Segments, starts: Array, fill: Array, size: int, most: int
) -> tuple[Array, Array]:
    """Items that are cut off go to a spare place at the end."""
    positions, total = TORCH.item_positions(segments, starts), segments.total
    # The check for a sequence that is too long may run later, so its places must do no harm.
    places = torch.where(positions < most, TORCH.repeat(starts, segments) + positions, size)
    sources = starts.new_full((size + 1,), total)
    sources[places.clip(0, size)] = TORCH.arange(total, starts)
    return torch.cat([x, fill])[sources[:size]], sources[:size] < total


def _is_traced(_: Array, segments: Segments, *__: object) -> bool:
    return is_traced(segments)


filling.fill_empties.add_kernel("torch", _fill_empties, when=_is_traced)
filling.shifted.add_kernel("torch", _shifted, when=_is_traced)
filling.pad.add_kernel("torch", _pad, when=_is_traced)
