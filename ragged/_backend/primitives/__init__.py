"""The primitives: pure functions of flat arrays, offsets and sizes, one family to a file.

Every operation is written over these, and each has one record, which this file describes. Their
callers have checked sizes and alignment. Indices are int64 arrays of the same back end.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, TypeVar

from ragged._core import Segments
from ragged._types import Array, Dtype

if TYPE_CHECKING:
    from ragged._backend.protocol import Backend as Backend
else:  # that class is made of the primitives, so they cannot import it
    Backend = object

_Definition = TypeVar("_Definition", bound=Callable[..., object])

Reads: TypeAlias = Literal["indices", "arguments", "result"]


class Spec(NamedTuple):
    """An array's shape and dtype, without its contents."""

    shape: tuple[int, ...]
    dtype: Dtype


class Backward(NamedTuple):
    """What a gradient is worked out from, besides the arguments of the call."""

    upstream: Array  # the gradient of the result
    result: Array | None
    wanted: list[bool]  # whether each array among the arguments needs a gradient


class Primitive(NamedTuple):
    """The record of a primitive. Below, `*args` are the arguments of one call to it.

    `portable(backend, *args)` defines it, in other primitives and the back end's basics. It runs
    wherever a back end has no kernel of that name.

    `result(backend, *args)` gives a `Spec` for each array that it returns.

    `gradient(backend, backward, *args)` gives the gradients of the arrays among the arguments, in
    order; any that it leaves off the end get none. It is written in primitives, so it can be
    differentiated in its turn. Without it, autograd follows the portable definition.

    `reads(*args)` says what to keep for the gradient: only the "indices" and masks, those and the
    "result", or all the "arguments". An array that was not kept arrives as its `Spec`, and the user
    is free to overwrite it.

    `accepts(backend, *args)` says whether a kernel would stay within the arrays. Operations never
    ask, but a custom op must, since anyone can call it. By default, the first argument needs a row
    for each item of the second.

    With `overwrites`, the result may reuse the memory of the first argument.
    """

    name: str
    portable: Callable[..., Array]
    result: Callable[..., Sequence[Spec]]
    gradient: Callable[..., Sequence[Array | None]] | None
    reads: Callable[..., Reads]
    accepts: Callable[..., bool]
    overwrites: bool


PRIMITIVES: dict[str, Primitive] = {}


def _has_a_row_per_item(backend: Backend, values: Array, segments: Segments, *_: object) -> bool:
    return len(values) == segments.total


def primitive(
    result: Callable[..., Sequence[Spec]],
    gradient: Callable[..., Sequence[Array | None]] | None = None,
    reads: Callable[..., Reads] = lambda *_: "indices",
    accepts: Callable[..., bool] = _has_a_row_per_item,
    overwrites: bool = False,
) -> Callable[[_Definition], _Definition]:
    """Makes a record for the function below it, which is the portable definition."""

    def register(portable: _Definition) -> _Definition:
        name = portable.__name__
        PRIMITIVES[name] = Primitive(name, portable, result, gradient, reads, accepts, overwrites)
        return portable

    return register


def rows_like(backend: Backend, like: Array, count: int, dtype: Dtype | None = None) -> list[Spec]:
    """The spec of `count` items shaped like those of `like`, and by default of its dtype."""
    return [Spec((count, *like.shape[1:]), backend.dtype_of(like) if dtype is None else dtype)]


def with_item_axes(leading: Array, like: Array) -> Array:
    """`leading`, with axes of size 1 added at its end so that it broadcasts against `like`."""
    return leading.reshape(leading.shape + (1,) * (like.ndim - leading.ndim))
