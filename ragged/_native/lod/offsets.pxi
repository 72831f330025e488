# Offsets: checking them, comparing them, and holding them where nobody can change them.

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcmp, memcpy

from importlib import import_module


cdef cnp.ndarray new_integers(cnp.npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_INT64, 0)


cdef cnp.ndarray copied_array(const void* data, cnp.npy_intp size, int dtype):
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(1, &size, dtype, 0)
    if size:
        memcpy(array.data, data, cnp.PyArray_NBYTES(array))
    return array


cdef cnp.ndarray copied_integers(const void* data, size_t size):
    return copied_array(data, size, cnp.NPY_INT64)


cdef int64_t* integers_in(cnp.ndarray array) except NULL:
    if not (
        cnp.PyArray_NDIM(array) == 1
        and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), cnp.NPY_INT64)
    ):
        raise TypeError("expected a contiguous one-dimensional int64 array")
    return <int64_t*>cnp.PyArray_DATA(array)


@cython.final
cdef class _Owner:
    """Keeps memory alive without offering it, so NumPy will not make a view of it writable."""

    cdef cnp.ndarray array


cdef cnp.ndarray frozen(cnp.ndarray array):
    """A view that can never be made writable."""
    cdef cnp.ndarray view = cnp.PyArray_SimpleNewFromData(
        1, cnp.PyArray_DIMS(array), cnp.NPY_INT64, integers_in(array)
    )
    cdef _Owner owner = _Owner.__new__(_Owner)
    owner.array = array
    cnp.set_array_base(view, owner)
    cnp.PyArray_CLEARFLAGS(view, cnp.NPY_ARRAY_WRITEABLE)
    return view


@cython.final
cdef class Segments:
    """One level of offsets, known to be valid. It keeps the array, so nobody may change that."""

    cdef cnp.ndarray _offsets, _lengths
    cdef const int64_t* data
    cdef readonly int64_t count, total
    cdef int64_t _shortest, _longest
    cdef dict _cache
    cdef tuple _graph_inputs
    cdef object __weakref__

    def __cinit__(self, cnp.ndarray offsets):
        self.data = integers_in(offsets)
        self.count = offsets.shape[0] - 1
        if self.count < 0:
            raise ValueError("offsets need at least one entry")
        self.total = self.data[self.count]
        self._offsets = offsets
        self._longest = -1

    @property
    def offsets(self):
        return frozen(self._offsets)

    @property
    def lengths(self):
        cdef int64_t i
        cdef int64_t* lengths
        if self._lengths is None:
            array = new_integers(self.count)
            lengths = integers_in(array)
            for i in range(self.count):
                lengths[i] = self.data[i + 1] - self.data[i]
            self._lengths = array
        return frozen(self._lengths)

    cdef void measure(self) noexcept:
        cdef int64_t i, length, shortest = self.total, longest = 0
        if self._longest < 0:
            for i in range(self.count):
                length = self.data[i + 1] - self.data[i]
                shortest, longest = min(shortest, length), max(longest, length)
            self._shortest, self._longest = shortest, longest

    @property
    def shortest(self):
        self.measure()
        return self._shortest

    @property
    def longest(self):
        self.measure()
        return self._longest

    @property
    def has_empty(self):
        self.measure()
        return self._shortest == 0 and self.count > 0

    @property
    def empties(self):
        """The indices of the sequences that have no children."""
        cdef int64_t i, count = 0
        for i in range(self.count):
            count += self.data[i] == self.data[i + 1]
        array = new_integers(count)
        cdef int64_t* indices = integers_in(array)
        for i in range(self.count):
            if self.data[i] == self.data[i + 1]:
                indices[0] = i
                indices += 1
        return array

    @property
    def cache(self):
        """Whatever a back end has derived from these offsets."""
        if self._cache is None:
            self._cache = {}
        return self._cache

    @property
    def graph_inputs(self):
        """The level as torch tensors.

        torch.compile would trace a Python property, but runs a native one before each call.
        """
        if self._graph_inputs is None:
            module = import_module("ragged._backend.torch.op_arguments")
            self._graph_inputs = module.graph_inputs(self)
        return self._graph_inputs

    def counted_in(self, Segments inner):
        """These sequences, counted in the children of the level below them."""
        check_item_count(inner.count, self.total)
        array = new_integers(self.count + 1)
        cdef int64_t* ends = integers_in(array)
        cdef int64_t i
        for i in range(self.count + 1):
            ends[i] = inner.data[self.data[i]]
        return Segments(array)

    cpdef bint same_as(self, Segments other) except -1:
        return self is other or (
            self.count == other.count
            and memcmp(self.data, other.data, (self.count + 1) * sizeof(int64_t)) == 0
        )


cpdef bint never_decreases(cnp.ndarray offsets) except -1:
    """Whether offsets start at zero and never go back."""
    cdef const int64_t* data = integers_in(offsets)
    cdef int64_t i, size = offsets.shape[0]
    cdef uint64_t signs = 0  # gathers the sign bits, so that the loop needs no branch
    with nogil:
        for i in range(1, size):
            signs |= <uint64_t>data[i] | (<uint64_t>data[i] - <uint64_t>data[i - 1])
    return size > 0 and data[0] == 0 and signs <= <uint64_t>INT64_MAX


cpdef accumulate(cnp.ndarray lengths):
    """The offsets for these lengths, or None if one is negative or their sum overflows."""
    cdef const int64_t* data = integers_in(lengths)
    cdef int64_t i, count = lengths.shape[0]
    cdef cnp.ndarray offsets = new_integers(count + 1)
    cdef int64_t* ends = integers_in(offsets)
    cdef uint64_t length, total = 0, signs = 0
    with nogil:
        ends[0] = 0
        for i in range(count):
            length = data[i]
            total += length
            signs |= length | total
            ends[i + 1] = total
    return offsets if signs <= <uint64_t>INT64_MAX else None


def group_by(cnp.ndarray ids, int64_t count):
    """A counting sort of ids in [0, count): the offsets of the groups, and the stable order."""
    cdef const int64_t* data = integers_in(ids)
    cdef int64_t i, group, size = ids.shape[0]
    cdef cnp.npy_intp entries = count + 1
    cdef cnp.ndarray offsets = cnp.PyArray_ZEROS(1, &entries, cnp.NPY_INT64, 0)
    cdef cnp.ndarray order = new_integers(size)
    cdef int64_t* places = integers_in(offsets)
    cdef int64_t* rows = integers_in(order)
    for i in range(size):
        if not 0 <= data[i] < count:
            raise IndexError("an id is out of range")
        places[data[i]] += 1
    for group in range(count):
        places[group + 1] += places[group]
    # Filling each group from its end leaves its place at its start.
    for i in range(size - 1, -1, -1):
        places[data[i]] -= 1
        rows[places[data[i]]] = i
    return offsets, order
