"""For a DataLoader: batches within a token budget."""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ragged._alignment import check_longest
from ragged._arguments import as_integer
from ragged._errors import RaggedError, counted
from ragged._lod import LoD
from ragged._types import Integers, IntegersLike
from ragged._validation import one_level_of


class TokenBudgetSampler:
    """A `batch_sampler` whose batches, once padded, have at most `max_tokens` items.

    Samples of similar length go together, and each comes exactly once per epoch over all the ranks.
    Every rank gets equally many batches. Without `shuffle` they come longest first.

    >>> list(rg.TokenBudgetSampler([2, 5, 1, 2], max_tokens=6, shuffle=False))
    [[1], [0, 3, 2]]
    """

    def __init__(
        self,
        lengths: IntegersLike,
        max_tokens: int,
        *,
        shuffle: bool = True,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        lod = LoD.from_lengths(one_level_of(lengths, "lengths"))
        max_tokens = as_integer(max_tokens, "max_tokens", minimum=1)
        self._world_size = as_integer(world_size, "world_size", minimum=1)
        self._rank = as_integer(rank, "rank", minimum=0)
        if rank >= world_size:
            raise RaggedError(f"rank must be less than world_size={world_size}, not {rank}")
        check_longest(lod, max_tokens, "max_tokens", "truncate it, or cut it into windows")
        self._lengths, self._shuffle = lod.lengths(), shuffle
        self._seed, self._epoch = as_integer(seed, "seed", minimum=0), 0
        # Shuffling only reorders samples of equal length, so these hold in every epoch.
        self._bounds = _evened(_fill_batches(np.sort(self._lengths)[::-1], max_tokens), world_size)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle. Call it with the same number on every rank.

        >>> sampler = rg.TokenBudgetSampler([1] * 20, max_tokens=4)
        >>> first = list(sampler)
        >>> sampler.set_epoch(1)
        >>> list(sampler) == first
        False
        """
        self._epoch = as_integer(epoch, "epoch", minimum=0)

    def __len__(self) -> int:
        return len(self._bounds) // self._world_size

    def __iter__(self) -> Iterator[list[int]]:
        samples, batches = np.arange(len(self._lengths)), np.arange(len(self._bounds))
        if self._shuffle:
            rng = np.random.default_rng([self._seed, self._epoch])
            samples, batches = rng.permutation(samples), rng.permutation(batches)
        samples = samples[np.argsort(-self._lengths[samples], kind="stable")]
        for batch in batches[self._rank :: self._world_size]:
            yield samples[slice(*self._bounds[batch])].tolist()


def _fill_batches(longest_first: Integers, max_tokens: int) -> list[tuple[int, int]]:
    edges = [0]
    while edges[-1] < len(longest_first):
        room = max_tokens // max(int(longest_first[edges[-1]]), 1)
        edges.append(min(edges[-1] + room, len(longest_first)))
    return list(pairwise(edges))


def _evened(bounds: list[tuple[int, int]], world_size: int) -> list[tuple[int, int]]:
    """Halves the batches that have the most samples, until each rank can have equally many."""
    needed, samples = -(-len(bounds) // world_size) * world_size, bounds[-1][1] if bounds else 0
    if needed > samples:
        raise RaggedError(
            f"{world_size} ranks need {needed} batches to have equally many, but there are only "
            f"{counted(samples, 'sample')}; raise max_tokens, or use fewer ranks"
        )
    heap = sorted((start - stop, start, stop) for start, stop in bounds)
    while len(heap) < needed:
        _, start, stop = heapq.heappop(heap)
        for low, high in pairwise((start, (start + stop) // 2, stop)):
            heapq.heappush(heap, (low - high, low, high))
    return sorted((start, stop) for _, start, stop in heap)
