"""Works out all the `nulls=`, `fill=` and `raw=` that some files need, for one error to give."""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from ragged._errors import RaggedError
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import Field, Route, name_of, route_to, with_parents
from ragged._io.records.gaps import Gaps, example_for
from ragged._io.records.kinds import Kind
from ragged._io.records.schema import Survey
from ragged._io.shards import Shards

# An object that lacks more keys than this here and there, as a tool's schema does, is better kept
# as it is than filled out.
_MOST_OPTIONAL_KEYS = 8


@contextmanager
def errors_with_needs(
    shards: Shards, columns: list[str] | None, gaps: Gaps, most_blocks: int | None = None
) -> Iterator[None]:
    try:
        yield
    except RaggedError as error:
        with suppress(RaggedError):  # such as damage, which no option mends
            needs, given_raw = _Needs(shards, columns, gaps, most_blocks), shards.raw
            # Reading a field raw changes what is missing around it.
            while needs.raw != shards.raw:
                shards = shards.with_raw(needs.raw)
                needs = _Needs(shards, columns, gaps, most_blocks)
            # The error has its own advice for the first gap.
            if needs.are_enough and (needs.gap_count > 1 or needs.raw != given_raw):
                why = " (raw keeps values as JSON text)" if needs.raw != given_raw else ""
                error.args = (f"{error}. To read all of it{why}, pass {needs.as_source()}",)
        raise


class _Needs:
    """`raw` has the names that were read so, and any more that should be."""

    def __init__(
        self, shards: Shards, columns: list[str] | None, gaps: Gaps, most_blocks: int | None
    ) -> None:
        fields = Survey(columns, islice(shards.blocks(columns), most_blocks)).fields()
        fields = list(map(gaps.settled, fields))
        self.are_enough, self._gaps, self._given_raw = True, gaps, shards.raw
        self._raw = {f.name for f in fields if f.items.obstacle and f.items.family == "object"}
        self._fill: dict[str, str] = {}  # as Python's source
        self._has_null_lists = False
        self._optional_keys: dict[str, set[Route]] = defaultdict(set)  # by object
        for block in islice(shards.blocks(columns), most_blocks):
            self.are_enough &= not block.flaws
            for part, field in ((part, f) for part in block.parts(fields) for f in fields):
                flaws = [flaw for column in part.columns(field) for flaw in column.flaws]
                for flaw in gaps.unsettled(field, flaws):
                    self._add(field, flaw)
        raw = self._raw | shards.raw
        self.raw = frozenset(name for name in raw if not _is_within(name, raw))

    def _add(self, field: Field, flaw: Flaw) -> None:
        route = _to_last_key(route_to(flaw.field or "", field))
        if flaw.is_gap and flaw.depth < field.depth:
            self._has_null_lists = True
        elif flaw.is_gap:
            self._fill[field.name] = example_for(field)
        elif flaw.cause == "repeated" or name_of(route) in self._given_raw:
            self.are_enough = False
        else:
            self._raw.add(name_of(route))
        if flaw.cause == Kind.MISSING and (owner := name_of(_to_last_key(route[:-1]))):
            self._optional_keys[owner].add(route)
            if len(self._optional_keys[owner]) > _MOST_OPTIONAL_KEYS:
                self._raw.add(owner)

    @property
    def gap_count(self) -> int:
        return self._has_null_lists + len(self._fill)

    def as_source(self) -> str:
        """The options as text to paste, with those that the user gave."""
        given = {k: repr(v) for k, v in self._gaps.fill.items() if not _is_within(k, self.raw)}
        fill = ", ".join(f"{_quoted(k)}: {value}" for k, value in (given | self._fill).items())
        options = [
            *['nulls="empty"'] * (self._has_null_lists or self._gaps.lists_are_empty),
            *[f"fill={{{fill}}}"] * bool(fill),
            *[f"raw={_quoted(sorted(self.raw))}"] * bool(self.raw),
        ]
        return ", ".join(options)


def _to_last_key(route: Route) -> Route:
    while route and not isinstance(route[-1], str):
        route = route[:-1]
    return route


def _is_within(name: str, objects: set[str] | frozenset[str]) -> bool:
    return not objects.isdisjoint(islice(with_parents(name), 1, None))


def _quoted(value: str | list[str]) -> str:
    return json.dumps(value, ensure_ascii=False)
