"""Opens the files that a command names, standard input among them."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ragged._errors import RaggedError
from ragged._io.shards import Shards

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
