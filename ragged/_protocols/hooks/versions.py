"""The tested versions of torch, and the wait for the first call to its compiler."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

from ragged._protocols.hooks.patching import after_import, patch

# The first, and the one after the last. Raise that once `.ci/platforms torch` passes with it.
TESTED = "2.9", "2.17"


def is_tested(torch: ModuleType) -> bool:
    return bool(TESTED[0] <= torch.__version__ < TESTED[1] + ".0.dev0")


def await_first_compile(torch: ModuleType) -> None:
    # Any optimizer imports Dynamo, but only a call to the compiler imports this part of it.
    after_import("torch._dynamo.repro.after_dynamo", "compiling:install")
    if not is_tested(torch):  # in which that may have moved
        patch("torch:compile", _compile)


def _compile(usual: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    compiled = usual(*arguments, **options)
    import_module("ragged._protocols.hooks.compiling").install(None)
    return compiled
