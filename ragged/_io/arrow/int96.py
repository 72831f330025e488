"""Parquet's old INT96 timestamps, as Spark writes them: nanoseconds, in any year.

No one unit of `datetime64` holds them all. pyarrow takes a unit, and wraps or cuts without a word.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ragged._errors import RaggedError
from ragged._io.arrow.library import pa
from ragged._types import Integers

_MOST_MICROSECONDS = np.iinfo(np.int64).max // 1000  # that nanoseconds can hold


def unit_for(open_as: Callable[[str], Any], names: list[str]) -> str:
    """Microseconds, unless these columns have finer times. `open_as(unit)` gives a reader."""
    coarse, fine = open_as("us"), open_as("ns")
    is_pyarrows = (coarse.metadata.created_by or "").startswith("parquet-cpp")
    are_fine = are_distant = False
    for microseconds, nanoseconds in zip(_times(coarse, names), _times(fine, names), strict=True):
        is_fine = nanoseconds != microseconds * 1000  # which wrap around alike
        is_distant = np.abs(microseconds) >= _MOST_MICROSECONDS
        if is_pyarrows:
            # It cannot write a time that is both. But before 1970, older versions wrote a negative
            # time of day, which reads as a far future in any unit but nanoseconds.
            is_distant &= ~is_fine | (microseconds < 0)
        are_fine |= bool(is_fine.any())
        are_distant |= bool(is_distant.any())
    if are_fine and are_distant:
        raise RaggedError(
            f"the timestamps of {', '.join(names)} have both nanoseconds and years outside 1678 to "
            "2261, which no one datetime64 holds; load the columns one at a time, or drop the "
            "nanoseconds by giving from_arrow the result of "
            'pyarrow.parquet.read_table(path, coerce_int96_timestamp_unit="us")'
        )
    return "ns" if are_fine else "us"


def _times(reader: Any, names: list[str]) -> Iterator[Integers]:
    for group in range(reader.num_row_groups):
        for batch in reader.iter_batches(4096, [group], names, use_threads=False):
            for column in batch.columns:
                yield from _times_in(column)


def _times_in(array: Any) -> Iterator[Integers]:
    if pa.types.is_timestamp(array.type):
        yield array.view(pa.int64()).fill_null(0).to_numpy()
    elif pa.types.is_struct(array.type):
        for member in array.flatten():
            yield from _times_in(member)
    elif pa.types.is_nested(array.type):
        yield from _times_in(array.values)
