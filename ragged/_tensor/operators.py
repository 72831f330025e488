"""Python's operators on a tensor, each of which is one of NumPy's ufuncs."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ragged._backend import backend_of
from ragged._core import need_no_reading
from ragged._tensor.elementwise import apply, apply_into

_Method: TypeAlias = Callable[..., Any]

_UNARY: dict[str, np.ufunc] = {
    "neg": np.negative,
    "pos": np.positive,
    "abs": np.absolute,
    "invert": np.invert,
}
_COMPARISONS: dict[str, np.ufunc] = {
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_ARITHMETIC: dict[str, np.ufunc] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "xor": np.bitwise_xor, "or": np.bitwise_or,
}  # fmt: skip


class Operators(NDArrayOperatorsMixin):
    """The operators, which `_define` adds below. They run the ufunc on the values directly.

    Going through NumPy to `__array_ufunc__` takes longer than adding a small batch. So they do that
    only for an operand such as a list, or one of another library that may handle the call itself.
    """

    __slots__ = ()


def _unary(ufunc: np.ufunc, through_numpy: _Method) -> _Method:
    def method(x: object) -> Any:
        return apply(backend_of(x), ufunc, (x,), {}) if need_no_reading((x,)) else through_numpy(x)

    return method


def _binary(ufunc: np.ufunc, through_numpy: _Method, is_reflected: bool = False) -> _Method:
    def method(x: object, other: object) -> Any:
        operands = (other, x) if is_reflected else (x, other)
        if not need_no_reading(operands):
            return through_numpy(x, other)
        return apply(backend_of(*operands), ufunc, operands, {})

    return method


def _in_place(ufunc: np.ufunc, through_numpy: _Method) -> _Method:
    def method(x: object, other: object) -> Any:
        if not need_no_reading((x, other)):
            return through_numpy(x, other)
        return apply_into((x,), ufunc, (x, other), {})

    return method


def _define(pattern: str, ufuncs: dict[str, np.ufunc], build: Callable[..., _Method]) -> None:
    for stem, ufunc in ufuncs.items():
        name = pattern.format(stem)
        through_numpy = getattr(NDArrayOperatorsMixin, name)
        setattr(Operators, name, wraps(through_numpy)(build(ufunc, through_numpy)))


_define("__{}__", _UNARY, _unary)
_define("__{}__", _COMPARISONS | _ARITHMETIC, _binary)
_define("__r{}__", _ARITHMETIC, partial(_binary, is_reflected=True))
_define("__i{}__", _ARITHMETIC, _in_place)
