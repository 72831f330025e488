"""What the host works out before the GPU can use a new LoD. This needs no GPU, CuPy or torch."""

import re
from typing import Any

import numpy as np

import ragged as rg
from benchmarks.lengths import draw_lengths
from benchmarks.timing import Call, time_in_turn
from ragged._backend.cuda import tables
from ragged._backend.cuda.limits import BLOCK_ITEMS
from ragged._core import Segments

_ELEMENTS = 32_000_000
_WIDE_TILE_ROWS = BLOCK_ITEMS // 64  # 256 float32 are moved as 64 words


def lengths_of(workload: str, elements: int) -> Any:
    """A name is one from `draw_lengths`, or has "batch" in it for 32 sentences."""
    rng = np.random.default_rng(0)
    if "batch" in workload:
        return draw_lengths("sentences", 2000, rng)[:32]
    return draw_lengths(workload, elements // (256 if workload == "wide" else 1), rng)


def _steps(lengths: Any, is_wide: bool) -> dict[str, Call]:
    """Each call plans for a new `Segments`, which knows nothing of these offsets yet."""
    offsets = rg.LoD.from_lengths(lengths).offsets()
    target, tile_rows = np.empty_like(offsets), _WIDE_TILE_ROWS if is_wide else BLOCK_ITEMS

    def softmax() -> None:
        too_long = tables.binned(Segments(offsets), is_wide).too_long
        if len(too_long):
            tables.cut(too_long, tables.piece_size(is_wide))

    return {
        "copy": lambda: np.copyto(target, offsets),
        "LoD": lambda: rg.LoD.from_lengths(lengths),
        "softmax": softmax,
        "expand": lambda: tables.tile_firsts(Segments(offsets), tile_rows),
    }


def report(only: str, check_only: bool) -> None:
    if check_only:
        for step in _steps(lengths_of("skewed", 20_000), False).values():
            step()
        print("planning: every step runs", flush=True)
        return
    titles = "copy of the offsets | making the LoD | planning softmax or sum | planning expand"
    print(f"\n| workload | sequences | {titles} |\n|---|--:|--:|--:|--:|--:|")
    for workload in ("batch", "sentences", "short", "long", "skewed", "wide"):
        if not re.search(only, workload):
            continue
        lengths = lengths_of(workload, _ELEMENTS)
        times = time_in_turn(_steps(lengths, workload == "wide"), rounds=3, seconds=0.1)
        copy = times.pop("copy")
        cells = [f"{_rounded(1e6 * t)} µs ({_rounded(t / copy)}x)" for t in times.values()]
        row = workload, f"{len(lengths):,}", f"{_rounded(1e6 * copy)} µs", *cells
        print(f"| {' | '.join(row)} |", flush=True)


def _rounded(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"
