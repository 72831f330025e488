"""Lets `DistributedDataParallel` find the values in a ragged output.

With `find_unused_parameters=True`, it takes a parameter for unused unless a dense tensor in the
output leads to it.
"""

from types import ModuleType

from ragged._tensor.base import values_of


def register(distributed: ModuleType) -> None:
    usual = distributed._find_tensors  # which calls itself by that name, for lists and dicts
    vars(distributed)["_find_tensors"] = lambda output: usual(values_of(output))
