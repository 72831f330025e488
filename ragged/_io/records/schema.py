"""Infers the schema of some records: their fields, each with a type and a depth.

At each route the type is that of most records, so that it is the few others that are at fault.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Witness, errors_naming
from ragged._io.records.fields import (
    CHOOSE_FIELDS,
    EACH,
    MOST_FIELDS,
    TOO_MANY_FIELDS,
    Field,
    Position,
    Route,
    check_names_differ,
    fields_beneath,
    name_of,
    no_such_field,
)
from ragged._io.records.kinds import (
    NOTHING,
    NOUNS,
    NUMBERS,
    NUMBERS_IN,
    TYPE_OF,
    Kind,
    ValueType,
    shared_type,
)
from ragged._lod.parsing import MAX_DEPTH
from ragged._types import Names

# Past this many keys, objects that have under a tenth of them each are taken for lookup tables.
MOST_RARE_KEYS = 1000
WIDEST_TUPLE = 100


class Findings:
    """Counts the votes for each kind of JSON value and each Arrow type, in the order first seen."""

    def __init__(self, numbering: "count[int] | None" = None) -> None:
        # All the findings of one survey count themselves here, to keep within the limit.
        self._numbering = numbering or count()
        if next(self._numbering) > MOST_FIELDS:
            raise RaggedError(TOO_MANY_FIELDS)
        self._votes: dict[Kind | ValueType, int] = {}
        self._sightings: dict[Kind | ValueType, tuple[str | None, str | None]] = {}
        self._verdict: tuple[ValueType, Witness] | None = None
        self.level_names: Names = ()
        # Of the objects here.
        self.members: dict[str | Position, Findings] = {}
        self.has_rare_keys = False
        self._objects = self._entries = 0
        # Of the lists here. For each width: how many lists have it, and each position's findings.
        self._elements: Findings | None = None
        self.list_count = 0
        self._widths: dict[int, int] = {}
        self._positions: dict[int, list[Findings]] = {}

    def vote(
        self, what: Kind | ValueType, votes: int, file: str | None = None, record: str | None = None
    ) -> None:
        """The file and the record are where it was seen, as far as they are known."""
        if not self._votes.get(what):
            self._sightings[what], self._verdict = (file, record), None
        self._votes[what] = self._votes.get(what, 0) + votes
        if len(self._votes) > 1:
            self._verdict = None

    def has_seen(self, kind: Kind) -> bool:
        return kind in self._votes

    def vote_count(self) -> int:
        return sum(self._votes.values())

    def has_type(self) -> bool:
        return any(isinstance(what, ValueType) or what in TYPE_OF for what in self._votes)

    def member(self, key: str | Position) -> "Findings":
        if key not in self.members:
            self.members[key] = Findings(self._numbering)
        return self.members[key]

    def elements(self) -> "Findings":
        if self._elements is None:
            self._elements = Findings(self._numbering)
        return self._elements

    def count_keys(self, keys: Iterable[str], objects: int, entries: int) -> None:
        """Notes that so many objects have so many entries in all, under these keys."""
        self._objects, self._entries = self._objects + objects, self._entries + entries
        key_count = len(self.members.keys() | keys)
        if key_count > MOST_RARE_KEYS and 10 * self._entries < key_count * self._objects:
            self.has_rare_keys, self.members = True, {}

    def positions(self, width: int, lists: int) -> list["Findings"]:
        """Notes that so many lists have this width, and gives what their items vote in."""
        self._widths[width] = self._widths.get(width, 0) + lists
        if width not in self._positions:
            self._positions[width] = [Findings() for _ in range(width)]
        return self._positions[width]

    def as_tuple(self) -> list["Findings"] | None:
        """The findings at each position, if fewer values are at fault in tuples than in lists."""
        if not self._widths:
            return None
        width = max(self._widths, key=self._widths.__getitem__)
        positions, other_lists = self._positions[width], self.list_count - self._widths[width]
        if any(each.verdict()[0].family in ("list", "object") for each in positions):
            return None
        tallies = [each.votes_by_group() for each in positions]
        fit_tuples = sum(max(tally.values(), default=0) for tally in tallies)
        fit_lists = max(sum(tallies, Counter()).values(), default=0)
        # A list of another width would be one more fault among tuples, but none among lists.
        return positions if fit_tuples - other_lists > fit_lists else None

    def verdict(self) -> tuple[ValueType, Witness]:
        self._verdict = self._verdict or self._unopposed() or self._by_majority()
        return self._verdict

    def _unopposed(self) -> tuple[ValueType, Witness] | None:
        """The usual case, which is worth deciding quickly when there are many fields."""
        if len(self._votes) != 1:
            return None
        ((only, sighting),) = self._sightings.items()
        if isinstance(only, ValueType):
            return only, Witness(only.noun, *sighting)
        return (TYPE_OF[only], Witness(NOUNS[only], *sighting)) if only in TYPE_OF else None

    def _by_majority(self) -> tuple[ValueType, Witness]:
        groups = self.votes_by_group()
        if not groups:
            found = next((what for what in self._votes if isinstance(what, ValueType)), NOTHING)
            return found, Witness("null", *next(iter(self._sightings.values()), (None, None)))
        group = max(groups, key=groups.__getitem__)
        seen = [what for what in self._votes if _type_of(what).group == group]
        # An Arrow column with no values has a type, but it counts only if none has any.
        seen = [what for what in seen if self._votes[what]] or seen
        types, example = [what for what in seen if isinstance(what, ValueType)], seen[0]
        if kinds := [what for what in seen if isinstance(what, Kind)]:
            found, example = self._type_of_kinds(kinds)
            if shared_type([found, *types]).dtype != found.dtype:
                example = types[0]
            types.append(found)
        noun = NOUNS[example] if isinstance(example, Kind) else example.noun
        return shared_type(types), Witness(noun, *self._sightings[example])

    def votes_by_group(self) -> Counter[tuple[str, tuple[int, ...]]]:
        groups: Counter[tuple[str, tuple[int, ...]]] = Counter()
        for what, votes in self._votes.items():
            if (found := _type_of(what)).family != "nothing":
                groups[found.group] += votes
        return groups

    def _type_of_kinds(self, kinds: list[Kind]) -> tuple[ValueType, Kind]:
        """The type for kinds of one family, and the kind that best shows why it is no other."""
        if TYPE_OF[kinds[0]].family != "number":
            return TYPE_OF[kinds[0]], kinds[0]

        def merit(name: str) -> tuple[int, list[bool]]:
            fits = [kind in NUMBERS_IN[name] for kind in kinds]
            return sum(self._votes[kind] for kind in kinds if kind in NUMBERS_IN[name]), fits

        best = max(NUMBERS_IN if Kind.FLOAT in kinds else ("int64", "uint64"), key=merit)
        fitting = [kind for kind in kinds if kind in NUMBERS_IN[best]]
        rivals = (
            kind
            for kind in fitting
            for other in kinds
            if not any({kind, other} <= held for held in NUMBERS_IN.values())
        )
        return NUMBERS[best], next(rivals, (fitting or kinds)[0])


def _type_of(what: Kind | ValueType) -> ValueType:
    return what if isinstance(what, ValueType) else TYPE_OF.get(what, NOTHING)


_MOST_SKIPPED = 100
_RARE_KEYS = f"over {MOST_RARE_KEYS:,} different keys, of which each has few"


class Survey:
    """Learns from each block in turn about the fields that `columns` chooses, or about all."""

    def __init__(self, columns: list[str] | None, blocks: Iterable[Block] = ()) -> None:
        self.columns = columns
        self._root = Findings()
        self._skipped: list[str] = []
        self._found: list[Field] | None = None
        self._raw: set[frozenset[str]] = set()  # as each block has it
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        self._found = None
        self._raw.add(block.raw)
        with errors_naming(block.file):
            block.add_to(self._root)
            if self._root.has_rare_keys:
                raise RaggedError(f"the records have {_RARE_KEYS}; {CHOOSE_FIELDS}")
        if self.columns is not None:
            self._skipped = list(dict.fromkeys(self._skipped + block.skipped()))[:_MOST_SKIPPED]

    def fields_so_far(self) -> list[Field]:
        found = self._all_fields()
        if self.columns is None:
            return found
        return list(dict.fromkeys(chain(*fields_beneath(found, self.columns).values())))

    def fields(self) -> list[Field]:
        """Once every block has been added: the fields, with their names checked."""
        if not self.has_records:  # so nothing to tell a wrong name by
            return [Field(name, (name, EACH), NOTHING, (None,), ()) for name in self.columns or ()]
        fields = self.fields_so_far()
        self._check_raw(fields)
        if self.columns is not None:
            for name, found in fields_beneath(fields, self.columns).items():
                if not found:
                    raise no_such_field(name, [field.name for field in fields] + self.left_out())
        check_names_differ(fields)
        if self.columns is not None:
            # Where some records lack a chosen key, they may have the same field under another.
            names = {field.name for field in fields if self._some_lack_first_key(field.route)}
            check_names_differ([field for field in self._all_fields() if field.name in names])
        return fields

    def _check_raw(self, fields: list[Field]) -> None:
        names, raw = [field.name for field in fields], sorted(set().union(*self._raw))
        if any(name in names and name not in each for name in raw for each in self._raw):
            raise RaggedError(f"only some of the files were saved raw; give raw={json.dumps(raw)}")
        for name in raw if self.columns is None else ():
            if name not in names:
                raise no_such_field(name, names)

    def _some_lack_first_key(self, route: Route) -> bool:
        outer = self._root
        for step in route:
            if step is not EACH:
                return outer.members[step].vote_count() < outer.vote_count()
            outer = outer.elements()  # an Arrow array can have lists around its structs
        return False

    def left_out(self) -> list[str]:
        """The names of what the records have, but `columns` does not choose."""
        chosen = {field.route for field in self.fields_so_far()}
        others = (f.name for f in self._all_fields() if f.has_values and f.route not in chosen)
        return [*others, *self._skipped]

    @property
    def has_records(self) -> bool:
        """Arrow has fields even with no rows, so for it this is always true."""
        return self._root.has_type()

    def _all_fields(self) -> list[Field]:
        if self._found is None:
            found = _fields(self._root, (), ()) if self.has_records else ()
            self._found = [field for field in found if field.route or field.has_values]
            if raw := set().union(*self._raw):
                self._found = [f._replace(is_raw=f.name in raw) for f in self._found]
        return self._found


def _fields(findings: Findings, route: Route, witnesses: tuple[Witness, ...]) -> Iterator[Field]:
    found, witness = findings.verdict()
    witnesses, depth = (*witnesses, witness), route.count(EACH)
    if found.family == "object" and findings.members:
        for key, member in findings.members.items():
            yield from _fields(member, (*route, key), witnesses)
    elif found.family == "list" and (positions := findings.as_tuple()):
        for number, position in enumerate(positions):
            yield from _fields(position, (*route, Position(number, len(positions))), witnesses)
    elif found.family == "list" and depth < MAX_DEPTH:
        yield from _fields(findings.elements(), (*route, EACH), witnesses)
    else:
        if found.family == "list":  # too deep, so that each is a fault
            found = NOTHING
        elif found.family == "object" and findings.has_rare_keys:
            found = found._replace(obstacle=f"objects with {_RARE_KEYS}")
        may_be_lists = found.family == "nothing" and depth < MAX_DEPTH
        may_be_lists &= route[-1:] != (EACH,) or findings.has_seen(Kind.NULL)
        level_names = (*findings.level_names, *[None] * depth)[:depth]
        has_values = found.family != "object" or found.obstacle is not None
        yield Field(name_of(route), route, found, level_names, witnesses, may_be_lists, has_values)
