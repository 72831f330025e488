# Work on NumPy's StringDType, with no Python object for each string.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libcpp.string cimport string
from libcpp.string_view cimport string_view
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

cdef extern from "numpy/arrayobject.h" nogil:
    int NPY_VSTRING
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct PyArray_StringDTypeObject
    ctypedef struct npy_static_string:
        size_t size
        const char* buf

    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject*)
    void NpyString_release_allocator(npy_string_allocator*)
    int NpyString_pack(npy_string_allocator*, npy_packed_static_string*, const char*, size_t)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)


cdef PyArray_StringDTypeObject* string_dtype_of(cnp.ndarray array) except NULL:
    is_flat = array.ndim == 1 and cnp.PyArray_ISCARRAY_RO(array)
    if not is_flat or cnp.PyArray_TYPE(array) != NPY_VSTRING:
        raise TypeError("expected a contiguous one-dimensional array of strings")
    return <PyArray_StringDTypeObject*>cnp.PyArray_DESCR(array)


cdef inline npy_packed_static_string* string_at(char* data, int64_t i) noexcept nogil:
    return <npy_packed_static_string*>(data + i * 2 * sizeof(size_t))


def pack_strings(cnp.ndarray out, cnp.ndarray ends, const uint8_t[::1] text):
    """Fills `out` with the strings that end at these places in `text`, which is valid UTF-8."""
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(out)
    cdef const int64_t* stops = integers_in(ends)
    cdef int64_t i, start = 0, stop = 0, count = ends.shape[0], size = text.shape[0]
    cdef const char* data = ""
    cdef int status = 0
    check_item_count(out.shape[0], count)
    if size:
        data = <const char*>&text[0]
    with nogil:
        allocator = NpyString_acquire_allocator(dtype)
        for i in range(count):
            start, stop = stop, stops[i]
            if not start <= stop <= size:
                break
            status |= NpyString_pack(allocator, string_at(out.data, i), data + start, stop - start)
        NpyString_release_allocator(allocator)
    if status:
        raise MemoryError("no memory is left for strings")
    if not start <= stop <= size:
        raise ValueError("a string lies outside the text")


def unpack_strings(cnp.ndarray strings):
    """The offsets and the UTF-8 of these strings, or the index of one that is missing."""
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    cdef int64_t i, count = strings.shape[0], missing = -1
    cdef cnp.ndarray offsets = new_integers(count + 1)
    cdef int64_t* ends = integers_in(offsets)
    cdef npy_static_string each
    cdef string text
    ends[0] = 0
    allocator = NpyString_acquire_allocator(dtype)
    try:
        for i in range(count):
            if NpyString_load(allocator, string_at(strings.data, i), &each) != 0:
                missing = i
                break
            text.append(each.buf, each.size)
            ends[i + 1] = text.size()
    finally:
        NpyString_release_allocator(allocator)
    return (offsets, text) if missing < 0 else missing


def number_strings(cnp.ndarray strings):
    """Numbers the distinct strings as they first come: each one's number, and where those were.

    Returns None if one is missing.
    """
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    numbers = new_integers(strings.shape[0])
    cdef int64_t* out = integers_in(numbers)
    cdef int64_t* known
    cdef int64_t i
    cdef npy_static_string each
    cdef unordered_map[string_view, int64_t] seen  # to one more than the number, so that 0 is new
    cdef vector[int64_t] firsts
    allocator = NpyString_acquire_allocator(dtype)
    try:
        for i in range(strings.shape[0]):
            if NpyString_load(allocator, string_at(strings.data, i), &each) != 0:
                return None
            known = &seen[string_view(each.buf, each.size)]
            if known[0] == 0:
                firsts.push_back(i)
                known[0] = firsts.size()
            out[i] = known[0] - 1
    finally:
        NpyString_release_allocator(allocator)
    return numbers, array_of_vector(firsts)


def join_strings(cnp.ndarray strings, Segments segments, bytes separator):
    """The ends and the UTF-8 of one string for each sequence, or the index of a missing one."""
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    check_item_count(strings.shape[0], segments.total)
    stops = new_integers(segments.count)
    cdef int64_t* ends = integers_in(stops)
    cdef int64_t s, i, missing = -1
    cdef npy_static_string each
    cdef string text, between = separator
    allocator = NpyString_acquire_allocator(dtype)
    try:
        for s in range(segments.count):
            for i in range(segments.data[s], segments.data[s + 1]):
                if NpyString_load(allocator, string_at(strings.data, i), &each) != 0:
                    missing = i if missing < 0 else missing
                    continue
                if i > segments.data[s]:
                    text.append(between)
                text.append(each.buf, each.size)
            ends[s] = text.size()
    finally:
        NpyString_release_allocator(allocator)
    return (stops, text) if missing < 0 else missing
