"""How speed depends on the length of the sequences, and on the size of the input."""

from collections import defaultdict
from functools import partial

import ragged as rg
from benchmarks import core, reductions
from benchmarks.harness import check_agreement
from benchmarks.timing import Call, time_in_turn
from benchmarks.workloads import ITEMS, Workload

_MEAN_LENGTHS = (1, 2, 4, 8, 16, 64, 256, 1024, 4096)
_CONTESTS = {"softmax": core.softmax, "expand": core.expand, "sum": reductions.reduction("sum")}
_COLOURS = {"ragged": "k", "NumPy": "C0", "torch": "C1", "Awkward": "C2", "Numba loop": "C7"}


def _throughputs(operation: str) -> dict[str, list[float]]:
    """Millions of items a second. Where torch has several idioms, it gets its best."""
    lines = defaultdict(list)
    for mean in _MEAN_LENGTHS:
        workload = Workload(str(mean))
        contest = _CONTESTS[operation](workload)
        check_agreement(contest)
        calls = contest.peers | {"ragged": contest.ours}
        if contest.numba:
            calls["Numba loop"] = contest.numba
        best: dict[str, float] = defaultdict(float)
        for name, seconds in time_in_turn(calls, rounds=2, seconds=0.04).items():
            library = name if name in _COLOURS else "torch"
            best[library] = max(best[library], workload.total / seconds / 1e6)
        for library, speed in best.items():
            lines[library].append(speed)
    return lines


def plot(path: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    panels = figure.subplots(1, len(_CONTESTS), sharey=True)
    for panel, operation in zip(panels, _CONTESTS, strict=True):
        lines = _throughputs(operation)
        for library, colour in _COLOURS.items():
            style = "--" if library == "Numba loop" else "o-"
            panel.loglog(_MEAN_LENGTHS, lines[library], style, color=colour, label=library, ms=3)
        panel.set(title=operation, xlabel="mean sequence length")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("million items a second")
    panels[0].legend(frameon=False, ncols=2, loc="upper left")
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def _calls(w: Workload) -> dict[str, Call]:
    calls: dict[str, Call] = {"expand": partial(rg.expand, w.draw(w.count), w.x)}
    return calls | {
        f.__name__: partial(f, w.x) for f in (rg.softmax, rg.sum, rg.cumsum, rg.reverse)
    }


def growth() -> None:
    small, large = 10, 100  # both well beyond the caches
    print(f"Time for {large * ITEMS:,} items over that for {small * ITEMS:,}\n")
    for index, name in enumerate(("sentences", "long", "skewed")):
        calls = {
            f"{operation} {scale}": call
            for scale in (small, large)
            for operation, call in _calls(Workload(name, scale)).items()
        }
        times = time_in_turn(calls, rounds=5, seconds=0.1)
        operations = list(dict.fromkeys(key.split()[0] for key in calls))
        if index == 0:
            print(f"| workload | {' | '.join(operations)} |\n|---|{'--:|' * len(operations)}")
        ratios = (times[f"{each} {large}"] / times[f"{each} {small}"] for each in operations)
        print(f"| {name} | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |", flush=True)
