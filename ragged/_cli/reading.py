"""How both commands get at the records: the files, one pass if it will do, and the flaws."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

import numpy as np

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw, errors_naming
from ragged._io.records.fields import Field, with_parents
from ragged._io.records.survey import Survey
from ragged._io.shards import Shards
from ragged._types import HostArray

_STDIN = "-"
# Parquet, an Arrow file and an Arrow stream.
_BINARY_STARTS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


class Tally(Protocol):
    """What a command makes of the blocks."""

    def add(self, block: Block) -> None: ...


_Tally = TypeVar("_Tally", bound=Tally)


@contextmanager
def opened(paths: list[str]) -> Iterator[Shards]:
    """Standard input is copied to a file, since it may have to be read twice, or from its end."""
    if _STDIN not in paths:
        yield Shards(paths)
        return
    if sys.stdin is None:
        raise RaggedError("standard input is closed")
    with tempfile.TemporaryDirectory(prefix="ragged-") as folder:
        start = sys.stdin.buffer.read(6)
        copy = os.path.join(folder, "x.arrow" if start.startswith(_BINARY_STARTS) else "x.json")
        with open(copy, "wb") as file:
            file.write(start)
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield Shards([copy if path == _STDIN else path for path in paths], {copy: "<stdin>"})


def tallied(
    shards: Shards,
    columns: list[str] | None,
    new_tally: Callable[[list[Field]], _Tally],
    progress: Callable[[float], None],
) -> tuple[_Tally, Survey]:
    """Tallies under the fields of the first block, and starts again if later ones change those."""
    survey, tally, assumed = shards.declared_survey(columns), None, None
    if survey is None:
        survey = Survey(columns)
        for block in shards.blocks(columns):
            progress(block.share)
            survey.add(block)
            if assumed is None:
                assumed = survey.fields_so_far()
                tally = new_tally(assumed)
            elif tally is not None and survey.fields_so_far() != assumed:
                tally = None
            if tally is not None:
                _add(block, tally)
    with errors_naming(shards.name):
        fields = survey.fields()
    if tally is None or fields != assumed:
        tally = new_tally(fields)
        for block in shards.blocks(columns):
            progress(block.share)
            _add(block, tally)
    return tally, survey


def _add(block: Block, tally: Tally) -> None:
    with errors_naming(block.file):
        tally.add(block)


def examined(block: Block, field: Field, optional: set[str]) -> tuple[Column, list[Flaw]]:
    """A field, and the flaws that `--optional` does not allow."""
    (column,) = block.columns(field)
    is_optional = not optional.isdisjoint(with_parents(field.name))
    if field.items.obstacle is None:
        column.read()  # for the damage that shows only in the items
    return column, field.unsettled(column.flaws, is_optional, is_optional)


def rows_without(flaws: Iterable[Flaw], block: Block) -> HostArray:
    is_free = np.ones(len(block.records), bool)
    for flaw in flaws:
        is_free[flaw.rows] = False
    return is_free


def flag_for(flaw: Flaw) -> str:
    """The advice that goes with a gap."""
    return f"; --optional {shlex.quote(flaw.field or '')} allows it" if flaw.is_gap else ""
