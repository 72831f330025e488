"""What the fields of a JSON Lines file hold, learnt from the lines that the scanner doubts.

The scanner takes whatever is like the lines before. Any other line is parsed here, by Python, and
either widens the schema or has a fault.
"""

import json
import math
import reprlib
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import numpy as np

from ragged._convert.casting import has_surrogates
from ragged._convert.no_items import UNDECIDED
from ragged._errors import RaggedError
from ragged._io.records import Fault, list_fields, null_reason
from ragged._lod.parsing import MAX_DEPTH
from ragged._types import Dtype, Path


class Trait(IntEnum):
    """What a value can be. The numbers are those of the scanner's `Trait`, in lines.h."""

    BOOL = 1
    STRING = 2
    OBJECT = 4
    FLOAT = 8
    INTEGER = 16
    NEGATIVE = 32
    INEXACT = 64
    HUGE = 128


_NOUNS = {
    Trait.BOOL: "true or false",
    Trait.STRING: "a string",
    Trait.OBJECT: "an object",
    Trait.FLOAT: "a float",
    Trait.INTEGER: "an integer",
    Trait.NEGATIVE: "a negative integer",
    Trait.INEXACT: "an integer that float64 would round",
    Trait.HUGE: "an integer beyond int64",
}
# No dtype holds both of a pair.
_RIVALS = ({Trait.FLOAT, Trait.INEXACT}, {Trait.NEGATIVE, Trait.HUGE})
# The first of these that a field has gives its dtype.
_DTYPES: dict[Trait, Any] = {
    Trait.BOOL: np.bool_,
    Trait.STRING: np.dtypes.StringDType(),
    Trait.OBJECT: object,
    Trait.FLOAT: np.float64,
    Trait.HUGE: np.uint64,
    Trait.INTEGER: np.int64,
}


class Misfit(RaggedError):
    """A line, or the value at `path` in one of its fields, that cannot be read."""

    def __init__(self, reason: str, path: Path = (), is_null_list: bool = False) -> None:
        super().__init__(reason)
        self.path, self.is_null_list = path, is_null_list


@dataclass(repr=False)
class _Object:
    """Unlike a dict, it keeps both values of a repeated key."""

    pairs: list[tuple[str, Any]]

    def __repr__(self) -> str:
        return "{...}"


class _OutOfRange(str):
    """The text of a number that no dtype holds."""

    def __repr__(self) -> str:
        return str(self)


def _integer(text: str) -> int | _OutOfRange:
    return int(text) if len(text) <= 20 and -(2**63) <= int(text) < 2**64 else _OutOfRange(text)


def _float(text: str) -> float | _OutOfRange:
    value = float(text)
    is_lost = math.isinf(value) or (value == 0 and text.lower().split("e")[0].strip("-0."))
    return _OutOfRange(text) if is_lost else value


_DECODER = json.JSONDecoder(object_pairs_hook=_Object, parse_int=_integer, parse_float=_float)


class Record:
    """One line, parsed."""

    def __init__(self, line: bytes) -> None:
        try:
            text = line.decode()
            parsed = _DECODER.decode(text)
        except UnicodeDecodeError as error:
            raise Misfit(f"byte {error.start + 1} is not UTF-8; save the file as UTF-8") from None
        except json.JSONDecodeError as error:
            if error.pos >= len(text.rstrip()):
                raise Misfit("the record is cut short; each must be whole on one line") from None
            problem = error.msg.removesuffix(" at")
            raise Misfit(f"not JSON: {problem} at column {error.pos + 1}") from None
        except RecursionError:
            raise Misfit("it is nested too deeply") from None
        if not isinstance(parsed, _Object):
            raise Misfit(f'{_show(parsed)} is not a record such as {{"tokens": [...]}}')
        self.fields = dict(parsed.pairs)
        self._counts = Counter(name for name, _ in parsed.pairs)

    def __getitem__(self, name: str) -> Any:
        if name not in self.fields:
            raise Misfit(f"the field is missing; the line has {list_fields(list(self.fields))}")
        if self._counts[name] > 1:
            raise Misfit(f"the field is given {self._counts[name]} times")
        return self.fields[name]


def is_blank(line: bytes) -> bool:
    return not line.strip(b" \t")


@dataclass
class Field:
    """What the lines so far say of one field."""

    depth: int = 0
    # The first line with lists that deep, and with each trait.
    depth_line: int = 0
    traits: dict[Trait, int] = field(default_factory=dict)
    depth_is_from_null: bool = False

    @property
    def dtype(self) -> Dtype:
        return np.dtype(next((_DTYPES[t] for t in _DTYPES if t in self.traits), UNDECIDED))

    @property
    def type_name(self) -> str:
        if not self.traits:
            return "nothing"
        return "string" if Trait.STRING in self.traits else self.dtype.name


