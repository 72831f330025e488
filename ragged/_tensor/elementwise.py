"""Runs an elementwise function on the flat values, once native code has lined them up."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ragged import _core
from ragged._backend import as_array, backend_of, is_array
from ragged._backend.dtypes import is_text
from ragged._convert.columns import column_as_list
from ragged._convert.narrowing import check_in_range
from ragged._convert.no_items import is_undecided
from ragged._core import Repeated, need_no_reading
from ragged._errors import AlignmentError
from ragged._lod.alignment import check_levels
from ragged._tensor.base import BaseTensor, values_of
from ragged._tensor.plain_arrays import as_out, decided_beside, output_tensor, read_lists_among
from ragged._types import LISTS, Array

line_up, apply = partial(_core.line_up, check_levels), partial(_core.apply, check_levels)

_FOR_INTEGERS = {
    np.bitwise_and, np.bitwise_count, np.bitwise_or, np.bitwise_xor, np.gcd, np.invert, np.lcm,
    np.left_shift, np.right_shift,
}  # fmt: skip


def call_ufunc(
    ufunc: np.ufunc, inputs: Sequence[Any], outs: Sequence[Any], options: dict[str, Any]
) -> Any:
    """The result as a tensor, or a tuple of them. `outs` is empty, or has an entry for each."""
    operands = [*inputs, options["where"]] if "where" in options else inputs
    if not need_no_reading(operands):
        operands = read_operands(operands, outs)
        if not ufunc.signature and any(is_undecided(values_of(x)) for x in operands):
            operands[: len(inputs)] = _decided(ufunc, operands[: len(inputs)])
    if options.get("dtype") is not None:
        for x in operands[: len(inputs)]:
            if isinstance(x, BaseTensor):
                check_in_range(x.values, x.lod, options["dtype"])
    if ufunc.signature:
        return _matmul(operands[0], operands[1], outs[0] if outs else None, options)
    if outs or "where" in options:
        return apply_into(outs or (None,) * ufunc.nout, ufunc, operands, options)
    return apply(backend_of(*operands), ufunc, operands, options)


def apply_into(
    outs: Sequence[Any], function: np.ufunc, operands: Sequence[Any], options: dict[str, Any]
) -> Any:
    """`apply`, with a tensor, an array or None for each result. A mask is the last operand."""
    backend = backend_of(*outs, *operands)
    flat, lod, item_shape = line_up(operands, outs)
    if "where" in options:
        options = options | {"where": flat.pop()}
    shape = (lod.num_items, *item_shape)
    targets = tuple([None if out is None else as_out(backend, out, lod, shape) for out in outs])
    result = backend.elementwise(function, flat, targets, options)
    if isinstance(result, tuple):
        return tuple(output_tensor(x, lod, out) for x, out in zip(result, outs, strict=True))
    return output_tensor(result, lod, outs[0])


def written_out(operand: Array | Repeated) -> Array:
    """An operand from `line_up` as an array, for code that cannot repeat rows as it goes."""
    if type(operand) is Repeated:
        return backend_of(operand.rows).repeat(operand.rows, operand.segments)
    return operand


def read_operands(operands: Sequence[Any], outs: Sequence[Any] = ()) -> list[Any]:
    """Each operand as a tensor, a plain array or a scalar."""

    def read(x: Any) -> Any:
        if isinstance(x, BaseTensor | np.generic) or isinstance(x := column_as_list(x), LISTS):
            return x
        if type(x) is np.ndarray and x.ndim == 0 and x.dtype.kind != "O":
            return x[()]  # a scalar goes with any back end
        is_array_like = hasattr(x, "__array__") or hasattr(x, "__getitem__")
        return as_array(x, "an operand") if is_array_like and not isinstance(x, str | bytes) else x

    return read_lists_among([*map(read, operands), *outs])[: len(operands)]


def _decided(ufunc: np.ufunc, operands: list[Any]) -> list[Any]:
    """Gives operands with an undecided dtype another, if the ufunc would refuse float64 there."""
    if ufunc in _FOR_INTEGERS:
        operands = [decided_beside(x, operands) for x in operands]
        return [decided_beside(x, [False]) for x in operands]  # bool, if no operand had a dtype
    texts = [x for x in operands if _is_text(values_of(x))]
    return [decided_beside(x, texts) for x in operands]


def _is_text(operand: object) -> bool:
    is_text_array = isinstance(operand, np.ndarray) and is_text(operand.dtype)
    return is_text_array or isinstance(operand, str | bytes)


def _matmul(x: Any, w: Any, out: Any, options: dict[str, Any]) -> Any:
    if not isinstance(x, BaseTensor) or not is_array(w) or w.ndim not in (1, 2):
        raise TypeError("x @ w needs a RaggedTensor x, and a plain vector or matrix w")
    # `x @= w` spells out the default axes.
    if options.pop("axes", [(-2, -1)] * 3) != [(-2, -1)] * 3:
        raise TypeError("x @ w always acts on the last item axis")
    values = x.values
    if values.shape[1:][-1:] != w.shape[:1]:
        raise AlignmentError(
            f"x @ w acts on the last item axis, but x has items of shape {values.shape[1:]} "
            f"and w has shape {w.shape}"
        )
    backend = backend_of(values, w, out)
    outs = () if out is None else (as_out(backend, out, x.lod, values.shape[:-1] + w.shape[1:]),)
    return output_tensor(backend.elementwise(np.matmul, [values, w], outs, options), x.lod, out)
