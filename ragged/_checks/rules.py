"""Runs a rule on a batch, and turns each False that it gives into a fault."""

import reprlib
from collections.abc import Callable
from itertools import accumulate
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from ragged._checks.batch import Batch
from ragged._checks.listing import Breaches
from ragged._errors import RaggedError, brackets, counted
from ragged._io.records.container import moved_to_host
from ragged._io.records.faults import Fault, Flaw
from ragged._io.records.fields import Field, with_parents
from ragged._io.records.gaps import example_for
from ragged._lod import levels_of
from ragged._lod.segments import Levels, Segments, path_of
from ragged._ops.compare import array_equal
from ragged._ops.operands import as_operand
from ragged._tensor.base import lod_of, parts_of
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, HostArray, Path

# The field at fault, the path within it, and the reason.
Detail: TypeAlias = tuple[str | None, Path, str]

_BRIEF = reprlib.Repr()
_BRIEF.maxlist, _BRIEF.maxstring, _BRIEF.maxother, _BRIEF.maxlevel = 8, 60, 60, 3
_MOST_FIELDS_SHOWN = 4


class Rule(NamedTuple):
    name: str
    test: Callable[[Batch], object]
    # For a flag, the detail of a False, given its row and path. For a user's rule, the reason
    # alone: the rest comes from the fields that the rule turns out to read.
    explain: Callable[[Batch, Path], Detail] | str
    # For a flag, the names whose nulls it passes over, each with a field beneath it.
    subjects: tuple[tuple[str, Field], ...] = ()


