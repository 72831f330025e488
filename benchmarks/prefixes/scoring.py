"""Prompts with several completions: computed once, against the stock model's padded batch."""

import re
from typing import Any

from benchmarks.enabled import smollm
from benchmarks.harness import Contest, check_agreement
from benchmarks.scorers import Job, draw_job, ways_to_score
from benchmarks.timing import time_in_turn
from ragged.transformers import usage

_JOBS = {
    "Few-shot: 4 questions of 4 options": draw_job(
        120, [132, 135, 138, 141], 4, range(1, 6), False
    ),
    "Both passes: 1 prompt, 8 completions": draw_job(0, [128], 8, range(8, 49), True),
    "Both passes: 4 prompts, 2 completions each": draw_job(
        0, [68, 88, 108, 128], 2, range(8, 49), True
    ),
}


def _row(name: str, job: Job, stock: Any, rounds: int) -> str:
    calls, model = ways_to_score(stock, job)
    found = calls["enabled"]()
    places, computed, _ = usage(model)
    others: dict[str, Any] = {way: call for way, call in calls.items() if way != "enabled"}
    check_agreement(Contest(lambda: found, others, tolerance=1e-3))
    if not rounds:
        return "prefixes: the stock model agrees"
    padded, *times = time_in_turn(calls, rounds, 0).values()
    ratios = [f"{padded / times[0]:.2f}x", *(f"**{padded / x:.2f}x**" for x in times[1:])]
    return f"| {name} | {places:,} | {computed:,} | {padded:.2f} | {' | '.join(ratios)} |"


def report(only: str, check_only: bool) -> None:
    stock = smollm()
    if check_only:
        print(_row("", draw_job(8, [10, 12], 2, range(2, 4), False), stock, 0), flush=True)
        return
    print("\n| Job | places | computed | padded, s | repeated cache | `enable` | `log_probs` |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, job in _JOBS.items():
        if re.search(only, name):
            print(_row(name, job, stock, 5), flush=True)
