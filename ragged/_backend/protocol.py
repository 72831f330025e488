"""The `Backend` class: the primitives and array functions that operations are written in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from math import prod
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ragged._backend.dtypes import FLOAT32, FLOAT64, INT64, UINT64, is_float
from ragged._backend.primitives import (
    Kind,
    Primitive,
    filling,
    moving,
    narrowing,
    normalising,
    numbering,
    ordering,
    reducing,
    scanning,
    with_item_axes,
)
from ragged._core import Segments, item_shape_of, level_from_lengths
from ragged._errors import RaggedError
from ragged._lod.segments import uniform
from ragged._types import Array, Dtype, HostArray

_UFUNCS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_NO_CONTEXT = nullcontext()

_Result = TypeVar("_Result")


class Backend(ABC):
    """The arrays of one library: the primitives, and the basics that their definitions use.

    The basics are spelt here as NumPy and CuPy spell them, and a subclass overrides those that its
    library spells otherwise. `like` is always an array on the device in question. Arguments are
    passed by position.
    """

    kind: Kind  # which of a primitive's kernels it runs
    xp: ModuleType  # the library, for functions that all three name alike, such as exp and where

    # The most used primitives are methods too, which is quicker than `moving.take(backend, ...)`.
    take, take_within, compress = moving.take, moving.take_within, moving.compress
    take_ranges, put_ranges = moving.take_ranges, moving.put_ranges
    repeat, repeat_into = moving.repeat, moving.repeat_into
    rows_at, ranges_at, runs_at = numbering.rows_at, numbering.ranges_at, numbering.runs_at
    ranges, item_positions = numbering.ranges, numbering.item_positions
    put_row, fill_empties, marked = filling.put_row, filling.fill_empties, filling.marked
    pad, shifted = filling.pad, filling.shifted
    narrow, scan = narrowing.narrow, scanning.scan
    reduce, weighted_sum = reducing.reduce, reducing.weighted_sum
    softmax, softmax_into = normalising.softmax, normalising.softmax_into
    argsort, sort, search = ordering.argsort, ordering.sort, ordering.search

    def dispatch(self, primitive: Primitive[..., _Result]) -> Callable[..., _Result]:
        """What runs a primitive on this back end's arrays."""
        return primitive.kernel_or(partial(primitive.portable, self), self.kind)

    def in_one_step(self, steps: Callable[..., _Result], /, *arguments: object) -> _Result:
        """`steps(backend, *arguments)`, on the device of the arrays among those.

        The torch back end may view every tensor among those as a NumPy array and run the steps on
        the CPU back end, so as to convert once and not for each primitive. So the steps must mean
        the same there, and return new arrays, alone or in a tuple.
        """
        return steps(self, *arguments)

    def check_writable(self, out: Array, name: str = "out", /) -> None:
        """Refuses an array whose elements cannot each be written to."""
        strides = out.stride() if hasattr(out, "stride") else out.strides
        if 0 not in strides or 0 in out.shape:
            return
        if any(size > 1 and step == 0 for size, step in zip(out.shape, strides, strict=True)):
            raise RaggedError(f"{name} is broadcast; use a copy, which can be written to")

    # The basics.

    @abstractmethod
    def elementwise(
        self,
        function: Callable[..., Any],
        operands: Sequence[Any],
        outs: tuple[Array | None, ...],
        options: dict[str, Any],
        /,
    ) -> Array:
        """The library's version of a NumPy function, on arrays, scalars and `Repeated`.

        It returns an array or a tuple, as a ufunc does. `outs` is empty, or has one for each.
        """

    def call_numpy(
        self, function: Callable[..., Any], like: Array, /, *arguments: Any, **options: Any
    ) -> Any:
        """A NumPy function that is no ufunc, on the library's arrays. CuPy takes such calls."""
        with self.using(like):
            return function(*arguments, **options)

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

    def autocast(self, arrays: list[Array], /) -> list[Array]:
        """Arrays that are to be joined, with one dtype if torch's autocast would give them one."""
        return arrays

    def autocast_for(self, function: str, values: Array, /) -> Array:
        """The values, in float32 if torch's autocast would run its `function` in that."""
        return values

    def matmul_dtype(self, dtype: Dtype, like: Array, /) -> Dtype:
        """What floats are cast to for a product of matrices. Only torch's autocast changes it."""
        return dtype

    def matmul(self, a: Array, b: Array, /) -> Array:
        """`a @ b` in their own dtype, even under autocast."""
        return a @ b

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

    def take_along(self, values: Array, rows: Array, /) -> Array:
        """As `np.take_along_axis` on axis 0: each element has a row number of its own."""
        cols, elements = prod(values.shape[1:]), rows
        if cols != 1:
            elements = rows.reshape(len(rows), cols) * cols + self.arange(cols, values)
        return self.take(values.reshape(-1), elements.reshape(-1)).reshape(rows.shape)

    def get_rows(self, values: Array, rows: Array, /) -> Array:
        return values[rows]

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

    # Steps that several definitions and gradients share.

    def multiples(self, count: int, step: int, like: Array) -> Array:
        """0, `step`, twice that and so on."""
        return self.arange(count, like) * step

    def placed(
        self, fill: Array, size: int, starts: Array, values: Array, segments: Segments
    ) -> Array:
        """`size` copies of the row `fill`, with each sequence written over them at its start."""
        return self.put_ranges(self.repeat(fill, uniform(1, size)), starts, values, segments)

    def flipped(self, values: Array, segments: Segments) -> Array:
        """Each sequence backwards."""
        return self.take_ranges(values, self.offsets(segments, values)[1:] - 1, segments, -1)

    def kept_by(self, mask: Array, segments: Segments) -> Segments:
        """The level of the items that `mask` keeps. Its lengths have to come to the host."""
        return level_from_lengths(self.to_host(self.reduce("sum", mask, segments, INT64)))

    def zero_row(self, dtype: Dtype, like: Array) -> Array:
        return self.from_host(np.zeros((1, *item_shape_of(like)), dtype), like)

    def lengths(self, segments: Segments, like: Array) -> Array:
        """The lengths, as a column that broadcasts against `like`."""
        offsets = self.offsets(segments, like)
        return with_item_axes(offsets[1:] - offsets[:-1], like)

    def fold(self, how: str, values: Array, segments: Segments) -> Array:
        """The "sum", "prod", "max" or "min" of each sequence, with no kernel of ours."""
        return self.combine_rows(how, values, self.owners(segments, values), segments.count)

    def in_accumulator(self, values: Array, result: Dtype) -> Array:
        """The values as int64 or the widest float. Sums that are not pairwise need that width."""
        return self.astype(values, self.widest_float(values) if is_float(result) else INT64)

    def ordered(self, values: Array) -> Array:
        """Floats as they are, and integers as int64 in the same order.

        Every library can compare those, whereas torch has few functions for unsigned integers.
        """
        dtype = self.dtype_of(values)
        if is_float(dtype):
            return values
        wide = self.astype(values, INT64)
        return wide ^ np.iinfo(INT64).min if dtype == UINT64 else wide

    def unordered(self, numbers: Array, dtype: Dtype) -> Array:
        """The integers of that dtype which `ordered` turns into these, as a new array."""
        return self.astype(self.ordered(self.astype(numbers, dtype)), dtype, True)

    def at_least_float32(self, array: Array) -> Array:
        """Widens 16-bit floats, so that a gradient is rounded once, when autograd narrows it."""
        dtype = self.dtype_of(array)
        return self.astype(array, FLOAT32) if dtype.itemsize == 2 and is_float(dtype) else array

    def scaled(self, fresh: Array, factor: Array) -> Array:
        """`fresh * factor`, in the memory of `fresh` unless a second derivative may need that."""
        if self.is_tracked(fresh, factor):
            return fresh * factor
        fresh *= factor
        return fresh
