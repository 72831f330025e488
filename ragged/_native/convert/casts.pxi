# Casts that are sure to lose nothing. Whatever is in doubt is left to Python, which can say why.

cimport numpy as cnp
from libc.float cimport DBL_MAX, FLT_MAX, FLT_MIN
from libc.math cimport fabs
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

cdef extern from *:
    """
    static bool is_quiet_nan(double x) {
        return x != x && (ragged::bit_cast<std::uint64_t>(x) >> 51 & 1);
    }
    """
    bint is_quiet_nan(double x)


cdef bint holds_integers(cnp.dtype dtype, int64_t low, int64_t high) noexcept:
    cdef int number = dtype.type_num, digits = binary_digits(dtype)
    cdef bint has_sign = not (cnp.PyTypeNum_ISUNSIGNED(number) or number == cnp.NPY_BOOL)
    if digits == 0 or (low < 0 and not has_sign):
        return False
    return digits >= 63 or -(<int64_t>1 << digits) <= low and high < <int64_t>1 << digits


cdef int binary_digits(cnp.dtype dtype) noexcept:
    """Of the integers that it holds exactly, apart from their sign; 0 if it is no plain number."""
    cdef int number = dtype.type_num
    if cnp.PyTypeNum_ISINTEGER(number):
        return 8 * dtype.itemsize - cnp.PyTypeNum_ISSIGNED(number)
    if number == cnp.NPY_BOOL:
        return 1
    if number == cnp.NPY_FLOAT16:
        return 11
    if number == cnp.NPY_FLOAT:
        return 24
    if number == cnp.NPY_DOUBLE:
        return 53
    return 8 if is_bfloat16(dtype) else 0


cdef bint holds_floats(cnp.dtype dtype, const double* numbers, int64_t count) noexcept:
    """Whether they only round, with none of the overflow or underflow that NumPy would warn of."""
    cdef double size, smallest = FLT_MIN, largest = FLT_MAX
    cdef int64_t i
    if dtype.type_num == cnp.NPY_FLOAT16:
        smallest, largest = 2.0**-14, 65504
    elif is_bfloat16(dtype):
        largest = 2.0**127
    elif dtype.type_num != cnp.NPY_FLOAT:
        return dtype.type_num == cnp.NPY_DOUBLE
    for i in range(count):
        size = fabs(numbers[i])
        if not (smallest <= size <= largest or size == 0 or size > DBL_MAX or is_quiet_nan(size)):
            return False
    return True


def surely_fits(cnp.ndarray array, cnp.dtype dtype):
    """Of the arrays that Python's numbers become: whether `astype(dtype)` would lose nothing."""
    cdef const int64_t* integers = <const int64_t*>array.data
    cdef int64_t i, low = INT64_MAX, high = INT64_MIN, count = cnp.PyArray_SIZE(array)
    if not cnp.PyArray_ISCARRAY_RO(array) or count == 0:
        return False
    if dtype_code(array) == Dtype.float64:
        return holds_floats(dtype, <const double*>array.data, count)
    if dtype_code(array) != Dtype.int64:
        return False
    for i in range(count):
        low, high = min(low, integers[i]), max(high, integers[i])
    return holds_integers(dtype, low, high)


def row_of_number(object value, cnp.dtype dtype, tuple item_shape):
    """One item, filled with a Python number; or None unless that surely fits `dtype`."""
    cdef double number
    if type(value) is float:
        number = value
        if not holds_floats(dtype, &number, 1):
            return None
    elif type(value) not in (int, bool) or not INT64_MIN <= value <= INT64_MAX:
        return None
    elif not holds_integers(dtype, value, value):
        return None
    cdef cnp.npy_intp[64] shape
    if len(item_shape) >= 64:
        return None
    shape[0] = 1
    for axis, size in enumerate(item_shape):
        shape[axis + 1] = size
    row = new_array(1 + len(item_shape), shape, dtype)
    cnp.PyArray_FillWithScalar(row, value)
    return row
