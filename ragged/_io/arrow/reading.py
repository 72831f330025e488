"""From Arrow to tensors."""

from contextlib import suppress
from typing import Any

import numpy as np

from ragged._backend import CPU
from ragged._backend.dtypes import dtype_named
from ragged._convert.no_items import UNDECIDED
from ragged._errors import RaggedError
from ragged._io.arrow.extensions import extension_of
from ragged._io.arrow.layout import Layout, numbers_in, without_views
from ragged._io.arrow.library import DTYPE_KEY, pa, storage_type
from ragged._io.records import Nulls, joined_strings, no_such_field
from ragged._lod import trusted_lod
from ragged._lod.segments import append_levels
from ragged._tensor.tensor import tensor_or_array
from ragged._types import Dtype, HostArray, Integers

# A shuffled dataset has a chunk for each row, which Arrow joins faster than we can.
_MANY_CHUNKS = 64


def read(source: Any, columns: list[str] | None, nulls: Nulls) -> Any:
    """`from_arrow`: a dict for a table or a struct, and otherwise one column."""
    data = _as_pyarrow(source)
    if isinstance(data, pa.Table | pa.RecordBatch):
        return read_table(data, columns, nulls)
    field, kind = pa.field("", data.type), getattr(data.type, "storage_type", data.type)
    extension = extension_of(field)
    if pa.types.is_struct(kind) and (extension is None or extension.is_understood):
        data.validate()
        table = pa.Table.from_arrays(data.cast(kind).flatten(), schema=pa.schema(list(kind)))
        return read_table(table, columns, nulls)
    if columns is not None:
        raise TypeError(f"columns= needs a table, not an array of {data.type}")
    return _read_column(data, field, None, nulls, writable=False)


def read_table(
    table: Any, columns: list[str] | None, nulls: Nulls, writable: bool = False
) -> dict[str, Any]:
    return {
        name: _read_column(table.column(name), table.schema.field(name), name, nulls, writable)
        for name in chosen_columns(table.schema, columns)
    }


def chosen_columns(schema: Any, columns: list[str] | None) -> list[str]:
    names: list[str] = schema.names if columns is None else columns
    for name in names:
        count = len(schema.get_all_field_indices(name))
        if count == 0:
            raise no_such_field(name, schema.names)
        if count > 1:
            raise RaggedError(f"{count} columns are called {name!r}")
    return names


def _as_pyarrow(source: Any) -> Any:
    """What another library holds, as one of pyarrow's arrays or tables."""
    if isinstance(source, pa.Array | pa.ChunkedArray | pa.Table | pa.RecordBatch):
        return source
    # For `datasets`. Slicing follows a shuffle or a filter, which its `.data` does not.
    if hasattr(source, "with_format") and hasattr(source, "select"):
        if source.format["type"] == "custom":
            raise TypeError("the dataset has a transform, which Arrow would skip; map it instead")
        return source.with_format("arrow")[:]
    if hasattr(source, "column_name") and hasattr(source, "source"):
        return _column_of_dataset(source.source, source.column_name)
    if hasattr(source, "__arrow_c_stream__"):
        return pa.chunked_array(source)
    if hasattr(source, "__arrow_c_array__") or hasattr(source, "__arrow_array__"):
        return pa.array(source)
    hint = "for lists and NumPy arrays, use tensor"
    if type(source).__module__.startswith("datasets."):
        hint = "pass a single Dataset, and not its .data, which ignores a shuffle or a filter"
    raise TypeError(f"{type(source).__name__} does not produce Arrow data; {hint}")


def _column_of_dataset(parent: Any, name: str) -> Any:
    if hasattr(parent, "select_columns"):
        return _as_pyarrow(parent.select_columns(name)).column(name)
    structs = _as_pyarrow(parent)
    return structs.flatten()[structs.type.get_field_index(name)]


def _read_column(column: Any, field: Any, name: str | None, nulls: Nulls, writable: bool) -> Any:
    layouts, row = [], 0
    for chunk in _chunks_of(column):
        layouts.append(Layout(chunk, field, name, row))
        row += len(chunk)
        for fault in layouts[-1].null_faults(of_lists=nulls == "error"):
            raise RaggedError(fault.refusal("row"))
    first = layouts[0]
    if first.unknown_extension:
        raise _unreadable(first, f"the extension type {first.unknown_extension}")
    count = sum(layout.item_count for layout in layouts)
    values = _values(layouts, writable).reshape(count, *first.item_shape)
    levels = append_levels([tuple(layout.levels) for layout in layouts])
    return tensor_or_array(values, trusted_lod(levels, tuple(first.names)))


