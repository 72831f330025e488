"""The rules: each runs one kind of function on the flat values, or refuses it."""

from collections.abc import Callable, Set
from dataclasses import dataclass
from typing import Any

import numpy as np

from ragged._backend import backend_of, dtype_of, is_array
from ragged._backend.dtypes import UINT64, as_dtype
from ragged._convert.casting import array_of, cast
from ragged._errors import AlignmentError, counted
from ragged._protocols.call import (
    Axes,
    Call,
    common_lod,
    item_axes,
    lined_up,
    pointwise,
    under,
)
from ragged._tensor.base import lod_of, values_of
from ragged._tensor.choices import without_loss
from ragged._tensor.plain_arrays import decided_beside
from ragged._tensor.tensor import RaggedTensor, tensor_or_array, trusted_tensor
from ragged._types import LISTS, Array


def in_place(call: Call) -> RaggedTensor:
    """Such as `x.mul_(y)`."""
    x = _input(call)
    arrays, lod = lined_up(call)
    if lod.depth > x.depth:
        message = f"{call.name} cannot write a result of depth {lod.depth} to depth {x.depth}"
        raise AlignmentError(message, x.depth, (), x.depth, lod.depth)
    call.run(arrays)
    return x


def loss(call: Call) -> Any:
    """A loss for each element. A mean is over all the items, as it is over a dense batch."""
    if "batchmean" in [x for x in call.arguments.values() if isinstance(x, str)]:
        raise call.refusal(
            "does not know what a batch is here: pass reduction='sum', and divide by len(x) for "
            "a mean over sequences or by x.lod.num_items for one over items"
        )
    return pointwise(call)


def class_loss(call: Call) -> Any:
    """Such as `cross_entropy`. Our classes are on the last axis, and torch wants them on axis 1."""
    if call.name.endswith("cross_entropy") and _input(call).shape[1:] == (None,):
        raise call.refusal(
            "would mix items, since it takes the last axis for the classes. If the items are "
            "the classes, and labels are not smoothed, give it ragged.pad(x, float('-inf')).values"
        )
    _check_inputs(call, 2)
    x, target = _input(call), call.arguments[target_key := call.key(1, "target")]
    _check_item_rank(call, x, 1)
    lod, changes = common_lod(call), {call.key(0, "input"): x.values.movedim(-1, 1)}
    if target.values.ndim == x.values.ndim:  # probabilities
        changes[target_key] = target.values.movedim(-1, 1)
    return under(lod, call.run(changes))


@dataclass
class Layer:
    """A function of its first `inputs` arguments, whose other arrays are parameters."""

    axes: int | Callable[[Call], int] = 0  # how many at the end it works along
    inputs: int = 1

    def __call__(self, call: Call) -> Any:
        _check_inputs(call, self.inputs)
        for x in call.tensors:
            _check_item_rank(call, x, self.axes if isinstance(self.axes, int) else self.axes(call))
        return under(common_lod(call), call.run())


def normalised_axes(call: Call) -> int:
    return len(call.arguments[call.key(1, "normalized_shape")])


def padded_axes(call: Call) -> int:
    if call.arguments.get(call.key(2, "mode"), "constant") != "constant":  # others need a batch
        raise call.refusal("takes a RaggedTensor only with mode='constant'")
    return len(call.arguments[call.key(1, "pad")]) // 2


def prelu(call: Call) -> Any:
    if call.arguments[call.key(1, "weight")].numel() > 1:
        raise call.refusal(
            "has its channels on axis 1, which is ragged; for a slope per position of the last "
            "axis, use torch.where(x > 0, x, weight * x)"
        )
    return Layer()(call)


def matmul(call: Call) -> Any:
    return _input(call) @ call.arguments[call.key(1, "other")]


def on_values(call: Call) -> Any:
    """Such as `numel`, whose answer depends on the values and not on the structure."""
    return call.run()


def converted_like(call: Call) -> Any:
    """`a.to(b)` and `a.type_as(b)`, which take no more of `b` than its dtype and device."""
    return tensor_or_array(call.run(), lod_of(call.arguments[0]))


def rows_of_table(call: Call) -> RaggedTensor:
    """`table[ids]`."""
    key = call.arguments[1]
    ids = key[0] if isinstance(key, tuple) and len(key) == 1 else key
    if not isinstance(ids, RaggedTensor) or dtype_of(ids.values) not in ("int32", "int64"):
        raise call.refusal("takes a RaggedTensor only as the one index, of int32 or int64")
    return trusted_tensor(call.run(), ids.lod)


def reshape(call: Call) -> RaggedTensor:
    """The new shape must start as `x.shape` does, with the batch size and the Nones."""
    x = _input(call)
    sizes = [size for size in call.arguments.values() if size is not x]
    shape = tuple(sizes[0] if len(sizes) == 1 and isinstance(sizes[0], LISTS) else sizes)
    outer, values = x.depth + 1, x.values
    if shape[:outer] != x.shape[:outer]:
        raise call.refusal(
            f"can change only the item shape, so the new shape must start with {x.shape[:outer]}; "
            "x.values has all the items as rows, with no structure"
        )
    # torch cannot work out a size of -1 where there are no items.
    item_shape = values.new_empty(values.shape[1:], device="meta").reshape(shape[outer:]).shape
    return trusted_tensor(call.function(values, (values.shape[0], *item_shape)), x.lod)


def shaped_like(call: Call) -> Any:
    """Such as `x.view_as(y)`, which can change only the item shape."""
    if len(call.tensors) != 2:
        raise _plain_operand(call)
    return under(common_lod(call), call.run())


