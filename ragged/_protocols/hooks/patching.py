"""Waits for another library's module to be imported, without importing it."""

import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(theirs: str, ours: str) -> None:
    """Calls `register(module)` of our module as soon as theirs has been imported."""
    if sys.modules.get(theirs) is not None:
        _register(sys.modules[theirs], ours)
        return
    _WATCHER.awaited[theirs] = ours
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


def _register(module: ModuleType, ours: str) -> None:
    try:
        import_module(ours).register(module)
    except Exception as error:  # a version that we do not know must still be importable
        message = f"ragged tensors will not work with this {module.__name__}: {error!r}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)


class _Watcher:
    """A finder that leaves the finding to the others, and notes when the loading ends."""

    def __init__(self) -> None:
        self.awaited: dict[str, str] = {}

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
        _register(module, _WATCHER.awaited.pop(self.spec.name))


_WATCHER = _Watcher()
