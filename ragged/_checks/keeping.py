"""Writes the good records of a source, on a second reading of it."""

import errno
import os
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np

from ragged._checks.inputs import is_read_from
from ragged._checks.options import Options
from ragged._checks.structure import with_types
from ragged._errors import RaggedError
from ragged._io.formats import format_to_save
from ragged._io.records.assembly import assemble
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.shards import Progress, Source
from ragged._io.writer import Writer
from ragged._types import HostArray


def check_can_keep(path: str, source: Source) -> None:
    """Refuses now what would otherwise fail only after all the checking."""
    format_to_save(path)
    if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    if is_read_from(path, source):
        raise RaggedError(f"keep would overwrite {path}, which is being checked; use another name")


def keep(
    path: str, source: Source, verdicts: IO[bytes], options: Options, progress: Progress | None
) -> None:
    """`verdicts` has a bool for each record."""
    target = format_to_save(path)
    if target.copy and source.can_be_copied_to(target):
        columns = None if target.schema else list[str]()  # lines need not be taken apart
        return target.copy(path, _judged(source.blocks(columns, progress=progress), verdicts))
    survey = source.survey(None)
    with errors_naming(f"cannot convert the records for {path}"), Writer(path) as writer:
        fields = with_types(list(map(options.gaps.settled, survey.fields())), options.types)
        if unreadable := [field for field in fields if field.items.obstacle]:
            name, obstacle = unreadable[0].name, unreadable[0].items.obstacle
            raise RaggedError(f"{name} holds {obstacle}; keep the records in their own format")
        blocks = source.blocks(None, progress=progress)
        for block, is_good in _judged((p for b in blocks for p in b.parts(fields)), verdicts):
            with errors_naming(block.file):
                writer.write(assemble(block, fields, options.gaps, is_good))
    return None


def _judged(blocks: Iterable[Block], verdicts: IO[bytes]) -> Iterator[tuple[Block, HostArray]]:
    verdicts.seek(0)
    for block in blocks:
        is_good = np.frombuffer(verdicts.read(len(block.records)), bool)
        if len(is_good) < len(block.records):
            raise RaggedError("records were added while they were being checked")
        yield block, is_good
    if verdicts.read(1):
        raise RaggedError("records were removed while they were being checked")
