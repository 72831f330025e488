"""The shape of records: which objects, lists and tuples their flat fields were taken from."""

from __future__ import annotations

import json
from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple, TypeAlias

from ragged._backend import dtype_of
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._io.records.fields import EACH, Field, Position, Route, name_of
from ragged._io.records.kinds import RAW_TEXT
from ragged._lod import levels_of
from ragged._lod.alignment import check_levels
from ragged._lod.segments import Segments
from ragged._tensor.base import lod_of, parts_of, values_of, with_levels
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray


class Shape(NamedTuple):
    routes: dict[str, Route]  # by field
    empty: tuple[Route, ...] = ()  # objects that never have a key, and so give no field

    def route_to(self, name: str) -> Route:
        """As far as the field's last key. A new name goes into the object that it starts with."""
        if (route := self.routes.get(name)) is not None:
            return _without_last_lists(route)
        objects = {
            name_of(route[:end]): route[:end]
            for route in (*self.routes.values(), *((*each, "") for each in self.empty))
            for end in range(1, len(route))
            if route[end] is not EACH and name.startswith(name_of(route[:end]) + ".")
        }
        if not objects:
            return (name,)
        parent = max(objects, key=len)
        return (*objects[parent], name[len(parent) + 1 :])

    def joined(self, other: Shape) -> Shape:
        """A name that lies in none of `other`'s objects may yet go into one of ours."""
        nested = {k: route for k, route in other.routes.items() if route[0] != k}
        return Shape(self.routes | nested, tuple(dict.fromkeys(self.empty + other.empty)))


FLAT = Shape({})


def shape_of(fields: list[Field]) -> Shape:
    if fields and fields[0].route[:1] in ((), (EACH,)):  # an Arrow array, and not a table
        return FLAT
    return Shape(
        {field.name: field.route for field in fields if field.has_values},
        tuple([field.route for field in fields if not field.has_values]),
    )


def _without_last_lists(route: Route) -> Route:
    while route and route[-1] is EACH:
        route = route[:-1]
    return route


class Leaf(NamedTuple):
    """A field, less the levels of the lists around it."""

    name: str
    values: RaggedTensor | Array


class Lists(NamedTuple):
    level: Segments
    level_name: str | None
    inner: Node


class Objects(NamedTuple):
    size: int
    members: dict[str, Node]
    is_tuple: bool = False


Node: TypeAlias = Leaf | Lists | Objects


def tree_of(fields: dict[str, Array], shape: Shape, count: int) -> Objects:
    """The fields of `count` records, put back into their objects and lists."""
    for route in shape.empty:
        lists = route[: len(route) - route[::-1].index(EACH)] if EACH in route else ()
        if lists and not any(other[: len(lists)] == lists for other in shape.routes.values()):
            raise RaggedError(
                f"{name_of(lists)} has lists of empty objects, whose lengths no field holds; "
                f"load it with raw={json.dumps([name_of(lists)])}"
            )
    leaves = {shape.route_to(name): Leaf(name, x) for name, x in fields.items()}
    return _objects(leaves, shape.empty, 0, count)


# Below, a route starts from the node in question, which lies within `depth` lists.


def _objects(leaves: dict[Route, Leaf], empty: tuple[Route, ...], depth: int, size: int) -> Objects:
    by_key: dict[str, dict[Route, Leaf]] = defaultdict(dict)
    for route, leaf in leaves.items():
        by_key[str(route[0])][route[1:]] = leaf
    empty_by_key: dict[str, tuple[Route, ...]] = defaultdict(tuple)
    for route in filter(None, empty):
        empty_by_key[str(route[0])] += (route[1:],)
        if EACH not in route:
            by_key.setdefault(str(route[0]), {})
    members = {key: _node(each, empty_by_key[key], depth, size) for key, each in by_key.items()}
    # A tuple that has lost or gained a position is an object, or its positions would shift.
    steps = {route[0] for route in leaves}
    if steps and steps == {Position(number, len(steps)) for number in range(len(steps))}:
        return Objects(size, {key: members[key] for key in sorted(members, key=int)}, True)
    return Objects(size, members)


def _node(leaves: dict[Route, Leaf], empty: tuple[Route, ...], depth: int, size: int) -> Node:
    kinds = {
        "a value" if not route else "a list" if route[0] is EACH else "an object": leaf.name
        for route, leaf in leaves.items()
    }
    if len(kinds) > 1:
        (kind, name), (other_kind, other), *_ = kinds.items()
        raise RaggedError(f"{name} needs {kind} where {other} needs {other_kind}; rename one")
    if "a value" in kinds:
        values, lod = parts_of(leaves[()].values)
        inner: Array = with_levels(values, levels_of(lod)[depth:], lod.names[depth:])
        return leaves[()]._replace(values=inner)
    if "a list" not in kinds:
        return _objects(leaves, tuple(r for r in empty if r[:1] != (EACH,)), depth, size)
    lod = lod_of(_first_if_aligned(list(leaves.values()), depth + 1).values)
    level, within = levels_of(lod)[depth], {route[1:]: leaf for route, leaf in leaves.items()}
    empty = tuple(route[1:] for route in empty if route[:1] == (EACH,))
    return Lists(level, lod.names[depth], _node(within, empty, depth + 1, level.total))


def _first_if_aligned(leaves: list[Leaf], depth: int) -> Leaf:
    first = leaves[0]
    for name, x in leaves:
        if (own := lod_of(x).depth) < depth:
            raise AlignmentError(
                f"{name} lies within {counted(depth, 'list')} of objects, but has depth {own}; "
                "expand it, or give it a name outside them",
                own,
                expected=depth,
                actual=own,
            )
        try:
            check_levels(lod_of(first.values), lod_of(x), (first.name, name), depth)
        except AlignmentError as error:
            error.args = (f"{error}, though they belong to one list of objects",)
            raise
    return first


def is_raw(x: RaggedTensor | Array) -> bool:
    return bool(dtype_of(values_of(x)) == RAW_TEXT)


def check_is_json(texts: HostArray, name: str) -> None:
    for text in texts:
        _parsed(text, name)


class _Absent:
    """What a raw field's empty text stands for: its object lacks the key."""


def as_python(node: Node) -> list[object]:
    """Each of the node's values, as `json` would give it."""
    if isinstance(node, Lists):
        inner = as_python(node.inner)
        return [inner[start:stop] for start, stop in pairwise(node.level.offsets.tolist())]
    if isinstance(node, Leaf):
        values: list[object] = node.values.tolist()
        return [_parsed(each, node.name) for each in values] if is_raw(node.values) else values
    columns = list(map(as_python, node.members.values()))
    rows = zip(*columns, strict=True) if columns else [()] * node.size
    if node.is_tuple:
        return list(map(list, rows))
    return [
        {key: value for key, value in zip(node.members, row, strict=True) if value is not _Absent}
        for row in rows
    ]


def _parsed(text: object, name: str) -> object:
    if isinstance(text, list):
        return [None if each == "" else _parsed(each, name) for each in text]
    try:
        return json.loads(str(text)) if text else _Absent
    except (ValueError, RecursionError) as error:
        raise RaggedError(
            f"{name} is raw, but {text!r:.60} is not JSON ({error}); "
            "astype(np.dtypes.StringDType()) makes it plain text"
        ) from None
