# Sorts the key of `x[key]` into one entry per axis.

cimport numpy as cnp
from cpython.number cimport PyNumber_Index

from ragged._errors import RaggedError


def split_key(object key, Py_ssize_t ragged_axes, Py_ssize_t item_axes, object read_array):
    """The entries for the batch and ragged axes, and those for the item axes.

    Each is an int, a slice, None or what `read_array` makes of anything else. A slice has ints in
    it, apart from a bound that may be one for each sequence, which is left as it was given.
    """
    cdef list entries = [], arrays = [], dots = []
    cdef Py_ssize_t used = 0, end = 0
    for entry in key if isinstance(key, tuple) else (key,):
        if isinstance(entry, slice):
            entry = read_slice(entry)
        elif not (type(entry) is int or entry is None or entry is Ellipsis):
            entry = read_array(entry)
        if cnp.PyArray_Check(entry):
            arrays.append(len(entries))
        elif entry is Ellipsis:
            dots.append(len(entries))
        entries.append(entry)
        used += axes_taken(entry)
    if arrays:
        check_arrays_are_together(entries, arrays)
    if used > ragged_axes + item_axes:
        raise IndexError(f"{used} indices for a tensor with {ragged_axes + item_axes} axes")
    if len(dots) > 1:
        raise IndexError("an index can have only one ...")
    if dots:
        entries[dots[0]:dots[0] + 1] = [slice(None)] * (ragged_axes + item_axes - used)

    while end < len(entries) and ragged_axes:
        ragged_axes -= entries[end] is not None
        end += 1
    outer, inner = entries[:end], entries[end:]
    if arrays and any([is_array(entry) for entry in outer]):
        if any([is_array(entry) for entry in inner]):
            raise IndexError("arrays cannot index both sequences and item axes; use two steps")
        if any([entry.ndim > 1 for entry in outer if is_array(entry)]):
            raise IndexError("an array that indexes sequences must be one-dimensional")
    return outer, inner


cdef slice read_slice(slice entry):
    step = None if entry.step is None else PyNumber_Index(entry.step)
    if step == 0:
        raise RaggedError("slice step cannot be zero")
    return slice(bound_of_slice(entry.start), bound_of_slice(entry.stop), step)


cdef bound_of_slice(object bound):
    if bound is None or type(bound) is int:
        return bound
    if is_tensor(bound) or (cnp.PyArray_Check(bound) and cnp.PyArray_NDIM(bound)):
        return bound
    try:
        return PyNumber_Index(bound)
    except TypeError:
        return bound


cdef bint is_per_sequence(object bound) noexcept:
    return bound is not None and type(bound) is not int


cdef bint is_mask(object entry) noexcept:
    return cnp.PyArray_Check(entry) and cnp.PyArray_TYPE(entry) == cnp.NPY_BOOL


cdef Py_ssize_t axes_taken(object entry) noexcept:
    if is_mask(entry):
        return cnp.PyArray_NDIM(entry)
    return entry is not None and entry is not Ellipsis


cdef check_arrays_are_together(list entries, list arrays):
    """Where they are apart, NumPy moves their axis to the front, which ragged axes cannot do."""
    picks = [i for i, entry in enumerate(entries) if isinstance(entry, (cnp.ndarray, int))]
    is_in_front = len(arrays) == 1 and picks.index(arrays[0]) == arrays[0]
    if not is_in_front and max(picks) - min(picks) >= len(picks):
        raise IndexError("array and integer indices with a slice between them need two steps")
