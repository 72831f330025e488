"""What every source of records has in common, be it Arrow or JSON Lines."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ragged import _core
from ragged._errors import RaggedError, brackets
from ragged._lod.segments import Levels
from ragged._types import HostArray, Integers, Names, Path

Nulls: TypeAlias = Literal["error", "empty"]


class Fault(NamedTuple):
    """What is wrong with a record: a line, counted from 1, or a row, counted from 0."""

    record: int
    field: str | None
    path: Path
    reason: str
    is_null_list: bool = False

    def describe(self, unit: str) -> str:
        within = (self.field or "") + brackets(self.path)
        return f"{unit} {self.record}{', ' if within else ''}{within}: {self.reason}"

    def refusal(self, unit: str) -> str:
        """For a function that has `nulls=`, which may be the way out."""
        return self.describe(unit) + ('; nulls="empty" reads it as []' if self.is_null_list else "")


class Outline(NamedTuple):
    """A field without its values."""

    levels: Levels
    names: Names
    item_type: str


class Chunk(NamedTuple):
    """Consecutive records of a file. Where one has a fault, its outline means nothing."""

    records: Integers
    fields: dict[str, Outline]
    faults: list[Fault]


def null_reason(is_list: bool) -> str:
    return "null in place of a list" if is_list else "null in place of a value"


def check_nulls(nulls: Nulls) -> None:
    if nulls not in ("error", "empty"):
        raise RaggedError(f"nulls must be 'error' or 'empty', not {nulls!r}")


def as_columns(columns: Iterable[str] | None) -> list[str] | None:
    if columns is None:
        return None
    names = [columns] if isinstance(columns, str) else list(columns)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"columns must be a list of names, not {columns!r}")
    return list(dict.fromkeys(names))


def list_fields(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "") or "none"


def no_such_field(name: str, present: Sequence[str]) -> RaggedError:
    return RaggedError(f"there is no field {name!r}; the fields are {list_fields(present)}")


def joined_strings(parts: Sequence[tuple[Integers, bytes | HostArray]]) -> HostArray:
    """One array, from some texts and where the strings in each end."""
    strings, start = np.empty(sum(len(ends) for ends, _ in parts), np.dtypes.StringDType()), 0
    for ends, text in parts:
        _core.pack_strings(strings[start : start + len(ends)], ends, text)
        start += len(ends)
    return strings