@dataclass
class Along:
    """A function that works along the axes that it is given, which must be item axes."""

    axes: list[Axes]
    adds_axes: bool = False  # as `stack` does, so the axes given are those of the result
    broadcasts: bool = False  # its operands line up as an operator's do
    has_parameters: bool = False  # it takes plain arrays that are the same for all items
    is_variadic: bool = False  # as in `x.flip(2, 3)`

    def __call__(self, call: Call) -> Any:
        if self.broadcasts:
            arrays, lod = lined_up(call)
            item_rank = max(array.ndim for array in arrays.values()) - 1
        else:
            if self.has_parameters:
                _check_inputs(call, 1)
            elif any(is_array(x) and x.ndim for x in call.operands):
                raise _plain_operand(call)
            arrays, lod, item_rank = {}, common_lod(call), _item_rank(call)
        axes = self.axes
        if self.is_variadic:
            axes = axes + [Axes(key) for key in call.arguments if isinstance(key, int) and key > 1]
        if self.adds_axes:
            given = call.arguments.get(call.key(axes[0].position, *axes[0].keywords))
            item_rank += len(given) if isinstance(given, LISTS) else 1
        return under(lod, call.run(arrays | item_axes(call, axes, lod.depth, item_rank)))


def extreme(call: Call) -> Any:
    """`torch.max` and `min` take an axis or another operand."""
    other = call.arguments.get(call.key(1, "other"))
    is_operand = isinstance(other, RaggedTensor) or is_array(other)
    return pointwise(call) if is_operand else Along([Axes(1)])(call)


def where(call: Call) -> Any:
    if len(call.arguments) == 1:
        raise call.refusal("needs values to choose from")
    return pointwise(call)


def numpy_where(call: Call) -> Any:
    """NumPy would wrap or round an integer that the other choice's dtype cannot hold."""
    choices = [call.arguments.get(key) for key in (1, 2)]
    if all(map(_is_integer, choices)):
        call.arguments[1], call.arguments[2] = without_loss(backend_of(*call.operands), *choices)
    return where(call)


def _is_integer(x: object) -> bool:
    values = values_of(x)
    return dtype_of(values).kind in "iu" if is_array(values) else isinstance(x, int | np.integer)


def numpy_full_like(call: Call) -> Any:
    """NumPy would wrap or truncate a fill that an integer dtype cannot hold."""
    given = call.arguments.get(call.key(2, "dtype"))
    dtype = dtype_of(values_of(call.arguments[0])) if given is None else as_dtype(given)
    if dtype.kind in "iu":
        fill = values_of(call.arguments[call.key(1, "fill_value")])
        cast(fill.reshape(-1) if is_array(fill) else np.array([fill]), dtype, lambda _: "the fill")
    return pointwise(call)


def on_text(call: Call) -> Any:
    """Such as `np.strings.lower`."""
    call.arguments[0] = decided_beside(call.arguments[0], [""])
    key = call.key(1, "sep")
    if call.name.endswith("partition") and isinstance(sep := call.arguments.get(key), str):
        dtype = values_of(call.arguments[0]).dtype
        if dtype.kind == "T":  # for which NumPy has no loop beside a plain str
            call.arguments[key] = np.array(sep, dtype)
    return pointwise(call)


def against_table(call: Call) -> Any:
    """Such as `isin`, which compares each element with all those of an array, list or set."""
    x = _input(call)
    if len(call.tensors) > 1:
        raise call.refusal("takes only plain arrays as its table; for a tensor, pass its .values")
    backend = backend_of(x)
    tables = {
        key: backend.from_host(_as_table(list(given)), x.values)
        for key, given in call.arguments.items()
        if isinstance(given, (*LISTS, Set))
    }
    return under(x.lod, call.run(tables))


def _as_table(items: list[object]) -> Array:
    """NumPy would round integers to floats if only some are beyond int64, as hashes are."""
    table = np.asarray(items)
    if table.dtype.kind == "f" and items and all(map(_is_integer, items)):
        return array_of(items, UINT64, lambda index: f"item {index} of the table")
    return table


def _input(call: Call) -> RaggedTensor:
    """The first argument, once that is known to be a tensor."""
    x = call.arguments.get(call.key(0, "input", "input1", "elements"))
    if not isinstance(x, RaggedTensor):
        raise call.refusal("takes a RaggedTensor only if its first argument is one")
    return x


def _check_inputs(call: Call, count: int) -> None:
    """Requires the first `count` arguments to be tensors, and no other."""
    _input(call)
    if count == 2 and not lod_of(call.arguments.get(call.key(1, "input2", "target"))).depth:
        raise _plain_operand(call)
    if len(call.tensors) > count:
        raise call.refusal("takes only plain arrays as parameters")


def _item_rank(call: Call) -> int:
    ranks = sorted({x.values.ndim - 1 for x in call.tensors})
    if len(ranks) > 1:
        raise AlignmentError(f"{call.name} needs items with equally many axes, not {ranks}")
    return int(ranks[0])


def _check_item_rank(call: Call, x: RaggedTensor, axes: int) -> None:
    if x.values.ndim - 1 < axes:
        raise call.refusal(
            f"works along the last {counted(axes, 'dimension')}, so in a tensor of shape {x.shape} "
            "it would mix items"
        )


def _plain_operand(call: Call) -> TypeError:
    return call.refusal(
        "cannot line up a plain array with a RaggedTensor: for a row per sequence use "
        "ragged.expand(array, x), and for a row per item x.with_values(array)"
    )
