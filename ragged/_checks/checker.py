"""Checks each block of a source: first its structure, and then what passes against the rules."""

import os
from contextlib import nullcontext
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import IO

from ragged._checks import keeping
from ragged._checks.batch import Batch
from ragged._checks.checking import RulesLike
from ragged._checks.flags import flag_rules
from ragged._checks.inputs import opened
from ragged._checks.listing import Listing, rows_without
from ragged._checks.options import Options
from ragged._checks.report import Report
from ragged._checks.rules import Rule, breaches_of
from ragged._checks.structure import Structure, with_types
from ragged._checks.user_rules import user_rules
from ragged._errors import RaggedError, counted
from ragged._io.loading import consumed
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field, fields_beneath, list_names, no_such_field
from ragged._io.shards import Progress
from ragged._types import FilePath


class _Checker:
    """For one schema. `verdicts` gets a bool for each record, if the good ones are to be kept."""

    def __init__(
        self, options: Options, rules: list[Rule], verdicts: IO[bytes] | None, fields: list[Field]
    ) -> None:
        for name, found in fields_beneath(fields, options.named()).items():
            if fields and not found:
                raise no_such_field(name, [field.name for field in fields])
        integers = {options.raw_lod.levels: "int"} if options.raw_lod else {}
        self.fields = with_types(list(map(options.gaps.settled, fields)), integers | options.types)
        for field in self.fields:
            options.gaps.fill_row(field, False)  # which refuses a value that does not fit
        self._structure = Structure(self.fields, options.optional, options.gaps, options.aligned)
        self._rules = [*flag_rules(options, self.fields), *rules]
        self._by_name = {field.name: field for field in self.fields if field.has_values}
        self.listing, self._gaps, self._verdicts = Listing(options.limit), options.gaps, verdicts
        if verdicts is not None:
            verdicts.seek(0)
            verdicts.truncate()

    def add(self, block: Block) -> None:
        columns, flaws = self._structure.examine(block)
        batch = Batch(block, columns, rows_without(flaws, block), self._by_name, self._gaps)
        breaches = [breaches_of(rule, batch) for rule in self._rules if batch.num_rows]
        is_good = self.listing.add(block, flaws, breaches)
        if self._verdicts is not None:
            self._verdicts.write(is_good.tobytes())


def run(
    data: object,
    options: Options,
    given: RulesLike,
    keep: FilePath | None,
    progress: Progress | None,
) -> Report:
    rules, named = list(user_rules(given)), options.named()
    with (
        opened(data, options.reading) as source,
        nullcontext() if keep is None else SpooledTemporaryFile(1 << 20) as verdicts,
    ):
        if keep is not None:
            keeping.check_can_keep(os.fsdecode(keep), source)
        columns = options.columns()
        new_checker = partial(_Checker, options, rules, verdicts)
        checker, survey = consumed(source, columns, new_checker, progress=progress)
        records, bad = checker.listing.records, checker.listing.bad_records
        # If every line is broken, that says more than a missing field would.
        if named and (not records or (bad < records and not survey.fields_so_far())):
            why = "" if records else ", since there are no records"
            with errors_naming(source.name):
                raise RaggedError(f"no record has {list_names(named)}{why}")
        if keep is not None and verdicts is not None:
            keeping.keep(os.fsdecode(keep), source, verdicts, options, progress)
        files = [shard.name for shard in source.files]
        return _report(checker, [*survey.left_out(), *source.passed_over], files)


def _report(checker: _Checker, not_chosen: list[str], files: list[str]) -> Report:
    total, bad = checker.listing.records, checker.listing.bad_records
    entries, more = checker.listing.entries()
    obstacles = {f.name: f.items.obstacle for f in checker.fields if f.items.obstacle}
    lines = [entry.line(len(files) > 1) for entry in entries]
    if more:
        lines.append(f"... and {more}; --limit lists them")
    if bad:
        lines.append(f"{bad} of {counted(total, 'record')} {'has' if bad == 1 else 'have'} faults")
    else:
        lines += [f"not examined: {name!r}, as it holds {why}" for name, why in obstacles.items()]
        lines += [f"not examined: {list_names(not_chosen)}"] if not_chosen else []
        lines.append(f"{counted(total, 'record')}, no faults")
    unexamined = list(dict.fromkeys([*obstacles, *not_chosen]))
    return Report(total, bad, [entry.fault for entry in entries], files, unexamined, lines)