class Schema:
    """The fields so far. With `columns`, any others are ignored."""

    def __init__(self, columns: list[str] | None, nulls_are_empty: bool, objects_fit: bool) -> None:
        self.fields = {name: Field() for name in columns or ()}
        self.ignores_other_fields = columns is not None
        self.nulls_are_empty = nulls_are_empty
        self.objects_fit = objects_fit
        self.first_line: int | None = None
        self.first_names: list[str] = []
        self.never_seen = list(self.fields)

    def for_scanner(self) -> tuple[tuple[bytes, int, int], ...]:
        """The name, depth and traits of each field, as the scanner takes them."""
        return tuple(
            (name.encode(errors="surrogatepass"), each.depth, sum(each.traits))
            for name, each in self.fields.items()
        )

    def start_from_the_usual(self, lines: list[bytes]) -> None:
        """Learns from the commonest kind of record first, lest a bad first line set the rule."""
        kinds: dict[frozenset[Any], list[int]] = {}
        for number, text in enumerate(lines, 1):
            trial = deepcopy(self)
            faults = list(trial.examine(number, text))
            if not faults and all(each.traits for each in trial.fields.values()):
                # All numbers count as one kind, since their traits come last.
                kind = {(n, f.depth, min(*f.traits, Trait.FLOAT)) for n, f in trial.fields.items()}
                kinds.setdefault(frozenset(kind), []).append(number)
        for number in max(kinds.values(), key=len, default=[])[:1]:
            list(self.examine(number, lines[number - 1]))

    def examine(self, line: int, text: bytes) -> Iterator[Fault]:
        """Learns from the fields that are sound, and gives the faults of the others."""
        try:
            record = Record(text)
        except Misfit as misfit:
            yield Fault(line, None, (), str(misfit))
            return
        if self.first_line is None:
            self.first_line, self.first_names = line, list(record.fields)
            if not self.ignores_other_fields:
                self.fields = {name: Field() for name in record.fields}
        self.never_seen = [name for name in self.never_seen if name not in record.fields]
        for name, known in self.fields.items():
            widened = replace(known, traits=dict(known.traits))
            try:
                self._widen(widened, record[name], (), line)
                self.fields[name] = widened
            except Misfit as misfit:
                yield Fault(line, name, misfit.path, str(misfit), misfit.is_null_list)
        for name in () if self.ignores_other_fields else record.fields:
            if name not in self.fields:
                yield Fault(line, name, (), f"the field is missing from line {self.first_line}")

    def _widen(self, known: Field, node: Any, path: Path, line: int) -> None:
        """Changes `known` so that it also fits `node`, or raises `Misfit` if nothing could."""
        holds_items = bool(known.traits) and len(path) == known.depth
        if node is None and (holds_items or not self.nulls_are_empty):
            is_list = len(path) < known.depth
            raise Misfit(null_reason(is_list), path, is_list)
        if node is not None and not isinstance(node, list):
            return self._widen_by_item(known, node, path, line)
        if holds_items:
            trait, first = next(iter(known.traits.items()))
            raise Misfit(f"a list, but line {first} has {_NOUNS[trait]} at that depth", path)
        if len(path) == MAX_DEPTH:
            raise Misfit(f"the lists are nested more than {MAX_DEPTH} deep", path[:1])
        if len(path) == known.depth:
            known.depth, known.depth_line = len(path) + 1, line
            known.depth_is_from_null = node is None
        for index, child in enumerate(node or ()):
            self._widen(known, child, (*path, index), line)
        return None

    def _widen_by_item(self, known: Field, item: Any, path: Path, line: int) -> None:
        if len(path) < known.depth:
            what = "a null for one" if known.depth_is_from_null else "one"
            reason = f"{_show(item)} is not a list, but line {known.depth_line} has {what} there"
            raise Misfit(reason, path)
        if isinstance(item, _Object) and not self.objects_fit:
            raise Misfit("objects cannot be loaded; name the other fields in columns=", path)
        for trait in _traits_of(item, path):
            if trait in known.traits:
                continue
            for other, first in known.traits.items():
                are_numbers = min(trait, other) >= Trait.FLOAT
                if not are_numbers or {trait, other} in _RIVALS:
                    ours = f"{_show(item)} is {_NOUNS[trait]}"
                    raise Misfit(f"{ours}, but line {first} has {_NOUNS[other]}", path)
            known.traits[trait] = line


def _traits_of(item: Any, path: Path) -> list[Trait]:
    """What a dtype must allow in order to hold this item."""
    if isinstance(item, _OutOfRange):
        raise Misfit(f"{_show(item)} does not fit in 64 bits", path)
    if isinstance(item, str):
        if has_surrogates(item):
            raise Misfit(f"{_show(item)} has half of a surrogate pair", path)
        return [Trait.STRING]
    if type(item) is not int:
        return [{bool: Trait.BOOL, float: Trait.FLOAT, _Object: Trait.OBJECT}[type(item)]]
    has = {Trait.NEGATIVE: item < 0, Trait.INEXACT: float(item) != item, Trait.HUGE: item >= 2**63}
    return [Trait.INTEGER, *filter(has.__getitem__, has)]


def _show(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | None) else reprlib.repr(value)
