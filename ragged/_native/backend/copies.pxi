# Fast paths for small copies, where NumPy's overhead costs more than the work.

cimport numpy as cnp
from cpython.tuple cimport PyTuple_GetSlice
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset


cdef bint are_alike(cnp.ndarray array, cnp.ndarray first) except -1:
    """Whether two arrays with axes can be joined as they are."""
    if not have_one_item_shape(array, first):
        return False
    # A first array with no rows may have a dtype that only looks like that of the others.
    return array.descr is first.descr or (
        first.shape[0] > 0 and cnp.PyArray_EquivTypes(array.descr, first.descr)
    )


cdef list lengths_if_alike(tuple arrays):
    """None unless they are plain arrays with axes, on one device, that differ only in length."""
    first = arrays[0]
    cdef list lengths = []
    if cnp.PyArray_CheckExact(first):
        for array in arrays:
            if not cnp.PyArray_CheckExact(array) or cnp.PyArray_NDIM(array) == 0:
                return None
            if not are_alike(array, first):
                return None
            lengths.append(cnp.PyArray_DIM(array, 0))
        return lengths
    cdef bint in_torch = is_torch(first)
    if not (is_dense_torch(first) if in_torch else library_of(first) == "cupy"):
        return None
    dtype, item_shape, device = first.dtype, item_shape_of(first), device_of(first)
    for array in arrays:
        if type(array) is not type(first) or (in_torch and not is_dense_torch(array)):
            return None
        shape = array.shape
        if not shape or PyTuple_GetSlice(shape, 1, len(shape)) != item_shape:
            return None
        if array.dtype != dtype or device_of(array) != device:
            return None
        lengths.append(shape[0])
    return lengths


def level_of_alike(list arrays):
    """A sequence for each array; or None unless they have items, and differ only in how many."""
    if cnp.PyArray_Check(arrays[0]) and cnp.PyArray_TYPE(arrays[0]) == cnp.NPY_OBJECT:
        return None  # its items may be lists
    lengths = lengths_if_alike(tuple(arrays))
    return level_from_lengths(own_integers(lengths)) if lengths and any(lengths) else None


def are_alike_tensors(list given):
    """Whether they are all tensors with items, of one device, depth, dtype and item shape."""
    for x in given:
        if not is_tensor(x) or len(levels_in(lod_of(x))) != len(levels_in(lod_of(given[0]))):
            return False
    lengths = lengths_if_alike(tuple([values_of(x) for x in given]))
    return lengths is not None and all(lengths)


cdef bint is_solid(cnp.ndarray array) noexcept:
    """Whether its bytes are all that there is to it, and lie in order."""
    return cnp.PyArray_IS_C_CONTIGUOUS(array) and not PyDataType_REFCHK(array.descr) and array.ndim


def concatenate_solid(object arrays, int64_t most_bytes):
    """None unless they are alike and contiguous, hold no references, and are this small in all."""
    cdef tuple parts = tuple(arrays)
    cdef cnp.ndarray array, first = parts[0]
    cdef int64_t rows = 0
    cdef Array view
    for array in parts:
        most_bytes -= cnp.PyArray_NBYTES(array)
        if most_bytes < 0 or not (is_solid(array) and array.size and are_alike(array, first)):
            return None
        rows += array.shape[0]
    result = new_target(&view, rows, first, first.descr)
    for array in parts:
        memcpy(view.data, array.data, cnp.PyArray_NBYTES(array))
        view.data += cnp.PyArray_NBYTES(array)
    return result


def put_row(cnp.ndarray base, cnp.ndarray places, cnp.ndarray row):
    """Writes one row, of the same dtype and item shape, at each of these places."""
    if not (is_solid(base) and is_solid(row) and are_alike(row, base) and row.shape[0] == 1):
        base[places] = row
        return base
    cdef const int64_t* rows = integers_in(places)
    cdef int64_t i, size = cnp.PyArray_NBYTES(row)
    for i in range(places.shape[0]):
        if not 0 <= rows[i] < base.shape[0]:
            raise IndexError("a row is out of range")
        memcpy(base.data + rows[i] * size, row.data, size)
    return base


def put_rows(cnp.ndarray base, cnp.ndarray rows, cnp.ndarray values):
    """`base[rows] = values`. For one number under a mask, NumPy would branch on every item."""
    cdef int size = cnp.PyArray_ITEMSIZE(base)
    cdef bint is_plain = (
        is_mask(rows) and rows.ndim == base.ndim == 1 and rows.shape[0] == base.shape[0]
        and is_solid(rows) and is_solid(base) and cnp.PyArray_ISBEHAVED(base)
        and cnp.PyArray_ISNUMBER(base) and size in (2, 4, 8)
        and values.ndim == 0 and values.descr == base.descr and cnp.PyArray_ISALIGNED(values)
    )
    if not is_plain:
        base[rows] = values
    elif size == 2:
        fill_marked(<uint16_t*>base.data, rows, (<uint16_t*>values.data)[0])
    elif size == 4:
        fill_marked(<uint32_t*>base.data, rows, (<uint32_t*>values.data)[0])
    else:
        fill_marked(<uint64_t*>base.data, rows, (<uint64_t*>values.data)[0])


ctypedef fused Word:
    uint16_t
    uint32_t
    uint64_t


cdef void fill_marked(Word* words, cnp.ndarray mask, Word fill) noexcept:
    cdef const uint8_t* marks = <const uint8_t*>mask.data
    cdef int64_t i
    for i in range(mask.shape[0]):
        words[i] ^= (words[i] ^ fill) & <Word>(0 - <Word>(marks[i] != 0))


def marked(cnp.npy_intp size, cnp.ndarray starts, Segments segments):
    """A mask that is true from each of `starts`, for the length of that sequence."""
    cdef const int64_t* origins = starts_in(starts, segments)
    cdef cnp.ndarray mask = cnp.PyArray_ZEROS(1, &size, cnp.NPY_BOOL, 0)
    cdef int64_t s, length
    for s in range(segments.count):
        length = segments.data[s + 1] - segments.data[s]
        if length and not 0 <= origins[s] <= size - length:
            raise IndexError("a row is out of range")
        if length:
            memset(mask.data + origins[s], True, length)
    return mask


def sliding(cnp.ndarray values, int64_t n):
    """A read-only view whose row i is `values[i:i + n]`. NumPy's own is slow to make."""
    cdef cnp.npy_intp[65] shape, strides
    cdef int axis
    if values.ndim == 0 or n < 1:
        raise ValueError("there is nothing to slide along")
    for axis in range(values.ndim):
        shape[axis + 1], strides[axis + 1] = values.shape[axis], values.strides[axis]
    shape[0], shape[1], strides[0] = max(values.shape[0] - n + 1, 0), n, values.strides[0]
    view = new_view(values, values.ndim + 1, shape, strides)
    cnp.set_array_base(view, values)
    return view
