"""Reads shards into tensors: all at once, or a batch at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from ragged._errors import RaggedError
from ragged._io.records.assembly import Assembly, assemble, fields_to_read
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps
from ragged._io.records.survey import Survey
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
        """Assembles the blocks as they come, for as long as the first one's fields hold.

        From any that changes those or has a fault, they wait for the verdict of all. Then the
        blocks before it are read again.
        """
        survey, assumed, assembly, assembled = Survey(self._columns), None, None, 0
        waiting: deque[Block] = deque()
        for block in self._shards.blocks(self._columns, whole=True):
            survey.add(block)
            if assumed is None:
                assumed = survey.fields_so_far()
                assembly = Assembly(list(map(self._gaps.settled, assumed)), self._gaps)
            if assembly and survey.fields_so_far() == assumed and _takes(assembly, block):
                assembled += 1
            else:
                assembly = None
                waiting.append(block)
        fields = self._fields(survey)
        if assembly is None or survey.fields() != assumed:
            assembly = Assembly(fields, self._gaps)
            for block in islice(self._shards.blocks(self._columns, whole=True), assembled):
                assembly.add(block, block.share)
            while waiting:
                block = waiting.popleft()
                assembly.add(block, block.share)
        return assembly.result()

    def in_batches(self, size: int) -> Iterator[dict[str, Any]]:
        shards, columns = self._shards, self._columns
        fields = self._fields(
            shards.declared_survey(columns) or Survey(columns, shards.blocks(columns))
        )
        parts: list[dict[str, Any]] = []
        lacking = size
        for block in shards.blocks(columns):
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

    def _fields(self, survey: Survey) -> list[Field]:
        with errors_naming(self._shards.name):
            return fields_to_read(survey, self._gaps)


def _takes(assembly: Assembly, block: Block) -> bool:
    try:
        assembly.add(block, block.share)
    except RaggedError:
        return False
    return True


def _appended(parts: list[dict[str, Any]]) -> dict[str, Any]:
    if len(parts) == 1:
        return parts[0]
    batch = {}
    for name, first in parts[0].items():
        join = concat if isinstance(first, RaggedTensor) else np.concatenate
        batch[name] = join([part[name] for part in parts])
    return batch
