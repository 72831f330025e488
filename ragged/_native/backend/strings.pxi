# Work on NumPy's StringDType, with no Python object for each string.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memcmp, memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

import numpy as np

cdef extern from "numpy/arrayobject.h" nogil:
    int NPY_VSTRING
    ctypedef struct npy_string_allocator
    ctypedef struct npy_packed_static_string
    ctypedef struct PyArray_StringDTypeObject
    ctypedef struct npy_static_string:
        size_t size
        const char* buf

    npy_string_allocator* NpyString_acquire_allocator(const PyArray_StringDTypeObject*)
    void NpyString_acquire_allocators(size_t, cnp.PyArray_Descr**, npy_string_allocator**)
    void NpyString_release_allocators(size_t, npy_string_allocator**)
    void NpyString_release_allocator(npy_string_allocator*)
    int NpyString_pack(npy_string_allocator*, npy_packed_static_string*, const char*, size_t)
    int NpyString_load(npy_string_allocator*, const npy_packed_static_string*, npy_static_string*)

cdef extern from "<string_view>" nogil:
    """
    static size_t hash_of(const char* text, size_t size) {
        return std::hash<std::string_view>()({text, size});
    }
    """
    size_t hash_of(const char* text, size_t size)


cdef bint are_flat_strings(cnp.ndarray array) noexcept:
    is_flat = array.ndim == 1 and cnp.PyArray_ISCARRAY_RO(array)
    return is_flat and cnp.PyArray_TYPE(array) == NPY_VSTRING


cdef PyArray_StringDTypeObject* string_dtype_of(cnp.ndarray array) except NULL:
    if not are_flat_strings(array):
        raise TypeError("expected a contiguous one-dimensional array of strings")
    return <PyArray_StringDTypeObject*>cnp.PyArray_DESCR(array)


cdef inline npy_packed_static_string* string_at(char* data, int64_t i) noexcept nogil:
    return <npy_packed_static_string*>(data + i * 2 * sizeof(size_t))


cdef check_bounds(cnp.ndarray bounds, int64_t count):
    is_typed = bounds.dtype == "i8" or bounds.dtype == "u4"
    if not is_typed or bounds.ndim != 1 or not cnp.PyArray_ISALIGNED(bounds):
        raise TypeError("expected a one-dimensional array of int64 or uint32")
    check_item_count(bounds.shape[0], count)


cdef inline int64_t bound_at(cnp.ndarray bounds, int64_t i, bint is_narrow) noexcept nogil:
    cdef const void* bound = cnp.PyArray_GETPTR1(bounds, i)
    return (<const uint32_t*>bound)[0] if is_narrow else (<const int64_t*>bound)[0]


def pack_strings(cnp.ndarray out, cnp.ndarray starts, cnp.ndarray ends, object buffer):
    """Fills `out` with these stretches of `buffer`, which are valid UTF-8."""
    cdef cnp.ndarray text = bytes_in(buffer)
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(out)
    cdef int64_t i, start = 0, stop = 0, count = out.shape[0], size = text.shape[0]
    cdef const char* data = text.data
    cdef int status = 0
    cdef bint narrow_starts = starts.itemsize == 4, narrow_ends = ends.itemsize == 4
    check_bounds(starts, count)
    check_bounds(ends, count)
    with nogil:
        allocator = NpyString_acquire_allocator(dtype)
        for i in range(count):
            start, stop = bound_at(starts, i, narrow_starts), bound_at(ends, i, narrow_ends)
            if not 0 <= start <= stop <= size:
                break
            status |= NpyString_pack(allocator, string_at(out.data, i), data + start, stop - start)
        NpyString_release_allocator(allocator)
    if status:
        raise MemoryError("no memory is left for strings")
    if not 0 <= start <= stop <= size:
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


