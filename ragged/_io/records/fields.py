"""Fields, which are the leaves of the records: their names, and choosing them by name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple, TypeAlias

from ragged._errors import RaggedError
from ragged._io.records.faults import Flaw, Witness
from ragged._io.records.kinds import Kind, ValueType
from ragged._types import Names


class Position(NamedTuple):
    """One item of lists that are read as tuples."""

    number: int
    width: int

    def __str__(self) -> str:
        return str(self.number)


# The way from a record to some of its values: by a key, into each list, or to a tuple's position.
EACH: Final = None
Route: TypeAlias = tuple[str | Position | None, ...]

# How many fields there may be, with one more for each object and each level of lists around them.
MOST_FIELDS = 250_000
CHOOSE_FIELDS = "name the fields that you need (columns=, or --fields)"
TOO_MANY_FIELDS = f"there are over {MOST_FIELDS:,} fields; {CHOOSE_FIELDS}"


def name_of(route: Route) -> str:
    return ".".join([str(step) for step in route if step is not EACH])


class Field(NamedTuple):
    """One array or tensor that the records give."""

    name: str
    route: Route
    items: ValueType
    # One for each level.
    level_names: Names
    # What the records should hold before each step of the route, and at its end.
    witnesses: tuple[Witness, ...]
    # It has only nulls, which could as well stand for lists.
    may_be_lists: bool = False
    # False for objects that never have a key.
    has_values: bool = True
    # Its values are JSON text, or "" where their key is missing.
    is_raw: bool = False

    @property
    def depth(self) -> int:
        return len(self.level_names)

    def witness(self, steps: int) -> Witness:
        return self.witnesses[steps] if steps < len(self.witnesses) else Witness("nothing")

    def unsettled(self, flaws: list[Flaw], null_lists: bool, null_items: bool) -> list[Flaw]:
        """`flaws`, less the nulls and missing keys that are allowed. A time may always be null."""
        if not self.has_values:
            null_lists = null_items = True
        null_items |= self.items.dtype.kind in "mM"
        return [
            flaw
            for flaw in flaws
            if not (flaw.is_gap and (null_lists if flaw.depth < self.depth else null_items))
            and not (self.is_raw and flaw.cause == Kind.MISSING and flaw.field == self.name)
        ]


def with_parents(name: str) -> Iterator[str]:
    """A dotted name and those of the objects around it: a.b.c, a.b and a."""
    yield name
    while "." in name:
        yield (name := name.rpartition(".")[0])


class Choice:
    """Tells what need not be read for some `columns`, and what is to be read as `raw` text."""

    def __init__(self, columns: list[str] | None, raw: frozenset[str] = frozenset()) -> None:
        self.columns, self.raw = columns, raw
        self._chosen = set(columns or ())
        self._on_the_way: set[str] = set()
        for column in self._chosen:
            self._on_the_way.update(with_parents(column))

    def may_want(self, route: Route) -> bool:
        if self.columns is None or (name := name_of(route)) in self._on_the_way:
            return True
        return not self._chosen.isdisjoint(with_parents(name))


def fields_beneath(fields: list[Field], names: list[str]) -> dict[str, list[Field]]:
    """What each name chooses: the field of that name, or all those within an object or a tuple.

    Keys may have dots of their own, so the first of these that finds any is taken: a key of the
    record, keys that join to give the name, and names that start with it.
    """
    by_key, by_route, by_name = (defaultdict[object, list[Field]](list) for _ in range(3))
    for field in fields if names else ():
        by_key[field.route[:1]].append(field)
        for name in {name_of(field.route[: end + 1]) for end in range(len(field.route))}:
            by_route[name].append(field)
        for name in with_parents(field.name):
            by_name[name].append(field)
    return {name: by_key[name,] or by_route[name] or by_name[name] for name in names}


def route_to(name: str, field: Field) -> Route:
    """As much of a field's route as goes by the name that chose it."""
    routes = (field.route[:end] for end in range(len(field.route), 0, -1))
    return next((route for route in routes if name_of(route) == name), field.route)


def check_names_differ(fields: list[Field]) -> None:
    routes: dict[str, Route] = {}
    for field in fields:
        if field.has_values and routes.setdefault(field.name, field.route) != field.route:
            first, second = (_keys_of(route) for route in (routes[field.name], field.route))
            raise RaggedError(f"{first} and {second} would both be called {field.name!r}")


def _keys_of(route: Route) -> str:
    return "".join(f"[{s!r}]" if isinstance(s, str) else f"[{s}]" for s in route if s is not EACH)


def list_names(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "") or "none"


def no_such_field(name: str, present: Sequence[str]) -> RaggedError:
    return RaggedError(f"there is no field {name!r}; the fields are {list_names(present)}")
