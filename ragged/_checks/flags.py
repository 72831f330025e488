"""The rules that the options of `check` stand for: range, length, allow, unique and values."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce

import numpy as np

from ragged._checks.batch import Batch
from ragged._checks.options import Options, RawLoD
from ragged._checks.rules import Detail, Rule, shown
from ragged._checks.uniqueness import Uniqueness
from ragged._convert.strings import numbered
from ragged._errors import LoDError, RaggedError
from ragged._io.records.fields import EACH, Field, fields_beneath, route_to
from ragged._lod.parsing import are_valid_lists, parse_levels
from ragged._lod.segments import Segments
from ragged._tensor.base import values_of, with_values
from ragged._types import Array, HostArray, Integers, Path


def flag_rules(options: Options, fields: list[Field]) -> Iterator[Rule]:
    named = fields_beneath([field for field in fields if field.has_values], options.named())

    def with_items(name: str) -> list[Field]:
        return [field for field in named[name] if field.items.family != "nothing"]

    if options.raw_lod and all(_holds_anything(named[name]) for name in options.raw_lod[:2]):
        yield _raw_lod(options.raw_lod, named)
    for name, (low, high) in options.ranges.items():
        yield from (_range(field, low, high) for field in with_items(name))
    for name, (low, high) in options.lengths.items():
        if _holds_anything(named[name]):
            yield _length(name, named[name][0], low, high)
    for name, values in options.allowed.items():
        yield from (_allow(field, values) for field in with_items(name))
    for name in options.unique:
        if _holds_anything(named[name]):
            seen = Uniqueness(name, named[name])
            yield Rule("unique", seen.are_new, seen.explain, ((name, named[name][0]),))


def _holds_anything(fields: list[Field]) -> bool:
    """False if all that the records have there is null."""
    return any(field.depth or field.items.family != "nothing" for field in fields)


def _for_each_item(
    name: str, field: Field, passes: Callable[[HostArray], HostArray], complaint: str
) -> Rule:
    def test(batch: Batch) -> object:
        return with_values(batch[field.name], passes(values_of(batch[field.name])))

    def explain(batch: Batch, at: Path) -> Detail:
        value = reduce(lambda x, index: x[index], at, batch[field.name])
        return field.name, at[1:], f"{shown(value)} {complaint}"

    return Rule(name, test, explain, ((field.name, field),))


def _range(field: Field, low: float, high: float) -> Rule:
    if field.items.family != "number" or field.items.dtype.kind == "c":
        advice = "; for a string's characters, use length" * (field.items.family == "string")
        holds = f"{field.name} holds {field.items.name}"
        raise RaggedError(f"range is for numbers, but {holds}{advice}")
    least, most = low, high
    if field.items.dtype.kind in "iu":  # NumPy would compare large ones with a float as floats
        least = math.ceil(low) if abs(low) != math.inf else low
        most = math.floor(high) if abs(high) != math.inf else high

    def passes(values: HostArray) -> HostArray:
        with np.errstate(over="ignore", invalid="ignore"):
            is_within: HostArray = (values >= least) & (values <= most)
        # A bound that is too large for the dtype has become infinite.
        if values.dtype.kind not in "iu":
            is_within &= (values != math.inf) | (high == math.inf)
            is_within &= (values != -math.inf) | (low == -math.inf)
        return is_within

    return _for_each_item("range", field, passes, f"is not between {low} and {high}")


def _allow(field: Field, given: list[object]) -> Rule:
    values = [_as_item(value, field) for value in given]
    dtype = field.items.dtype
    is_float = field.items.family == "number" and dtype.kind not in "iu"
    # 0.1 is to allow the float32 that is nearest to it.
    allowed = set(np.array(values).astype(dtype).tolist() if is_float else values)
    allows_nan = any(value != value for value in values)

    def passes(items: HostArray) -> HostArray:
        if field.items.family == "string":
            numbers, distinct = numbered(items)
            each: list[object] = distinct
        else:
            found, numbers = np.unique(items, return_inverse=True)
            each = found.tolist()
        is_allowed = [item in allowed or (allows_nan and item != item) for item in each]
        return np.array(is_allowed, bool)[numbers].reshape(items.shape)

    return _for_each_item("allow", field, passes, f"is not one of {shown(values)[1:-1]}")


def _as_item(value: object, field: Field) -> object:
    """The command gives every value as text."""
    family, item = field.items.family, value
    if isinstance(value, str) and family != "string":
        with suppress(ValueError):
            item = float(value)  # which also reads nan and inf
        with suppress(ValueError):
            item = json.loads(value.lower())  # and this bools, and integers exactly
    families = {str: "string", bool: "bool", int: "number", float: "number"}
    if families.get(type(item)) != family:
        raise RaggedError(f"allow has {value!r}, but {field.name} holds {field.items.name}")
    return item


def _length(name: str, field: Field, low: float, high: float) -> Rule:
    depth = route_to(name, field).count(EACH)
    is_text = name == field.name and field.items.family == "string"
    if not (depth or is_text or (name == field.name and field.items.shape)):
        raise RaggedError(f"length is for lists and strings, but {name} has one value per record")

    def lengths(batch: Batch) -> Integers:
        if depth:
            return reduce(Segments.counted_in, batch.column(field).levels[:depth]).lengths
        if field.items.shape:
            return np.full(batch.num_rows, math.prod(field.items.shape))
        return np.asarray(np.strings.str_len(batch[name]))

    def test(batch: Batch) -> HostArray:
        return (low <= (found := lengths(batch))) & (found <= high)

    def explain(batch: Batch, at: Path) -> Detail:
        return name, (), f"length {lengths(batch)[at[0]]} is not between {low} and {high}"

    return Rule("length", test, explain, ((name, field),))


def _raw_lod(names: RawLoD, named: dict[str, list[Field]]) -> Rule:
    values, levels = (_one_list_each(name, named[name][0]) for name in names[:2])

    def counts(batch: Batch) -> list[int]:
        if not values.depth:
            return [values.items.shape[0]] * batch.num_rows
        return list(batch.column(values).levels[0].lengths.tolist())

    def as_levels(given: list[Array]) -> list[Array]:
        return given if given and isinstance(given[0], list) else [given]

    def test(batch: Batch) -> HostArray:
        records = zip(batch[levels.name].tolist(), counts(batch), strict=True)
        return np.array([are_valid_lists(as_levels(x), names.kind, n) for x, n in records], bool)

    def explain(batch: Batch, at: Path) -> Detail:
        given, path, reason = batch[levels.name][at[0]].tolist(), Path(), ""
        try:
            parse_levels(given, names.kind, None, counts(batch)[at[0]], mentions_problems=False)
        except LoDError as error:
            level, index, _ = error.problems[0]
            path, reason = (level, index) if as_levels(given) is given else (index,), str(error)
        return names.levels, path, reason

    return Rule("values", test, explain, ((names.values, values), (names.levels, levels)))


def _one_list_each(name: str, field: Field) -> Field:
    route = route_to(name, field)
    lists = route.index(EACH) if EACH in route else len(route)
    if any(step is not EACH for step in route[lists:]):
        raise RaggedError(f"{name} is within a list, but values takes one LoD for each record")
    if EACH not in route and not (name == field.name and field.items.shape):
        raise RaggedError(f"{name} must hold a list in each record, with items of one type")
    return field
