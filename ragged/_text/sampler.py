"""A DataLoader's batch sampler, which keeps each batch within a token budget."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np

from ragged._arguments import as_integer
from ragged._errors import RaggedError, counted
from ragged._lod import LoD
from ragged._lod.alignment import check_longest
from ragged._lod.parsing import one_level_of
from ragged._ops.hashing import fingerprint
from ragged._types import Integers, IntegersLike


class TokenBudgetSampler:
    """A `batch_sampler` whose batches, once padded, have at most `max_tokens` items.

    Samples of similar length go together, and each comes exactly once per epoch over all the ranks.
    Every rank gets equally many batches. Without `shuffle` they come longest first. With it,
    `set_epoch` changes both their order and which samples share one.

    >>> list(rg.TokenBudgetSampler([2, 5, 1, 2], max_tokens=6, shuffle=False))
    [[1], [0, 3, 2]]
    """

    # The epoch that is under way and how many of its batches have been given, if it has begun.
    _position: tuple[int, int] | None = None
    _resumes = _has_set_epoch = False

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
        # Shuffling only swaps samples that fit the same batches, so these hold in every epoch.
        self._bounds = _evened(_fill_batches(np.sort(self._lengths)[::-1], max_tokens), world_size)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the shuffle. Call it with the same number on every rank.

        >>> sampler = rg.TokenBudgetSampler([1] * 20, max_tokens=4)
        >>> first = list(sampler)
        >>> sampler.set_epoch(1)
        >>> list(sampler) == first
        False
        """
        self._epoch, self._has_set_epoch = as_integer(epoch, "epoch", minimum=0), True
        if self._position and self._position[0] != self._epoch:
            self._position, self._resumes = None, False

    def state_dict(self) -> dict[str, int]:
        """The epoch, and how many of its batches have been given. It is the same on every rank.

        A `DataLoader` with workers runs ahead of its loop, so there use torchdata's
        `StatefulDataLoader`, which calls this at the right time.

        >>> sampler = rg.TokenBudgetSampler([1] * 20, max_tokens=4)
        >>> _ = next(iter(sampler))
        >>> sampler.state_dict()
        {'epoch': 0, 'batches': 1, 'setup': ...}
        """
        epoch, batches = self._position or (self._epoch, 0)
        return {"epoch": epoch, "batches": batches, "setup": self._setup}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Has the next pass go on from where `state_dict` was called.

        >>> first, second = (rg.TokenBudgetSampler([1] * 20, max_tokens=4) for _ in range(2))
        >>> _ = next(batches := iter(first))
        >>> second.load_state_dict(first.state_dict())
        >>> list(second) == list(batches)
        True
        """
        if state.get("setup") != self._setup:
            raise RaggedError(
                "the state is from a sampler with other lengths, max_tokens, shuffle, seed or "
                "world_size, so samples would be lost or repeated"
            )
        epoch, batches = (as_integer(state[key], key, minimum=0) for key in ("epoch", "batches"))
        # torchdata loads the state only when the loop starts, which may be after `set_epoch`.
        has_moved_on = self._has_set_epoch and self._epoch > epoch and batches in (0, len(self))
        self._position, self._resumes = (None, False) if has_moved_on else ((epoch, batches), True)
        self._epoch = self._epoch if has_moved_on else epoch

    @cached_property
    def _setup(self) -> int:
        options = [self._shuffle, self._seed % 2**63, self._world_size]
        parts = (self._lengths, np.array(self._bounds, np.int64).ravel(), np.array(options))
        return int(fingerprint(np.concatenate(parts)[None])[0]) >> 11  # which a float64 holds too

    @property
    def sampler(self) -> TokenBudgetSampler:
        """This same object. Lightning and accelerate look here for `set_epoch`.

        >>> batches = rg.TokenBudgetSampler([1, 2], max_tokens=4)
        >>> batches.sampler is batches
        True
        """
        return self

    def __len__(self) -> int:
        return len(self._bounds) // self._world_size

    def __iter__(self) -> Iterator[list[int]]:
        if not self._resumes:
            self._position = None
        return self._batches()

    def _batches(self) -> Iterator[list[int]]:
        # Not before the first batch is wanted, since a DataLoader makes iterators that it drops.
        epoch, given = self._position if self._resumes and self._position else (self._epoch, 0)
        self._resumes = False
        samples, batches = np.argsort(-self._lengths, kind="stable"), np.arange(len(self._bounds))
        if self._shuffle and len(samples):
            rng = np.random.default_rng([self._seed, epoch])
            capacities = _largest_batches(self._lengths[samples], self._bounds)
            samples = samples[np.lexsort((rng.permutation(len(samples)), capacities))]
            batches = rng.permutation(batches)
        for count, batch in enumerate(batches[self._rank :: self._world_size][given:], given + 1):
            self._position = epoch, count
            yield samples[slice(*self._bounds[batch])].tolist()
        # Where epochs are numbered, a state must tell the end of one from its start.
        self._position = (epoch, len(self)) if self._has_set_epoch else None


def _fill_batches(longest_first: Integers, max_tokens: int) -> list[tuple[int, int]]:
    edges = [0]
    while edges[-1] < len(longest_first):
        room = max_tokens // max(int(longest_first[edges[-1]]), 1)
        edges.append(min(edges[-1] + room, len(longest_first)))
    return list(pairwise(edges))


def _largest_batches(longest_first: Integers, bounds: list[tuple[int, int]]) -> Integers:
    """For each sample, the size of the largest of these batches that it could be in.

    Samples for which that is the same can change places, and no batch then pads to more items than
    the fullest one does now.
    """
    starts, stops = np.transpose(bounds)
    lengths = np.maximum(longest_first, 1)
    room = ((stops - starts) * lengths[starts]).max() // lengths
    sizes = np.unique(stops - starts)
    largest: Integers = sizes[sizes.searchsorted(room, side="right") - 1]
    return largest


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
