"""How both commands get at the records: the files, and the flaws that count."""

import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block, Column
from ragged._io.records.faults import Flaw
from ragged._io.records.fields import Field, with_parents
from ragged._io.shards import Shards
from ragged._types import HostArray

_STDIN = "-"
# Parquet, an Arrow file and an Arrow stream.
_BINARY_STARTS = (b"PAR1", b"ARROW1", b"\xff\xff\xff\xff")


@contextmanager
def opened(paths: list[str]) -> Iterator[Shards]:
    """Standard input is copied to a file, since it may have to be read twice, or from its end."""
    if _STDIN not in paths:
        yield Shards(paths)
        return
    if sys.stdin is None:
        raise RaggedError("standard input is closed")
    # Windows cannot delete the copy while it is mapped, as it may be when an error passes by.
    with tempfile.TemporaryDirectory(prefix="ragged-", ignore_cleanup_errors=True) as folder:
        start = sys.stdin.buffer.read(6)
        copy = os.path.join(folder, "x.arrow" if start.startswith(_BINARY_STARTS) else "x.json")
        with open(copy, "wb") as file:
            file.write(start)
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield Shards([copy if path == _STDIN else path for path in paths], {copy: "<stdin>"})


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
    """For a null or a missing field, the advice to allow it."""
    if not flaw.is_gap:
        return ""
    return f"; --optional {_for_the_shell(flaw.field or '')} allows it"


def _for_the_shell(argument: str) -> str:
    if sys.platform != "win32":
        return shlex.quote(argument)
    from subprocess import list2cmdline  # only now, since it takes milliseconds to import

    return list2cmdline([argument])  # to cmd.exe, single quotes are letters like any other
