"""The messages for a bad JSON line or value. They are built only for faults that are shown."""

import json
import reprlib

from ragged._errors import counted
from ragged._io.jsonl.values import Values
from ragged._io.records.faults import Witness, missing_reason, null_reason
from ragged._io.records.kinds import NOUNS, Kind, ValueType
from ragged._lod.parsing import MAX_DEPTH
from ragged._types import Integers


def why_broken(line: bytes) -> str:
    """Why the scanner found no record in a line, in the words of Python's parser."""
    try:
        text = line.decode()
        parsed = json.loads(text, parse_int=lambda digits: int(digits[:100]))
    except UnicodeDecodeError as error:
        return f"byte {error.start + 1} is not UTF-8; save the file as UTF-8"
    except json.JSONDecodeError as error:
        if error.pos >= len(text.rstrip()):
            return "the record is cut short; each must be whole on one line"
        problem, near = error.msg.removesuffix(" at"), text[error.pos : error.pos + 20]
        return f"not JSON: {problem} at column {error.pos + 1}, where it has {near!r}"
    except RecursionError:
        parsed = {}
    if isinstance(parsed, dict):  # Python's parser goes deeper than the scanner does
        return "it is nested too deeply"
    return f'{_show(parsed)} is not a record such as {{"tokens": [...]}}'


def why_misfit(
    values: Values, expected: ValueType, witness: Witness, file: str | None, index: int
) -> str:
    kind, others_have = Kind(values.kinds[index]), witness.has(file)
    if kind == Kind.NULL:
        return null_reason(expected.family)
    if kind == Kind.MISSING:
        # In a list, the object that has it may be on the same line.
        return missing_reason(witness, file) + (" in another object" if values.levels else "")
    if kind == Kind.LIST:
        if len(values.levels) == MAX_DEPTH:
            return f"the lists are nested more than {MAX_DEPTH} deep"
        return f"a list, but {others_have} {witness.noun} at that depth"
    shown = _show(values.as_python(index))
    if kind == Kind.HALF_SURROGATE:
        return f"{shown} has half of a surrogate pair"
    if kind == Kind.OUT_OF_RANGE or (kind == Kind.VAST and expected.family == "number"):
        return f"{shown} does not fit in 64 bits"
    if expected.family == "list":
        if kind == Kind.STRING and values.is_beside_a_list(index):
            return f"{shown} stands beside a list, and not even a tuple may mix the two"
        return f"{shown} is not a list, but {others_have} one there"
    return f"{shown} is {NOUNS[kind]}, but {others_have} {witness.noun}"


def why_repeated(repeated: Integers, index: int) -> str:
    first, end = repeated.searchsorted([index, index + 1])
    return f"the field is given {end - first + 1} times"


def why_no_tuple(lengths: Integers, width: int, index: int) -> str:
    return f"{counted(lengths[index], 'item')}, but the other tuples have {width}"


def _show(value: object) -> str:
    return json.dumps(value) if isinstance(value, bool | None) else reprlib.repr(value)
