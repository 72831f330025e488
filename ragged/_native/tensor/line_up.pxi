# Lines up the operands of an elementwise function, so that it can run on the flat values.

cimport cython
cimport numpy as cnp
from cpython.tuple cimport PyTuple_GetSlice

import sys

import numpy as np

from ragged._errors import AlignmentError, counted

cdef object UFUNC = np.ufunc


@cython.final
cdef class Repeated:
    """An operand that stands for `repeat(rows, segments)`, which a back end need not build."""

    cdef readonly object rows, segments

    def __cinit__(self, rows, segments):
        self.rows, self.segments = rows, segments


def need_no_reading(object operands):
    """Whether each is a number, a plain array with items, or a tensor with items."""
    for x in operands:
        if type(x) is int or type(x) is float or type(x) is bool or isinstance(x, cnp.generic):
            continue
        is_ours = type(x) is RaggedTensor  # a subclass may take ufuncs in its own way
        array = unchecked_values_of(x) if is_ours else x
        if cnp.PyArray_CheckExact(array):
            if cnp.PyArray_NDIM(array) == 0 or cnp.PyArray_SIZE(array) == 0:
                return False
        elif not (is_array(array) if is_ours else is_dense_torch(array)):
            return False
    return True


cdef object STRIDED


cpdef bint is_dense_torch(object x) except -1:
    global STRIDED
    if not is_torch(x):
        return False
    if STRIDED is None:
        STRIDED = sys.modules["torch"].strided
    return x.layout is STRIDED and not x.is_nested


def apply(object check_levels, object backend, object function, object operands, dict options):
    """The tensor, or tuple of them, that a function gives for operands that have been read."""
    flat, lod, _ = line_up(check_levels, operands)
    result = backend.elementwise(function, flat, (), options)
    if isinstance(result, tuple):
        return tuple([trusted_tensor(values, lod) for values in result])
    return trusted_tensor(result, lod)


cpdef tuple line_up(object check_levels, object operands, object outs=()):
    """What stands for each operand beside flat values, and the LoD and item shape of the result.

    `check_levels` is given any two LoDs that may not agree.
    """
    cdef list tensors = [x for x in operands if is_tensor(x)]
    if outs:
        tensors += [x for x in outs if is_tensor(x)]
    if not tensors:
        raise TypeError("at least one operand must be a RaggedTensor or nested lists")
    lod = common_lod(check_levels, tensors, operands)
    cdef list shapes = [item_shape_of(values_of(x)) for x in tensors]
    cdef tuple item_shape = common_item_shape(shapes)
    cdef list flat = []
    cdef Py_ssize_t seen = 0
    for x in operands:
        if is_tensor(x):
            flat.append(flat_tensor(x, lod, len(item_shape) - len(shapes[seen])))
            seen += 1
        else:
            flat.append(flat_array(x, lod, item_shape) if is_array(x) else x)
    return flat, lod, item_shape


cdef common_lod(object check_levels, list tensors, object operands):
    """That of the deepest tensor, once the others are known to agree with its outer levels."""
    cdef tuple lods = tuple([lod_of(x) for x in tensors])
    cdef Py_ssize_t i, deepest = 0
    for i in range(1, len(lods)):
        if not surely_agree(lods[deepest], lods[i]):
            names = [f"operand {n + 1}" for n, x in enumerate(operands) if is_tensor(x)]
            names += ["out"] * len(lods)
            check_levels(lods[deepest], lods[i], (names[deepest], names[i]))
        if len(levels_in(lods[i])) > len(levels_in(lods[deepest])):
            deepest = i
    return with_names_of(lods[deepest], lods)


cpdef tuple item_shape_of(object array):
    if cnp.PyArray_CheckExact(array) and cnp.PyArray_NDIM(array) <= 1:
        return ()
    shape = array.shape  # torch's is a kind of tuple, whose own slicing is slow
    return PyTuple_GetSlice(shape, 1, len(shape))


cdef tuple common_item_shape(list shapes):
    for shape in shapes:
        if shape is not shapes[0] and shape != shapes[0]:
            break
    else:
        return shapes[0]
    for widest in shapes:
        if all([fits_within(shape, widest) for shape in shapes]):
            return widest
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(dict.fromkeys(map(str, shapes)))
        raise AlignmentError(f"the item shapes {listed} do not broadcast together") from None


cdef bint fits_within(object shape, tuple item_shape) except -1:
    cdef Py_ssize_t axis, missing = len(item_shape) - len(shape)
    if missing < 0:
        return False
    for axis in range(len(shape)):
        if shape[axis] not in (1, item_shape[missing + axis]):
            return False
    return True


cdef flat_tensor(object x, object lod, Py_ssize_t missing_axes):
    values, depth = unchecked_values_of(x), len(levels_in(lod_of(x)))
    if missing_axes:
        values = values[(slice(None),) + (None,) * missing_axes]
    return values if depth == len(levels_in(lod)) else Repeated(values, in_items(lod, depth))


cdef flat_array(object x, object lod, tuple item_shape):
    """A plain array broadcasts against `x.shape`, where it must have size 1 on each ragged axis."""
    cdef tuple shape = tuple(x.shape)
    if fits_within(shape, item_shape):
        return x
    cdef Py_ssize_t depth = len(levels_in(lod)), outer = 1 + depth
    count = levels_in(lod)[0].count
    if shape[1:outer] == (1,) * depth and len(shape) == outer + len(item_shape):
        if not fits_within(shape[outer:], item_shape):
            raise AlignmentError(
                f"an array of shape {x.shape} would widen items of shape {item_shape}"
            )
        if shape[0] == 1:
            return x[(0,) * outer + (...,)]
        if shape[0] == count:
            return Repeated(x[(slice(None),) + (0,) * depth], in_items(lod, 0))
        rows, sequences = counted(shape[0], "row"), counted(count, "sequence")
        raise AlignmentError(f"the array has {rows} for {sequences}", 0, (), count, shape[0])
    raise AlignmentError(
        f"a plain array of shape {x.shape} does not fit a tensor of shape "
        f"{(count,) + (None,) * depth + item_shape}: for a row per sequence use "
        "ragged.expand(array, x), and for a row per item x.with_values(array)"
        + other_meaning(shape, item_shape)
    )


cdef str other_meaning(tuple shape, tuple item_shape):
    """Advice for an array that a dense tensor would have broadcast against."""
    if set(shape) == {1}:
        return ". For one number that all items share, use array.reshape(())"
    if len(shape) == 1 and item_shape and item_shape[len(item_shape) - 1] == 1:
        return ". An array never widens the items; for the outer product, use x @ array[None]"
    return ""


def call_if_small(
    int64_t limit, object otherwise, object function, object operands, tuple outs, dict options
):
    """Calls a ufunc on host arrays of at most `limit` elements. The rest is for `otherwise`."""
    arrays = written_out(operands, limit) if type(function) is UFUNC and not options else None
    if arrays is None:
        return otherwise(function, operands, outs, options)
    return function(*arrays, out=outs) if outs else function(*arrays)


cpdef list written_out(object operands, int64_t limit):
    """The operands with each `Repeated` built; or None if any has more elements than `limit`."""
    cdef list arrays = []
    for x in operands:
        if type(x) is Repeated:
            if x.segments.total * cnp.PyArray_SIZE(x.rows) > limit * x.segments.count:
                return None
            x = repeat(x.rows, x.segments)
        elif cnp.PyArray_Check(x) and cnp.PyArray_SIZE(x) > limit:
            return None
        arrays.append(x)
    return arrays
