"""`Writer`: saves records a batch at a time."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from types import TracebackType
from typing import Any

from ragged._convert.casting import cast_exactly
from ragged._errors import RaggedError
from ragged._io.formats import format_to_save
from ragged._io.records.container import Records, as_records, shape_in, shaped
from ragged._io.records.fields import list_names
from ragged._io.records.kinds import family_of
from ragged._io.records.shape import is_raw
from ragged._lod import describe_at, levels_of
from ragged._tensor.base import Operand, lod_of, parts_of, values_of, with_levels
from ragged._tensor.nested import blank_like, is_blank
from ragged._types import Dtype, FilePath

# How many records may wait for a field's first item, which tells its dtype.
_MOST_WAITING = 10_000


class Writer:
    """Writes what `save` does, a batch at a time, in constant memory.

    The file appears when the writer closes. Until then, and if the `with` block raises or the
    process is killed, an old file stays whole.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with rg.Writer(f"{folder}/x.parquet") as writer:
    ...         writer.write({"ids": [[1, 2], []]})
    ...         writer.write({"ids": [[3]]})
    ...     rg.load(f"{folder}/x.parquet")
    {'ids': RaggedTensor([[1, 2], [], [3]], dtype=int64)}
    """

    def __init__(self, path: FilePath) -> None:
        self._path = os.fsdecode(path)
        found, self._opened = format_to_save(self._path), ExitStack()
        self._keeps_dtypes = found.schema is not None
        self._write = self._opened.enter_context(found.write(self._path))
        # No records, but the fields, dtypes and shape that every batch must have.
        self._model: Records | None = None
        self._waiting: list[Records] = []
        self._has_written = self._has_failed = self._is_closed = False

    def write(self, fields: Mapping[str, Any]) -> None:
        """Adds these records. They must have the fields of the first batch.

        A format that keeps dtypes keeps those of the first batch, and refuses numbers that do not
        fit them.

        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder, rg.Writer(f"{folder}/x.arrow") as writer:
        ...     writer.write({"x": [[1]]})
        ...     writer.write({"x": [[2.5]]})
        Traceback (most recent call last):
        ragged.RaggedError: 2.5 at sequence 0, item 0 of x does not fit ...
        """
        if self._is_closed or self._has_failed:
            raise RaggedError(f"the writer of {self._path} has closed, or failed")
        records = as_records(fields, "fields", on_host=True)
        model = self._model_for(records)
        records = _conformed(records, model, self._keeps_dtypes)
        self._model = model
        may_wait = self._keeps_dtypes and not self._has_written
        count = records.num_rows + sum(each.num_rows for each in self._waiting)
        if may_wait and count < _MOST_WAITING and any(map(is_blank, model.values())):
            self._waiting += [_copied(records)] if records.num_rows or not self._waiting else []
        else:
            self._flush(records)

    def close(self) -> None:
        """Finishes the file, as the end of a `with` block does.

        >>> import os, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     rg.Writer(f"{folder}/x.jsonl").close()
        ...     os.listdir(folder)
        ['x.jsonl']
        """
        self._is_closed = True
        with self._opened:
            if self._has_failed:
                raise RaggedError(f"{self._path} was left as it was, since a write failed")
            self._flush()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()
        else:
            self._is_closed = self._has_failed = True
            self._opened.__exit__(kind, error, traceback)

    def _model_for(self, records: Records) -> Records:
        if self._model is None:
            return _copied(records.select(slice(0)))
        if records.keys() != self._model.keys():
            ours, theirs = list_names(list(records)), list_names(list(self._model))
            raise RaggedError(f"the fields are {ours}, but the first batch had {theirs}")
        model = self._model.copy()
        for name, x in records.items():
            if not is_blank(model[name]) or lod_of(x).depth < lod_of(model[name]).depth:
                continue
            if not (self._keeps_dtypes and self._has_written):
                model[name] = x[:0].copy()
            elif not is_blank(x):
                raise RaggedError(
                    f"{name} had no items in the first {_MOST_WAITING:,} records, so its dtype "
                    "was unknown; give it one there, with astype or tensor(dtype=)"
                )
        return model

    def _flush(self, *more: Records) -> None:
        if self._model is None:
            return
        batches = [*(_conformed(each, self._model, True) for each in self._waiting), *more]
        self._waiting, self._has_failed = [], True  # until they are whole in the file
        for records in batches:
            self._write(records)
        self._has_written, self._has_failed = True, False


def _copied(records: Records) -> Records:
    fields = {name: x.copy() for name, x in records.items()}
    return shaped(fields, shape_in(records), records.num_rows)


def _conformed(records: Records, model: Records, casts: bool) -> Records:
    fields = {name: _like(records[name], like, name, casts) for name, like in model.items()}
    return shaped(fields, shape_in(model), records.num_rows)


def _like(x: Operand, like: Operand, name: str, casts: bool) -> Operand:
    dtype, names = values_of(like).dtype, lod_of(like).names
    if is_blank(x) and (lod_of(x).depth or not len(x)):
        x = blank_like(x, values_of(like), len(names))
    values, lod = parts_of(x)
    if (ours := _kind_of(x)) != (theirs := _kind_of(like)):
        raise RaggedError(f"{name} has {ours}, but the first batch had {theirs}")
    if casts and _family(dtype) != "string":
        try:
            values = cast_exactly(
                values, dtype, lambda i: f"{describe_at(lod, lod.depth, i)} of {name}"
            )
        except RaggedError as error:
            reason = str(error).rpartition(";")[0]  # without its advice, to pass a dtype
            raise RaggedError(f"{reason}; give the first batch a dtype that holds all") from None
    return with_levels(values, levels_of(lod), names)


def _kind_of(x: Operand) -> str:
    values, lod = parts_of(x)
    shape = f" and item shape {values.shape[1:]}" if values.ndim > 1 else ""
    return f"{'raw' if is_raw(x) else _family(values.dtype)} items at depth {lod.depth}{shape}"


def _family(dtype: Dtype) -> str:
    return "string" if dtype.kind in "UO" else family_of(dtype)
