"""`ragged check`: finds the bad records of a file, a chunk at a time."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from itertools import chain, combinations
from typing import Any

import numpy as np

from ragged._cli.terminal import Report, fault_data, warn
from ragged._errors import LoDError, counted
from ragged._io.files import format_of
from ragged._io.records import Chunk, Fault, as_columns
from ragged._lod.parsing import Kind, parse_levels
from ragged._lod.segments import path_of


def run(arguments: Namespace, progress: Callable[[float], None]) -> Report:
    unit = format_of(arguments.file).UNIT
    total, bad = 0, 0
    listed: list[Fault] = []
    find = _faults_of_fields if arguments.values is None else _faults_of_raw_records
    for count, faults in find(arguments, progress):
        total, bad = total + count, bad + len(faults)
        listed += faults[: arguments.limit - len(listed)]

    lines = [fault.describe(unit) for fault in listed]
    if bad > len(listed):
        lines.append(f"... and {bad - len(listed)} more; --limit lists them")
    verb = "has" if bad == 1 else "have"
    records = counted(total, "record")
    lines.append(f"{bad} of {records} {verb} faults" if bad else f"{records}, no faults")
    data = {"records": total, "bad_records": bad, "faults": [fault_data(f, unit) for f in listed]}
    return Report(bad == 0, lines, {"ok": bad == 0} | data)


def _faults_of_fields(
    arguments: Namespace, progress: Callable[[float], None]
) -> Iterator[tuple[int, list[Fault]]]:
    """For each chunk: its size, and the first fault of each bad record."""
    groups = arguments.aligned or []
    columns = as_columns(chain(*groups)) or None
    unlisted: set[str] = set()
    for chunk in format_of(arguments.file).chunks(arguments.file, columns, progress):
        firsts = {fault.record: fault for fault in reversed(chunk.faults)}
        for names in chain(*(combinations(group, 2) for group in groups)):
            is_sound = ~np.isin(chunk.records, list(firsts))
            firsts |= {fault.record: fault for fault in _misalignments(chunk, names, is_sound)}
        yield len(chunk.records), [firsts[record] for record in sorted(firsts)]
        if len(firsts) < len(chunk.records):
            unlisted |= {name for name in columns or () if not chunk.fields[name].levels}
    for name in sorted(unlisted):
        warn(f"{name} has one value per record, which aligns with anything")


def _misalignments(chunk: Chunk, names: tuple[str, str], is_sound: Any) -> Iterator[Fault]:
    """Goes down the levels, leaving a record behind once it has been found to differ."""
    ours, theirs = (chunk.fields[name].levels for name in names)
    # The record that each sequence of the level belongs to, on either side.
    owners = their_owners = np.arange(len(chunk.records))
    for depth, (level, their_level) in enumerate(zip(ours, theirs, strict=False)):
        if depth:
            owners = owners.repeat(ours[depth - 1].lengths)
            their_owners = their_owners.repeat(theirs[depth - 1].lengths)
        sequences = np.flatnonzero(is_sound[owners])
        expected, actual = level.lengths[sequences], their_level.lengths[is_sound[their_owners]]
        differing = np.flatnonzero(expected != actual)
        bad, firsts = np.unique(owners[sequences[differing]], return_index=True)
        for i in differing[firsts]:
            record, *path = path_of(sequences[i], ours[:depth])
            reason = f"length {actual[i]}, but {names[0]} has {expected[i]}"
            yield Fault(int(chunk.records[record]), names[1], tuple(path), reason)
        is_sound[bad] = False


def _faults_of_raw_records(
    arguments: Namespace, progress: Callable[[float], None]
) -> Iterator[tuple[int, list[Fault]]]:
    """For `--values`: each record has flat values, and offsets or lengths of its own."""
    kind: Kind = "lengths" if arguments.offsets is None else "offsets"
    names = [arguments.values, getattr(arguments, kind)]
    for record in format_of(arguments.file).raw_records(arguments.file, names, progress):
        fault = record if isinstance(record, Fault) else _raw_fault(*record, names, kind)
        yield 1, [] if fault is None else [fault]


def _raw_fault(record: int, fields: list[Any], names: list[str], kind: Kind) -> Fault | None:
    for name, field in zip(names, fields, strict=True):
        if not isinstance(field, list | range):
            return Fault(record, name, (), "it is null" if field is None else "it is not a list")
    values, levels = fields
    try:
        parse_levels(levels, kind, None, len(values), mentions_problems=False)
    except LoDError as error:
        level, index, _ = error.problems[0]
        path = (level, index) if levels and isinstance(levels[0], list) else (index,)
        return Fault(record, names[1], path, str(error))
    return None
