"""Converts Arrow arrays and tables in memory to tensors."""

from collections.abc import Hashable, Mapping
from typing import Any

from ragged._errors import RaggedError
from ragged._io.arrow.block import ArrowBlock
from ragged._io.arrow.library import TABLES, beyond_pyarrow, pa
from ragged._io.records.assembly import assemble, readable
from ragged._io.records.fields import Choice, Field
from ragged._io.records.gaps import Gaps
from ragged._io.records.schema import Survey
from ragged._types import Nulls

_PYARROW = pa.Array, pa.ChunkedArray, *TABLES
# A loader hands over batch after batch of one type, so the fields of recent types are kept.
_KNOWN_FIELDS: dict[Hashable, list[Field]] = {}
_MOST_KNOWN = 32


def read(source: Any, columns: list[str] | None, nulls: Nulls, fill: Any) -> Any:
    """`from_arrow`: a dict for a table or for anything with structs, and otherwise one column."""
    data = as_pyarrow(source)
    block = ArrowBlock(data, Choice(columns))
    has_names = block.has_names
    if not has_names and (columns is not None or isinstance(fill, Mapping)):
        option = "columns=" if columns is not None else "a dict for fill="
        raise TypeError(f"{option} needs a table, not an array of {data.type}")
    gaps = Gaps(nulls, fill if has_names or fill is None else {"": fill})
    fields = readable(_fields_of(block, columns), gaps, are_all=columns is None)
    found = assemble(block, fields, gaps)
    return found if has_names else found[""]


def _fields_of(block: ArrowBlock, columns: list[str] | None) -> list[Field]:
    outline = block.outline()
    key = outline, None if columns is None else tuple(columns)
    if (fields := _KNOWN_FIELDS.get(key)) is None:
        fields = Survey(columns, [block]).fields()
        if outline is not None:
            if len(_KNOWN_FIELDS) >= _MOST_KNOWN:
                _KNOWN_FIELDS.clear()
            _KNOWN_FIELDS[key] = fields
    return fields


def as_pyarrow(source: Any) -> Any:
    """What another library holds, as one of pyarrow's arrays or tables."""
    if isinstance(source, _PYARROW):
        return source
    # For `datasets`. Slicing follows a shuffle or a filter, which its `.data` does not.
    if hasattr(source, "with_format") and hasattr(source, "select"):
        if source.format["type"] == "custom":
            raise TypeError("the dataset has a transform, which Arrow would skip; map it instead")
        return source.with_format("arrow")[:]
    if hasattr(source, "column_name") and hasattr(source, "source"):
        return _column_of_dataset(source.source, source.column_name)
    try:
        if hasattr(source, "__arrow_c_stream__"):
            return pa.chunked_array(source)
        if hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_array__"):
            return pa.array(source)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise RaggedError(f"{type(source).__name__}: {beyond_pyarrow(error)}") from None
    hint = "for lists and NumPy arrays, use tensor"
    if type(source).__module__.startswith("datasets."):
        hint = "pass a single Dataset, and not its .data, which ignores a shuffle or a filter"
    raise TypeError(f"{type(source).__name__} does not produce Arrow data; {hint}")


def _column_of_dataset(parent: Any, name: str) -> Any:
    if hasattr(parent, "select_columns"):
        return as_pyarrow(parent.select_columns(name)).column(name)
    structs = as_pyarrow(parent)
    return structs.flatten()[structs.type.get_field_index(name)]
