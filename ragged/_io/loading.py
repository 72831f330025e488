"""Reads shards into tensors: all at once, or a batch at a time."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ragged._io.passes import consumed
from ragged._io.records.assembly import Assembly, assemble, readable
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps
from ragged._io.records.schema import Survey
from ragged._io.shards import Shards
from ragged._ops.combine import concat
from ragged._tensor.tensor import RaggedTensor
from ragged._types import FilePath, Fill, Nulls


class Loading:
    """The options and the path are checked here, before any record is asked for."""

    def __init__(
        self,
        path: FilePath | Iterable[FilePath],
        columns: list[str] | None,
        nulls: Nulls,
        fill: Fill | None,
    ) -> None:
        self._columns, self._gaps, self._shards = columns, Gaps(nulls, fill), Shards(path)

    def all_at_once(self) -> dict[str, Any]:
        def new_assembly(fields: list[Field]) -> Assembly:
            return Assembly(readable(fields, self._gaps, self._columns is None), self._gaps)

        return consumed(self._shards, self._columns, new_assembly, whole=True)[0].result()

    def in_batches(self, size: int) -> Iterator[dict[str, Any]]:
        shards, columns = self._shards, self._columns
        survey = shards.declared_survey(columns) or Survey(columns, shards.blocks(columns))
        with errors_naming(shards.name):
            fields = readable(survey.fields(), self._gaps, columns is None)
        parts: list[dict[str, Any]] = []
        lacking = size
        for block in (part for each in shards.blocks(columns) for part in each.parts(fields)):
            with errors_naming(block.file):
                whole, start = assemble(block, fields, self._gaps), 0
            while start < len(block.records):
                stop = min(start + lacking, len(block.records))
                parts.append({name: x[start:stop] for name, x in whole.items()})
                start, lacking = stop, lacking - (stop - start)
                if not lacking:
                    yield _appended(parts)
                    parts, lacking = [], size
        if parts:
            yield _appended(parts)


def _appended(parts: list[dict[str, Any]]) -> dict[str, Any]:
    if len(parts) == 1:
        return parts[0]
    batch = {}
    for name, first in parts[0].items():
        join = concat if isinstance(first, RaggedTensor) else np.concatenate
        batch[name] = join([part[name] for part in parts])
    return batch
