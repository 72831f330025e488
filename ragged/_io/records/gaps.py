"""The options `nulls=` and `fill=`, which replace nulls and missing fields."""

import json
import reprlib
from collections.abc import Mapping

from ragged._convert.casting import array_of
from ragged._convert.fills import as_fill
from ragged._errors import RaggedError
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import EACH, Field, no_such_field, with_parents
from ragged._io.records.kinds import STRING, ValueType, family_of
from ragged._types import LISTS, Fill, HostArray, Nulls

_EMPTY_ADVICE = 'nulls="empty" reads it as []'
# By the kind of dtype: a value to show in advice.
_EXAMPLES = {"i": "-1", "f": 'float("nan")', "b": "False"}


class Gaps:
    """The two options, checked. An array outside a table has the name "", and a `fill` to match."""

    def __init__(self, nulls: Nulls, fill: Fill | None) -> None:
        if nulls not in ("error", "empty"):
            raise RaggedError(f"nulls must be 'error' or 'empty', not {nulls!r}")
        self.lists_are_empty, self.fill = nulls == "empty", {} if fill is None else _checked(fill)

    def check_names(self, fields: list[Field]) -> None:
        """Refuses a name in `fill` that is not among `fields`, which must be all there are."""
        if self.fill and fields:
            known = {name for field in fields for name in with_parents(field.name)}
            # With no values to go by, a field may yet be of objects.
            blank = {f.name for f in fields if f.items.family in ("nothing", "object")}
            for name in self.fill:
                if name not in known and blank.isdisjoint(with_parents(name)):
                    raise no_such_field(name, [field.name for field in fields])

    def settled(self, field: Field) -> Field:
        """The field, given a type if it has only nulls and the options say what those stand for."""
        if field.items.family != "nothing":
            return field
        if (key := self._key(field)) is not None:
            dtype = array_of([self.fill[key]], None, lambda _: _label(key)).dtype
            items = ValueType(family_of(dtype), dtype.name, dtype, field.items.shape)
            return field._replace(items=items)
        if self.lists_are_empty and field.may_be_lists:
            return field._replace(
                route=(*field.route, EACH), level_names=(*field.level_names, None)
            )
        return field

    def unsettled(self, field: Field, flaws: list[Flaw]) -> list[Flaw]:
        return field.unsettled(flaws, self.lists_are_empty, self._key(field) is not None)

    def fill_row(self, field: Field, is_needed: bool) -> HostArray | None:
        """The item that replaces a field's nulls; `is_needed` says that it has some.

        A value that is given for a whole object has to fit only those of its fields with nulls.
        """
        key = self._key(field)
        if not is_needed and key != field.name:
            return None
        items = field.items
        dtype = STRING.dtype if items.family == "string" else items.dtype
        if key is None:  # only raw text and times get this far with no value
            return as_fill(
                "" if field.is_raw else dtype.type("NaT", "D"), dtype, items.shape, "NaT"
            )
        try:
            return as_fill(self.fill[key], dtype, items.shape, "fill")
        except (RaggedError, TypeError) as error:
            reason = (
                f"is {reprlib.repr(self.fill[key])}, which does not fit a field of {items.name}"
            )
            raise type(error)(f"{_label(field.name)} {reason}") from None

    def or_zero(self, field: Field) -> "Gaps":
        """Options under which the field can be read whatever gaps it has."""
        if self._key(field) is not None or field.items.dtype.kind in "mM":
            return Gaps("empty", self.fill)
        zero = {"string": "", "bytes": b""}.get(field.items.family, False)
        return Gaps("empty", {field.name: zero})

    def _key(self, field: Field) -> str | None:
        if not self.fill:
            return None
        return next((name for name in with_parents(field.name) if name in self.fill), None)


def _checked(fill: Fill) -> Fill:
    if not isinstance(fill, Mapping) or not all(isinstance(name, str) for name in fill):
        raise TypeError(f"fill must be a dict from field names to values, not {fill!r}")
    for name, value in fill.items():
        if value is None:
            raise TypeError(f"{_label(name)} cannot be None, since it replaces the nulls")
        if isinstance(value, LISTS) and not value:
            raise RaggedError(f"{_label(name)} is for null items; for a list, {_EMPTY_ADVICE}")
    return fill


def advice(field: Field, flaw: Flaw) -> str:
    """The option that would settle a gap."""
    if flaw.depth < field.depth:
        return _EMPTY_ADVICE
    value = example_for(field)
    name = json.dumps(field.name, ensure_ascii=False)
    has_key = any(step is not EACH for step in field.route)
    option = f"fill={{{name}: {value}}}" if has_key else f"fill={value}"
    return f"{option} reads it as {value}" + (f", or {_EMPTY_ADVICE}" if field.may_be_lists else "")


def example_for(field: Field) -> str:
    """A value that could fill the field, as Python's source."""
    value = {"string": '""', "nothing": '""', "bytes": 'b""'}.get(field.items.family)
    return value or _EXAMPLES.get(field.items.dtype.kind, "0")


def _label(name: str) -> str:
    return f"fill[{name!r}]" if name else "fill"