cdef indexed(cnp.ndarray values, cnp.ndarray indices):
    """`values[indices]`, with a copy of our own for strings.

    NumPy's is slower, and lets go of the GIL while it holds the array's lock. A child that was
    forked just then would wait for that lock for ever.
    """
    if not are_flat_strings(values) or indices.ndim != 1:
        return values[indices]
    indices = as_integers(indices)
    cdef const int64_t* rows = integers_in(indices)
    cdef cnp.ndarray out = new_array(1, indices.shape, values.descr)
    cdef cnp.PyArray_Descr* dtypes[2]
    cdef npy_string_allocator* allocators[2]
    cdef npy_static_string each
    cdef int64_t i, row
    cdef bint is_done = True
    dtypes[0], dtypes[1] = cnp.PyArray_DESCR(values), cnp.PyArray_DESCR(out)
    NpyString_acquire_allocators(2, dtypes, allocators)
    for i in range(out.shape[0]):
        row = rows[i]
        is_done = (
            0 <= row < values.shape[0]
            and allocators[0] != allocators[1]  # or packing could move what has been loaded
            and NpyString_load(allocators[0], string_at(values.data, row), &each) == 0
            and NpyString_pack(allocators[1], string_at(out.data, i), each.buf, each.size) == 0
        )
        if not is_done:
            break
    NpyString_release_allocators(2, allocators)
    return out if is_done else values[indices]  # which knows of missing strings, and raises


cdef struct Known:
    npy_static_string text
    size_t hash


cdef inline size_t slot_for(vector[int64_t]& slots, vector[Known]& known, Known* new) noexcept:
    """In a hash table of indices into `known`: the slot with that string, or else a free one."""
    cdef size_t last = slots.size() - 1, slot = new.hash & last
    cdef Known* old
    while slots[slot] >= 0:
        old = &known[slots[slot]]
        if old.hash == new.hash and old.text.size == new.text.size:
            if new.text.size == 0 or memcmp(old.text.buf, new.text.buf, new.text.size) == 0:
                break
        slot = (slot + 1) & last
    return slot


def number_strings(cnp.ndarray strings):
    """Each string's number among the distinct ones, and a list of those as they first come.

    Returns None if one is missing.
    """
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    numbers = new_integers(strings.shape[0])
    cdef int64_t* out = integers_in(numbers)
    cdef int64_t i
    cdef size_t slot, number
    cdef Known each
    cdef vector[Known] known
    cdef vector[int64_t] slots
    cdef list distinct = []
    known.reserve(min(strings.shape[0], 1024))
    slots.assign(2048, -1)
    allocator = NpyString_acquire_allocator(dtype)
    try:
        for i in range(strings.shape[0]):
            if NpyString_load(allocator, string_at(strings.data, i), &each.text) != 0:
                return None
            each.hash = hash_of(each.text.buf, each.text.size)
            slot = slot_for(slots, known, &each)
            if slots[slot] < 0:
                slots[slot] = known.size()
                known.push_back(each)
                distinct.append(each.text.buf[:each.text.size].decode())
            out[i] = slots[slot]
            if 2 * known.size() > slots.size():
                slots.assign(4 * slots.size(), -1)
                for number in range(known.size()):
                    slots[slot_for(slots, known, &known[number])] = number
    finally:
        NpyString_release_allocator(allocator)
    return numbers, distinct


def join_strings(cnp.ndarray strings, Segments segments, bytes separator):
    """One string for each sequence, or the index of one that is missing."""
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    check_item_count(strings.shape[0], segments.total)
    cdef cnp.ndarray out = np.empty(segments.count, np.dtypes.StringDType())
    cdef PyArray_StringDTypeObject* out_dtype = string_dtype_of(out)
    cdef const char* between = separator
    cdef size_t size, gap = len(separator)
    cdef int64_t s, i
    cdef npy_static_string each
    cdef vector[char] text
    source, target = NpyString_acquire_allocator(dtype), NpyString_acquire_allocator(out_dtype)
    try:
        for s in range(segments.count):
            size = 0
            for i in range(segments.data[s], segments.data[s + 1]):
                if NpyString_load(source, string_at(strings.data, i), &each) != 0:
                    return i
                if size + each.size + gap >= text.size():
                    text.resize(2 * (size + each.size + gap) + 1)
                if each.size:
                    memcpy(&text[size], each.buf, each.size)
                size += each.size
                if gap == 1:  # as is usual, and much quicker than a call
                    text[size] = between[0]
                else:
                    memcpy(&text[size], between, gap)
                size += gap
            if size and NpyString_pack(target, string_at(out.data, s), text.data(), size - gap):
                raise MemoryError("no memory is left for strings")
    finally:
        NpyString_release_allocator(source)
        NpyString_release_allocator(target)
    return out
