"""Finds and replaces another library's functions, once the user has imported it."""

import sys
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any


def private(name: str) -> Any:
    """The object called "module:attribute". If a new version lacks it, this raises."""
    try:
        return resolve_name(name)
    except (AttributeError, ImportError):
        raise NotImplementedError(f"ragged needs {name}, which this version lacks") from None


def patch(name: str, ours: Callable[..., Any]) -> None:
    """Has calls to the function of that name go to `ours(usual, *arguments, **options)`."""
    usual = private(name)
    replace(name, wraps(usual)(lambda *arguments, **options: ours(usual, *arguments, **options)))


def replace(name: str, value: object) -> None:
    module, _, path = name.partition(":")
    owner, _, attribute = path.rpartition(".")
    setattr(private(f"{module}:{owner}"), attribute, value)


def after_import(theirs: str, hook: str) -> None:
    """Calls a hook of this folder, named "file:function", with their module once it is imported."""
    if (module := sys.modules.get(theirs)) is not None:
        _run(hook, module)
        return
    _WATCHER.awaited.setdefault(theirs, []).append(hook)
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


def _run(hook: str, module: ModuleType) -> None:
    try:
        resolve_name(f"{__package__}.{hook}")(module)
    except Exception as error:  # a version that we do not know must still be importable
        message = f"ragged's {hook} does not work with this {module.__name__}: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Watcher:
    """A finder that leaves the finding to the others, and notes when the loading ends."""

    def __init__(self) -> None:
        self.awaited: dict[str, list[str]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.awaited:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = _Loader(spec)  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands in for a module's own loader until the module has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec = spec
        self.own: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self.own, name)

    def exec_module(self, module: ModuleType) -> None:
        self.spec.loader = module.__loader__ = self.own
        self.own.exec_module(module)
        for hook in _WATCHER.awaited.pop(self.spec.name):
            _run(hook, module)


_WATCHER = _Watcher()
