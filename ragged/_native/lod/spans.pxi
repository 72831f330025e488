# The levels of ranges, spans and parts, each in one pass.

cimport numpy as cnp
from libc.stdint cimport INT64_MAX, int64_t, uint8_t, uint64_t

cdef extern from "numpy/arrayobject.h":
    cnp.npy_intp PyArray_CountNonzero(cnp.ndarray) except -1


def level_of_ranges(int64_t count, object given_start, object given_stop, object given_step):
    """The lengths of `range(start, stop, step)`. Each is a number, or an array of `count`."""
    cdef int64_t start = unless_array(given_start), stop = unless_array(given_stop)
    cdef int64_t s, step = unless_array(given_step)
    cdef Sizes starts = sizes_in(given_start, count, &start)
    cdef Sizes stops = sizes_in(given_stop, count, &stop)
    cdef Sizes steps = sizes_in(given_step, count, &step)
    offsets = new_integers(count + 1)
    cdef int64_t* ends = integers_in(offsets)
    ends[0] = 0
    for s in range(count):
        length = range_length(size_at(starts, s), size_at(stops, s), size_at(steps, s))
        if length > <uint64_t>(INT64_MAX - ends[s]):
            raise too_many_items()
        ends[s + 1] = ends[s] + <int64_t>length
    return Segments(offsets)


cdef inline uint64_t range_length(int64_t start, int64_t stop, int64_t step) except? 0:
    # Unsigned, since the distance between two int64 need not fit in one.
    cdef int64_t low = stop if step < 0 else start, high = start if step < 0 else stop
    cdef uint64_t distance = <uint64_t>high - <uint64_t>low if high > low else 0
    cdef uint64_t stride = -<uint64_t>step if step < 0 else <uint64_t>step
    return distance if stride == 1 or distance == 0 else (distance - 1) // stride + 1


def level_of_spans(Segments sequences, Segments spans, object given_starts, object given_stops):
    """Where each span starts among all the items, and the level that they make.

    `spans` cuts the bounds into a list for each sequence. If a span goes backwards or is outside
    its sequence, the result is its number instead.
    """
    check_item_count(spans.count, sequences.count)
    given_starts, given_stops = as_integers(given_starts), as_integers(given_stops)
    cdef const int64_t* starts = sizes_in(given_starts, spans.total, NULL).numbers
    cdef const int64_t* stops = sizes_in(given_stops, spans.total, NULL).numbers
    firsts, offsets = new_integers(spans.total), new_integers(spans.total + 1)
    cdef int64_t* origins = integers_in(firsts)
    cdef int64_t* ends = integers_in(offsets)
    cdef int64_t s, i
    ends[0] = 0
    for s in range(spans.count):
        for i in range(spans.data[s], spans.data[s + 1]):
            if not 0 <= starts[i] <= stops[i] <= sequences.data[s + 1] - sequences.data[s]:
                return i
            if stops[i] - starts[i] > INT64_MAX - ends[i]:
                raise too_many_items()
            origins[i], ends[i + 1] = sequences.data[s] + starts[i], ends[i] + stops[i] - starts[i]
    return firsts, Segments(offsets)


def levels_of_parts(Segments sequences, cnp.ndarray marks):
    """Two levels: a part begins at each sequence's first item, and at each that is marked."""
    if marks.ndim != 1 or not is_mask(marks):
        raise TypeError("the marks must be a one-dimensional bool array")
    check_item_count(marks.shape[0], sequences.total)
    marks = cnp.PyArray_NewCopy(marks, cnp.NPY_CORDER)  # which no other thread can change
    cdef const uint8_t* is_marked = <const uint8_t*>marks.data
    cdef int64_t s, i, count = 0, room = PyArray_CountNonzero(marks) + sequences.count
    outer, inner = new_integers(sequences.count + 1), new_integers(room + 1)
    cdef int64_t* firsts = integers_in(outer)
    cdef int64_t* starts = integers_in(inner)
    for s in range(sequences.count):
        firsts[s], starts[count] = count, sequences.data[s]
        count += sequences.data[s + 1] > sequences.data[s]
        # Every item is written down as the next start, and only a mark keeps it.
        for i in range(sequences.data[s] + 1, sequences.data[s + 1]):
            starts[count] = i
            count += is_marked[i] != 0
    firsts[sequences.count], starts[count] = count, sequences.total
    return Segments(outer), Segments(inner[:count + 1])
