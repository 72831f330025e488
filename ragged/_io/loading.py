"""Reads the blocks of some files under their schema: all at once, or a batch at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Protocol, TypeVar

import numpy as np

from ragged._errors import RaggedError
from ragged._io.needs import errors_with_needs
from ragged._io.records.assembly import Assembly, assemble, readable
from ragged._io.records.blocks import Block
from ragged._io.records.container import Records, shape_in, shaped
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field
from ragged._io.records.gaps import Gaps as Gaps
from ragged._io.records.schema import Survey
from ragged._io.shards import Progress, Source
from ragged._io.shards import Shards as Shards
from ragged._ops.combine import concat
from ragged._tensor.tensor import RaggedTensor

# A stream may be far too long to read through before an error is raised.
_MOST_BLOCKS_FOR_AN_ERROR = 1024


def all_at_once(shards: Shards, columns: list[str] | None, gaps: Gaps) -> Records:
    def new_assembly(fields: list[Field]) -> Assembly:
        return Assembly(readable(fields, gaps, columns is None), gaps)

    with errors_with_needs(shards, columns, gaps):
        assembly, _ = consumed(shards, columns, new_assembly, whole=True)
    return assembly.result()


def in_batches(
    shards: Shards, columns: list[str] | None, gaps: Gaps, size: int
) -> Iterator[Records]:
    with errors_with_needs(shards, columns, gaps, _MOST_BLOCKS_FOR_AN_ERROR):
        yield from _batches(shards, columns, gaps, size)


def _batches(shards: Shards, columns: list[str] | None, gaps: Gaps, size: int) -> Iterator[Records]:
    survey = shards.survey(columns)
    with errors_naming(shards.name):
        fields = readable(survey.fields(), gaps, columns is None)
    parts: list[Records] = []
    lacking = size
    for block in (part for each in shards.blocks(columns) for part in each.parts(fields)):
        with errors_naming(block.file):
            whole, start = assemble(block, fields, gaps), 0
        while start < len(block.records):
            stop = min(start + lacking, len(block.records))
            parts.append(whole.select(slice(start, stop)))
            start, lacking = stop, lacking - (stop - start)
            if not lacking:
                yield _appended(parts)
                parts, lacking = [], size
    if parts:
        yield _appended(parts)


def _appended(parts: list[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    batch = {}
    for name, first in parts[0].items():
        join = concat if isinstance(first, RaggedTensor) else np.concatenate
        batch[name] = join([part[name] for part in parts])
    return shaped(batch, shape_in(parts[0]), sum(part.num_rows for part in parts))


class Consumer(Protocol):
    def add(self, block: Block) -> None: ...


_Consumer = TypeVar("_Consumer", bound=Consumer)


def consumed(
    source: Source,
    columns: list[str] | None,
    new_consumer: Callable[[list[Field]], _Consumer],
    whole: bool = False,
    progress: Progress | None = None,
) -> tuple[_Consumer, Survey]:
    """Feeds every block to a consumer that is made for the schema, in one pass if possible.

    The schema is certain only at the end, so the first block's is taken as a guess. If a later
    block changes it, or the consumer refuses something, a new consumer starts again. If the `whole`
    data is to be held anyway, the blocks from there on are kept, and are not read twice.
    """
    declared = None if whole else source.declared_survey(columns)
    survey, kept = declared or Survey(columns), deque[Block]()
    guess, consumer, fed = None, None, 0
    for number, block in enumerate(() if declared else source.blocks(columns, whole, progress)):
        survey.add(block)
        with suppress(RaggedError, TypeError):  # raised again below, if the schema does not cure it
            if number == 0:
                consumer = new_consumer(guess := survey.fields_so_far())
            if consumer is not None and guess is not None and survey.fields_so_far() == guess:
                for part in block.parts(guess):
                    consumer.add(part)
                fed += 1
                continue
        consumer = None
        kept += [block] if whole else []
    with errors_naming(source.name):
        fields = survey.fields()
        if consumer is not None and guess == fields:
            return consumer, survey
        consumer = new_consumer(fields)
    again = islice(source.blocks(columns, whole, progress), fed if whole else None)
    for block in chain(again, (kept.popleft() for _ in range(len(kept)))):
        with errors_naming(block.file):
            for part in block.parts(fields):
                consumer.add(part)
    return consumer, survey
