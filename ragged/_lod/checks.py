"""Checks that read offsets. While `torch.compile` traces, they wait until the graph runs."""

import json
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, TypeVar, cast

from ragged._lod import LoD, innermost, levels_of, trusted_lod
from ragged._lod.segments import Levels
from ragged._lod.traced import is_traced, tensor_of

_Check = TypeVar("_Check", bound=Callable[..., None])

_CHECKS: dict[str, Callable[..., None]] = {}


def reads_offsets(check: _Check) -> _Check:
    """Marks a check that takes LoDs and then plain values, all by position."""
    _CHECKS[check.__name__] = check

    @wraps(check)
    def now_or_later(*arguments: Any) -> None:
        if is_traced(innermost(arguments[0])):
            _add_to_graph(check.__name__, arguments)
        else:
            check(*arguments)

    return cast(_Check, now_or_later)


def _add_to_graph(name: str, arguments: tuple[Any, ...]) -> None:
    torch, lods = import_module("torch"), [x for x in arguments if isinstance(x, LoD)]
    request = json.dumps([name, [lod.names for lod in lods], arguments[len(lods) :]])
    offsets = [tensor_of(level) for lod in lods for level in levels_of(lod)]
    passed = torch.ops.ragged.check(request, offsets)  # which raises our own error
    import_module("ragged._protocols.hooks.modes").keep_in_graph(passed, name)


def run_check(request: str, levels: Levels) -> None:
    """Runs a check that was added to a graph, given the levels of all its LoDs in turn."""
    name, all_names, others = json.loads(request)
    lods = []
    for names in all_names:
        lods.append(trusted_lod(levels[: len(names)], tuple(names)))
        levels = levels[len(names) :]
    _CHECKS[name](*lods, *others)
