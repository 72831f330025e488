# The loops of the text operations: over samples, word ids and windows.

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector


def have_one_form(list samples):
    """Whether `collate` is sure to find them all alike, without putting their forms into words."""
    first = samples[0]
    for sample in samples:
        if type(sample) is not type(first):
            return False
    if type(first) is dict:
        for sample in samples:
            if len(<dict>sample) != len(<dict>first):
                return False
            for key in <dict>first:
                if key not in <dict>sample:
                    return False
        return True
    if isinstance(first, tuple):
        return all([len(sample) == len(first) for sample in samples])
    if is_array(first):
        return len({has_axes(sample) for sample in samples}) == 1
    return isinstance(first, (list, int, float, str, cnp.generic)) or is_tensor(first)


cdef bint has_axes(object array) except -1:
    return (cnp.PyArray_NDIM(array) if cnp.PyArray_Check(array) else array.ndim) > 0


def field_of(list samples, object key):
    return [sample[key] for sample in samples]


def without_nones(list items):
    """The indices of those that are not None, and a list of them."""
    cdef list kept = [item for item in items if item is not None]
    indices = new_integers(len(kept))
    cdef int64_t* out = integers_in(indices)
    cdef int64_t i, count = 0
    for i in range(len(items)):
        if items[i] is not None and count < len(kept):
            out[count] = i
            count += 1
    return indices, kept


def whole_windows(Segments sequences, Segments words, int64_t size, int64_t overlap):
    """The sequence of each window, and the items at which it begins and ends.

    Both levels count items, each sequence is made of whole words, and no word is above `size`.
    """
    if words.longest > size or words.total != sequences.total or not 0 <= overlap < size:
        raise ValueError("the words do not fit the windows")
    cdef const int64_t* breaks = words.data
    cdef int64_t s, begin, stop, earliest, first = 0, last = 0
    cdef vector[int64_t] sources, begins, ends
    for s in range(sequences.count):
        begin, stop = sequences.data[s], sequences.data[s + 1]
        while True:
            while last < words.count and breaks[last + 1] - begin <= min(size, stop - begin):
                last += 1
            sources.push_back(s)
            begins.push_back(begin)
            ends.push_back(breaks[last])
            if breaks[last] == stop or breaks[last + 1] > stop:
                break
            # The overlap gives way, if need be, so that the next word fits.
            earliest = max(breaks[last] - overlap, breaks[last + 1] - size)
            while breaks[first] < earliest:
                first += 1
            begin = breaks[first]
    return array_of_vector(sources), array_of_vector(begins), array_of_vector(ends)


cdef cnp.ndarray array_of_vector(const vector[int64_t]& numbers):
    array = new_integers(numbers.size())
    if not numbers.empty():
        memcpy(array.data, numbers.data(), numbers.size() * sizeof(int64_t))
    return array
