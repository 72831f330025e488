"""Feeds blocks to something that needs to know the fields, in one pass where that will do."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Generic, Protocol, TypeVar

from ragged._errors import RaggedError
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.records.fields import Field
from ragged._io.records.schema import Survey
from ragged._io.shards import Shards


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
