"""Python's operators on a tensor, each of which is one of NumPy's ufuncs."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ragged._backend import backend_of
from ragged._core import need_no_reading
from ragged._tensor.elementwise import apply, apply_into

_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_COMPARISONS = {
    "lt": np.less, "le": np.less_equal, "eq": np.equal, "ne": np.not_equal, "gt": np.greater,
    "ge": np.greater_equal,
}  # fmt: skip
_ARITHMETIC = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide,
    "floordiv": np.floor_divide, "mod": np.remainder, "pow": np.power, "lshift": np.left_shift,
    "rshift": np.right_shift, "and": np.bitwise_and, "xor": np.bitwise_xor, "or": np.bitwise_or,
}  # fmt: skip


class Operators(NDArrayOperatorsMixin):
    """NumPy's way from an operator to `__array_ufunc__` takes longer than adding a small batch.

    So these take that way only for an operand that has to be read, or that may want a say.
    """

    __slots__ = ()


def _define(name: str, ufunc: np.ufunc, is_reflected: bool = False, in_place: bool = False) -> None:
    through_numpy: Callable[..., Any] = getattr(NDArrayOperatorsMixin, name)
    count = ufunc.nin

    @wraps(through_numpy)
    def operator(*operands: Any) -> Any:
        if len(operands) != count or not need_no_reading(operands):
            return through_numpy(*operands)
        if in_place:
            return apply_into(operands[:1], ufunc, operands, {})
        return apply(backend_of(*operands), ufunc, operands[::-1] if is_reflected else operands, {})

    setattr(Operators, name, operator)


for _name, _ufunc in (_UNARY | _COMPARISONS | _ARITHMETIC).items():
    _define(f"__{_name}__", _ufunc)
for _name, _ufunc in _ARITHMETIC.items():
    _define(f"__r{_name}__", _ufunc, is_reflected=True)
    _define(f"__i{_name}__", _ufunc, in_place=True)
