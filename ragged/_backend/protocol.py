"""What an operation may ask of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from ragged._backend.dtypes import FLOAT64
from ragged._backend.primitives import moving, normalising, ordering, reducing
from ragged._core import Segments
from ragged._errors import RaggedError
from ragged._types import Array, Dtype, HostArray

_UFUNCS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_NO_CONTEXT = nullcontext()


class Repeated(NamedTuple):
    """An operand that stands for `repeat(rows, segments)`, which a back end need not build."""

    rows: Array
    segments: Segments


class Backend(ABC):
    """The arrays of one library: the primitives, and the basics that their definitions use.

    The basics are spelt here as NumPy and CuPy spell them. A subclass overrides those that its
    library spells otherwise, and each primitive for which it has a kernel. `like` is always an
    array on the device in question. Arguments are passed by position.
    """

    xp: ModuleType  # the library, for functions that all three name alike, such as exp and where

    take = moving.take
    compress = moving.compress
    take_within = moving.take_within
    take_ranges = moving.take_ranges
    put_ranges = moving.put_ranges
    repeat = moving.repeat
    reduce = reducing.reduce
    weighted_sum_gradients = reducing.weighted_sum_gradients
    softmax = normalising.softmax
    softmax_gradient = normalising.softmax_gradient
    cumsum = ordering.cumsum
    argsort = ordering.argsort
    sort = ordering.sort

    # For `out=`, which has the result's shape and dtype, and may overlap the other arguments.

    def repeat_into(self, out: Array, rows: Array, segments: Segments, /) -> None:
        out[...] = self.repeat(rows, segments)

    def softmax_into(
        self, out: Array, values: Array, segments: Segments, logarithm: bool, workspace: Array, /
    ) -> None:
        out[...] = self.softmax(values, segments, logarithm)

    def softmax_workspace(self, values: Array, segments: Segments, /) -> int:
        """The bytes of `workspace` that `softmax_into` needs, if it is to allocate none."""
        return 0

    def check_writable(self, out: Array, /) -> None:
        """Refuses an array whose elements cannot each be written to."""
        strides = out.stride() if hasattr(out, "stride") else out.strides
        sizes_and_steps = zip(out.shape, strides, strict=True)
        if all(out.shape) and any(size > 1 and step == 0 for size, step in sizes_and_steps):
            raise RaggedError("out is broadcast; pass an array that can be written to")

    # The basics.

    @abstractmethod
    def elementwise(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        outs: Sequence[Array | None],
        options: dict[str, Any],
        /,
    ) -> Sequence[Array]:
        """The library's version of a NumPy function, on arrays, scalars and `Repeated`."""

    @abstractmethod
    def from_host(self, array: HostArray, like: Array, /) -> Array: ...

    @abstractmethod
    def to_host(self, array: Array, /) -> HostArray: ...

    @abstractmethod
    def offsets(self, segments: Segments, like: Array, /) -> Array:
        """The offsets as an array of the library's. It is cached, so it must not be written to."""

    @abstractmethod
    def memory_size(self, like: Array, /) -> int:
        """The most bytes that an array could take."""

    def using(self, like: Array, /) -> AbstractContextManager[object]:
        """Within this, the library's own operators run on the device of `like`."""
        return _NO_CONTEXT

    def is_tracked(self, *arguments: object) -> bool:
        """Whether autograd is recording what is done with any of these."""
        return False

    def dtype_of(self, array: Array, /) -> Dtype:
        """The NumPy dtype, whatever the library calls it."""
        dtype: Dtype = array.dtype
        return dtype

    def widest_float(self, like: Array, /) -> Dtype:
        return FLOAT64

    def astype(self, array: Array, dtype: Dtype | type, copy: bool = False, /) -> Array:
        return array.astype(dtype, order="C" if copy else "K", copy=copy)

    def empty(self, shape: tuple[int, ...], like: Array, /) -> Array:
        """An array with the dtype of `like`."""
        return self.xp.empty(shape, like.dtype)

    def arange(self, size: int, like: Array, /) -> Array:
        return self.xp.arange(size, dtype=np.int64)

    def concatenate(self, arrays: Sequence[Array], /) -> Array:
        with self.using(arrays[0]):
            return self.xp.concatenate(arrays)

    def owners(self, segments: Segments, like: Array, /) -> Array:
        """For each item, the number of its sequence."""
        ends, items = self.offsets(segments, like)[1:], self.arange(segments.total, like)
        return self.xp.searchsorted(ends, items, side="right")

    def put_rows(self, base: Array, rows: Array, values: Array, /) -> None:
        base[rows] = values

    def combine_rows(self, how: str, values: Array, rows: Array, count: int, /) -> Array:
        """Row r is the "sum", "prod", "max" or "min" of the values whose entry in `rows` is r.

        Where there are none it is 0, or 1 for a product.
        """
        result = self.xp.full((count, *values.shape[1:]), how == "prod", values.dtype)
        if how in ("max", "min"):
            result[rows] = values
        getattr(self.xp, _UFUNCS[how]).at(result, rows, values)
        return result
