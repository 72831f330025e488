"""Nested sequences of unequal length: one flat array of values, plus offsets.

>>> scores = rg.tensor([[0.0, 0.0], [], [3.0]])
>>> rg.softmax(scores).tolist()
[[0.5, 0.5], [], [1.0]]
"""

from ragged import _build_check, _pickling  # noqa: F401
from ragged._config import get_num_threads, set_num_threads, show_config
from ragged._errors import (
    AlignmentError,
    AlignmentWarning,
    BackendError,
    EmptySequenceError,
    LoDError,
    RaggedError,
)
from ragged._io.files import iter_batches, load, save
from ragged._io.interchange import arrow_udf, from_arrow, to_arrow
from ragged._io.jagged import from_nested, to_nested
from ragged._lod import LoD
from ragged._ops.arange import arange
from ragged._ops.attention import attention
from ragged._ops.combine import concat, stack
from ragged._ops.compare import allclose, array_equal, where
from ragged._ops.expand import expand
from ragged._ops.levels import flatten, from_row_ids, group, positions, regroup, row_ids
from ragged._ops.operands import TensorLike
from ragged._ops.order import TopK, argsort, reverse, sort, topk
from ragged._ops.pad import Padded, pad, unpad
from ragged._ops.reduce import (
    all,
    any,
    argmax,
    argmin,
    first,
    last,
    logsumexp,
    max,
    mean,
    median,
    min,
    prod,
    std,
    sum,
    var,
)
from ragged._ops.scans import cummax, cummin, cumsum, shift
from ragged._ops.search import searchsorted, unique
from ragged._ops.softmax import log_softmax, softmax, softmax_workspace
from ragged._ops.spans import ngrams, spans, split
from ragged._ops.take import take
from ragged._ops.validate import check_aligned, is_valid, validate
from ragged._protocols import hooks as _hooks
from ragged._tensor.construct import from_lengths, from_offsets, tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._text.collate import collate
from ragged._text.edges import truncate, wrap
from ragged._text.join import join
from ragged._text.packing import Packed, pack
from ragged._text.sampler import TokenBudgetSampler
from ragged._text.tags import Spans, spans_to_tags, tags_to_spans
from ragged._text.vocabulary import lookup
from ragged._text.windows import Windows, windows
from ragged._text.words import from_word_ids
from ragged._version import __version__

__all__ = [
    "AlignmentError",
    "AlignmentWarning",
    "BackendError",
    "EmptySequenceError",
    "LoD",
    "LoDError",
    "Packed",
    "Padded",
    "RaggedError",
    "RaggedTensor",
    "Spans",
    "TensorLike",
    "TokenBudgetSampler",
    "TopK",
    "Windows",
    "__version__",
    "all",
    "allclose",
    "any",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "array_equal",
    "arrow_udf",
    "attention",
    "check_aligned",
    "collate",
    "concat",
    "cummax",
    "cummin",
    "cumsum",
    "expand",
    "first",
    "flatten",
    "from_arrow",
    "from_lengths",
    "from_nested",
    "from_offsets",
    "from_row_ids",
    "from_word_ids",
    "get_num_threads",
    "group",
    "is_valid",
    "iter_batches",
    "join",
    "last",
    "load",
    "log_softmax",
    "logsumexp",
    "lookup",
    "max",
    "mean",
    "median",
    "min",
    "ngrams",
    "pack",
    "pad",
    "positions",
    "prod",
    "regroup",
    "reverse",
    "row_ids",
    "save",
    "searchsorted",
    "set_num_threads",
    "shift",
    "show_config",
    "softmax",
    "softmax_workspace",
    "sort",
    "spans",
    "spans_to_tags",
    "split",
    "stack",
    "std",
    "sum",
    "tags_to_spans",
    "take",
    "tensor",
    "to_arrow",
    "to_nested",
    "topk",
    "truncate",
    "unique",
    "unpad",
    "validate",
    "var",
    "where",
    "windows",
    "wrap",
]

_pickling.use_public_names(__name__)
_hooks.install()
