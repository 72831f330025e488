"""pyarrow, and the metadata in which we keep what its types cannot say."""

from typing import Any

from ragged._errors import BackendError
from ragged._types import Dtype

try:
    import pyarrow as pa
except ImportError as error:
    raise BackendError("Arrow, Parquet and zstd need pyarrow: install the arrow extra") from error

__all__ = ["DTYPE_KEY", "FORMAT_KEY", "FORMAT_VERSION", "LEVEL_KEY", "TABLES", "pa", "storage_type"]

TABLES = pa.Table, pa.RecordBatch

# On the child field of a list: the name of that level.
LEVEL_KEY = b"ragged.level"
# On the innermost field: the NumPy dtype, where the Arrow type does not imply it.
DTYPE_KEY = b"ragged.dtype"
# On the schema of a file.
FORMAT_KEY, FORMAT_VERSION = b"ragged.format", b"1"


def storage_type(dtype: Dtype) -> Any:
    """The Arrow type that holds the bits of a dtype which Arrow lacks."""
    if dtype.type.__name__ == "bfloat16":
        return pa.uint16()
    return pa.int64() if dtype.kind in "mM" else pa.binary(dtype.itemsize)
