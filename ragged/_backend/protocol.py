"""The few primitives that every operation is written over."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array, Dtype, HostArray


class Repeated(NamedTuple):
    """An operand that stands for `repeat(rows, segments)`, which a back end need not build."""

    rows: Array
    segments: Segments


def check_not_broadcast(shape: Sequence[int], strides: Sequence[int]) -> None:
    if all(shape) and any(
        size > 1 and step == 0 for size, step in zip(shape, strides, strict=True)
    ):
        raise RaggedError("out is broadcast; pass an array that can be written to")


class Backend(Protocol):
    """Primitives on flat arrays. Callers have checked sizes, indices and alignment.

    Indices and starts are int64 arrays of the back end. `out`, where given, has the result's
    shape and dtype, and may overlap the inputs.
    """

    def using(self, array: Array, /) -> AbstractContextManager[Any]:
        """Makes the device of `array` the current one."""

    def from_host(self, array: HostArray, like: Array, /) -> Array:
        """`array`, moved to where `like` is."""

    def to_host(self, array: Array, /) -> HostArray: ...

    def offsets(self, segments: Segments, like: Array, /) -> Array:
        """The offsets, where `like` is. They must not be written to."""

    def empty(self, shape: tuple[int, ...], like: Array, /) -> Array:
        """An array with the dtype and place of `like`."""

    def arange(self, size: int, like: Array, /) -> Array:
        """The int64 numbers below `size`, where `like` is."""

    def memory_size(self, like: Array, /) -> int:
        """The most bytes that an array could take where `like` is."""

    def check_writable(self, out: Array, /) -> None: ...

    def concatenate(self, arrays: Sequence[Array], /) -> Array: ...

    def repeat(self, rows: Array, segments: Segments, out: Array | None = None, /) -> Array:
        """Each sequence's row, once for each of its items."""

    def take(self, values: Array, indices: Array, /) -> Array: ...

    def take_within(
        self, values: Array, segments: Segments, positions: Array, wanted: Segments, /
    ) -> Array | None:
        """Each sequence's items at `positions`, which `wanted` cuts; None if one is missing."""

    def compress(self, values: Array, mask: Array, count: int, /) -> Array:
        """The `count` rows whose mask is true."""

    def take_ranges(
        self, values: Array, starts: Array, segments: Segments, step: int = 1, /
    ) -> Array:
        """Item k of sequence s is row `starts[s] + k * step`."""

    def put_ranges(self, out: Array, starts: Array, values: Array, segments: Segments, /) -> None:
        """Writes item k of sequence s to row `starts[s] + k` of a contiguous `out`."""

    def elementwise(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        outs: Sequence[Array | None],
        options: dict[str, Any],
        /,
    ) -> Sequence[Array]:
        """The back end's version of a NumPy function, on arrays, scalars and `Repeated`."""

    def softmax(
        self,
        values: Array,
        segments: Segments,
        logarithm: bool,
        dtype: Dtype,
        out: Array | None = None,
        workspace: Array | None = None,
        /,
    ) -> Array: ...

    def softmax_workspace(self, values: Array, segments: Segments, /) -> int: ...

    def reduce(
        self,
        name: str,
        values: Array,
        segments: Segments,
        dtype: Dtype,
        weights: Array | None = None,
        ddof: float = 0,
        /,
    ) -> Array:
        """A row per sequence. That of an empty one is the identity, or else arbitrary."""

    def cumsum(self, values: Array, segments: Segments, dtype: Dtype, /) -> Array: ...

    def sort(
        self,
        values: Array,
        segments: Segments,
        descending: bool,
        kept: Segments,
        with_values: bool,
        with_positions: bool,
        /,
    ) -> tuple[Array, Array]:
        """The start of each sorted sequence, as long as in `kept`, and where its items were."""


class DeviceBackend(Backend, Protocol):
    """A back end that has devices of its own."""

    def to_device(self, array: Array, device: object, /) -> Array:
        """`array` on the device that its library calls `device`; by default, where it is."""


class TorchBackend(DeviceBackend, Protocol):
    """Adds what a NumPy or CuPy array can do for itself, but a torch tensor spells otherwise."""

    def dtype_of(self, array: Array, /) -> Dtype: ...

    def astype(self, array: Array, dtype: Dtype | type, copy: bool, /) -> Array: ...

    def to_cupy(self, array: Array, /) -> Array: ...
