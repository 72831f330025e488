"""Converts tensors to Arrow arrays and tables."""

from math import prod
from typing import Any, Literal, TypeAlias

import numpy as np

from ragged import _core
from ragged._backend.dtypes import FLOAT32, dtype_named, is_float
from ragged._convert.casting import array_of, cast
from ragged._errors import AlignmentError, RaggedError, counted
from ragged._io.arrow.library import DTYPE_KEY, FORMAT_VERSIONS, LEVEL_KEY, RAW_KEY, TUPLE_KEY, pa
from ragged._io.arrow.stand_ins import bits_type, to_stand_in
from ragged._io.records.container import Records, tree_in
from ragged._io.records.shape import Leaf, Node, Objects, check_is_json, is_raw
from ragged._lod.segments import uniform
from ragged._tensor.base import lod_of, values_of
from ragged._types import Dtype, HostArray, Integers

# Who the data is for. A UDF's caller gets 32-bit offsets. Spark needs those too, and also lacks
# fixed-size lists and many dtypes. Parquet has no times in seconds.
Reader: TypeAlias = Literal["arrow", "udf", "spark", "parquet"]


def table_of(records: Records, reader: Reader) -> Any:
    columns = _members_of(tree_in(records), reader)
    schema = pa.schema([field for _, field in columns])
    return pa.Table.from_arrays([array for array, _ in columns], schema=schema)


def _members_of(objects: Objects, reader: Reader) -> list[tuple[Any, Any]]:
    """The array and the field of each, less objects with no keys, which Parquet cannot hold."""
    found = ((key, _array_of_node(node, reader)) for key, node in objects.members.items())
    return [(each[0], each[1].with_name(key)) for key, each in found if each is not None]


def _array_of_node(node: Node, reader: Reader) -> tuple[Any, Any] | None:
    if isinstance(node, Leaf):
        return column_of(node.values, node.name, reader)
    if isinstance(node, Objects):
        if not (members := _members_of(node, reader)):
            return None
        arrays, fields = zip(*members, strict=True)
        if node.is_tuple:
            fields = tuple(f.with_metadata({**(f.metadata or {}), TUPLE_KEY: ""}) for f in fields)
        array = pa.StructArray.from_arrays(arrays, fields=fields)
    elif (inner := _array_of_node(node.inner, reader)) is None:
        return None
    else:
        metadata = {} if node.level_name is None else {LEVEL_KEY: node.level_name}
        item = pa.field("item", inner[0].type, metadata=metadata)
        array = _lists(inner[0], item, node.level.offsets, reader)
    return array, pa.field("", array.type)


def format_version(fields: Any) -> bytes:
    """The oldest that can say what the fields hold, so that older readers open what they can."""
    versions = [FORMAT_VERSIONS[0]]
    for field in fields:
        versions.append(format_version(map(field.type.field, range(field.type.num_fields))))
        if (name := (field.metadata or {}).get(DTYPE_KEY)) is not None:
            dtype = dtype_named(name.decode())
            if dtype.kind not in "UO" and field.type != bits_type(dtype):
                versions.append(FORMAT_VERSIONS[1])
    return max(versions)


def with_time_zones(table: Any, model: Any) -> Any:
    """Gives timestamps back the zone that NumPy could not keep, from the schema they came in."""
    zones = {field.name: getattr(field.type, "tz", None) for field in model}
    for index, field in enumerate(table.schema):
        if pa.types.is_timestamp(field.type) and zones.get(field.name):
            zoned = table.column(index).cast(pa.timestamp(field.type.unit, zones[field.name]))
            table = table.set_column(index, field.name, zoned)
    return table


def with_other_columns(result: Any, source: Any) -> Any:
    """`source`, with the columns of `result` in place of its own or after them."""
    returned = {field.name: (field, result[field.name]) for field in result.schema}
    columns = {
        field.name: (field, column)
        for field, column in zip(source.schema, source.columns, strict=True)
        # A struct is read as a field for each leaf, and those take its place if they all come back.
        if field.name in returned or not returned.keys() >= set(_leaves_of(field.name, field.type))
    }
    if returned and len(result) != len(source) and (kept := sorted(columns.keys() - returned)):
        raise AlignmentError(
            f"fn made {counted(len(result), 'row')} of {len(source)}, so {kept} cannot stay beside "
            "them; return those too, or drop them with arrow_udf(fn, keep=False)"
        )
    columns |= returned
    schema = pa.schema([field for field, _ in columns.values()])
    return pa.Table.from_arrays([array for _, array in columns.values()], schema=schema)


def _leaves_of(name: str, kind: Any) -> list[str]:
    if pa.types.is_struct(kind) and kind.num_fields:
        return [leaf for field in kind for leaf in _leaves_of(f"{name}.{field.name}", field.type)]
    return _leaves_of(name, kind.field(0).type) if kind.num_fields else [name]


