"""The part of `cuda.compute` that the benchmark uses, over the emulator's arrays."""

from types import SimpleNamespace

import numpy as np

OpKind, SortOrder = SimpleNamespace(PLUS=np.sum), SimpleNamespace(ASCENDING=np.sort)


def _algorithm(function, source, target):
    def run(*, temp_storage, start_offsets_in, end_offsets_in, num_segments, **arguments):
        if temp_storage is None:
            return 1
        bounds = zip(start_offsets_in.get()[:num_segments], end_offsets_in.get(), strict=True)
        values = arguments[source].get()
        arguments[target]._host[:] = np.hstack([function(values[i:j]) for i, j in bounds])
        return None

    return run


def make_segmented_reduce(*, op, **arrays):
    return _algorithm(op, "d_in", "d_out")


def make_segmented_sort(*, order, **arrays):
    return _algorithm(order, "d_in_keys", "d_out_keys")
