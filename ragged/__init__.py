"""Nested sequences of unequal length: one flat array of values, plus offsets.

>>> scores = rg.tensor([[0.0, 0.0], [], [3.0]])
>>> rg.softmax(scores).tolist()
[[0.5, 0.5], [], [1.0]]
"""

from ragged import _build_check  # noqa: F401
from ragged._config import get_num_threads, set_num_threads, show_config
from ragged._construct import from_lengths, from_offsets, tensor
from ragged._errors import (
    AlignmentError,
    AlignmentWarning,
    EmptySequenceError,
    LoDError,
    RaggedError,
)
from ragged._lod import LoD
from ragged._ops.expand import expand
from ragged._ops.reduce import max, mean, min, sum
from ragged._ops.softmax import log_softmax, softmax
from ragged._ops.validate import check_aligned, is_valid, validate
from ragged._tensor import RaggedTensor
from ragged._version import __version__

__all__ = [
    "AlignmentError",
    "AlignmentWarning",
    "EmptySequenceError",
    "LoD",
    "LoDError",
    "RaggedError",
    "RaggedTensor",
    "__version__",
    "check_aligned",
    "expand",
    "from_lengths",
    "from_offsets",
    "get_num_threads",
    "is_valid",
    "log_softmax",
    "max",
    "mean",
    "min",
    "set_num_threads",
    "show_config",
    "softmax",
    "sum",
    "tensor",
    "validate",
]
