"""The shapes of input that Paddle's operations ask for."""

from typing import Any

from ragged._backend import dtype_of, to_host
from ragged._errors import AlignmentError, counted
from ragged._ops.operands import as_operand
from ragged._tensor.base import values_of
from ragged._tensor.plain_arrays import as_values
from ragged._types import Array, HostArray


def rows_of(x: Any, name: str) -> Array:
    """The values, whatever LoD they have."""
    return values_of(as_operand(x, name))


def column(values: Array, name: str, integers: bool = False) -> Array:
    """`[R]` or `[R, 1]`, as `[R]`."""
    if values.shape[1:] not in ((), (1,)):
        raise AlignmentError(f"{name} must have shape [R] or [R, 1], not {list(values.shape)}")
    if integers and len(values) and dtype_of(values).kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {values.dtype}")
    return values[:, 0] if values.ndim == 2 else values


def one_per_sequence(numbers: Any, name: str, count: int) -> HostArray:
    array = column(to_host(as_values(numbers, name)), name, integers=True)
    if len(array) != count:
        message = f"{name} has {counted(len(array), 'row')} for {counted(count, 'sequence')}"
        raise AlignmentError(message, expected=count, actual=len(array))
    host: HostArray = array
    return host
