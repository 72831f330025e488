"""Tensors to and from Arrow, in memory."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, update_wrapper
from typing import Any, TypeAlias

from ragged._arguments import as_columns
from ragged._io.records.container import Records, as_records, moved_to_host
from ragged._ops.operands import TensorLike, as_operand
from ragged._types import Array, Fill, Nulls

Transform: TypeAlias = Callable[[Records], Mapping[str, Any]]


def from_arrow(
    obj: Any,
    *,
    columns: Iterable[str] | None = None,
    nulls: Nulls = "error",
    fill: Fill | float | str | None = None,
) -> Any:
    """Reads data from pyarrow, Polars, `datasets` or any other Arrow producer.

    Lists give a tensor, with fixed-size lists as its item shape. Other arrays give a plain array.
    A table gives `Records`, of `columns` if they are given, in which the leaves of structs have
    dotted names. Numbers are read-only, and shared if they are in one chunk.

    A null time is NaT. Other nulls are refused, unless `nulls="empty"` reads null lists as empty,
    and `fill` has a value for the null items of each field. For a single array it is that value.

    >>> import pyarrow as pa
    >>> rg.from_arrow(pa.array([["a"], None, ["b", None]]), nulls="empty", fill="?").tolist()
    [['a'], [], ['b', '?']]
    >>> rg.from_arrow(pa.table({"spans": [[{"end": 1}], [{"end": 2}, {"end": None}]]}))
    Traceback (most recent call last):
    ragged.RaggedError: row 1, spans.end[1]: null in place of a value;
    fill={"spans.end": -1} reads it as -1
    """
    from ragged._io.arrow.reading import read

    return read(obj, as_columns(columns), nulls, fill)


def to_arrow(x: TensorLike | Array | Mapping[str, Any]) -> Any:
    """A pyarrow array of `large_list`s that shares contiguous numbers; for a dict, a table.

    >>> array = rg.to_arrow([[1, 2], []])
    >>> print(array.type, array.to_pylist())
    large_list<item: int64> [[1, 2], []]
    """
    from ragged._io.arrow import writing

    if isinstance(x, Mapping):
        return writing.table_of(as_records(x, "x", on_host=True), "arrow")
    return writing.column_of(moved_to_host(as_operand(x)), "x", "arrow")[0]


def arrow_udf(
    fn: Transform,
    *,
    columns: Iterable[str] | None = None,
    nulls: Nulls = "error",
    fill: Fill | None = None,
    keep: bool | None = None,
) -> Callable[[Any], Any]:
    """Turns a function of dicts of tensors into a picklable function of Arrow data.

    The result takes a table, a record batch or an iterator of them, and returns the same kind, as
    `datasets.Dataset.map` and Spark's `mapInArrow` need. `fn` gets what `from_arrow` gives with
    these options. Results are `list` rather than `large_list` wherever their offsets fit. In a
    Spark task, item axes become lists too, and a dtype that Spark lacks becomes its nearest.

    With `keep`, the columns that `fn` does not return stay as they were, so it must not change the
    number of rows. That is the default for a table, which is what `datasets` passes, outside Spark.

    >>> import pyarrow as pa
    >>> def add_totals(batch):
    ...     return {"total": rg.sum(batch["counts"])}
    >>> rg.arrow_udf(add_totals)(pa.table({"counts": [[1, 2], []]})).to_pydict()
    {'counts': [[1, 2], []], 'total': [3, 0]}
    """
    from ragged._io.records.gaps import Gaps

    if not callable(fn):
        raise TypeError(f"fn must be a function, not {type(fn).__name__}")
    Gaps(nulls, fill)  # to refuse bad options here, and not in a worker
    return _ArrowFunction(fn, {"columns": as_columns(columns), "nulls": nulls, "fill": fill}, keep)


class _ArrowFunction:
    """What `arrow_udf` returns. It is a class so that it can be pickled."""

    def __init__(self, fn: Transform, options: dict[str, Any], keep: bool | None) -> None:
        self._fn, self._options, self._keep = fn, options, keep
        update_wrapper(self, fn, updated=())
        vars(self).pop("__wrapped__")  # or our signature would be taken for that of fn

    def __call__(self, data: Any) -> Any:
        from ragged._io.arrow import reading, writing
        from ragged._io.arrow.library import pa

        if isinstance(data, Iterator | list | tuple | pa.RecordBatchReader):
            return map(self, data)
        if not isinstance(data, pa.Table | pa.RecordBatch):
            raise TypeError(
                f"expected an Arrow table or record batch, not {type(data).__name__}; "
                'with datasets, use .with_format("arrow").map(udf, batched=True)'
            )
        batch, is_spark = reading.read(data, **self._options), _is_spark_task()
        if self._options["columns"] is not None:  # part of a struct must not replace all of it
            batch = Records(dict(batch))
        fields = as_records(self._fn(batch), "the result of fn", on_host=True)
        table = writing.table_of(fields, "spark" if is_spark else "udf")
        table = writing.with_time_zones(table, data.schema)
        if self._keep or (self._keep is None and isinstance(data, pa.Table) and not is_spark):
            table = writing.with_other_columns(table, data)
        if isinstance(data, pa.Table):
            return table
        return pa.RecordBatch.from_arrays([c.chunk(0) for c in table.columns], schema=table.schema)

    def __reduce__(self) -> tuple[Any, ...]:
        # As a decorator we have taken the name by which pickle would look for the function.
        module, name = sys.modules.get(self.__module__), getattr(self._fn, "__qualname__", "")
        if getattr(module, name, None) is self:
            self._fn.__qualname__ = f"{name}._fn"
        return partial(arrow_udf, **self._options, keep=self._keep), (self._fn,)


def _is_spark_task() -> bool:
    pyspark = sys.modules.get("pyspark")
    return pyspark is not None and pyspark.TaskContext.get() is not None
