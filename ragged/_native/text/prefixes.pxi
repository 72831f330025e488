# Finds the prefixes that sequences share.
#
# The items of a sequence that no earlier one has, always its last ones, are its branch. The tree is
# the branches end to end. A hash table finds a branch by its first item and the one before that.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcmp
from libcpp.vector cimport vector


cdef inline uint64_t branch_key(int64_t before, const int64_t* item, int64_t width) noexcept:
    cdef uint64_t bits = before
    cdef int64_t i
    for i in range(width):
        bits = (bits * 0x9E3779B97F4A7C15ULL ^ <uint64_t>item[i]) * 0xD6E8FEB86659FD93ULL
        bits ^= bits >> 32
    return bits


cdef inline int64_t count_equal(const int64_t* a, const int64_t* b, int64_t most) noexcept:
    cdef int64_t count = 0
    while count + 16 <= most and memcmp(a + count, b + count, 16 * sizeof(int64_t)) == 0:
        count += 16
    while count < most and a[count] == b[count]:
        count += 1
    return count


def find_branches(cnp.ndarray numbers, int64_t width, Segments sequences):
    """For sequences whose items are `width` of the `numbers` each.

    Returns where each branch begins among those items, the branches' offsets in the tree, and the
    item of the tree before each, or -1. Then the starts and lengths of the parts of the tree which,
    end to end, are the sequences again.
    """
    if width < 1:
        raise ValueError("an item has no numbers")
    check_item_count(len(numbers) // width, sequences.total)
    cdef const int64_t* ids = integers_in(numbers)
    cdef vector[int64_t] table, begins, offsets = [0], befores, starts, lengths
    cdef uint64_t slot, size = 2
    while size < 2 * <uint64_t>sequences.count:
        size *= 2
    table.assign(size, -1)
    cdef int64_t s, place, stop, before, branch, length, most
    cdef const int64_t* rest
    for s in range(sequences.count):
        place, stop, before = sequences.data[s], sequences.data[s + 1], -1
        while place < stop:
            rest, length = ids + place * width, 0
            slot = branch_key(before, rest, width)
            while length == 0:
                slot = (slot + 1) & (size - 1)
                branch = table[slot]
                if branch < 0:
                    length = stop - place
                    branch = table[slot] = begins.size()
                    begins.push_back(place)
                    befores.push_back(before)
                    offsets.push_back(offsets.back() + length)
                elif befores[branch] == before:
                    most = min(stop - place, offsets[branch + 1] - offsets[branch]) * width
                    length = count_equal(rest, ids + begins[branch] * width, most) // width
            starts.push_back(offsets[branch])
            lengths.push_back(length)
            place, before = place + length, offsets[branch] + length - 1
    return (
        array_of_vector(begins),
        Segments(array_of_vector(offsets)),
        array_of_vector(befores),
        array_of_vector(starts),
        level_from_lengths(array_of_vector(lengths)),
    )
