# The loops of the text operations: over samples, word ids and windows.

cimport numpy as cnp
from libc.stdint cimport int64_t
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


def whole_windows(Segments sequences, Segments words, object given_size, object given_overlap):
    """The sequence of each window, and the items at which it begins and ends.

    Both levels count items, and each sequence is made of whole words. The size and the overlap are
    numbers, or arrays with one for each sequence. Returns None if a word is above its size.
    """
    check_item_count(words.total, sequences.total)
    cdef int64_t size = unless_array(given_size), overlap = unless_array(given_overlap)
    cdef Sizes sizes = sizes_in(given_size, sequences.count, &size)
    cdef Sizes overlaps = sizes_in(given_overlap, sequences.count, &overlap)
    cdef const int64_t* breaks = words.data
    cdef int64_t s, begin, stop, earliest, first = 0, last = 0
    cdef vector[int64_t] sources, begins, ends
    for s in range(sequences.count):
        begin, stop = sequences.data[s], sequences.data[s + 1]
        size, overlap = size_at(sizes, s), size_at(overlaps, s)
        if not 0 <= overlap < size:
            raise ValueError("the overlap does not fit the size")
        while True:
            while last < words.count and breaks[last + 1] - begin <= min(size, stop - begin):
                last += 1
            sources.push_back(s)
            begins.push_back(begin)
            ends.push_back(breaks[last])
            if breaks[last] == stop or breaks[last + 1] > stop:
                break
            if breaks[last + 1] - breaks[last] > size:
                return None
            # The overlap gives way, if need be, so that the next word fits.
            earliest = max(breaks[last] - overlap, breaks[last + 1] - size)
            while breaks[first] < earliest:
                first += 1
            begin = breaks[first]
    return array_of_vector(sources), array_of_vector(begins), array_of_vector(ends)


def balanced_lengths(Segments parents, Segments children, object given_limit):
    """What each child keeps, if the longest gives up an item until the parent is within its limit.

    The later child loses a tie. The limit is a number, or an array with one for each parent.
    """
    check_item_count(children.count, parents.total)
    cdef int64_t s, child, length, cap, spare, longer, limit = unless_array(given_limit)
    cdef Sizes limits = sizes_in(given_limit, parents.count, &limit)
    lengths = new_integers(children.count)
    cdef int64_t* kept = integers_in(lengths)
    for s in range(parents.count):
        # Raise a cap on them all, until too little is spare to give each longer child one more.
        cap = 0
        while True:
            spare, longer = size_at(limits, s), 0
            for child in range(parents.data[s], parents.data[s + 1]):
                length = children.data[child + 1] - children.data[child]
                spare -= min(length, cap)
                longer += length > cap
            if longer == 0 or spare < longer:
                break
            cap += spare // longer
        for child in range(parents.data[s], parents.data[s + 1]):
            length = children.data[child + 1] - children.data[child]
            kept[child] = min(length, cap + (spare > 0))
            spare -= kept[child] > cap
    return lengths


cdef cnp.ndarray array_of_vector(const vector[int64_t]& numbers):
    return copied_integers(numbers.data(), numbers.size())
