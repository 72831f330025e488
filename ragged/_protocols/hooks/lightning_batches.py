"""Gives Lightning the size of a ragged batch, which it needs for a mean over an epoch.

It would otherwise take the length of the first sequence.
"""

from collections.abc import Iterable
from types import ModuleType

from ragged._tensor.tensor import RaggedTensor


def register(data: ModuleType) -> None:
    usual = data._extract_batch_size  # which calls itself by that name, for lists and dicts

    def batch_sizes(batch: object) -> Iterable[int | None]:
        return [len(batch)] if isinstance(batch, RaggedTensor) else usual(batch)

    vars(data)["_extract_batch_size"] = batch_sizes