def column_of(x: Any, name: str, reader: Reader) -> tuple[Any, Any]:
    """The array and its field, for a tensor or a plain array on the host."""
    values, depth = values_of(x), lod_of(x).depth
    if reader == "parquet" and 0 in values.shape[1:]:
        raise RaggedError(f"Parquet cannot hold the empty items of {name}; save it as .arrow")
    items = np.ravel(values)
    if reader == "spark":
        items = cast(items, _spark_dtype(items.dtype), lambda i: f"{name} item {i}, for Spark,")
    array, dtype = _items(items, name, reader)
    metadata = {} if dtype is None else {DTYPE_KEY: dtype}
    if is_raw(values):
        check_is_json(items, name)
        metadata[RAW_KEY] = ""
    for axis in reversed(range(1, values.ndim)):
        item = pa.field("item", array.type, metadata=metadata)
        count, size = prod(values.shape[:axis]), values.shape[axis]
        if reader == "spark":
            array = _lists(array, item, uniform(count, size).offsets, reader)
        else:
            array = pa.Array.from_buffers(pa.list_(item, size), count, [None], children=[array])
        metadata = {}
    for level in reversed(range(depth)):
        if x.lod.names[level] is not None:
            metadata[LEVEL_KEY] = x.lod.names[level]
        item = pa.field("item", array.type, metadata=metadata)
        array, metadata = _lists(array, item, x.lod.offsets(level), reader), {}
    return array, pa.field(name, array.type, metadata=metadata)


def _lists(children: Any, item: Any, offsets: Integers, reader: Reader) -> Any:
    stored = _narrowed(offsets, reader)
    kind = pa.large_list(item) if stored.itemsize == 8 else pa.list_(item)
    buffers = [None, pa.py_buffer(stored)]
    return pa.Array.from_buffers(kind, len(stored) - 1, buffers, children=[children])


def _narrowed(offsets: Integers, reader: Reader) -> HostArray:
    is_narrow = reader in ("udf", "spark") and offsets[-1] < 2**31
    return offsets.astype(np.int32) if is_narrow else offsets


def _spark_dtype(dtype: Dtype) -> Dtype:
    """Spark has no unsigned integers, no short floats, and only days and microseconds."""
    if dtype.kind == "u":
        return np.dtype(f"i{min(2 * dtype.itemsize, 8)}")
    if dtype.kind in "mM":
        is_date = dtype.kind == "M" and np.datetime_data(dtype)[0] in ("Y", "M", "W", "D")
        return np.dtype("M8[D]" if is_date else f"{dtype.kind}8[us]")
    return FLOAT32 if is_float(dtype) and dtype.itemsize == 2 else dtype


def _items(values: HostArray, name: str, reader: Reader) -> tuple[Any, str | None]:
    """A flat array in Arrow, and its dtype if the Arrow type does not imply that."""
    dtype = values.dtype
    are_bytes = dtype.kind == "O" and len(values) and all(isinstance(v, bytes) for v in values)
    if are_bytes or (dtype.kind == "S" and dtype.itemsize):
        kind = pa.binary() if reader in ("udf", "spark") else pa.large_binary()
        return pa.array(values.astype(object, copy=False), kind), None if are_bytes else dtype.str
    if dtype.kind in "TU" or (dtype.kind == "O" and all(isinstance(v, str) for v in values)):
        return _strings(values, name, reader), None if dtype.kind == "T" else dtype.str
    if dtype.hasobject or dtype.names or dtype.itemsize == 0:
        raise TypeError(f"{name} has dtype {dtype}, which Arrow cannot hold")
    if dtype.kind == "b":
        return pa.array(values), None
    values = np.require(values, dtype if dtype.isnative else dtype.newbyteorder(), ["C", "A"])
    if dtype.kind in "iu" or dtype.char in "efd":
        return _array_of(values, pa.from_numpy_dtype(values.dtype)), None
    declared = "bfloat16" if dtype.name == "bfloat16" else values.dtype.str
    stored = to_stand_in(values, has_seconds=reader != "parquet")
    if stored is None:
        return _array_of(values, bits_type(dtype)), declared
    if stored.dtype == "M8[D]":
        array = pa.array(stored.astype("i4"), pa.date32(), mask=np.isnat(stored))
    else:
        array = _array_of(stored, pa.from_numpy_dtype(stored.dtype))
    return array, None if stored is values else declared


def _array_of(values: HostArray, kind: Any) -> Any:
    buffers = [_validity(values), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(kind, len(values), buffers)


def _validity(values: HostArray) -> Any:
    """Arrow's bitmap of the items that are not null. Other readers would take NaT for a time."""
    if values.dtype.kind not in "mM" or not (is_nat := np.isnat(values)).any():
        return None
    return pa.py_buffer(np.packbits(~is_nat, bitorder="little"))


def _strings(values: HostArray, name: str, reader: Reader) -> Any:
    if values.dtype.kind != "T":
        values = array_of(values.tolist(), np.dtypes.StringDType(), lambda i: f"{name} item {i}")
    unpacked = _core.unpack_strings(values)
    if isinstance(unpacked, int):
        raise RaggedError(f"item {unpacked} of {name} is a missing string; fill it in first")
    offsets = _narrowed(unpacked[0], reader)
    kind = pa.large_string() if offsets.itemsize == 8 else pa.string()
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(unpacked[1])]
    return pa.Array.from_buffers(kind, len(values), buffers)
