"""pyarrow, and the metadata in which we keep what its types cannot say."""

from typing import Any

from ragged._errors import BackendError

try:
    import pyarrow
except ImportError as error:
    raise BackendError("Arrow, Parquet and zstd need pyarrow: install the arrow extra") from error

pa = pyarrow
TABLES = pa.Table, pa.RecordBatch

# On the child field of a list: the name of that level.
LEVEL_KEY = b"ragged.level"
# On the innermost field: the NumPy dtype, where the Arrow type does not imply it.
DTYPE_KEY = b"ragged.dtype"
# On the innermost field: its strings are JSON text.
RAW_KEY = b"ragged.raw"
# On each field of a struct: together they are the positions of a tuple.
TUPLE_KEY = b"ragged.tuple"
# On the schema of a file.
FORMAT_KEY, FORMAT_VERSIONS = b"ragged.format", (b"1", b"2")


def parquet() -> Any:
    import pyarrow.parquet  # slow to import

    return pyarrow.parquet


def beyond_pyarrow(error: Exception) -> str:
    """The message for valid data that pyarrow cannot take, even to leave a column of it out."""
    return (
        f"it has something that pyarrow cannot read ({error}). If that is a type such as Polars' "
        "Int128, cast or drop the column in the library that made it"
    )
