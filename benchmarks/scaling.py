"""How speed depends on the length of the sequences, and on the size of the input."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch

import ragged as rg
from benchmarks import core, reductions
from benchmarks.harness import check_agreement
from benchmarks.timing import Call, time_in_turn
from benchmarks.workloads import ITEMS, Workload

_MEAN_LENGTHS = (1, 2, 4, 8, 16, 64, 256, 1024, 4096)
_CONTESTS = {"softmax": core.softmax, "expand": core.expand, "sum": reductions.reduction("sum")}
_ON_ITEMS = (rg.softmax, rg.sum, rg.cumsum, rg.reverse)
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


def _backward(operation: Callable[..., object], *inputs: rg.RaggedTensor) -> Call:
    """Both passes, on torch values."""
    tracked = [x.to("torch") for x in inputs]
    leaves = [x.values.requires_grad_() for x in tracked]

    def call() -> object:
        result = operation(*tracked)
        values = result.values if isinstance(result, rg.RaggedTensor) else result
        return torch.autograd.grad(values, leaves, torch.ones_like(values))

    return call


def _forward_calls(name: str, scale: int) -> dict[str, Call]:
    w = Workload(name, 10 * scale)
    calls: dict[str, Call] = {"expand": partial(rg.expand, w.draw(w.count), w.x)}
    return calls | {f.__name__: partial(f, w.x) for f in _ON_ITEMS}


def _backward_calls(name: str, scale: int) -> dict[str, Call]:
    w = Workload(name, 4 * scale)
    rows = rg.group(w.draw(w.count), [w.count])
    calls = {"expand": _backward(lambda x: rg.expand(x.values, w.x), rows)}
    return calls | {f.__name__: _backward(f, w.x) for f in _ON_ITEMS}


def _many_operand_calls(name: str, scale: int) -> dict[str, Call]:
    parts = [rg.from_lengths(np.ones((80, 16), "f4"), [20] * 4) for _ in range(300 * scale)]
    whole = rg.concat(parts)
    return {
        "concat": _backward(lambda *xs: rg.concat(xs), *parts),
        "concat at a level": _backward(lambda *xs: rg.concat(xs, 0), *parts),
        "tensor": _backward(lambda *xs: rg.tensor(xs), *parts),
        "torch.cat": _backward(lambda *xs: torch.cat([x.values for x in xs]), *parts),
        "for s in x": _backward(lambda x: torch.stack([s.sum() for s in x]), whole),
        "torch.split": _backward(
            lambda x: torch.stack([s.sum() for s in x.values.split(20)]), whole
        ),
    }


def _print_growth(names: Sequence[str], calls_at: Callable[[str, int], dict[str, Call]]) -> None:
    for name in names:
        calls = {
            f"{operation} {scale}": call
            for scale in (1, 10)
            for operation, call in calls_at(name, scale).items()
        }
        times = time_in_turn(calls, rounds=5, seconds=0.1)
        operations = [key.removesuffix(" 1") for key in calls if key.endswith(" 1")]
        del calls  # before the next workload is built
        if name == names[0]:
            print(f"| workload | {' | '.join(operations)} |\n|---|{'--:|' * len(operations)}")
        ratios = (times[f"{each} 10"] / times[f"{each} 1"] for each in operations)
        print(f"| {name} | {' | '.join(f'{ratio:.1f}' for ratio in ratios)} |", flush=True)


def growth() -> None:
    """The sizes in the first two tables are all well beyond the caches."""
    workloads = ("sentences", "long", "skewed")
    print(f"\nTime for {100 * ITEMS:,} items over that for {10 * ITEMS:,}\n")
    _print_growth(workloads, _forward_calls)
    print(f"\nWith the backward pass, for {40 * ITEMS:,} items over {4 * ITEMS:,}\n")
    _print_growth(workloads, _backward_calls)
    print("\nWith the backward pass, for 3,000 tensors of 4 sequences over 300\n")
    _print_growth(["many operands"], _many_operand_calls)
