"""`Records`: a dict of fields that remembers the shape of the records they came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from ragged._backend import backend_of, deep_copy, to_host
from ragged._errors import AlignmentError, OutOfRangeError, RaggedError, counted
from ragged._io.records.fields import EACH, Position, Route, name_of
from ragged._io.records.shape import FLAT, Objects, Shape, as_python, tree_of
from ragged._lod.alignment import check_batch_sizes
from ragged._ops.operands import as_operand
from ragged._tensor.base import Operand
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, Integers

# A route in a pickle, with a plain tuple for each position.
_StoredRoute: TypeAlias = list[str | tuple[int, int] | None]
_State: TypeAlias = tuple[dict[str, _StoredRoute], list[_StoredRoute], int]


class Records(dict[str, Any]):
    """What `load` returns: a dict of fields, each with a row or a sequence for every record.

    It remembers the objects and lists that its dotted names came from, so `save`, `to_arrow` and
    `tolist` give the records in that shape. A field that you add goes into the object that its
    name starts with. Build one as you would a dict; there, a nested dict makes an object, and a
    list of one dict of tensors makes a list of objects.

    >>> chats = rg.Records(messages=[{"text": rg.tensor([["Hi", "Yes?"], ["Bye"]])}], id=[7, 8])
    >>> chats["messages.turn"] = rg.positions(chats["messages.text"])
    >>> chats.select([1]).tolist()
    [{'messages': [{'text': 'Bye', 'turn': 0}], 'id': 8}]
    """

    # `_count` is the number of records, for when there is no field to tell it.
    _shape, _count = FLAT, 0

    def __init__(
        self, fields: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any
    ) -> None:
        super().__init__(fields, **more)
        if isinstance(fields, Records):
            self._shape, self._count = fields._shape, fields._count
        if any(_nested_in(x) is not None for x in self.values()):
            flat, self._shape = _flattened(self, "fields")
            self.clear()
            super().update(flat)

    @property
    def num_rows(self) -> int:
        """The number of records. `len` gives the number of fields, as for any dict.

        >>> rg.Records(ids=[[1, 2], [], [3]]).num_rows
        3
        """
        flat, _ = _flattened(self, "fields")
        return _count_of(flat, self._count)

    def select(self, rows: slice | Array) -> Records:
        """The records that a mask, some indices or a slice picks.

        >>> records = rg.Records(ids=rg.tensor([[1, 2], [3]]), topic=["a", "b"])
        >>> records.select(rg.sum(records["ids"] > 0) == 2)
        {'ids': RaggedTensor([[1, 2]], dtype=int64), 'topic': array(['a'], dtype=StringDType())}
        """
        records = as_records(self, "fields")
        if isinstance(rows, slice) and rows.step in (None, 1):
            count = len(range(records._count)[rows])
            return shaped({name: x[rows] for name, x in records.items()}, records._shape, count)
        indices = _as_indices(rows, records._count)
        fields = {
            name: x[indices] if isinstance(x, RaggedTensor) else backend_of(x).rows_at(x, indices)
            for name, x in records.items()
        }
        return shaped(fields, records._shape, len(indices))

    def tolist(self) -> list[dict[str, Any]]:
        """A nested dict for each record, as `json` would read it from what `save` writes.

        >>> rg.Records(ids=[[1, 2], []], meta={"topic": ["a", "b"]}).tolist()
        [{'ids': [1, 2], 'meta': {'topic': 'a'}}, {'ids': [], 'meta': {'topic': 'b'}}]
        """
        rows: list[Any] = as_python(tree_in(as_records(self, "fields")))
        return rows

    def copy(self) -> Records:
        """Another dict of the same tensors, with the same shape. So is the result of `|`.

        >>> rg.Records(meta={"id": [7]}).copy().tolist()
        [{'meta': {'id': 7}}]
        """
        return Records(self)

    def __or__(self, other: Mapping[str, Any]) -> Records:  # type: ignore[override]
        if not isinstance(other, Mapping):
            return NotImplemented
        merged = self.copy()
        merged |= other
        return merged

    def __ror__(self, other: Mapping[str, Any]) -> Records:  # type: ignore[override]
        return Records(other) | self if isinstance(other, Mapping) else NotImplemented

    def __ior__(self, other: Mapping[str, Any]) -> Records:  # type: ignore[override]
        self.update(other)
        return self

    def update(self, other: Any = (), /, **more: Any) -> None:
        """As for any dict, and other `Records` bring their shape.

        >>> records = rg.Records(id=[7])
        >>> records.update(rg.Records(meta={"topic": ["a"]}))
        >>> records.tolist()
        [{'id': 7, 'meta': {'topic': 'a'}}]
        """
        super().update(other, **more)
        if isinstance(other, Records):
            self._shape = self._shape.joined(other._shape)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        table = import_module("ragged._io.interchange").to_arrow(self)
        return table.__arrow_c_stream__(requested_schema)

    def __deepcopy__(self, memo: dict[int, Any]) -> Records:
        fields = {name: deep_copy(x, memo) for name, x in self.items()}
        return shaped(fields, self._shape, self._count)

    def __getstate__(self) -> _State:
        def stored(route: Route) -> _StoredRoute:
            return [(step[0], step[1]) if isinstance(step, Position) else step for step in route]

        routes, empty = self._shape
        by_name = {name: stored(route) for name, route in routes.items()}
        return by_name, list(map(stored, empty)), self._count

    def __setstate__(self, state: _State) -> None:
        def read(route: _StoredRoute) -> Route:
            return tuple(Position(*step) if isinstance(step, tuple) else step for step in route)

        routes, empty, self._count = state
        by_name = {name: read(route) for name, route in routes.items()}
        self._shape = Shape(by_name, tuple(map(read, empty)))


def shaped(fields: Mapping[str, Operand], shape: Shape, count: int) -> Records:
    """Records of fields that are known to be flat, and to have `count` rows."""
    records = Records.__new__(Records)
    dict.update(records, fields)
    records._shape, records._count = shape, count
    return records


def shape_in(records: Records) -> Shape:
    return records._shape


def tree_in(records: Records) -> Objects:
    """For what `as_records` has returned."""
    return tree_of(records, records._shape, records._count)


def as_records(given: Mapping[str, Any], name: str, on_host: bool = False) -> Records:
    """A user's dict, with each field a tensor or a plain array, and all of one batch size."""
    flat, shape = _flattened(given, name)
    fields = {key: as_operand(x, key) for key, x in flat.items()}
    if on_host:
        fields = {key: moved_to_host(x) for key, x in fields.items()}
    count = _count_of(fields, given._count if isinstance(given, Records) else 0)
    return shaped(fields, shape, count)


