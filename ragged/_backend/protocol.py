"""What an operation may ask of a back end."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from math import prod
from types import ModuleType
from typing import Any, TypeVar

import numpy as np

from ragged._backend.dtypes import FLOAT32, FLOAT64, INT64, UINT64, is_float
from ragged._backend.primitives import (
    attending,
    moving,
    narrowing,
    normalising,
    ordering,
    reducing,
    scanning,
    with_item_axes,
)
from ragged._core import Segments, even_level, item_shape_of, level_from_lengths, sliced_level
from ragged._errors import RaggedError
from ragged._lod.traced import is_traced
from ragged._types import Array, Dtype, HostArray, Integers

_UFUNCS = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_NO_CONTEXT = nullcontext()

_Result = TypeVar("_Result")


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
    narrow = narrowing.narrow
    reduce = reducing.reduce
    weighted_sum = reducing.weighted_sum
    weighted_sum_gradients = reducing.weighted_sum_gradients
    softmax = normalising.softmax
    softmax_gradient = normalising.softmax_gradient
    attention = attending.attention
    attention_gradients = attending.attention_gradients
    scan = scanning.scan
    argsort = ordering.argsort
    sort = ordering.sort
    search = ordering.search

    def in_one_step(self, steps: Callable[..., _Result], /, *arguments: object) -> _Result:
        """`steps(backend, *arguments)`, on the device of the arrays among those.

        The torch back end may view every tensor among those as a NumPy array and run the steps on
        the CPU back end, so as to convert once and not for each primitive. So the steps must mean
        the same there, and return new arrays, alone or in a tuple.
        """
        return steps(self, *arguments)

    # `take`, `take_ranges` and `put_ranges` for indices on the host, such as those from a LoD.

    def rows_at(self, values: Array, indices: Integers, /) -> Array:
        return self.take(values, self.from_host(indices, values))

    def ranges_at(self, x: Array, starts: Integers, segments: Segments, step: int = 1, /) -> Array:
        return self.take_ranges(x, self.from_host(starts, x), segments, step)

    def put_at(self, base: Array, starts: Integers, values: Array, segments: Segments, /) -> Array:
        return self.put_ranges(base, self.from_host(starts, base), values, segments)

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

    def runs_at(self, values: Array, n: int, starts: Integers, segments: Segments, /) -> Array:
        """The `n` rows from each row that `ranges_at` would take, as one item."""
        firsts = self.ranges(self.from_host(starts, values), segments)
        rows = self.take_ranges(values, firsts, even_level(segments.total, n))
        return rows.reshape(segments.total, n, *values.shape[1:])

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
        return self.put_ranges(self.repeat(fill, even_level(1, size)), starts, values, segments)

    def marked(self, size: int, starts: Array, segments: Segments) -> Array:
        """A mask of the rows that `placed` gives to the sequences."""
        no, yes = (self.from_host(np.array([truth]), starts) for truth in (False, True))
        return self.placed(
            no, size, starts, self.repeat(yes, even_level(1, segments.total)), segments
        )

    def put_row(self, base: Array, places: Array, row: Array) -> Array:
        """`base` with one row at each of these places, as `put_ranges` would return it."""
        rows = self.repeat(row, even_level(1, len(places)))
        return self.put_ranges(base, places, rows, even_level(len(places), 1))

    def item_positions(self, segments: Segments, like: Array) -> Array:
        """For each item, how many come before it in its sequence."""
        starts = self.offsets(segments, like)[:-1]
        return self.arange(segments.total, like) - self.repeat(starts, segments)

    def ranges(self, starts: Array, segments: Segments, step: int = 1) -> Array:
        """`starts[s] + k * step`, for each item k of each sequence s."""
        positions = self.item_positions(segments, starts)
        return self.repeat(starts, segments) + (positions if step == 1 else step * positions)

    def flipped(self, values: Array, segments: Segments) -> Array:
        """Each sequence backwards."""
        return self.take_ranges(values, self.offsets(segments, values)[1:] - 1, segments, -1)

    def rolled(self, values: Array, n: int) -> Array:
        """Row i at i + n, and those that pass one end at the other. `n` is within their number."""
        return self.concatenate([values[-n:], values[:-n]])

    def shifted(self, values: Array, segments: Segments, n: int, fill: Array) -> Array:
        """Item i of each sequence at i + n, and the row `fill` in the places that are left."""
        if is_traced(segments):  # how many places are left is not known
            sources = self.item_positions(segments, values) - n
            lengths = self.repeat(self.lengths(segments, sources), segments)
            is_filled = with_item_axes((sources < 0) | (sources >= lengths), values)
            return self.xp.where(is_filled, fill, self.xp.roll(values, n, 0))
        # All the items move as one. Those that cross into another sequence are then overwritten.
        n = max(-segments.total, min(n, segments.total))
        moved = self.rolled(values, n)
        starts, gaps, _ = sliced_level(segments, slice(n) if n >= 0 else slice(n, None))
        return self.put_row(moved, self.ranges(self.from_host(starts, values), gaps), fill)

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
