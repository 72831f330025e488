"""The exceptions, and helpers that describe a position in their messages."""

from collections.abc import Sequence
from typing import NamedTuple

from ragged._types import Names, Path


class RaggedError(ValueError):
    """The base of this library's errors.

    >>> try:
    ...     rg.max([[1], []])
    ... except rg.RaggedError as error:
    ...     print(type(error).__name__)
    EmptySequenceError
    """


class Problem(NamedTuple):
    """One fault in offsets or lengths."""

    level: int
    index: int  # type: ignore[assignment]
    reason: str


class LoDError(RaggedError):
    """Offsets, lengths or nesting that describe no tensor.

    `level` and `index` say where the first problem is. `problems` lists up to 20, each with its
    `level`, `index` and `reason`.

    >>> try:
    ...     rg.validate([7, 8, 9], offsets=[0, 2, 1, 3])
    ... except rg.LoDError as error:
    ...     error.level, error.index
    (0, 2)
    """

    def __init__(self, message: str, problems: Sequence[Problem] = ()) -> None:
        super().__init__(message)
        self.problems = list(problems)
        self.level = problems[0].level if problems else None
        self.index = problems[0].index if problems else None


class LoDTypeError(LoDError, TypeError):
    """Offsets that are not integers: bad data to a validator, and a wrong type to a programmer."""


class AlignmentError(RaggedError):
    """Tensors or arrays whose structures should agree and do not.

    The first sequence that differs is at `level`, and `x[path]` picks it out. If no one sequence
    is at fault, as when the batch sizes differ, `path` is `()`. `expected` and `actual` are the two
    numbers that disagree, such as that sequence's lengths.

    >>> try:
    ...     rg.check_aligned(words=[["a"], ["b", "c"]], tags=[[0], [1]])
    ... except rg.AlignmentError as error:
    ...     error.path, error.expected, error.actual
    ((1,), 2, 1)
    """

    def __init__(
        self,
        message: str,
        level: int = 0,
        path: Path = (),
        expected: int | None = None,
        actual: int | None = None,
    ) -> None:
        super().__init__(message)
        self.level = level
        self.path = path
        self.expected = expected
        self.actual = actual


class EmptySequenceError(RaggedError):
    """A reduction has no answer for an empty sequence. `x[path]` is the first such sequence.

    >>> try:
    ...     rg.mean([[[1]], [[2], []]])
    ... except rg.EmptySequenceError as error:
    ...     error.path
    (1, 1)
    """

    def __init__(self, message: str, path: Path = ()) -> None:
        super().__init__(message)
        self.path = path


class BackendError(RaggedError):
    """Values are in different libraries or on different devices, or a library cannot do the job.

    The libraries, or back ends, are NumPy, CuPy and torch. It is also raised if one is missing.

    >>> rg.tensor([[1]]).to("abacus")
    Traceback (most recent call last):
    ragged.BackendError: there is no back end 'abacus'; ...
    """


class OutOfRangeError(RaggedError, IndexError):
    """A position or an id that its sequence or table does not have."""


class MissingKeyError(RaggedError, KeyError):
    """An item that a mapping does not have."""

    __str__ = ValueError.__str__  # KeyError's own would put the message in quotes


class AlignmentWarning(UserWarning):
    """`expand` has moved an item from one sequence into another.

    >>> import warnings
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", rg.AlignmentWarning)
    ...     rg.expand([[1, 2], [3]], [[[0]], [[0], [0]]]).tolist()
    [[[1]], [[2], [3]]]
    """


def describe_path(path: Path, names: Names) -> str:
    """Such as "doc 2, sent 1" or "sequence (2, 1)". An index beyond the levels is an item's."""
    indices, items = path[: len(names)], path[len(names) :]
    if any(names[: len(indices)]):
        parts = [f"{name or 'sequence'} {i}" for name, i in zip(names, indices, strict=False)]
    else:
        parts = [f"sequence {indices if len(indices) > 1 else indices[0]}"] if indices else []
    return ", ".join(parts + [f"item {i}" for i in items])


def brackets(path: Path) -> str:
    return "".join(f"[{index}]" for index in path)


def describe_level(level: int, names: Names) -> str:
    return f"level {level} ({names[level]})" if names[level] else f"level {level}"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def lod_error(level: int, index: int, reason: str) -> LoDError:
    return LoDError(reason, [Problem(level, index, reason)])


def needs_dtype(reason: str, advice: str = "") -> TypeError:
    """An error that `dtype=` would settle. A caller with no such argument can show the `reason`."""
    error = TypeError(f"{reason}; pass dtype={advice}")
    vars(error)["reason"] = reason
    return error


def with_no_dtype_to_pass(error: TypeError) -> TypeError:
    """The error, less any advice from `needs_dtype`."""
    return TypeError(error.reason) if hasattr(error, "reason") else error


def resized(actual: int, expected: int) -> LoDError:
    return LoDError(
        f"the offsets cover {expected} items, but the values have {actual}: "
        "were the values resized or reshaped after the tensor was built?"
    )
