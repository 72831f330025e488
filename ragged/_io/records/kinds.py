"""The kinds of value that JSON has, and the types that a field can have."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ragged._backend.dtypes import FLOAT32, is_number
from ragged._convert.no_items import UNDECIDED
from ragged._types import Dtype


class Kind(IntEnum):
    """Up to BROKEN, the numbers are those of the scanner's `Kind`, in node.h."""

    NULL = 0
    LIST = 1
    OBJECT = 2
    BOOL = 3
    STRING = 4
    FLOAT = 5
    INTEGER = 6
    NEGATIVE = 7
    HUGE = 8
    INEXACT = 9
    INEXACT_NEGATIVE = 10
    INEXACT_HUGE = 11
    VAST = 12
    OUT_OF_RANGE = 13  # a number that no dtype holds
    HALF_SURROGATE = 14  # a string that is not Unicode
    BROKEN = 15  # a line that is not a record
    MISSING = 16  # its object lacks the key
    INHERITED = 17  # what should hold it is itself null, missing or at fault


# By number, which is quicker than calling the class.
KINDS = tuple(Kind)

NOUNS = {
    Kind.LIST: "a list",
    Kind.OBJECT: "an object",
    Kind.BOOL: "true or false",
    Kind.STRING: "a string",
    Kind.FLOAT: "a float",
    Kind.INTEGER: "an integer",
    Kind.NEGATIVE: "a negative integer",
    Kind.HUGE: "an integer beyond int64",
    Kind.INEXACT: "an integer that float64 would round",
    Kind.INEXACT_NEGATIVE: "a negative integer that float64 would round",
    Kind.INEXACT_HUGE: "an integer beyond int64 that float64 would round",
    Kind.VAST: "an integer beyond 64 bits",
}
CONTAINER_NOUNS = {"list": NOUNS[Kind.LIST], "object": NOUNS[Kind.OBJECT]}

# The numbers that each dtype holds exactly.
NUMBERS_IN = {
    "int64": frozenset({Kind.INTEGER, Kind.NEGATIVE, Kind.INEXACT, Kind.INEXACT_NEGATIVE}),
    "uint64": frozenset({Kind.INTEGER, Kind.HUGE, Kind.INEXACT, Kind.INEXACT_HUGE}),
    "float64": frozenset({Kind.INTEGER, Kind.NEGATIVE, Kind.HUGE, Kind.FLOAT, Kind.VAST}),
}


class ValueType(NamedTuple):
    """Values can share a field if they have one `family` and `shape`. `name` is for people."""

    family: str
    name: str
    dtype: Dtype = UNDECIDED
    shape: tuple[int, ...] = ()
    # If no array can hold the values, what they are and why not.
    obstacle: str | None = None

    @property
    def group(self) -> tuple[str, tuple[int, ...]]:
        return self.family, self.shape

    @property
    def noun(self) -> str:
        return CONTAINER_NOUNS.get(self.family, self.name)


_FAMILIES = {"b": "bool", "T": "string", "S": "bytes", "O": "bytes"}

NOTHING = ValueType("nothing", "nothing")
LIST = ValueType("list", "list")
OBJECT = ValueType("object", "object")
BOOL = ValueType("bool", "bool", np.dtype(bool))
STRING = ValueType("string", "string", np.dtypes.StringDType())
# Strings that are JSON text. NumPy's dtypes take no other label than a name for missing values,
# and this one is not JSON. Being in the dtype, it follows the values wherever they are put.
RAW_TEXT = np.dtypes.StringDType(na_object="<JSON>")
NUMBERS = {name: ValueType("number", name, np.dtype(name)) for name in NUMBERS_IN}

# The type of a field that has no other kind of value.
TYPE_OF = {Kind.LIST: LIST, Kind.OBJECT: OBJECT, Kind.BOOL: BOOL, Kind.STRING: STRING}
TYPE_OF |= {kind: NUMBERS[name] for name in reversed(NUMBERS) for kind in NUMBERS_IN[name]}
TYPE_OF[Kind.VAST] = NUMBERS["int64"]  # which refuses it: without floats, it is not to become one


def kinds_in(value_type: ValueType) -> frozenset[Kind]:
    """The kinds of JSON value that fit a type."""
    if value_type.family == "number" and not value_type.shape:
        return NUMBERS_IN[{"i": "int64", "u": "uint64"}.get(value_type.dtype.kind, "float64")]
    return _KINDS_BY_GROUP.get(value_type.group, frozenset())


_KINDS_BY_GROUP = {TYPE_OF[kind].group: frozenset({kind}) for kind in TYPE_OF if kind < Kind.FLOAT}


def family_of(dtype: Dtype) -> str:
    return _FAMILIES.get(dtype.kind, "number" if is_number(dtype) else dtype.kind)


def shared_type(types: list[ValueType]) -> ValueType:
    """The narrowest type for the values of all these, which are of one group."""
    first = types[0]
    if all(each.dtype == first.dtype for each in types):
        return first
    if first.family == "string":
        return STRING._replace(shape=first.shape)
    dtypes = [FLOAT32 if each.dtype.name == "bfloat16" else each.dtype for each in types]
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind in "iu" for each in dtypes):
        dtype = np.dtype(np.uint64)  # where NumPy would turn ids into floats
    return first._replace(name=dtype.name, dtype=dtype)
