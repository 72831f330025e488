"""The options of `check`, each checked and put into one form."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from numbers import Real
from typing import NamedTuple, TypeVar

import numpy as np

from ragged._arguments import MAX_SIZE, as_integer
from ragged._errors import RaggedError
from ragged._io.formats import Reading
from ragged._io.records.fields import with_parents
from ragged._io.records.gaps import Gaps as Gaps
from ragged._lod.parsing import Kind

_TYPE_NAMES: dict[object, str] = {int: "int", float: "float", bool: "bool", str: "string"}
_Value = TypeVar("_Value")


class RawLoD(NamedTuple):
    """The fields that hold each record's flat values, and the offsets or lengths that cut them."""

    values: str
    levels: str
    kind: Kind


class Options(NamedTuple):
    fields: list[str] | None
    optional: list[str]
    gaps: Gaps
    reading: Reading
    aligned: list[list[str]]
    raw_lod: RawLoD | None
    ranges: dict[str, tuple[float, float]]
    lengths: dict[str, tuple[float, float]]
    types: dict[str, str]
    allowed: dict[str, list[object]]
    unique: list[str]
    limit: int | None

    def named(self) -> list[str]:
        """Every field that an option names."""
        lists = (self.fields or (), *self.aligned, (self.raw_lod or ())[:2], self.unique)
        dicts = (self.ranges, self.lengths, self.types, self.allowed, self.gaps.fill)
        return list(dict.fromkeys(chain(*lists, *dicts, self.optional)))

    def columns(self) -> list[str] | None:
        """What is read. An object that is only counted or optional needs no more than one field."""
        if self.fields is None:
            return None
        around = {parent for name in self.fields for parent in islice(with_parents(name), 1, None)}
        whole = chain(self.fields, self.ranges, self.types, self.allowed, self.unique)
        return [name for name in self.named() if name not in around] + list(around & {*whole})


def names(given: Iterable[str], option: str) -> list[str]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) for name in found):
        raise TypeError(f"{option} takes names of fields, not {given!r}")
    return list(dict.fromkeys(found))


def groups(given: Iterable[Sequence[str]]) -> list[list[str]]:
    listed = [given] if isinstance(given, str) else list(given)
    is_one_group = bool(listed) and all(isinstance(each, str) for each in listed)
    found = [names(group, "aligned") for group in ([map(str, listed)] if is_one_group else listed)]
    if any(len(group) < 2 for group in found):
        raise RaggedError("aligned needs at least two fields in each group")
    return found


def raw_lod(values: str | None, offsets: str | None, lengths: str | None) -> RawLoD | None:
    if values is not None and offsets is not None and lengths is None:
        return RawLoD(values, offsets, "offsets")
    if values is not None and lengths is not None and offsets is None:
        return RawLoD(values, lengths, "lengths")
    if (values, offsets, lengths) != (None, None, None):
        raise RaggedError("values goes with either offsets or lengths; for bounds, use length")
    return None


def bounds(
    given: Mapping[str, tuple[float, float]] | None, option: str
) -> dict[str, tuple[float, float]]:
    found = {}
    for name, pair in _by_field(given, option).items():
        ends = list(pair) if isinstance(pair, Iterable) else []
        if len(ends) != 2 or not all(isinstance(end, Real) for end in ends):
            raise TypeError(f"the {option} of {name} must be two numbers, not {pair!r}")
        low, high = (end.item() if isinstance(end, np.generic) else end for end in ends)
        if any(isinstance(end, int) and abs(end) > sys.float_info.max for end in (low, high)):
            raise RaggedError(f"the {option} of {name} is beyond any number; for no bound, use inf")
        if not low <= high:
            raise RaggedError(f"the {option} of {name} is empty: it goes from {low} to {high}")
        found[name] = low, high
    return found


def types(given: Mapping[str, object] | None) -> dict[str, str]:
    found = {name: _TYPE_NAMES.get(kind, kind) for name, kind in _by_field(given, "type").items()}
    for name, kind in found.items():
        if kind not in _TYPE_NAMES.values():
            raise RaggedError(f"the type of {name} is int, float, bool or string, and not {kind!r}")
    return {name: str(kind) for name, kind in found.items()}


def allowed(given: Mapping[str, Iterable[object]] | None) -> dict[str, list[object]]:
    def listed(values: Iterable[object]) -> list[object]:
        is_several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        each = values if is_several else [values]
        return [value.item() if isinstance(value, np.generic) else value for value in each]

    return {name: listed(values) for name, values in _by_field(given, "allow").items()}


def limit(given: int | None) -> int | None:
    return None if given is None else min(as_integer(given, "limit", minimum=0), MAX_SIZE)


def _by_field(given: Mapping[str, _Value] | None, option: str) -> Mapping[str, _Value]:
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{option} must be a dict by field, not {given!r}")
    names(given or (), option)
    return given or {}