def breaches_of(rule: Rule, batch: Batch) -> Breaches:
    batch.asked.clear()
    verdict = _as_verdict(_result_of(rule, batch), rule, batch)
    (passes, lod), asked = parts_of(verdict), list(batch.asked.values())
    levels, width = levels_of(lod), prod(passes.shape[1:])
    if not levels and isinstance(rule.explain, str):
        _check_is_by_record(rule, batch, asked)
    subjects = _subjects_of(rule, batch, verdict, asked)
    falses = np.flatnonzero(~passes) if not passes.all() else np.empty(0, np.int64)
    for name, field in subjects if len(falses) else ():
        for gap in batch.gaps_in(field):
            if gap.field in [*with_parents(name)] and _reaches(levels, batch, field, gap):
                places = _ancestors(falses // width, levels[gap.depth :])
                falses = falses[~np.isin(places, gap.indices)]
    rows = batch.rows[_ancestors(falses // width, levels)]

    def fault(number: int) -> Fault:
        item, *within = map(int, np.unravel_index(falses[number], passes.shape))
        at = (*path_of(item, levels), *within)
        if isinstance(rule.explain, str):
            detail = _from_fields(rule.explain, {f.name: batch[f.name] for f in asked}, verdict, at)
        else:
            detail = rule.explain(batch, at)
        return batch.block.fault_at(rows[number], *detail)

    return Breaches(rows, fault)


def shown(value: Array) -> str:
    """Briefly, and as Python would write it."""
    if _is_sequence(value):
        value = value[: _BRIEF.maxlist + 1].tolist()
    is_time = isinstance(value, np.datetime64 | np.timedelta64)
    return str(value) if isinstance(value, np.number | np.bool_) or is_time else _BRIEF.repr(value)


def _is_sequence(value: object) -> bool:
    return isinstance(value, RaggedTensor) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _result_of(rule: Rule, batch: Batch) -> object:
    if not isinstance(rule.explain, str):
        return rule.test(batch)
    try:
        return rule.test(batch)
    except (Exception, SystemExit) as error:
        row, cause = _first_to_raise(rule, batch, error)
        reason = f"the rule {rule.name!r} raised {type(cause).__name__}: {cause}"
        raise RaggedError(str(batch.block.fault_at(row, None, (), reason))) from cause


def _first_to_raise(rule: Rule, batch: Batch, error: BaseException) -> tuple[int, BaseException]:
    """Halves the batch to find the record that is to blame, and what the rule raises for it."""
    half = batch.num_rows // 2
    for part in map(batch.part, (slice(half), slice(half, None)) if half else ()):
        try:
            rule.test(part)
        except (Exception, SystemExit) as own:
            return _first_to_raise(rule, part, own)
    return batch.rows[0], error


def _as_verdict(result: object, rule: Rule, batch: Batch) -> Array:
    def refusal(what: str) -> RaggedError:
        return RaggedError(
            f"the rule {rule.name!r} gave {what}, but must give bools for its "
            f"{counted(batch.num_rows, 'record')}: one each, or a tensor with a sequence for each"
        )

    if not isinstance(result, RaggedTensor | list) and not getattr(result, "ndim", 0):
        raise refusal(shown(result))
    try:
        verdict: Array = moved_to_host(as_operand(result))
    except (RaggedError, TypeError) as error:
        raise refusal(f"lists that make no tensor ({error})") from None
    if len(verdict) != batch.num_rows:
        raise refusal(counted(len(verdict), "sequence" if lod_of(verdict).depth else "value"))
    if verdict.dtype != bool and parts_of(verdict)[0].size:
        raise refusal(f"values of {verdict.dtype}")
    return verdict if verdict.dtype == bool else verdict.astype(bool)


def _subjects_of(
    rule: Rule, batch: Batch, verdict: Array, asked: list[Field]
) -> tuple[tuple[str, Field], ...]:
    """A user's rule passes over nulls if it reads one field. No other verdict may rest on one."""
    if not isinstance(rule.explain, str):
        return rule.subjects
    for field in asked:
        gaps = [gap for gap in batch.gaps_in(field) if gap.depth == field.depth]
        if gaps and not (len(asked) == 1 and _ignores_nulls(rule, batch, verdict, field, gaps[0])):
            value = example_for(field)
            raise RaggedError(
                f"{batch.block.fault(gaps[0], gaps[0].rows[0])}, and the rule {rule.name!r} needs "
                f'one; say what to read, as with fill={{"{field.name}": {value}}}'
            )
    return ((asked[0].name, asked[0]),) if len(asked) == 1 else ()


def _ignores_nulls(rule: Rule, batch: Batch, verdict: Array, field: Field, gap: Flaw) -> bool:
    """Whether it judges item by item, and judges the others the same when the nulls are gone."""
    if not _reaches(levels_of(lod_of(verdict)), batch, field, gap):
        return False
    if not field.depth:
        return True
    x = batch[field.name]
    is_there = x.with_values(~batch.nulls_at(field, field.depth))
    again = _as_verdict(_result_of(rule, batch.with_field(field.name, x[is_there])), rule, batch)
    return isinstance(again, RaggedTensor) and array_equal(again, verdict[is_there])


def _check_is_by_record(rule: Rule, batch: Batch, asked: list[Field]) -> None:
    """A bool for each flat item can pass for one for each record, but not in every part too."""
    for field in asked:
        for level in accumulate(batch.column(field).levels, Segments.counted_in):
            if level.total == batch.num_rows and level.longest > 1:
                part = batch.part(slice(int(np.argmax(level.lengths != 1)) + 1))
                _as_verdict(_result_of(rule, part), rule, part)


def _reaches(levels: Levels, batch: Batch, field: Field, gap: Flaw) -> bool:
    """Whether a verdict with these levels has a place of its own for each of a field's gaps."""
    own = batch.column(field).levels[: gap.depth]
    return len(levels) >= gap.depth and all(map(Segments.same_as, own, levels))


def _ancestors(indices: HostArray, levels: Levels) -> HostArray:
    """For children of the last level, the sequence of the first that each is in."""
    for level in reversed(levels):
        indices = level.offsets.searchsorted(indices, side="right") - 1
    return indices


def _from_fields(reason: str, fields: dict[str, Array], verdict: Array, at: Path) -> Detail:
    """Blames the field that the path leads furthest into, and shows the others' values too."""
    found = {name: _followed(x, verdict, at) for name, x in fields.items()}
    if not found:
        return None, at[1:], f"the record fails: {reason}"
    name = max(found, key=lambda each: found[each][0])
    steps, value = found.pop(name)
    others = [f"{key} {shown(x)}" for key, (_, x) in found.items()][: _MOST_FIELDS_SHOWN - 1]
    context = f", with {' and '.join(others)}," if others else ""
    within = f" at {brackets(at[1:])} of the result" if steps < len(at) else ""
    return name, at[1:steps], f"{shown(value)}{context} fails{within}: {reason}"


def _followed(x: Array, verdict: Array, at: Path) -> tuple[int, Array]:
    """How many steps of a path mean the same in the field as in the verdict, and what is there."""
    for steps, index in enumerate(at):
        if not _is_sequence(x) or len(x) != len(verdict):
            return steps, x
        x, verdict = x[index], verdict[index]
    return len(at), x
