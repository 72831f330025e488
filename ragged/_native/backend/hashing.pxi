# Calls the C++ that hashes sequences and strings, and that finds equal ones.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libcpp cimport bool as cpp_bool

cdef extern from "hashing/hashing.h" namespace "ragged::hashing" nogil:
    cdef struct Bytes:
        const char* data
        size_t size

    cdef struct Texts:
        Bytes (*get)(const void*, int64_t) noexcept nogil
        const void* source
        int64_t count, size

    void hash_sequences(Array, Sequences, uint64_t, uint64_t*) except +
    void hash_ngrams(Array, Sequences, int64_t, Sequences, uint64_t, uint64_t*) except +
    void hash_texts(Texts, uint64_t, uint64_t*) except +
    void find_firsts(Texts, int64_t*) except +

    cdef cppclass NativeKeyTable "ragged::hashing::KeyTable":
        void add(Array, int64_t*) except +
        void contains(Array, cpp_bool*) except +
        int64_t width


cdef cnp.ndarray dense_integers(cnp.ndarray array, Array* view):
    """`array` or a copy, as hashing.h wants it. The caller must keep it while it uses `view`."""
    if not cnp.PyArray_ISINTEGER(array) and not cnp.PyArray_ISBOOL(array):
        raise TypeError("expected integers or bools")
    array = in_native_order(array)
    if not cnp.PyArray_ISCARRAY_RO(array):
        array = cnp.PyArray_NewCopy(array, cnp.NPY_CORDER)
    describe(array, view)
    return array


cdef cnp.ndarray new_vector(cnp.npy_intp size, int kind):
    return cnp.PyArray_EMPTY(1, &size, kind, 0)


def sequence_hashes(cnp.ndarray integers, Segments segments, uint64_t seed):
    cdef Array view
    cdef cnp.ndarray out = new_vector(segments.count, cnp.NPY_UINT64)
    integers = dense_integers(integers, &view)
    check_item_count(view.rows, segments.total)
    with nogil:
        hash_sequences(view, sequences_of(segments), seed, <uint64_t*>out.data)
    return out


def ngram_hashes(cnp.ndarray integers, Segments segments, int64_t n, uint64_t seed):
    """The hashes, and the level that cuts them by sequence."""
    if n < 1:
        raise ValueError("an n-gram needs an item")
    cdef Array view
    cdef Segments grams = sliced_level(segments, slice(1 - n or None))[1]
    cdef cnp.ndarray out = new_vector(grams.total, cnp.NPY_UINT64)
    integers = dense_integers(integers, &view)
    check_item_count(view.rows, segments.total)
    with nogil:
        hash_ngrams(view, sequences_of(segments), n, sequences_of(grams), seed, <uint64_t*>out.data)
    return out, grams


cdef struct StringSource:
    char* data
    npy_string_allocator* allocator


cdef Bytes bytes_of_string(const void* source, int64_t i) noexcept nogil:
    cdef const StringSource* strings = <const StringSource*>source
    cdef npy_static_string each
    cdef Bytes found
    found.data = NULL
    found.size = 0
    if NpyString_load(strings.allocator, string_at(strings.data, i), &each) == 0:
        found.data, found.size = each.buf, each.size
    return found


cdef cnp.ndarray for_each_string(cnp.ndarray strings, int kind, uint64_t seed):
    """A hash if `kind` is uint64, or else the first equal's index. A missing one counts as ""."""
    cdef PyArray_StringDTypeObject* dtype = string_dtype_of(strings)
    cdef cnp.ndarray out = new_vector(strings.shape[0], kind)
    cdef StringSource source
    cdef Texts texts = Texts(bytes_of_string, &source, strings.shape[0], 0)
    source.data, source.allocator = strings.data, NpyString_acquire_allocator(dtype)
    # The GIL is kept: a child that was forked now would wait for the allocator for ever.
    try:
        if texts.count:  # a guess will do, since it only decides whether to use threads
            texts.size = texts.count * bytes_of_string(&source, 0).size
        if kind == cnp.NPY_UINT64:
            hash_texts(texts, seed, <uint64_t*>out.data)
        else:
            find_firsts(texts, <int64_t*>out.data)
    finally:
        NpyString_release_allocator(source.allocator)
    return out


def string_hashes(cnp.ndarray strings, uint64_t seed):
    return for_each_string(strings, cnp.NPY_UINT64, seed)


def first_equal_strings(cnp.ndarray strings):
    """For each string, the index of the first that equals it."""
    return for_each_string(strings, cnp.NPY_INT64, 0)


cdef struct SequenceSource:
    const char* data
    const int64_t* offsets
    int64_t item_size


cdef Bytes bytes_of_sequence(const void* source, int64_t i) noexcept nogil:
    cdef const SequenceSource* items = <const SequenceSource*>source
    cdef Bytes found
    found.data = items.data + items.offsets[i] * items.item_size
    found.size = (items.offsets[i + 1] - items.offsets[i]) * items.item_size
    return found


def first_equal_sequences(cnp.ndarray integers, Segments segments):
    """For each sequence, the index of the first that has the same bytes."""
    cdef Array view
    cdef cnp.ndarray out = new_integers(segments.count)
    integers = dense_integers(integers, &view)
    check_item_count(view.rows, segments.total)
    cdef SequenceSource source
    source.data, source.offsets = view.data, segments.data
    source.item_size = view.cols * view.element_size
    cdef int64_t size = view.rows * source.item_size
    cdef Texts texts = Texts(bytes_of_sequence, &source, segments.count, size)
    with nogil:
        find_firsts(texts, <int64_t*>out.data)
    return out


@cython.final
cdef class KeyTable:
    """A set of keys, which are rows of `width` integers. They are compared as 64-bit words."""

    cdef NativeKeyTable table

    def __cinit__(self, int64_t width):
        if width < 1:
            raise ValueError("a key needs an integer")
        self.table.width = width

    cdef cnp.ndarray checked(self, cnp.ndarray keys, Array* view):
        keys = dense_integers(keys, view)
        if view.cols != self.table.width:
            raise ValueError("the keys have the wrong width")
        return keys

    def add(self, cnp.ndarray keys):
        """Each key's number, among the distinct keys in the order that they were added."""
        cdef Array view
        keys = self.checked(keys, &view)
        cdef cnp.ndarray numbers = new_integers(view.rows)
        self.table.add(view, integers_in(numbers))
        return numbers

    def contains(self, cnp.ndarray keys):
        cdef Array view
        keys = self.checked(keys, &view)
        cdef cnp.ndarray out = new_vector(view.rows, cnp.NPY_BOOL)
        self.table.contains(view, <cpp_bool*>out.data)  # with the GIL, which keeps `add` out
        return out
