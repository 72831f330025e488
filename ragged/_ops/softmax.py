"""Softmax over each sequence, or along a dense axis."""

from math import prod
from typing import Any, TypeAlias, overload

from ragged._arguments import as_integer
from ragged._backend import backend_of, is_array
from ragged._backend.dtypes import float_dtype
from ragged._backend.primitives import normalising
from ragged._errors import RaggedError
from ragged._lod import in_items
from ragged._lod.segments import uniform
from ragged._lod.traced import compiles
from ragged._ops.operands import TensorLike, as_operand, as_tensor, item_axis
from ragged._tensor.base import parts_of
from ragged._tensor.plain_arrays import as_out, output_tensor
from ragged._tensor.tensor import RaggedTensor, trusted_tensor
from ragged._types import Array, Level

_Ragged: TypeAlias = RaggedTensor | list[list[Any]]
_Axis: TypeAlias = int | None

_NAMES = {False: "softmax", True: "log_softmax"}


@overload
def softmax(
    x: _Ragged, level: Level = -1, *, axis: _Axis = None, out: Array = None, workspace: Array = None
) -> RaggedTensor: ...
@overload
def softmax(
    x: Array, level: Level = -1, *, axis: _Axis = None, out: Array = None, workspace: Array = None
) -> Any: ...
@compiles
def softmax(
    x: TensorLike | Array,
    level: Level = -1,
    *,
    axis: int | None = None,
    out: RaggedTensor | Array | None = None,
    workspace: Array | None = None,
) -> Any:
    """The softmax over the items of each sequence at `level`, for each position of the item shape.

    With `axis`, it works along that axis of `x.values` instead, which must not be axis 0. `x` may
    then be a plain array too, and for that any axis will do.

    It is stable for any finite input. `-inf` beside finite values gives 0; a sequence with NaN,
    `+inf` or nothing but `-inf` gives NaN. Integers give float64. `out=x` works in place.
    For `workspace`, see `softmax_workspace`.

    >>> x = rg.tensor([[[0.0, 0.0], [0.0]], [[-np.inf, 5.0]]], names=("doc", "sent"))
    >>> rg.softmax(x).tolist()
    [[[0.5, 0.5], [1.0]], [[0.0, 1.0]]]
    >>> rg.softmax(x, "doc").values.round(2)
    array([0.33, 0.33, 0.33, 0.  , 1.  ])
    >>> rg.softmax(np.zeros((1, 4)), axis=-1)
    array([[0.25, 0.25, 0.25, 0.25]])
    """
    return _normalise(x, level, axis, out, workspace, False)


@overload
def log_softmax(
    x: _Ragged, level: Level = -1, *, axis: _Axis = None, out: Array = None, workspace: Array = None
) -> RaggedTensor: ...
@overload
def log_softmax(
    x: Array, level: Level = -1, *, axis: _Axis = None, out: Array = None, workspace: Array = None
) -> Any: ...
@compiles
def log_softmax(
    x: TensorLike | Array,
    level: Level = -1,
    *,
    axis: int | None = None,
    out: RaggedTensor | Array | None = None,
    workspace: Array | None = None,
) -> Any:
    """The logarithm of `softmax`, which stays accurate where the softmax underflows.

    >>> rg.log_softmax([[0.0, -1000.0], [7.0]]).tolist()
    [[0.0, -1000.0], [0.0]]
    """
    return _normalise(x, level, axis, out, workspace, True)


def softmax_workspace(x: TensorLike, level: Level = -1) -> int:
    """The bytes of scratch memory that `softmax` or `log_softmax` needs: 0 on the CPU.

    Given `out` and a `workspace` array of at least this size, the call then allocates nothing on
    the GPU, as long as it is on the same stream and `out` is `x` or does not overlap it.

    >>> x = rg.tensor([[0.0, 0.0], [1.0]])
    >>> scratch = np.empty(rg.softmax_workspace(x), np.uint8)
    >>> rg.softmax(x, out=x, workspace=scratch).tolist()
    [[0.5, 0.5], [1.0]]
    """
    values, lod = parts_of(as_tensor(x).detach())
    return normalising.softmax_workspace(backend_of(values), values, in_items(lod, level))


def _normalise(
    x: Any, level: Level, axis: int | None, out: Any, workspace: Any, logarithm: bool
) -> Any:
    if axis is not None:
        if level != -1 or workspace is not None:
            raise RaggedError("give either axis, or level and workspace, not both")
        return _normalise_dense(as_operand(x), as_integer(axis, "axis"), out, logarithm)
    values, lod = parts_of(as_tensor(x))
    segments, backend = in_items(lod, level), backend_of(values, out, workspace)
    if out is None:  # as in torch, whose autocast leaves a call with `out` alone
        values = backend.autocast_for(_NAMES[logarithm], values)
    if out is None and workspace is None:
        return trusted_tensor(backend.softmax(values, segments, logarithm), lod)
    dtype = float_dtype(backend.dtype_of(values))
    if out is None:
        target = backend.empty(values.shape, backend.astype(values[:0], dtype, True))
    else:
        target = as_out(backend, out, lod, values.shape, dtype)
    if workspace is not None:
        _check_workspace(workspace, normalising.softmax_workspace(backend, values, segments))
    backend.softmax_into(target, values, segments, logarithm, workspace)
    return output_tensor(target, lod, out)


def _check_workspace(workspace: Any, needed: int) -> None:
    if not is_array(workspace):
        raise TypeError(f"workspace must be an array, not {type(workspace).__name__}")
    if workspace.nbytes < needed:
        raise RaggedError(
            f"the workspace has {workspace.nbytes} bytes, but this call needs {needed}"
        )


def _normalise_dense(x: Any, axis: int, out: Any, logarithm: bool) -> Any:
    values, lod = parts_of(x)
    shape = values.shape
    axis = item_axis(axis, shape, lod)
    backend = backend_of(values, out)
    if out is None:
        values = backend.autocast_for(_NAMES[logarithm], values)
    dtype = float_dtype(backend.dtype_of(values))
    target = None if out is None else as_out(backend, out, lod, shape, dtype)

    # A dense axis is a level whose sequences are equally long.
    segments = uniform(prod(shape[:axis]), shape[axis])
    with backend.using(values):
        rows = values.reshape(segments.total, prod(shape[axis + 1 :]))
        if target is None:
            target = backend.softmax(rows, segments, logarithm).reshape(shape)
        elif hasattr(target, "flags") and target.flags.c_contiguous:  # so reshaping gives a view
            backend.softmax_into(target.reshape(rows.shape), rows, segments, logarithm, None)
        else:
            target[...] = backend.softmax(rows, segments, logarithm).reshape(shape)
    return output_tensor(target, lod, out)
