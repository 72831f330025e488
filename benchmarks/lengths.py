"""How long the sequences of each workload are."""

from typing import Any

import numpy as np


def draw_lengths(name: str, items: int, rng: np.random.Generator) -> Any:
    def up_to(total: int, lengths: Any) -> Any:
        return lengths[: max(1, np.searchsorted(np.cumsum(lengths), total))].astype(np.int64)

    if name == "short":
        return up_to(items, rng.geometric(0.6, items))
    if name == "ones":
        return np.ones(items, np.int64)
    if name == "sparse":
        return up_to(items, rng.geometric(0.2, 2 * items) * (rng.random(2 * items) < 0.2))
    if name.isdecimal():  # the mean
        return up_to(items, rng.geometric(1 / int(name), 2 * items // int(name) + 8))
    if name == "long":
        return up_to(items, rng.integers(512, 4097, items // 512 + 1))
    if name == "skewed":
        lengths = up_to(items // 2, np.minimum(rng.zipf(1.8, items // 2), 10_000))
        return np.insert(lengths, len(lengths) // 2, items // 2)
    return up_to(items, np.ceil(rng.lognormal(2.75, 0.7, items // 8 + 32)))
