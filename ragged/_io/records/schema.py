"""Settles the fields of some records, from what all their blocks hold."""

from collections.abc import Iterable, Iterator
from itertools import chain

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block
from ragged._io.records.faults import Witness, errors_naming
from ragged._io.records.fields import (
    CHOOSE_FIELDS,
    EACH,
    Field,
    Position,
    Route,
    check_names_differ,
    fields_beneath,
    name_of,
    no_such_field,
)
from ragged._io.records.findings import MOST_RARE_KEYS, Findings
from ragged._io.records.kinds import NOTHING, Kind
from ragged._lod.parsing import MAX_DEPTH

_MOST_SKIPPED = 100
_RARE_KEYS = f"over {MOST_RARE_KEYS:,} different keys, of which each has few"


class Survey:
    """Learns from each block in turn about the fields that `columns` chooses, or about all."""

    def __init__(self, columns: list[str] | None, blocks: Iterable[Block] = ()) -> None:
        self.columns = columns
        self._root = Findings()
        self._skipped: list[str] = []
        self._found: list[Field] | None = None
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        self._found = None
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

    def _some_lack_first_key(self, route: Route) -> bool:
        outer = self._root
        for step in route:
            if step is not EACH:
                return outer.members[str(step)].vote_count() < outer.vote_count()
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
        yield Field(name_of(route), route, found, level_names, witnesses, may_be_lists)
