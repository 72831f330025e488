# Bin packing.

cimport numpy as cnp
from cython.operator cimport dereference
from libc.stdint cimport int64_t
from libcpp.map cimport map as ordered_map
from libcpp.vector cimport vector


def best_fit(Segments parts, cnp.ndarray order, int64_t length):
    """Puts each part, in this order, into the fullest row that has room, or else a new one.

    Returns where each starts in the flattened rows, and how many rows there are.
    """
    cdef const int64_t* turns = starts_in(order, parts)
    cdef cnp.ndarray result = new_integers(parts.count)
    cdef int64_t* starts = integers_in(result)
    cdef ordered_map[int64_t, vector[int64_t]] rows_by_room
    cdef ordered_map[int64_t, vector[int64_t]].iterator found
    cdef int64_t turn, part, size, row, room, rows = 0
    for turn in range(parts.count):
        part = turns[turn]
        size = parts.data[part + 1] - parts.data[part]
        found = rows_by_room.lower_bound(size)
        if found == rows_by_room.end():
            row, room = rows, length
            rows += 1
        else:
            row, room = dereference(found).second.back(), dereference(found).first
            dereference(found).second.pop_back()
            if dereference(found).second.empty():
                rows_by_room.erase(found)
        starts[part] = row * length + length - room
        if room > size:
            rows_by_room[room - size].push_back(row)
    return result, rows
