# New levels from old ones. In NumPy each would take several calls, and a small batch would feel it.

cimport numpy as cnp
from cpython.slice cimport PySlice_AdjustIndices, PySlice_Unpack
from libc.stdint cimport INT64_MAX, int64_t, uint64_t

from ragged._errors import LoDError


cdef too_many_items():
    return LoDError("the result would have more items than int64 can count")


cdef cnp.ndarray as_integers(object array):
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    return cnp.PyArray_FROM_OTF(array, cnp.NPY_INT64, flags)


def are_plain_integers(object given, object least=None):
    """Whether it is an array that native code can take as it is, with no entry below `least`."""
    if not cnp.PyArray_CheckExact(given) or cnp.PyArray_NDIM(given) != 1:
        return False
    if dtype_code(given) != Dtype.int64 or not cnp.PyArray_ISCARRAY_RO(given):
        return False
    cdef const int64_t* numbers = <const int64_t*>cnp.PyArray_DATA(given)
    cdef int64_t i, lowest = INT64_MAX
    for i in range(cnp.PyArray_DIM(given, 0) if least is not None else 0):
        lowest = min(lowest, numbers[i])
    return least is None or lowest >= least


# An integer for each sequence s, at `numbers[s * stride]`. With a stride of 0 they all share one.
cdef struct Sizes:
    const int64_t* numbers
    int64_t stride


cdef Sizes sizes_in(object given, int64_t count, const int64_t* otherwise) except *:
    """Those in an int64 array, which the caller must keep; or for anything else, the one number."""
    if not cnp.PyArray_Check(given):
        return Sizes(otherwise, 0)
    check_item_count(len(given), count)
    return Sizes(integers_in(given), 1)


cdef inline int64_t size_at(Sizes sizes, int64_t s) noexcept:
    return sizes.numbers[s * sizes.stride]


cdef int64_t unless_array(object given) except? -1:
    return 0 if cnp.PyArray_Check(given) else given


cpdef Segments level_from_lengths(object lengths):
    """From lengths that are known not to be negative."""
    offsets = accumulate(as_integers(lengths))
    if offsets is None:
        raise too_many_items()
    return Segments(offsets)


def own_integers(object given):
    """A copy in int64 of a list of ints or a flat array of them; None for anything less plain."""
    if is_list(given):
        numbers = numbers_in([given])
        return numbers[0] if numbers and cnp.PyArray_ISINTEGER(numbers[0]) else None
    if not cnp.PyArray_CheckExact(given) or cnp.PyArray_NDIM(given) != 1:
        return None
    if not cnp.PyArray_ISSIGNED(given):
        return None
    cdef int flags = cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_ENSURECOPY
    return cnp.PyArray_FROM_OTF(given, cnp.NPY_INT64, flags)


def valid_levels(object arrays, str kind, object num_items):
    """From "offsets" or "lengths" that are ours to keep; or None if anything is wrong."""
    cdef list levels = []
    cdef Segments level = None
    for array in arrays:
        offsets = accumulate(array) if kind == "lengths" else array
        if offsets is None or (kind == "offsets" and not never_decreases(offsets)):
            return None
        if level is not None and level.total != len(offsets) - 1:
            return None
        level = Segments(offsets)
        levels.append(level)
    return tuple(levels) if num_items is None or num_items == level.total else None


cpdef cnp.ndarray multiples(int64_t count, int64_t step):
    """0, `step`, twice that and so on."""
    if step < 0:
        raise ValueError("the step is negative")
    if count > 1 and step > INT64_MAX // (count - 1):
        raise too_many_items()
    numbers = new_integers(count)
    cdef int64_t* out = integers_in(numbers)
    cdef int64_t i
    for i in range(count):
        out[i] = i * step
    return numbers


cpdef Segments even_level(int64_t count, int64_t length):
    """`count` sequences that are equally long."""
    return Segments(multiples(count + 1, length))


def append_levels(list batches):
    """The levels of several batches of equal depth, one batch after another."""
    if len(batches) == 1:
        return batches[0]
    return tuple([appended([levels[i] for levels in batches]) for i in range(len(batches[0]))])


cdef Segments appended(list versions):
    cdef Segments level
    cdef int64_t i, count = 0, total = 0
    for level in versions:
        count += level.count
    offsets = new_integers(count + 1)
    cdef int64_t* ends = integers_in(offsets)
    ends[0] = 0
    for level in versions:
        if level.total > INT64_MAX - total:
            raise too_many_items()
        for i in range(1, level.count + 1):
            ends[i] = total + level.data[i]
        ends += level.count
        total += level.total
    return Segments(offsets)


def summed_level(list versions):
    """The level whose lengths are the sums of theirs."""
    cdef Segments level = versions[0]
    cdef cnp.npy_intp i, size = level.count + 1
    cdef cnp.ndarray offsets = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INT64, 0)
    cdef int64_t* ends = integers_in(offsets)
    for level in versions:
        check_item_count(level.count, size - 1)
        if level.total > INT64_MAX - ends[size - 1]:
            raise too_many_items()
        for i in range(size):
            ends[i] += level.data[i]
    return Segments(offsets)


