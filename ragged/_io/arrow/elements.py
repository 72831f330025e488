"""Reads the items of an Arrow array that has been taken apart."""

from math import prod

import numpy as np

from ragged._convert.casting import cast
from ragged._errors import RaggedError, brackets
from ragged._io.arrow.item_types import stored_dtype
from ragged._io.arrow.layout import Layout, numbers_in, without_views
from ragged._io.arrow.library import pa
from ragged._io.arrow.stand_ins import from_stand_in, may_have_stand_in
from ragged._io.records.blocks import Elements, Strings
from ragged._lod.segments import path_of
from ragged._types import Dtype, HostArray


def elements_of(layout: Layout, dtype: Dtype) -> Elements:
    """The elements as `dtype`, which is wider than their own if another shard needs that."""
    is_null = layout.null_elements
    if layout.item_type.family == "string":
        return Elements(_strings_of(layout), is_null)
    values = _plain_values(layout)
    if values.dtype != dtype:
        if is_null is not None:  # what lies behind a null need not fit
            values = np.where(is_null, np.zeros((), values.dtype), values)
        values = _widened(values, dtype, layout)
    return Elements(values, is_null)


def _widened(values: HostArray, dtype: Dtype, layout: Layout) -> HostArray:
    def place(index: int) -> str:
        row, *path = path_of(index // prod(layout.item_shape), layout.levels)
        return f"row {layout.first_row + row}, {layout.name}{brackets(tuple(path))}"

    try:
        return np.asarray(cast(values, dtype, place))
    except RaggedError as error:
        reason = str(error).rpartition(";")[0]  # without its advice, to choose another dtype
        raise RaggedError(f"{reason}, which other shards need") from None


def _strings_of(layout: Layout) -> Strings:
    strings = layout.items
    if pa.types.is_string_view(strings.type):
        layout.validate(strings, full=True)
        strings = without_views(strings)
    offsets = numbers_in(strings, np.int32 if strings.type == pa.string() else np.int64, extra=1)
    text = np.frombuffer(strings.buffers()[2] or b"", np.uint8)
    bounds = layout.checked_offsets(offsets, len(text))
    text = text[offsets[0] : offsets[-1]]
    if text.max(initial=0) > 127:
        layout.validate(strings, full=True)
    return Strings(bounds[:-1], bounds[1:], text)


def _plain_values(layout: Layout) -> HostArray:
    """Items other than strings, shared with Arrow where their layout allows."""
    dtype = layout.item_type.dtype
    stored = stored_dtype(layout.items.type, dtype) if may_have_stand_in(dtype) else None
    if stored is None or stored == dtype:
        return _stored_values(layout, dtype)
    values = _stored_values(layout, stored)
    if layout.null_elements is not None:  # what lies behind a null need not fit
        blank = np.array(b"", object) if stored.hasobject else np.zeros((), stored)
        values = np.where(layout.null_elements, blank, values)
    if (declared := from_stand_in(values, dtype)) is None:
        raise RaggedError(
            f"the metadata of {layout.name or 'the array'} says {dtype}, which does not hold its "
            "values; remove ragged.dtype from it"
        )
    return declared


def _stored_values(layout: Layout, dtype: Dtype) -> HostArray:
    items = layout.items
    if pa.types.is_boolean(items.type):
        items = items.fill_null(False) if items.null_count else items
    elif dtype.hasobject:
        layout.validate(items, full=True)
    elif pa.types.is_date32(items.type):
        return numbers_in(items, np.int32).astype(dtype)
    else:
        return numbers_in(items, dtype)
    return np.asarray(items.to_numpy(zero_copy_only=False))
