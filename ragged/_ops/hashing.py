"""`fingerprint` and `duplicated`, which both tell sequences apart by hashing them on the CPU."""

from typing import Any

import numpy as np

from ragged import _core
from ragged._arguments import as_integer, as_size
from ragged._backend import backend_of, to_host
from ragged._backend.dtypes import OBJECT, is_float
from ragged._convert.casting import array_of
from ragged._convert.strings import numbered
from ragged._errors import RaggedError
from ragged._lod import (
    LoD,
    describe_at,
    innermost,
    level_index,
    levels_of,
    outer_lod,
    with_innermost,
)
from ragged._lod.segments import Levels, uniform
from ragged._ops.operands import TensorLike, as_operand, as_tensor
from ragged._tensor.base import parts_of
from ragged._tensor.tensor import tensor_or_array
from ragged._types import Array, HostArray, Level

_STRING = np.dtypes.StringDType()


def fingerprint(
    x: TensorLike | Array, level: Level = -1, *, ngram: int | None = None, seed: int = 0
) -> Any:
    """A uint64 hash of each sequence at `level`, or of each row of a plain array.

    The items are integers or strings. The result is the same on every machine, for every width of
    integer, and in every later version. It is XXH64 of a string's UTF-8, and of a sequence's
    integers, or the hashes of what it holds, as little-endian 64-bit words.

    >>> rg.fingerprint([[1, 2], [3], [1, 2]]).tolist()
    [5411092459628516524, 9779591251059558465, 5411092459628516524]

    With `ngram`, each run of that many items in an innermost sequence gets the hash that it would
    have as a sequence. The runs are not built.

    >>> rg.fingerprint([[1, 2, 1, 2], [3]], ngram=2) == rg.fingerprint([[1, 2]])[0]
    RaggedTensor([[True, False, True], []], dtype=bool)
    """
    if (seed := as_integer(seed, "seed", minimum=0)) >> 64:
        raise RaggedError(f"seed must fit in 64 bits, and {seed} does not")
    values, lod = parts_of(as_operand(x) if ngram is None else as_tensor(x))
    depth = _outer_depth(lod, level)
    items = _as_integers_or_strings(_on_host(values), lod)
    if ngram is None:
        hashes, lod = hashes_of(items, levels_of(lod)[depth:], seed), outer_lod(lod, depth)
    elif depth == lod.depth - 1:
        n = as_size(as_integer(ngram, "ngram", minimum=1), "ngram")
        hashes, grams = _core.ngram_hashes(_hashed_strings(items, seed), innermost(lod), n, seed)
        lod = with_innermost(lod, grams)
    else:
        raise RaggedError(
            "ngram= takes the innermost level. For n-grams that cross its sequences, flatten x "
            "first; for n-grams of whole sequences, give it fingerprint(x)"
        )
    return tensor_or_array(backend_of(values).from_host(hashes, values), lod)


def duplicated(x: TensorLike | Array, level: Level = 0) -> Any:
    """For each sequence at `level`, or each row of a plain array, whether an earlier one equals it.

    The earlier one may be anywhere in the batch. The answer is exact, since sequences with the
    same hash are compared. All NaNs of a float dtype count as one.

    >>> x = rg.tensor([[1, 2], [3], [1, 2]])
    >>> x[~rg.duplicated(x)].tolist()
    [[1, 2], [3]]
    >>> rg.duplicated([[["Hi"], ["Bye"]], [["Hi"]]], level=1).tolist()
    [[False, False], [True]]
    """
    values, lod = parts_of(as_operand(x))
    depth = _outer_depth(lod, level)
    # Equal things get equal numbers, from the elements outwards.
    numbers = _numbers_for(_on_host(values))
    for segments in reversed(levels_of(lod)[depth:] or (uniform(len(numbers), 1),)):
        numbers = _core.first_equal_sequences(numbers, segments)
    is_repeat = numbers != np.arange(len(numbers))
    return tensor_or_array(backend_of(values).from_host(is_repeat, values), outer_lod(lod, depth))


def hashes_of(items: HostArray, levels: Levels, seed: int) -> HostArray:
    """Of each sequence of the first of `levels`, or with none of each row."""
    hashes = _hashed_strings(items, seed)
    if not levels and (hashes is items or items.ndim > 1):
        levels = (uniform(len(items), 1),)
    for segments in reversed(levels):
        hashes = _core.sequence_hashes(hashes, segments, seed)
    return hashes


def as_bits(values: HostArray) -> HostArray:
    """Integers that are equal where these numbers or times are. All NaNs count as one."""
    if values.dtype.kind in "iu":
        return values
    if values.dtype.kind in "bmM":
        return values.astype(np.int64 if values.dtype.itemsize > 1 else np.uint8)
    if values.dtype.kind == "c":
        return np.stack([as_bits(values.real), as_bits(values.imag)], -1)
    with np.errstate(invalid="ignore"):  # for signalling NaNs
        floats = np.where(values == values, values + 0, np.nan)  # adding 0 turns -0.0 into 0.0
    return np.asarray(floats, np.float64).view(np.int64)


def _outer_depth(lod: LoD, level: Level) -> int:
    if not lod.depth and level not in (0, -1):
        raise RaggedError(f"x is a plain array, which has no level {level!r}")
    return level_index(lod, level) if lod.depth else 0


def _on_host(values: Array) -> HostArray:
    """The kernels take plain strings, which text is if it has a string for what is missing."""
    host = to_host(values)
    return host.astype(_STRING) if isinstance(getattr(host.dtype, "na_object", None), str) else host


def _as_integers_or_strings(values: HostArray, lod: LoD) -> HostArray:
    kind = values.dtype.kind
    if kind in "iu" or values.dtype == _STRING:
        return values
    if kind == "b" or not values.size:
        return values.astype(np.uint8) if kind == "b" else np.zeros(values.shape, np.uint8)
    if kind not in "TUO":
        raise TypeError(f"fingerprint takes integers or strings, not {values.dtype}")

    def place(index: int) -> str:
        return describe_at(lod, lod.depth, index // (values.size // len(values)))

    items = values.ravel().tolist()
    for index, item in enumerate(items):
        if not isinstance(item, str):
            raise TypeError(
                f"fingerprint takes strings or an integer dtype, not {item!r:.60} at {place(index)}"
            )
    return np.reshape(array_of(items, _STRING, place), values.shape)


def _hashed_strings(items: HostArray, seed: int) -> HostArray:
    if items.dtype.kind != "T":
        return items
    return _core.string_hashes(items.ravel(), seed).reshape(items.shape)


def _numbers_for(values: HostArray) -> HostArray:
    if 0 in values.shape[1:]:  # with no bytes, sequences of any length would look alike
        return np.zeros(len(values), np.uint8)
    if values.dtype == _STRING:
        return _core.first_equal_strings(values.ravel()).reshape(values.shape)
    is_short_float = is_float(values.dtype) and values.dtype.itemsize <= 8
    if values.dtype.kind in "iubmM" or is_short_float or values.dtype.char in "FD":
        return as_bits(values)
    return numbered(values.astype(OBJECT, copy=False))[0]