def _chunks_of(column: Any) -> list[Any]:
    if isinstance(column, pa.Array):
        return [column]
    if column.num_chunks > _MANY_CHUNKS:
        with suppress(pa.ArrowException):  # too large to join, or damaged, as Layout will say
            column.validate(full=True)
            return [pa.concat_arrays(column.chunks)]
    return [chunk for chunk in column.chunks if len(chunk)] or [pa.nulls(0, column.type)]


def _values(layouts: list[Layout], writable: bool) -> HostArray:
    """The items of all the chunks, as one flat array."""
    first = layouts[0]
    dtype, kind = _declared_dtype(first), first.items.type
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        strings = joined_strings([_text_of(layout) for layout in layouts])
        if dtype is None or dtype.kind not in "UO":
            return strings
        if dtype.kind == "U":  # tables that were joined keep the width of the first
            dtype = np.dtype(f"U{np.strings.str_len(strings).max(initial=dtype.itemsize // 4)}")
        return strings.astype(dtype)
    parts = [_with_nats(_plain_values(layout, dtype), layout.items) for layout in layouts]
    values = parts[0] if len(parts) == 1 else CPU.concatenate(parts)
    if writable:
        return np.require(values, requirements="W")
    values.flags.writeable = False  # even a copy, so that the chunks make no difference
    return values


def _with_nats(values: HostArray, items: Any) -> HostArray:
    """NaT for each null. A null among any other items has been refused by now."""
    if not items.null_count:
        return values
    values = values.copy()
    values[items.is_null().to_numpy(zero_copy_only=False)] = "NaT"
    return values


def _declared_dtype(layout: Layout) -> Dtype | None:
    """The dtype that `save` noted, where the Arrow type does not imply it."""
    name = layout.metadata.get(DTYPE_KEY)
    try:
        return None if name is None else dtype_named(name.decode())
    except (TypeError, UnicodeError, SyntaxError):
        raise layout.damage(0, f"{name!r} is not a dtype") from None


def _text_of(layout: Layout) -> tuple[Integers, HostArray]:
    """Where each string ends, and their UTF-8."""
    strings = layout.items
    if pa.types.is_string_view(strings.type):
        layout.validate(strings, full=True)
        strings = without_views(strings)
    offsets = numbers_in(strings, np.int32 if strings.type == pa.string() else np.int64, extra=1)
    text = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    ends = layout.checked_offsets(offsets, len(text))[1:]
    text = text[offsets[0] : offsets[-1]]
    if text.max(initial=0) > 127:
        layout.validate(strings, full=True)
    return ends, text


def _plain_values(layout: Layout, declared: Dtype | None) -> HostArray:
    """Items other than strings, shared with Arrow where their layout allows."""
    items, kind, types = layout.items, layout.items.type, pa.types
    if types.is_null(kind):
        return np.empty(0, UNDECIDED)
    if types.is_boolean(kind):
        return np.asarray(items.to_numpy(zero_copy_only=False))
    if types.is_date32(kind):
        return numbers_in(items, np.int32).astype("M8[D]")
    if types.is_timestamp(kind) or types.is_date64(kind) or types.is_duration(kind):
        code = "m8" if types.is_duration(kind) else "M8"
        return numbers_in(items, f"{code}[{getattr(kind, 'unit', 'ms')}]")
    if declared is not None and not declared.hasobject and kind == storage_type(declared):
        return numbers_in(items, declared)
    if types.is_integer(kind) or types.is_floating(kind):
        code = "f" if types.is_floating(kind) else "i" if types.is_signed_integer(kind) else "u"
        return numbers_in(items, f"{code}{kind.byte_width}")
    if isinstance(items, pa.BinaryArray | pa.LargeBinaryArray | pa.BinaryViewArray) or (
        types.is_fixed_size_binary(kind)
    ):
        layout.validate(items, full=True)
        return np.asarray(items.to_numpy(zero_copy_only=False))
    raise _unreadable(layout, str(kind))


def _unreadable(layout: Layout, kind: str) -> TypeError:
    advice = "name the other fields in columns=" if layout.name else "convert it in Arrow first"
    return TypeError(f"{layout.name or 'the array'} holds {kind}, which NumPy cannot; {advice}")
