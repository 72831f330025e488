"""To and from Paddle's own tensors."""

import re
from importlib import import_module
from typing import Any

import numpy as np

from ragged._backend import is_array, to_host
from ragged._backend.dtypes import dtype_named
from ragged._errors import BackendError, RaggedError
from ragged._lod import LoD, levels_of
from ragged._lod.alignment import check_same_structure
from ragged._ops.operands import TensorLike, as_operand
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.construct import from_lengths, from_offsets, tensor
from ragged._types import LISTS, Array, HostArray, Integers, IntegersLike
from ragged.paddle._inputs import rows_of

# The dtypes that Paddle has, with their codes in its binary format.
DTYPE_CODES = {
    "bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "float64": 6,
    "uint8": 20, "int8": 21, "bfloat16": 22, "complex64": 23, "complex128": 24,
}  # fmt: skip


def for_paddle(x: Any) -> tuple[HostArray, list[Integers]]:
    """Contiguous values of a dtype that Paddle has, and the offsets of each level."""
    x = x if is_array(x) else as_operand(x)
    values = to_host(values_of(x))
    if values.dtype.name not in DTYPE_CODES:
        hint = "; Paddle would take its bits for bfloat16" if values.dtype.name == "uint16" else ""
        raise TypeError(f"Paddle has no dtype {values.dtype}{hint}")
    offsets = [level.offsets for level in levels_of(lod_of(x))]
    return values.astype(dtype_named(values.dtype.name), order="C", copy=False), offsets


def create_lod_tensor(
    data: TensorLike | Array, recursive_seq_lens: IntegersLike, place: Any = None
) -> Any:
    """A tensor from an array and lengths, outermost level first.

    As in Paddle, lists of sequences must have those lengths, and gain an axis of size 1. A
    `paddle.CUDAPlace` moves the result to CuPy.

    >>> rg.paddle.create_lod_tensor(np.arange(3), [[2, 1]]).tolist()
    [[0, 1], [2]]
    >>> rg.paddle.create_lod_tensor([[1, 2], [3]], [[2, 1]]).values.shape
    (3, 1)
    """
    is_plain = isinstance(recursive_seq_lens, LISTS) and not recursive_seq_lens
    if isinstance(data, LISTS):
        lod = LoD.from_lengths(recursive_seq_lens)
        x = tensor(data, depth=lod.depth)[..., None]
        check_same_structure(lod, x.lod, ("recursive_seq_lens", "data"))
    else:
        values = rows_of(from_paddle(data) if hasattr(data, "set_lod") else data, "data")
        x = from_lengths(values, [len(values)] if is_plain else recursive_seq_lens)
    if place is not None and "cpu" not in str(place).lower():
        gpu = re.search(r"gpu:(\d+)", str(place))
        if gpu is None:
            raise BackendError(f"place must be None, a CPUPlace or a CUDAPlace, not {place!r}")
        x = x.to("cupy", int(gpu[1]))
    return x.values if is_plain else x


def from_paddle(t: Any) -> Any:
    """Copies a Paddle `LoDTensor`, `DenseTensor` or `Tensor` to NumPy; a plain array if no LoD.

    >>> rg.paddle.from_paddle(rg.paddle.to_paddle([[1, 2], [3]]))
    RaggedTensor([[1, 2], [3]], dtype=int64)
    """
    t = t.get_tensor() if hasattr(t, "get_tensor") else t
    if not hasattr(t, "set_lod"):
        raise TypeError(f"expected a Paddle tensor, not {type(t).__name__}")
    values = np.asarray(t.__array__()).copy()
    if values.dtype == np.uint16:  # which is how Paddle shows bfloat16
        values = values.view(dtype_named("bfloat16"))
    return from_offsets(values, t.lod()) if t.lod() else values


def to_paddle(x: TensorLike | Array) -> Any:
    """Copies to a Paddle `DenseTensor` (`LoDTensor` before Paddle 3) on the CPU.

    >>> rg.paddle.to_paddle([[1, 2], [3]]).lod()
    [[0, 2, 3]]
    """
    values, offsets = for_paddle(x)
    if any(len(level) < 2 for level in offsets):
        raise RaggedError("Paddle cannot hold a level that has no sequences")
    try:
        paddle = import_module("paddle")
    except ImportError as error:
        raise BackendError("to_paddle needs Paddle: pip install paddlepaddle") from error
    core = paddle.base.core
    result = (getattr(core, "DenseTensor", None) or core.LoDTensor)()
    stored = values.view(np.uint16) if values.dtype.name == "bfloat16" else values
    result.set(stored, paddle.CPUPlace())
    result.set_lod([level.tolist() for level in offsets])
    return result
