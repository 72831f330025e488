# Describes CuPy's and torch's arrays to the GPU's kernels, and packs the arguments of a launch.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from ragged._errors import RaggedError

# The dtypes that kernels compute on. The code of each is its place here, with floats last.
GPU_DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
cdef dict GPU_DTYPE_CODES = {}, STRUCT_DTYPES = {}


@cython.final
cdef class View:
    """An array on a GPU as rows and columns, with strides in bytes. It keeps the array alive.

    A kernel can use it only if it `is_regular`: one stride steps through the elements of an item,
    and the memory holds the values, which for torch's lazy negations and zeros it does not.
    """

    cdef Array layout
    cdef int64_t low, high  # the bounds of its bytes
    cdef readonly object array
    cdef readonly bint is_regular

    def __init__(self, object array):
        cdef cnp.npy_intp[64] shape, strides
        cdef int axis, ndim = min(len(sizes := array.shape), 64)
        cdef bint is_lazy = False
        cdef int64_t unit = 1
        self.array, self.layout.element_size = array, array.itemsize
        if is_torch(array):
            address, steps, unit = array.data_ptr(), array.stride(), self.layout.element_size
            is_lazy = array.is_neg() or array.is_conj() or (not address and 0 not in sizes)
        else:
            address, steps = array.data.ptr, array.strides
        shape[0], strides[0] = 1, 0  # for an array with no axes
        self.low, self.high = address, address + self.layout.element_size
        for axis in range(ndim):
            shape[axis], strides[axis] = sizes[axis], <int64_t>steps[axis] * unit
            self.low += min((shape[axis] - 1) * strides[axis], 0)
            self.high += max((shape[axis] - 1) * strides[axis], 0)
        self.layout.data = <char*><uintptr_t>address
        self.is_regular = describe_axes(&self.layout, ndim, shape, strides) and not is_lazy

    @property
    def address(self):
        return <uintptr_t>self.layout.data

    @property
    def rows(self):
        return self.layout.rows

    @property
    def cols(self):
        return self.layout.cols

    @property
    def is_contiguous(self):
        cdef int64_t item = self.layout.element_size
        has_no_gaps = self.layout.rows < 2 or self.layout.row_stride == self.layout.cols * item
        return self.is_regular and self.layout.col_stride == item and has_no_gaps

    def overlaps(self, View other, bint in_place=False):
        """Whether writing one could change the other. With `in_place`, they may be the same."""
        if 0 in (self.layout.rows, self.layout.cols, other.layout.rows, other.layout.cols):
            return False
        if in_place and self.is_regular and other.is_regular:
            if self.layout.cols == other.layout.cols and coincide(&self.layout, &other.layout):
                return False
        return self.low < other.high and other.low < self.high

    def in_words(self, View out):
        """The widest word that can move rows to `out`, the words in a row, and both in words."""
        cdef int64_t item = out.layout.element_size, row = out.layout.cols * item
        cdef bint is_solid = self.layout.col_stride == out.layout.col_stride == item
        cdef int64_t bits = 16 | (row if is_solid else item)
        cdef View each
        for each in self, out:
            bits |= <int64_t><uintptr_t>each.layout.data | each.layout.row_stride
        cdef int64_t size = bits & -bits
        if not is_solid and size != item:
            raise misaligned()
        return size, row // size, *[
            (each.address, row // size, each.layout.row_stride,
             size if is_solid else each.layout.col_stride, 0)
            for each in (self, out)
        ]


cdef misaligned():
    return RaggedError("the GPU cannot read values that are not aligned for their dtype")


def readable_view(object stream, object array, object rows=None, View out=None, in_place=False):
    """A view of `array`, or of a copy if it is not regular or writing to `out` could change it."""
    cdef View view = View(array)
    if rows is not None:
        check_item_count(view.layout.rows, rows)
    if view.is_regular and (out is None or not view.overlaps(out, in_place)):
        return view
    copy = stream.empty(array.shape, array.dtype)
    copy[...] = array
    return View(copy)


def first_array(object arguments):
    for argument in arguments:
        if library_of(argument) in ("cupy", "torch"):
            return argument
    raise TypeError("there is no array on a device among the arguments")


def by_value(tuple arguments):
    """Each as an array of one element, which is how CuPy passes a struct.

    An argument is a tuple for a struct, a view for an `Array`, or else takes 8 bytes: an int, a
    float, None, or an array for its address.
    """
    cdef vector[int64_t] words
    cdef cnp.npy_intp one = 1
    structs = []
    for argument in arguments:
        words.clear()
        append_words(argument, words)
        if (dtype := STRUCT_DTYPES.get(words.size())) is None:
            dtype = STRUCT_DTYPES[words.size()] = cnp.dtype([("words", "i8", (words.size(),))])
        structs.append(new_array(1, &one, dtype))
        memcpy(cnp.PyArray_DATA(structs[len(structs) - 1]), words.data(), 8 * words.size())
    return tuple(structs)


cdef int append_words(object argument, vector[int64_t]& words) except -1:
    cdef double number
    if isinstance(argument, tuple):
        for field in <tuple>argument:
            append_words(field, words)
    elif isinstance(argument, View):
        append_view(argument, words)
    elif isinstance(argument, float):
        number = argument
        words.push_back((<int64_t*>&number)[0])
    elif is_array(argument):
        append_words(argument.data_ptr() if is_torch(argument) else argument.data.ptr, words)
    elif argument is None:
        words.push_back(0)
    else:
        words.push_back(argument)
    return 0


cdef int append_view(View view, vector[int64_t]& words) except -1:
    cdef int64_t address = <uintptr_t>view.layout.data
    if address % view.layout.element_size:
        raise misaligned()
    if (code := GPU_DTYPE_CODES.get(dtype := view.array.dtype)) is None:
        code = GPU_DTYPE_CODES[dtype] = GPU_DTYPES.index(str(dtype).removeprefix("torch."))
    words.push_back(address)
    words.push_back(view.layout.cols)
    words.push_back(view.layout.row_stride)
    words.push_back(view.layout.col_stride)
    words.push_back(code)
    return 0
