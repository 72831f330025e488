"""Reads the blocks of some files under their schema: all at once, or a batch at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from ragged._errors import RaggedError
from ragged._io.records.assembly import Assembly, assemble, readable
from ragged._io.records.blocks import Block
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


class Consumer(Protocol):
    def add(self, block: Block) -> None: ...


_Consumer = TypeVar("_Consumer", bound=Consumer)


def consumed(
    shards: Shards,
    columns: list[str] | None,
    new_consumer: Callable[[list[Field]], _Consumer],
    whole: bool = False,
    progress: Callable[[float], None] = lambda _: None,
) -> tuple[_Consumer, Survey]:
    """The fields are known only at the end, but are seldom other than those of the first block.

    So a first consumer works under those. If a later block changes them, or the consumer refuses
    something, a second one starts again. Where the `whole` data is to be held anyway, the blocks
    from that one on are kept for it, and only those before are read twice.
    """

    def blocks() -> Iterator[Block]:
        for block in shards.blocks(columns, whole):
            progress(block.share)
            yield block

    declared = None if whole else shards.declared_survey(columns)
    survey, first, kept = declared or Survey(columns), _Attempt(new_consumer), deque[Block]()
    for block in () if declared else blocks():
        survey.add(block)
        if not first.takes(block, survey) and whole:
            kept.append(block)
    with errors_naming(shards.name):
        fields = survey.fields()
        if first.consumer is not None and first.fields == fields:
            return first.consumer, survey
        second = new_consumer(fields)
    first.consumer = None
    rest = (kept.popleft() for _ in range(len(kept)))
    for block in chain(islice(blocks(), first.count if whole else None), rest):
        with errors_naming(block.file):
            _feed(second, block, fields)
    return second, survey


def _feed(consumer: Consumer, block: Block, fields: list[Field]) -> None:
    for part in block.parts(fields):
        consumer.add(part)


class _Attempt(Generic[_Consumer]):
    """A consumer under the fields of the first block, for as long as all goes well."""

    def __init__(self, new_consumer: Callable[[list[Field]], _Consumer]) -> None:
        self._new_consumer, self.count = new_consumer, 0
        self.fields: list[Field] | None = None
        self.consumer: _Consumer | None = None

    def takes(self, block: Block, survey: Survey) -> bool:
        try:
            if self.fields is None:
                self.fields = survey.fields_so_far()
                self.consumer = self._new_consumer(self.fields)
            if self.consumer is not None and survey.fields_so_far() == self.fields:
                _feed(self.consumer, block, self.fields)
                self.count += 1
                return True
        except (RaggedError, TypeError):  # raised again later, if it holds under the final fields
            pass
        self.consumer = None
        return False
