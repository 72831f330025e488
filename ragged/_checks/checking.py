"""`check`, which reads its options and hands them to the checker."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, Literal, TypeAlias

from ragged._checks.report import Report
from ragged._io.formats import as_reading
from ragged._types import FilePath, Fill, Nulls

# From a batch of records, which is a mapping of tensors and arrays, to bools.
RuleFunction: TypeAlias = Callable[[Any], object]
_Rules: TypeAlias = Mapping[str, RuleFunction] | RuleFunction | ModuleType | FilePath
RulesLike: TypeAlias = _Rules | Iterable[_Rules]
TypeLike: TypeAlias = Literal["int", "float", "bool", "string"] | type[int | float | str]


def check(
    data: object,
    fields: Iterable[str] | None = None,
    *,
    optional: Iterable[str] = (),
    nulls: Nulls = "error",
    fill: Fill | None = None,
    raw: Iterable[str] = (),
    field: str | None = None,
    format: str | None = None,
    aligned: Iterable[Sequence[str]] = (),
    values: str | None = None,
    offsets: str | None = None,
    lengths: str | None = None,
    range: Mapping[str, tuple[float, float]] | None = None,
    length: Mapping[str, tuple[float, float]] | None = None,
    type: Mapping[str, TypeLike] | None = None,
    allow: Mapping[str, Iterable[object]] | None = None,
    unique: Iterable[str] = (),
    rules: RulesLike = (),
    keep: FilePath | None = None,
    limit: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Report:
    """Finds the bad records of what `load` can read, of "-" for standard input, or in memory.

    In memory, `data` is a dict of fields, a list of dicts, or a table such as `from_arrow` takes.
    The options are the flags of `ragged check`; `nulls` to `format` are as for `load`.
    `progress` is called with the share that has been read.

    A rule is a function from a batch of records to bools: one for each record, or a tensor of any
    depth. Each False is a fault. `rules` is a dict of them by name, or a module or a Python file
    whose public functions they are. A rule may be given a record twice, so it must keep no state.

    >>> chats = {"ids": [[5, 99], [7], [7]], "labels": [[5, 99], [-100], [7]]}
    >>> rg.check(chats, range={"ids": (0, 49)}, unique=["ids"], rules={
    ...     "something is learnt": lambda r: rg.any(r["labels"] != -100),
    ... })
    row 0, ids[1]: 99 is not between 0 and 49
    row 1, labels: [-100] fails: something is learnt
    row 2, ids: [7] repeats row 1
    3 of 3 records have faults
    """
    from ragged._checks import checker, options

    settled = options.Options(
        fields=None if fields is None else options.names(fields, "fields"),
        optional=options.names(optional, "optional"),
        gaps=options.Gaps(nulls, fill),
        reading=as_reading(raw, field, format),
        aligned=options.groups(aligned),
        raw_lod=options.raw_lod(values, offsets, lengths),
        ranges=options.bounds(range, "range"),
        lengths=options.bounds(length, "length"),
        types=options.types(type),
        allowed=options.allowed(allow),
        unique=options.names(unique, "unique"),
        limit=options.limit(limit),
    )
    return checker.run(data, settled, rules, keep, progress)