def moved_to_host(x: Operand) -> Operand:
    return x.to("numpy") if isinstance(x, RaggedTensor) else to_host(x)


def _count_of(fields: Mapping[str, Operand], default: int) -> int:
    first = next(iter(fields), "")
    for name, x in fields.items():
        check_batch_sizes(len(fields[first]), len(x), (first, name))
    return len(fields[first]) if fields else default


def _flattened(given: Mapping[str, Any], name: str) -> tuple[dict[str, Any], Shape]:
    """The leaves of nested dicts, by their dotted names."""
    known = given._shape if isinstance(given, Records) else FLAT
    fields, routes, empty = {}, dict(known.routes), list(known.empty)
    for route, x in _leaves(given, name):
        if x is _NO_KEYS:
            empty.append(route)
        elif (key := name_of(route)) in fields:
            raise RaggedError(f"two fields would both be called {key!r}")
        else:
            fields[key], routes[key] = x, route
    return fields, Shape(routes, tuple(empty))


_NO_KEYS = object()


def _leaves(given: Mapping[str, Any], name: str) -> Iterator[tuple[Route, object]]:
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise TypeError(f"{name} must be a dict from names to tensors or arrays")
    shape = given._shape if isinstance(given, Records) else FLAT
    for key, x in given.items():
        route = shape.route_to(key)
        if (nested := _nested_in(x)) is None:
            yield route, x
            continue
        lists, inner = nested
        for below, leaf in _leaves(inner, key) if inner else [((), _NO_KEYS)]:
            yield (*route, *lists, *below), leaf


def _nested_in(x: object) -> tuple[Route, Mapping[str, Any]] | None:
    """For a dict, or a list of one dict of tensors: a step for each such list, and the dict."""
    lists: Route = ()
    while type(x) is list and len(x) == 1:
        x, lists = x[0], (*lists, EACH)
    if not isinstance(x, Mapping):
        return None
    # Otherwise it is the value of a single record, which no array holds.
    is_schema = all(isinstance(v, RaggedTensor) or _nested_in(v) is not None for v in x.values())
    return (lists, x) if not lists or (x and is_schema) else None


def _as_indices(rows: slice | Array, count: int) -> Integers:
    if isinstance(rows, slice):
        return np.arange(*rows.indices(count))
    key: Array = as_operand(rows, "rows")
    if len(key.shape) != 1 or ((key := to_host(key)).dtype.kind not in "biu" and len(key)):
        raise TypeError(
            "rows must be a slice, flat integers or a bool for each record; "
            "ragged.any and ragged.all reduce a mask of items to that"
        )
    if key.dtype.kind == "b":
        if len(key) != count:
            message = f"the mask has {counted(len(key), 'bool')} for {counted(count, 'record')}"
            raise AlignmentError(message, expected=count, actual=len(key))
        return np.flatnonzero(key)
    if len(outside := key[(key < -count) | (key >= count)]):
        raise OutOfRangeError(f"row {outside[0]} is out of range for {counted(count, 'record')}")
    indices: Integers = key.astype(np.int64) % max(count, 1)
    return indices
