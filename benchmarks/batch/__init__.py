"""The table for a batch of 32 sentences: every operation, on NumPy and on torch values."""

import inspect
import re
import sys
import time
from functools import partial

import polars
import torch

import ragged as rg
from benchmarks.batch import arranging, building, computing, everyday, text
from benchmarks.batch.data import Batch, Row, Step
from benchmarks.harness import Contest, check_agreement

ROWS = [*building.ROWS, *computing.ROWS, *arranging.ROWS, *text.ROWS, *everyday.ROWS]

_NOT_OPERATIONS = {"get_num_threads", "set_num_threads", "show_config", "softmax_workspace"}
_BATCHES, _ROUNDS = 50, 25
_BARE_TARGET = 0.33
# A peer that is this many times slower than the quickest is not timed again.
_OUT_OF_THE_RACE = 3


def _seconds_per_call(step: Step, batches: list[Batch]) -> float:
    for batch in batches:
        batch.renew()
    start = time.perf_counter()
    for batch in batches:
        step(batch)
    return (time.perf_counter() - start) / len(batches)


def _time_in_turn(ours: Step, peers: dict[str, Step], batches: list[Batch]) -> dict[str, float]:
    """Seconds per call: the mean over the batches, in the best of several rounds."""
    steps = peers | {"ours": ours}
    best = dict.fromkeys(steps, float("inf"))
    for round_number in range(_ROUNDS):
        limit = _OUT_OF_THE_RACE * min(best[name] for name in peers)
        for name, step in steps.items():
            if name == "ours" or round_number < 3 or best[name] < limit:
                best[name] = min(best[name], _seconds_per_call(step, batches))
    return best


def _cells(row: Row, batches: list[Batch]) -> list[str]:
    """Our time, the fastest peer's and the ratio, which is marked if it misses its target."""
    peers = row.peers_in(batches[0].library)
    if not peers:
        return ["", "", ""]
    times = _time_in_turn(row.ours, peers, batches)
    ours = times.pop("ours")
    targets = dict.fromkeys(times, row.target) | {"bare": _BARE_TARGET}
    is_met = all(times[name] / ours >= targets[name] for name in times)
    peer = min(times, key=times.__getitem__)
    ratio = f"{times[peer] / ours:.2f}x{'' if is_met else ' †'}"
    return [f"{1e6 * ours:.1f}", f"{peer} {1e6 * times[peer]:.1f}", ratio]


def _check(row: Row, batch: Batch) -> None:
    peers = {name: partial(step, batch) for name, step in row.peers_in(batch.library).items()}
    if peers:
        check_agreement(Contest(partial(row.ours, batch), dict(peers), tolerance=1e-3))


def _check_that_every_operation_has_a_row(batch: Batch) -> None:
    called = set()
    sys.setprofile(lambda frame, *_: called.add(frame.f_code))
    try:
        for row in ROWS:
            row.ours(batch)
    finally:
        sys.setprofile(None)
    functions = filter(inspect.isfunction, map(vars(rg).get, rg.__all__))
    missing = {f.__name__ for f in functions if f.__code__ not in called} - _NOT_OPERATIONS
    if missing:
        raise SystemExit(f"no row for a batch calls {', '.join(sorted(missing))}")


def report(only: str, check_only: bool, mean_length: float) -> None:
    print(", ".join(f"{module.__name__} {module.__version__}" for module in (torch, polars)))
    count = 1 if check_only else _BATCHES
    pools = [[Batch(on, seed, mean_length) for seed in range(count)] for on in ("numpy", "torch")]
    if check_only:
        _check_that_every_operation_has_a_row(pools[1][0])
    else:
        print("\n| operation | NumPy, µs | peer, µs | ratio | torch, µs | peer, µs | ratio |")
        print("|---|--:|--:|--:|--:|--:|--:|")
    for row in ROWS:
        if not re.search(only, row.name):
            continue
        for batches in pools:
            _check(row, batches[0])
        if check_only:
            print(f"{row.name} on a batch: the peers agree", flush=True)
        else:
            cells = [cell for batches in pools for cell in _cells(row, batches)]
            print(f"| `{row.name}` | {' | '.join(cells)} |", flush=True)