def interleaved_level(list owners, list children):
    """The children of each first owner, then those of each second one, and so on."""
    cdef Segments owner, level, joined = summed_level(owners)
    cdef cnp.ndarray lengths = new_integers(joined.total)
    cdef cnp.ndarray places = cnp.PyArray_NewCopy(joined.offsets, cnp.NPY_CORDER)
    cdef int64_t* out = integers_in(lengths)
    cdef int64_t* next_of = integers_in(places)
    cdef int64_t s, child
    for owner, level in zip(owners, children):
        check_item_count(level.count, owner.total)
        for s in range(owner.count):
            for child in range(owner.data[s], owner.data[s + 1]):
                out[next_of[s]] = level.data[child + 1] - level.data[child]
                next_of[s] += 1
    return level_from_lengths(lengths)


cpdef tuple levels_between(tuple levels, int64_t start, int64_t stop):
    """The levels of sequences `start` to `stop`, and where their items start and stop."""
    cdef Segments level
    cdef int64_t* ends
    cdef int64_t i
    cdef list kept = []
    for level in levels:
        if not 0 <= start <= stop <= level.count:
            raise IndexError("those sequences do not exist")
        offsets = new_integers(stop - start + 1)
        ends = integers_in(offsets)
        for i in range(stop - start + 1):
            ends[i] = level.data[start + i] - level.data[start]
        kept.append(Segments(offsets))
        start, stop = level.data[start], level.data[stop]
    return tuple(kept), start, stop


cdef tuple picked_level(Segments level, object indices):
    """Where the sequences at `indices` start among their children, and the level that they make."""
    cdef cnp.ndarray picks = as_integers(indices)
    cdef const int64_t* chosen = integers_in(picks)
    cdef int64_t i, s, count = picks.shape[0]
    starts, offsets = new_integers(count), new_integers(count + 1)
    cdef int64_t* origins = integers_in(starts)
    cdef int64_t* ends = integers_in(offsets)
    ends[0] = 0
    for i in range(count):
        s = chosen[i]
        if not 0 <= s < level.count:
            raise IndexError("that sequence does not exist")
        if level.data[s + 1] - level.data[s] > INT64_MAX - ends[i]:
            raise too_many_items()
        origins[i] = level.data[s]
        ends[i + 1] = ends[i] + (level.data[s + 1] - level.data[s])
    return starts, Segments(offsets)


cpdef tuple sliced_level(Segments level, slice entry):
    """Python's slice of each sequence: where it starts, the level that they make, and the step.

    Either bound may be an int64 array, with an entry for each sequence.
    """
    cdef Py_ssize_t start, stop, step, first, last
    cdef int64_t s, length
    bounds = [None if cnp.PyArray_Check(bound) else bound for bound in (entry.start, entry.stop)]
    PySlice_Unpack(slice(bounds[0], bounds[1], entry.step), &start, &stop, &step)
    cdef int64_t shared_start = start, shared_stop = stop
    cdef Sizes lows = sizes_in(entry.start, level.count, &shared_start)
    cdef Sizes highs = sizes_in(entry.stop, level.count, &shared_stop)
    if step != 1:  # any step beyond the longest does the same, and this one cannot overflow
        step = max(-level.longest - 1, min(step, level.longest + 1))
    starts, offsets = new_integers(level.count), new_integers(level.count + 1)
    cdef int64_t* origins = integers_in(starts)
    cdef int64_t* ends = integers_in(offsets)
    ends[0] = 0
    for s in range(level.count):
        start, stop = size_at(lows, s), size_at(highs, s)
        first, last, length = start, stop, level.data[s + 1] - level.data[s]
        if step == 1:  # with no division, and no branch that depends on the length
            first = max(start + length, 0) if start < 0 else min(start, length)
            last = max(stop + length, 0) if stop < 0 else min(stop, length)
            ends[s + 1] = ends[s] + max(last - first, 0)
        else:
            ends[s + 1] = ends[s] + PySlice_AdjustIndices(length, &first, &last, step)
        origins[s] = level.data[s] + first
    return starts, Segments(offsets), step


cdef children_at(Segments level, cnp.ndarray positions):
    """Flat indices, from positions that count from the end if negative; None if one is outside.

    `positions` has a row for each sequence, or one row for them all.
    """
    if not cnp.PyArray_ISINTEGER(positions):  # a Python int that is too large for any dtype
        return None if level.count else new_integers(0)
    cdef bint is_signed = not cnp.PyArray_ISUNSIGNED(positions)
    positions = as_integers(positions)
    cdef const int64_t* row = <const int64_t*>positions.data
    cdef int64_t s, i, position, length, width = positions.shape[1]
    cdef int64_t row_step = 0 if positions.shape[0] == 1 else width
    if width and level.count > INT64_MAX // width:
        raise too_many_items()
    children = new_integers(level.count * width)
    cdef int64_t* out = integers_in(children)
    for s in range(level.count):
        length = level.data[s + 1] - level.data[s]
        for i in range(width):
            position = row[i] + length if row[i] < 0 and is_signed else row[i]
            if <uint64_t>position >= <uint64_t>length:
                return None
            out[i] = level.data[s] + position
        row, out = row + row_step, out + width
    return children
