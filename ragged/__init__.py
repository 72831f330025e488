"""Nested sequences of unequal length: one flat array of values, plus offsets.

>>> scores = rg.tensor([[0.0, 0.0], [], [3.0]])
>>> rg.softmax(scores).tolist()
[[0.5, 0.5], [], [1.0]]
"""

from ragged import _build_check, _pickling  # noqa: F401
from ragged._checks.checking import check
from ragged._checks.report import Report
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
from ragged._io.records.container import Records
from ragged._io.records.faults import Fault
from ragged._io.writer import Writer
from ragged._lod import LoD
from ragged._ops.arange import arange
from ragged._ops.attention import attention
from ragged._ops.combine import concat, stack
from ragged._ops.compare import allclose, array_equal, where
from ragged._ops.expand import expand
from ragged._ops.hashing import duplicated, fingerprint
from ragged._ops.levels import flatten, from_row_ids, group, group_by, positions, regroup, row_ids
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
from ragged._text.prefixes import PrefixTree, prefix_tree
from ragged._text.sampler import TokenBudgetSampler
from ragged._text.tags import Spans, spans_to_tags, tags_to_spans
from ragged._text.vocabulary import lookup
from ragged._text.windows import Windows, windows
from ragged._text.words import from_word_ids
from ragged._version import __version__

# The API page makes its index of these groups.
__all__ = [  # noqa: RUF022
    "__version__",
    # Building
    "RaggedTensor", "LoD", "TensorLike", "tensor", "from_offsets", "from_lengths", "from_row_ids",
    "arange",
    # Checking
    "check", "Report", "Fault", "validate", "is_valid", "check_aligned", "array_equal", "allclose",
    # Expand, softmax and attention
    "expand", "softmax", "log_softmax", "softmax_workspace", "attention",
    # Reductions
    "sum", "prod", "mean", "median", "var", "std", "max", "min", "argmax", "argmin", "any", "all",
    "logsumexp", "first", "last",
    # Along a sequence
    "cumsum", "cummax", "cummin", "shift", "reverse", "sort", "argsort", "topk", "TopK", "unique",
    "searchsorted", "ngrams",
    # Rearranging
    "concat", "stack", "flatten", "group", "group_by", "regroup", "spans", "split", "take", "where",
    "row_ids", "positions",
    # Duplicates
    "fingerprint", "duplicated",
    # Text
    "lookup", "join", "from_word_ids", "tags_to_spans", "Spans", "spans_to_tags", "wrap",
    "truncate", "windows", "Windows",
    # Batches
    "pad", "Padded", "unpad", "pack", "Packed", "prefix_tree", "PrefixTree", "collate",
    "TokenBudgetSampler",
    # Files and other libraries
    "load", "iter_batches", "Records", "save", "Writer", "from_arrow", "to_arrow", "arrow_udf",
    "from_nested", "to_nested",
    # Settings
    "get_num_threads", "set_num_threads", "show_config",
    # Errors
    "RaggedError", "LoDError", "AlignmentError", "AlignmentWarning", "EmptySequenceError",
    "BackendError",
]  # fmt: skip

_pickling.use_public_names(__name__)
_hooks.install()
