"""Lines up the operands of an elementwise function, so that it can run on the flat values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ragged._backend import as_array, backend_of, is_array
from ragged._backend.protocol import Backend, Repeated
from ragged._convert.no_items import is_undecided
from ragged._errors import AlignmentError, counted
from ragged._lod import LoD, in_items, named_after
from ragged._lod.alignment import check_levels
from ragged._tensor.base import BaseTensor, unchecked_parts, values_of
from ragged._tensor.operands import as_out, decided_beside, read_lists_among
from ragged._types import Array

_FOR_INTEGERS = {
    np.bitwise_and, np.bitwise_count, np.bitwise_or, np.bitwise_xor, np.gcd, np.invert, np.lcm,
    np.left_shift, np.right_shift,
}  # fmt: skip


def call_ufunc(
    ufunc: np.ufunc, inputs: Sequence[Any], outs: Sequence[Any], options: dict[str, Any]
) -> tuple[Sequence[Array], LoD]:
    """The values of each result, and the LoD that they share."""
    operands = read_operands([*inputs, options["where"]] if "where" in options else inputs, outs)
    if ufunc is np.matmul:
        return _matmul(operands[0], operands[1], outs[0], options)
    arrays = list(map(values_of, operands))
    if any(map(is_undecided, arrays)):
        operands[: len(inputs)] = _decided(ufunc, operands[: len(inputs)])
    return apply(backend_of(*map(values_of, outs), *arrays), ufunc, operands, outs, options)


def apply(
    backend: Backend,
    function: Callable[..., Any],
    operands: Sequence[Any],
    outs: Sequence[Any],
    options: dict[str, Any],
) -> tuple[Sequence[Array], LoD]:
    """Runs a function on operands that have been read. If `options` has a mask, that is last."""
    flat, lod, item_shape = line_up(operands, outs)
    shape = (lod.num_items, *item_shape)
    targets = [None if out is None else as_out(backend, out, lod, shape) for out in outs]
    if "where" in options:
        options = options | {"where": flat.pop()}
    return backend.elementwise(function, flat, targets, options), lod


def line_up(
    operands: Sequence[Any], outs: Sequence[Any] = ()
) -> tuple[list[Any], LoD, tuple[int, ...]]:
    """What stands for each operand beside flat values, and the LoD and item shape of the result."""
    ragged = [(f"operand {i + 1}", x) for i, x in enumerate(operands) if isinstance(x, BaseTensor)]
    ragged += [("out", out) for out in outs if isinstance(out, BaseTensor)]
    lod = _common_lod(ragged)
    item_shape = _common_item_shape([x.values for _, x in ragged])
    return [_flat_operand(x, lod, item_shape) for x in operands], lod, item_shape


def read_operands(operands: Sequence[Any], outs: Sequence[Any] = ()) -> list[Any]:
    """Each operand as a tensor, a plain array or a scalar."""

    def read(x: Any) -> Any:
        if isinstance(x, BaseTensor | list | tuple | np.generic):
            return x
        if type(x) is np.ndarray and x.ndim == 0 and x.dtype.kind != "O":
            return x[()]  # a scalar goes with any back end
        is_array_like = hasattr(x, "__array__") or hasattr(x, "__getitem__")
        return as_array(x, "an operand") if is_array_like and not isinstance(x, str | bytes) else x

    return read_lists_among([*map(read, operands), *outs])[: len(operands)]


def _decided(ufunc: np.ufunc, operands: list[Any]) -> list[Any]:
    """The result will have no items, so an undecided dtype changes only if float64 cannot work."""
    if ufunc in _FOR_INTEGERS:
        operands = [decided_beside(x, operands) for x in operands]
        return [decided_beside(x, [False]) for x in operands]  # bool, if no operand had a dtype
    texts = [x for x in operands if _is_text(values_of(x))]
    return [decided_beside(x, texts) for x in operands]


def _is_text(operand: object) -> bool:
    is_text_array = isinstance(operand, np.ndarray) and operand.dtype.kind in "STU"
    return is_text_array or isinstance(operand, str | bytes)


def _common_lod(ragged: list[tuple[str, BaseTensor]]) -> LoD:
    """That of the deepest operand, once the others are known to agree with its outer levels."""
    if not ragged:
        raise TypeError("at least one operand must be a RaggedTensor or nested lists")
    deepest_name, deepest = ragged[0][0], ragged[0][1].lod
    for name, lod in ((name, x.lod) for name, x in ragged[1:]):
        check_levels(deepest, lod, (deepest_name, name))
        if lod.depth > deepest.depth:
            deepest_name, deepest = name, lod
    return named_after(deepest, *(x.lod for _, x in ragged))


def _common_item_shape(arrays: list[Array]) -> tuple[int, ...]:
    shapes = [array.shape[1:] for array in arrays]
    try:
        return shapes[0] if shapes.count(shapes[0]) == len(shapes) else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(dict.fromkeys(map(str, shapes)))
        raise AlignmentError(f"the item shapes {listed} do not broadcast together") from None


def _flat_operand(x: Any, lod: LoD, item_shape: tuple[int, ...]) -> Any:
    """What stands for `x` beside flat values: it broadcasts against them, or is `Repeated`."""
    if isinstance(x, BaseTensor):
        values, its_lod = unchecked_parts(x)
        if missing := len(item_shape) + 1 - values.ndim:
            values = values[(slice(None), *(None,) * missing)]
        if its_lod is lod or its_lod.depth == lod.depth:
            return values
        return Repeated(values, in_items(lod, its_lod.depth))

    # A plain array broadcasts against `x.shape`, where it must have size 1 on each ragged axis.
    shape: tuple[int, ...] = getattr(x, "shape", ())
    outer = 1 + lod.depth
    if _fits_within(shape, item_shape):
        return x
    if shape[1:outer] == (1,) * lod.depth and len(shape) == outer + len(item_shape):
        if not _fits_within(shape[outer:], item_shape):
            raise AlignmentError(
                f"an array of shape {shape} would widen items of shape {item_shape}"
            )
        if shape[0] == 1:
            return x[(0,) * outer + (...,)]
        if shape[0] == lod.count(0):
            return Repeated(x[(slice(None), *(0,) * lod.depth)], in_items(lod, 0))
        rows, sequences = counted(shape[0], "row"), counted(len(lod), "sequence")
        raise AlignmentError(f"the array has {rows} for {sequences}", 0, (), len(lod), shape[0])
    raise AlignmentError(
        f"a plain array of shape {shape} does not fit a tensor of shape "
        f"{(len(lod), *(None,) * lod.depth, *item_shape)}: for a row per sequence use "
        "ragged.expand(array, x), and for a row per item x.with_values(array)"
        + _other_meaning(shape, item_shape)
    )


def _other_meaning(shape: tuple[int, ...], item_shape: tuple[int, ...]) -> str:
    """Advice for an array that a dense tensor would have broadcast against."""
    if set(shape) == {1}:
        return ". For one number that all items share, use array.reshape(())"
    if len(shape) == 1 and item_shape[-1:] == (1,):
        return ". An array never widens the items; for the outer product, use x @ array[None]"
    return ""


def _fits_within(shape: tuple[int, ...], item_shape: tuple[int, ...]) -> bool:
    pairs = zip(reversed(shape), reversed(item_shape), strict=False)
    return len(shape) <= len(item_shape) and all(size in (1, item) for size, item in pairs)


def _matmul(x: Any, w: Any, out: Any, options: dict[str, Any]) -> tuple[Sequence[Array], LoD]:
    if not isinstance(x, BaseTensor) or not is_array(w) or w.ndim not in (1, 2):
        raise TypeError("x @ w needs a RaggedTensor x, and a plain vector or matrix w")
    # `x @= w` spells out the default axes.
    if options.pop("axes", [(-2, -1)] * 3) != [(-2, -1)] * 3:
        raise TypeError("x @ w always acts on the last item axis")
    if x.values.shape[1:][-1:] != w.shape[:1]:
        raise AlignmentError(
            f"x @ w acts on the last item axis, but x has items of shape {x.values.shape[1:]} "
            f"and w has shape {w.shape}"
        )
    backend = backend_of(x.values, w, values_of(out))
    if out is not None:
        out = as_out(backend, out, x.lod, x.values.shape[:-1] + w.shape[1:])
    return backend.elementwise(np.matmul, [x.values, w], [out], options), x.lod
