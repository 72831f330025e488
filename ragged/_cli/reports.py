"""Formats the results of `check` and `describe`, as text and as JSON."""

import shlex
import sys
from collections.abc import Iterator
from typing import Any

from ragged._checks.description import Description, LeftOut
from ragged._checks.listing import Entry
from ragged._checks.structure import Report
from ragged._cli.terminal import Output, bar, warn
from ragged._errors import counted, describe_level
from ragged._io.records.faults import Fault
from ragged._io.records.fields import list_names


def of_check(report: Report, with_files: bool) -> Output:
    listing, unexamined, not_chosen, plain = report
    total, bad, (entries, more) = listing.records, listing.bad_records, listing.entries()
    for name in plain if bad < total else ():
        warn(f"{name} has one value per record, which aligns with anything")

    lines = [_line(entry, with_files) for entry in entries]
    if more:
        lines.append(f"... and {more}; --limit lists them")
    if bad:
        lines.append(f"{bad} of {counted(total, 'record')} {'has' if bad == 1 else 'have'} faults")
    elif unexamined and not total:
        lines.append(f"there are no records, so {list_names([*unexamined])} could not be examined")
    else:
        lines += [f"not examined: {name!r}, {why}" for name, why in unexamined.items()]
        lines += [f"not examined: {list_names(not_chosen)}"] if not_chosen else []
        lines.append(f"{counted(total, 'record')}, no faults")

    faults = [_data(f, with_files) | ({"count": n} if n > 1 else {}) for f, _, n in entries]
    data = {"ok": bad == 0, "records": total, "bad_records": bad, "faults": faults}
    if unexamined or not_chosen:
        data["unexamined"] = list(dict.fromkeys([*unexamined, *not_chosen]))
    return Output(bad == 0, lines, data)


def of_description(found: Description, with_files: bool) -> Output:
    lines, fields = [counted(found.records, "record")], dict[str, object]()

    def noted(bad: LeftOut) -> dict[str, Any]:
        if bad.first:
            first = _line(bad.first, with_files)
            lines.append(f"  {counted(bad.count, 'bad record')} left out, first {first}")
        fault = _data(bad.first.fault, with_files) if bad.first else None
        return {"bad_records": bad.count, "first_fault": fault}

    data = {"records": found.records, **noted(found.broken), "fields": fields}
    for each in found.fields:
        lines += ["", *_lines(each.field.name, summary := each.summary())]
        fields[each.field.name] = summary | noted(each.left_out)
    is_clean = not found.broken.count and not any(each.left_out.count for each in found.fields)
    return Output(is_clean, lines, data)


def _data(fault: Fault, with_file: bool) -> dict[str, Any]:
    place = ({"file": fault.file} if with_file else {}) | {fault.unit: fault.record}
    return place | {"field": fault.field, "path": fault.path, "reason": fault.reason}


def _line(entry: Entry, with_file: bool) -> str:
    fault, is_first_gap, count = entry
    line = (f"{fault.file}: " if with_file else "") + fault.describe()
    line += f" ({count} records in all)" if count > 1 else ""
    return line + f"; --optional {_for_the_shell(fault.field or '')} allows it" * is_first_gap


def _for_the_shell(argument: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(argument)
    from subprocess import list2cmdline  # only now, since it takes milliseconds to import

    return list2cmdline([argument])  # to cmd.exe, single quotes are letters like any other


def _lines(name: str, summary: dict[str, Any]) -> Iterator[str]:
    """The summary of a field, as text."""
    depth = f"depth {summary['depth']}" if summary["depth"] else "one per record"
    yield f"{name}: {summary['type']}, {depth}, {counted(summary['items'], 'item')}"
    names = tuple(level["name"] for level in summary["levels"])
    for index, level in enumerate(summary["levels"]):
        sequences = counted(level["sequences"], "sequence")
        yield f"  {describe_level(index, names)}: {sequences}, {level['empty']} empty"
        lengths = ", ".join(f"{label} {length}" for label, length in level["lengths"].items())
        yield f"    lengths: {lengths}, mean {level['children'] / level['sequences']:.1f}"
        tallest = max(row["count"] for row in level["histogram"])
        for row in level["histogram"]:
            span = f"{row['from']}-{row['to']}" if row["to"] > row["from"] else row["to"]
            yield f"    {span:>11} {row['count']:>9} {bar(row['count'] / tallest, 40)}".rstrip()
    if summary["levels"]:
        yield f"  padding to the longest would waste {summary['padding_waste']:.1%}"
