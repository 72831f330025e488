"""Reads shards into tensors: all at once, or a batch at a time."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

from ragged._errors import RaggedError
from ragged._io.records.assembly import Assembly, assemble, fields_to_read
from ragged._io.records.blocks import Block
from ragged._io.records.faults import errors_naming
from ragged._io.records.gaps import Gaps
from ragged._io.records.survey import Survey
from ragged._io.shards import Shards
from ragged._ops.combine import concat
from ragged._tensor.tensor import RaggedTensor
from ragged._types import FilePath


def all_at_once(
    path: FilePath | Iterable[FilePath], columns: list[str] | None, gaps: Gaps
) -> dict[str, Any]:
    """Assembles the blocks as they come, for as long as the first one's fields hold.

    From any that changes those or has a fault, they wait for the verdict of all. Then the blocks
    before it are read again.
    """
    shards, survey = Shards(path), Survey(columns)
    assumed, assembly, assembled = None, None, 0
    waiting: deque[Block] = deque()
    for block in shards.blocks(columns, whole=True):
        survey.add(block)
        if assumed is None:
            assumed = survey.fields_so_far()
            if not any(field.items.obstacle for field in assumed):
                assembly = Assembly(list(map(gaps.settled, assumed)), gaps)
        if assembly is not None and survey.fields_so_far() == assumed:
            with suppress(RaggedError):
                assembly.add(block, block.share)
                assembled += 1
                continue
        assembly = None
        waiting.append(block)
    with errors_naming(shards.name):
        fields = fields_to_read(survey, gaps)
    if assembly is None or survey.fields() != assumed:
        assembly = Assembly(fields, gaps)
        for block in islice(shards.blocks(columns, whole=True), assembled):
            assembly.add(block, block.share)
        while waiting:
            assembly.add(waiting[0], waiting.popleft().share)
    return assembly.result()


def in_batches(
    path: FilePath | Iterable[FilePath], size: int, columns: list[str] | None, gaps: Gaps
) -> Iterator[dict[str, Any]]:
    """A wrong path is refused at once. The reading waits until the first batch is asked for."""
    return _batches(Shards(path), size, columns, gaps)


def _batches(
    shards: Shards, size: int, columns: list[str] | None, gaps: Gaps
) -> Iterator[dict[str, Any]]:
    survey = shards.declared_survey(columns) or Survey(columns, shards.blocks(columns))
    with errors_naming(shards.name):
        fields = fields_to_read(survey, gaps)
    parts: list[dict[str, Any]] = []
    lacking = size
    for block in shards.blocks(columns):
        whole, start = assemble([block], fields, gaps), 0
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
