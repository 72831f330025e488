# Describes NumPy arrays to the kernels, and makes sure that those are safe to read and write.

cimport numpy as cnp
from libc.stdint cimport int64_t

from numpy import frombuffer

from ragged._errors import resized

cdef extern from "kernels.h" namespace "ragged" nogil:
    cdef enum class Dtype:
        boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64
        float16, bfloat16, float32, float64, opaque

    cdef struct Array:
        char* data
        int64_t rows, cols, row_stride, col_stride, element_size
        Dtype dtype

cdef extern from *:
    """
    static PyObject* new_array(int ndim, npy_intp* shape, PyArray_Descr* dtype) {
        Py_INCREF(dtype);  // NumPy takes this reference over
        return PyArray_Empty(ndim, shape, dtype, 0);
    }

    static PyObject* new_view(PyArrayObject* of, int ndim, npy_intp* shape, npy_intp* strides) {
        Py_INCREF(PyArray_DESCR(of));
        return PyArray_NewFromDescr(
            &PyArray_Type, PyArray_DESCR(of), ndim, shape, strides, PyArray_DATA(of), 0, NULL);
    }
    """
    object new_array(int ndim, cnp.npy_intp* shape, cnp.dtype dtype)
    object new_view(cnp.ndarray of, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides)
    bint PyDataType_REFCHK(cnp.dtype)


cdef Dtype[9] SIGNED_BY_SIZE, UNSIGNED_BY_SIZE
SIGNED_BY_SIZE[1], UNSIGNED_BY_SIZE[1] = Dtype.int8, Dtype.uint8
SIGNED_BY_SIZE[2], UNSIGNED_BY_SIZE[2] = Dtype.int16, Dtype.uint16
SIGNED_BY_SIZE[4], UNSIGNED_BY_SIZE[4] = Dtype.int32, Dtype.uint32
SIGNED_BY_SIZE[8], UNSIGNED_BY_SIZE[8] = Dtype.int64, Dtype.uint64


cdef Dtype dtype_code(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array)
    if not cnp.PyArray_ISNOTSWAPPED(array):
        return Dtype.opaque
    if number == cnp.NPY_FLOAT:
        return Dtype.float32
    if number == cnp.NPY_DOUBLE:
        return Dtype.float64
    if number == cnp.NPY_FLOAT16:
        return Dtype.float16
    if number == cnp.NPY_BOOL:
        return Dtype.boolean
    if cnp.PyTypeNum_ISSIGNED(number):
        return SIGNED_BY_SIZE[cnp.PyArray_ITEMSIZE(array)]
    if cnp.PyTypeNum_ISUNSIGNED(number):
        return UNSIGNED_BY_SIZE[cnp.PyArray_ITEMSIZE(array)]
    return Dtype.bfloat16 if is_bfloat16(array.descr) else Dtype.opaque


cdef bint is_bfloat16(cnp.dtype dtype) noexcept:
    return cnp.PyTypeNum_ISUSERDEF(dtype.type_num) and (<object>dtype).type.__name__ == "bfloat16"


cdef bint describe(cnp.ndarray array, Array* view) except -1:
    """Fills in `view`. False if no single stride steps through the elements of an item."""
    if array.ndim == 0:
        raise ValueError("the values have no axis of items")
    if PyDataType_REFCHK(array.descr):
        raise TypeError("the kernels cannot take values that hold references")
    view.data, view.dtype = array.data, dtype_code(array)
    view.element_size = cnp.PyArray_ITEMSIZE(array)
    return describe_axes(view, array.ndim, array.shape, array.strides)


cdef bint describe_axes(Array* view, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides) noexcept:
    cdef int axis
    cdef bint regular = True
    view.rows, view.row_stride = shape[0], strides[0]
    view.cols, view.col_stride = 1, view.element_size
    for axis in range(ndim - 1, 0, -1):
        if view.cols == 1 and shape[axis] != 1:
            view.col_stride = strides[axis]
        elif shape[axis] != 1 and strides[axis] != view.cols * view.col_stride:
            regular = False
        view.cols *= shape[axis]
    return regular or view.rows * view.cols == 0


cdef (char*, char*) bounds_of(const Array* view) noexcept:
    cdef int64_t down = (view.rows - 1) * view.row_stride
    cdef int64_t across = (view.cols - 1) * view.col_stride
    return (
        view.data + min(down, 0) + min(across, 0),
        view.data + max(down, 0) + max(across, 0) + view.element_size,
    )


cdef bint may_overlap(const Array* a, const Array* b) noexcept:
    a_low, a_high = bounds_of(a)
    b_low, b_high = bounds_of(b)
    return a_low < b_high and b_low < a_high


cdef bint coincide(const Array* a, const Array* b) noexcept:
    return (
        a.data == b.data
        and a.row_stride == b.row_stride
        and a.col_stride == b.col_stride
        and a.element_size == b.element_size
    )


cdef cnp.ndarray readable(
    cnp.ndarray array, Array* view, int64_t rows, const Array* out=NULL, bint in_place=False
):
    """`array`, or a copy if it has irregular strides or writing to `out` could change it.

    It must have this many rows. `view` points into the result, so the caller must keep that. With
    `in_place`, the kernel may write over an array that is exactly `out`.
    """
    cdef bint is_regular = describe(array, view)
    check_item_count(view.rows, rows)
    is_at_risk = out != NULL and may_overlap(view, out) and not (in_place and coincide(view, out))
    if is_regular and not is_at_risk:
        return array
    array = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    describe(array, view)
    return array


cdef cnp.ndarray bytes_in(object buffer):
    """As a typed memoryview would give, but Cython's support for those is slow to compile."""
    return frombuffer(buffer, "u1")


cdef cnp.ndarray in_native_order(cnp.ndarray array):
    if cnp.PyArray_ISNOTSWAPPED(array):
        return array
    return array.astype(array.dtype.newbyteorder())


cdef cnp.ndarray new_target(Array* view, int64_t rows, cnp.ndarray like, cnp.dtype dtype):
    """An array for a kernel to write to, with `rows` items shaped like those of `like`."""
    cdef cnp.npy_intp[64] shape
    cdef int axis
    for axis in range(1, like.ndim):
        shape[axis] = like.shape[axis]
    shape[0] = rows
    cdef cnp.ndarray target = new_array(max(like.ndim, 1), shape, dtype)
    describe(target, view)
    return target


cdef bint have_one_item_shape(cnp.ndarray a, cnp.ndarray b) noexcept:
    return a.ndim == b.ndim and cnp.PyArray_CompareLists(a.shape + 1, b.shape + 1, a.ndim - 1)


cdef cnp.ndarray target_for(
    cnp.ndarray out, Array* view, int64_t rows, cnp.ndarray like, cnp.dtype dtype
):
    """`out` if a kernel can write to it directly, or else a new array, for `copy_to_out`."""
    if out is not None:
        if out.ndim == 0 or out.shape[0] != rows or not have_one_item_shape(out, like):
            raise ValueError("the output has the wrong shape")
        if (out.descr is not dtype and out.descr != dtype) or not cnp.PyArray_ISWRITEABLE(out):
            raise ValueError("the output is read-only or has the wrong dtype")
        if describe(out, view):
            return out
    return new_target(view, rows, like, dtype)


cdef cnp.ndarray copy_to_out(cnp.ndarray target, cnp.ndarray out):
    if out is None or out is target:
        return target
    out[...] = target
    return out


cdef int check_item_count(int64_t actual, int64_t expected) except -1:
    if actual != expected:
        raise resized(actual, expected)
    return 0
