"""Formats the results of `check` and `describe`, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from ragged._checks.description import Description, LeftOut
from ragged._checks.report import Report, as_text
from ragged._checks.rules import shown
from ragged._cli.terminal import Output, bar
from ragged._errors import counted, describe_level
from ragged._io.records.faults import Fault


def of_check(report: Report) -> Output:
    faults = [_data(fault, len(report.files) > 1) for fault in report.faults]
    data = {"ok": report.ok, "records": report.records, "bad_records": report.bad_records}
    unexamined = {"unexamined": report.unexamined} if report.unexamined else {}
    return Output(report.ok, str(report), data | {"faults": faults} | unexamined)


def of_description(found: Description, with_files: bool) -> Output:
    lines, fields = [counted(found.records, "record")], dict[str, object]()

    def noted(bad: LeftOut) -> dict[str, Any]:
        if bad.first:
            first = bad.first.line(with_files)
            lines.append(f"  {counted(bad.count, 'bad record')} left out, first {first}")
        fault = _data(bad.first.fault, with_files) if bad.first else None
        return {"bad_records": bad.count, "first_fault": fault}

    data = {"records": found.records, **noted(found.broken), "fields": fields}
    for each in found.fields:
        lines += ["", *_lines(each.field.name, summary := each.summary())]
        fields[each.field.name] = summary | noted(each.left_out)
    is_clean = not found.broken.count and not any(each.left_out.count for each in found.fields)
    return Output(is_clean, as_text(lines), data)


def _data(fault: Fault, with_file: bool) -> dict[str, Any]:
    file = {"file": fault.file} if with_file else {}
    record = {"row": fault.row} if fault.line is None else {"line": fault.line}
    count = {"count": fault.count} if fault.count > 1 else {}
    what = {"field": fault.field, "path": fault.path, "reason": fault.reason}
    return {**file, **record, **what, **count}


def _lines(name: str, summary: dict[str, Any]) -> Iterator[str]:
    """The summary of a field, as text."""
    depth = f"depth {summary['depth']}" if summary["depth"] else "one per record"
    yield f"{name}: {summary['type']}, {depth}, {counted(summary['items'], 'item')}"
    if "range" in summary:
        yield "  range: {} to {}".format(*summary["range"])
    if "not_finite" in summary:
        yield f"  NaN or infinite: {summary['not_finite']}"
    if "characters" in summary:
        yield f"  characters: {_percentiles(summary['characters'])}"
    if "counts" in summary:
        counts = (f"{shown(each['value'])} ({each['count']})" for each in summary["counts"])
        yield f"  counts: {', '.join(counts)}"
    names = tuple(level["name"] for level in summary["levels"])
    for index, level in enumerate(summary["levels"]):
        sequences = counted(level["sequences"], "sequence")
        yield f"  {describe_level(index, names)}: {sequences}, {level['empty']} empty"
        yield f"    lengths: {_percentiles(level)}"
        tallest = max(row["count"] for row in level["histogram"])
        for row in level["histogram"]:
            span = f"{row['from']}-{row['to']}" if row["to"] > row["from"] else row["to"]
            yield f"    {span:>11} {row['count']:>9} {bar(row['count'] / tallest, 40)}".rstrip()
    if summary["levels"]:
        yield f"  padding to the longest would waste {summary['padding_waste']:.1%}"


def _percentiles(level: dict[str, Any]) -> str:
    lengths = ", ".join(f"{label} {length}" for label, length in level["lengths"].items())
    return f"{lengths}, mean {level['children'] / level['sequences']:.1f}"
