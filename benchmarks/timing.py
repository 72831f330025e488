"""Times contenders in turn."""

import statistics
import time
from collections.abc import Callable
from typing import Any, TypeAlias

Call: TypeAlias = Callable[[], Any]


def time_in_turn(
    calls: dict[str, Call],
    rounds: int,
    seconds: float,
    wait: Call = lambda: None,
    burst: float = 1e-3,
) -> dict[str, float]:
    """Seconds per call: the median of some bursts of calls, in the best of several rounds."""

    def timed(call: Call, repeats: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        wait()
        return (time.perf_counter() - start) / repeats

    best = dict.fromkeys(calls, float("inf"))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(seconds / 2)  # the last contender's threads spin for a while
            once = timed(call, 1)
            repeats = max(1, min(int(burst / once), 1000))
            samples = max(1, min(int(seconds / (once * repeats)), 25))
            times = [timed(call, repeats) for _ in range(samples)]
            best[name] = min(best[name], statistics.median(times))
    return best


def time_after_pauses(calls: dict[str, Call], pause: float, samples: int = 15) -> dict[str, float]:
    """Seconds per call: the median of some single calls, each of which follows a sleep."""

    def timed(call: Call) -> float:
        time.sleep(pause)
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return {
        name: statistics.median(timed(call) for _ in range(samples)) for name, call in calls.items()
    }
