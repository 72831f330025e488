"""Traced levels, which replace real ones while `torch.compile` runs an operation on symbols."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

from ragged._core import Segments
from ragged._types import Array

_Operation = TypeVar("_Operation", bound=Callable[..., object])

COMPILED: list[Callable[..., Any]] = []


def compiles(operation: _Operation) -> _Operation:
    """Lets `torch.compile` keep an operation in its graph. It must make no new level."""
    COMPILED.append(operation)
    return operation


class TracedLevel:
    """A level whose offsets are a torch tensor with no contents yet, and whose sizes are symbols.

    It has as much of `Segments` as can be known. An operation that asks for more, such as
    `lengths`, fails, and then runs outside the graph. `len` would fix a symbol at its present
    value, so code that compiles reads `shape[0]` and `lod.count(0)` instead.
    """

    has_empty = True  # it may have, so callers must allow for that

    def __init__(self, tensor: Array, total: int, longest: int | None = None) -> None:
        self.tensor, self.count, self.total = tensor, tensor.shape[0] - 1, total
        if longest is not None:
            self.longest = longest

    def counted_in(self, inner: "TracedLevel") -> "TracedLevel":
        return TracedLevel(inner.tensor[self.tensor], inner.total)

    def same_as(self, other: object) -> bool:
        """Whether the two are sure to be the same."""
        return isinstance(other, TracedLevel) and self.tensor is other.tensor


def traced_level(tensor: Array, total: int, longest: int | None = None) -> Segments:
    return cast(Segments, TracedLevel(tensor, total, longest))


def is_traced(level: object) -> bool:
    return type(level) is TracedLevel


def tensor_of(level: Segments) -> Array:
    """The offsets of a traced level."""
    return cast(TracedLevel, level).tensor


def traced_uniform(count: int, length: int) -> Segments:
    offsets = import_module("torch").arange(count + 1, device="cpu") * length
    return traced_level(offsets, count * length, length)
