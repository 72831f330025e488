"""The tensor class that users see: its methods, and the way from its operators to their code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn, overload

import numpy as np

from ragged import _core
from ragged._backend import (
    BACKENDS,
    convert,
    convert_like_torch,
    deep_copy,
    is_array,
    is_torch,
    to_host,
    unshared,
)
from ragged._convert.narrowing import converted
from ragged._core import need_no_reading
from ragged._core import tensor_or_array as tensor_or_array
from ragged._lod import LoD, levels_of
from ragged._lod.parsing import parse_levels
from ragged._tensor import elementwise, indexing
from ragged._tensor.base import BaseTensor, values_of
from ragged._tensor.operators import Operators
from ragged._tensor.plain_arrays import as_values
from ragged._tensor.printing import format_tensor
from ragged._types import Array, Dtype, Integers, Level

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    # The keys for which `x[key]` is a tensor, whatever the depth of `x`.
    _KeepsLevels = slice | tuple[slice, ...] | BaseTensor | list[Any] | NDArray[np.bool_]


_load = cache(import_module)


class RaggedTensor(BaseTensor, Operators):
    """Nested sequences of unequal length: one flat array of `values`, and a `LoD`.

    The first axis of `values` runs over the items, and its other axes are the item shape.
    `values` is shared, not copied. See also `tensor`, `from_offsets` and `from_lengths`.

    >>> x = rg.RaggedTensor(np.array([4, 5, 6]), rg.LoD.from_lengths([2, 0, 1]))
    >>> x
    RaggedTensor([[4, 5], [], [6]], dtype=int64)
    >>> [len(sequence) for sequence in x]
    [2, 0, 1]

    It is indexed as an array of its `shape` would be, and takes operators and NumPy ufuncs.

    >>> (10 * x[:, :1]).tolist(), x[x > 4].tolist()
    ([[40], [], [60]], [[5], [], [6]])
    >>> x[:, :1] = 0
    >>> x.tolist()
    [[0, 5], [], [0]]
    """

    __slots__ = ()

    def __init__(self, values: Array, lod: LoD) -> None:
        if not isinstance(lod, LoD):
            raise TypeError(
                f"lod must be a LoD, not {type(lod).__name__}; "
                "for lists of numbers, use from_offsets or from_lengths"
            )
        values = as_values(values)
        if values.shape[0] != lod.num_items:
            offsets = [level.offsets for level in levels_of(lod)]
            parse_levels(offsets, "offsets", lod.names, len(values))  # which raises, and says why
        self._values, self._lod = values, lod

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The batch size, None for each ragged axis, and the item shape.

        >>> rg.from_lengths(np.zeros((3, 8)), [2, 1]).shape
        (2, None, 8)
        """
        return (self._lod.count(0), *(None,) * self.depth, *self._values.shape[1:])

    @property
    def dtype(self) -> Dtype:
        """The dtype of the values, which for torch is a `torch.dtype`.

        >>> rg.tensor([[0.5], []]).dtype
        dtype('float64')
        """
        dtype: Dtype = self._values.dtype
        return dtype

    @property
    def device(self) -> Any:
        """The device of the values, as their library names it.

        >>> rg.tensor([[0.5], []]).device
        'cpu'
        """
        return self._values.device

    def lengths(self, level: Level = -1) -> Integers:
        """How many children each sequence at `level` has, as a read-only NumPy array.

        >>> x = rg.tensor([[[4, 5], []], [[6]]])
        >>> x.lengths(), x.lengths(0)
        (array([2, 0, 1]), array([2, 1]))
        """
        return self._lod.lengths(level)

    def offsets(self, level: Level = -1) -> Integers:
        """Where each sequence at `level` starts among the children, and where the last ends.

        >>> x = rg.tensor([[[4, 5], []], [[6]]])
        >>> x.offsets(), x.offsets(0)
        (array([0, 2, 2, 3]), array([0, 2, 3]))
        """
        return self._lod.offsets(level)

    def with_values(self, v: Array) -> RaggedTensor:
        """Other values, of any dtype and item shape, under the same LoD.

        >>> embeddings = np.array([[0.0, 0.1], [1.0, 1.1]])
        >>> ids = rg.tensor([[1, 0], [1]])
        >>> ids.with_values(embeddings[ids.values]).shape
        (2, None, 2)
        """
        return RaggedTensor(v, self._lod)

    def map(self, fn: Callable[[Array], Array]) -> RaggedTensor:
        """`fn(x.values)` under the same LoD.

        `fn` gets the items of all the sequences at once, so it must treat each item by itself.

        >>> rg.tensor([[1, 5], [9]]).map(lambda values: values.clip(2, 6)).tolist()
        [[2, 5], [6]]
        """
        return self.with_values(fn(self.values))

    def astype(self, t: DTypeLike) -> RaggedTensor:
        """A copy with another dtype, cast as NumPy casts, except that no integer wraps around.

        A value that is out of range for an integer dtype is refused, and so is NaN. To wrap, call
        the array's own `astype` through `map`.

        >>> rg.tensor([[1, 2], [3]]).astype("float32")
        RaggedTensor([[1.0, 2.0], [3.0]], dtype=float32)
        """
        return trusted_tensor(converted(values_of(self), self._lod, t), self._lod)

    def copy(self) -> RaggedTensor:
        """A tensor with values of its own.

        >>> x = rg.tensor([[1, 2], [3]])
        >>> x.copy().values[0] = 9
        >>> x.tolist()
        [[1, 2], [3]]
        """
        return self.astype(self._values.dtype)

    def to(
        self, backend: Any = None, device: Any = None, *more: Any, **options: Any
    ) -> RaggedTensor:
        """The tensor on the back end "numpy", "cupy" or "torch", without a copy where possible.

        `device` is as that library names it. The LoD stays on the CPU. Values that leave torch are
        detached from autograd.

        It also takes whatever `torch.Tensor.to` takes, such as `"cuda:0"`, `torch.float16` or
        `non_blocking=True`, and then gives torch values. In that form, values that are not numbers
        stay where they are, so that a trainer can move a whole batch.

        >>> x = rg.tensor([[1, 2], [3]])
        >>> x.to("numpy").values is x.values
        True
        """
        if isinstance(backend, str) and backend in BACKENDS and not more and not options:
            return trusted_tensor(convert(values_of(self), backend, device), self._lod)
        arguments = (values_of(backend), device, *more)
        return trusted_tensor(convert_like_torch(self.values, arguments, options), self._lod)

    def detach(self) -> RaggedTensor:
        """The same values, outside torch's autograd.

        >>> rg.tensor([[1, 2], [3]]).detach().tolist()
        [[1, 2], [3]]
        """
        values = self.values
        return trusted_tensor(values.detach() if is_torch(values) else values, self._lod)

    def pin_memory(self) -> RaggedTensor:
        """Pins torch values, for `DataLoader(pin_memory=True)`. Others stay as they are.

        >>> x = rg.tensor([["a"], ["b"]])
        >>> x.pin_memory().values is x.values
        True
        """
        values = self.values
        return trusted_tensor(values.pin_memory() if is_torch(values) else values, self._lod)

    def tolist(self) -> list[Any]:
        """Nested lists of Python values.

        >>> rg.from_lengths(["a", "b", "c"], [2, 0, 1]).tolist()
        [['a', 'b'], [], ['c']]
        """
        return _core.nested_lists(to_host(self.values), levels_of(self._lod))

    def __iter__(self) -> Iterator[Any]:
        return indexing.sequences(self)

    def __reversed__(self) -> Iterator[Any]:
        return (self[index] for index in reversed(range(len(self))))

    @overload
    def __getitem__(self, key: _KeepsLevels) -> RaggedTensor: ...
    @overload
    def __getitem__(self, key: Any) -> Any: ...
    def __getitem__(self, key: Any) -> Any:
        return indexing.index(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        indexing.assign(self, key, value)

    if TYPE_CHECKING:  # the base class defines the operators, but cannot name this one

        def __neg__(self) -> RaggedTensor: ...
        def __add__(self, other: Any) -> RaggedTensor: ...
        def __divmod__(self, other: Any, /) -> tuple[RaggedTensor, RaggedTensor]: ...
        def __rdivmod__(self, other: Any) -> tuple[RaggedTensor, RaggedTensor]: ...

        __pos__ = __abs__ = __invert__ = __neg__
        __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = __matmul__ = __add__
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __add__
        __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = __add__
        __and__ = __or__ = __xor__ = __lshift__ = __rshift__ = __rpow__ = __ipow__ = __add__
        __rand__ = __ror__ = __rxor__ = __rlshift__ = __rrshift__ = __imatmul__ = __add__
        __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = __add__
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __add__  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        outs = options.pop("out", ())
        given = (*inputs, *outs, options["where"]) if "where" in options else inputs + outs
        if not need_no_reading(given) and any(map(_is_another_librarys, given)):
            return NotImplemented
        if method != "__call__" or (ufunc.signature and ufunc is not np.matmul):
            raise _load("ragged._protocols.advice").for_ufunc(ufunc, method, inputs[0], options)
        return elementwise.call_ufunc(ufunc, inputs, outs, options)

    # The code for other libraries is built on this class, so it is imported when it is called.

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if len(types) > 1 and not all(map(_is_ours_or_a_back_ends, types)):
            return NotImplemented  # the other library may know what to do
        return _load("ragged._protocols.numpy_functions").call_function(function, args, kwargs)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        functions = _load("ragged._protocols.torch_functions")
        return functions.call_by_name(functions.name_of(func), *args, **(kwargs or {}))

    if not TYPE_CHECKING:  # or a checker would accept any name

        def __getattr__(self, name: str) -> Any:
            if name.startswith("_"):
                return object.__getattribute__(self, name)  # which raises as usual
            if is_torch(self._values):
                return _load("ragged._protocols.torch_functions").attribute(self, name)
            advice = _load("ragged._protocols.advice")
            raise advice.no_attribute(name, advice.for_method(self, name))

    def __arrow_c_array__(self, requested_schema: Any = None) -> Any:
        array = _load("ragged._io.interchange").to_arrow(self)
        return array.__arrow_c_array__(requested_schema)

    def __repr__(self) -> str:
        return format_tensor(self.values, self._lod)

    def __reduce__(self) -> tuple[Any, ...]:
        return RaggedTensor, (unshared(self.values), self._lod)

    def __deepcopy__(self, memo: dict[int, Any]) -> RaggedTensor:
        return trusted_tensor(deep_copy(unshared(self.values), memo), self._lod)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "a RaggedTensor is not a rectangular array: use .values for its flat items, "
            ".tolist() for lists, or ragged.pad"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "the truth of a RaggedTensor is ambiguous: use len(x), x.values.any(), "
            "x.values.all() or ragged.array_equal"
        )


# The native module cannot name this class, so its type is given here.
trusted_tensor: Callable[[Array, LoD], RaggedTensor] = _core.trusted_tensor

_core.use_tensor_classes(BaseTensor, RaggedTensor)


def _is_another_librarys(operand: object) -> bool:
    """Whether it handles ufuncs itself and is no plain array, so that NumPy should ask it next."""
    if isinstance(operand, RaggedTensor) or not hasattr(operand, "__array_ufunc__"):
        return False
    if is_array(operand):  # ours too, though NumPy cannot convert one that is on a GPU
        return False
    try:
        np.asarray(operand)
    except (RuntimeError, TypeError, ValueError):  # as from a ragged or a sparse array
        return True
    return not hasattr(operand, "__array__")


def _is_ours_or_a_back_ends(kind: type) -> bool:
    return issubclass(kind, RaggedTensor | np.ndarray) or hasattr(kind, "__cuda_array_interface__")
