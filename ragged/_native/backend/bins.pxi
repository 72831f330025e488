# Sorts sequences by length among the GPU's kernels.

cimport numpy as cnp
from libc.stdint cimport int64_t
from libcpp.vector cimport vector


# Items `begin` to `end`, as the GPU's kernels take them: see compute.cu.
cdef struct Piece:
    int64_t begin, end, sequence, slot


cdef cnp.ndarray table_of(vector[Piece]& pieces):
    return copied_integers(pieces.data(), 4 * pieces.size()).reshape(-1, 4)


def bin_by_length(Segments segments, int64_t short_length, int64_t items, int64_t count):
    """Three tables, in which a row is a first item, an end, a sequence and one more number.

    The first has runs of sequences up to `short_length` long, with at most `count` sequences and
    `items` items in each; a row ends with how many. The second has the other sequences of up to
    `items`, and the third the rest; their rows end with -1.
    """
    cdef const int64_t* data = segments.data
    cdef int64_t first = 0, end, limit, stride, length
    cdef vector[Piece] runs, middling, longer
    while first < segments.count:
        length = data[first + 1] - data[first]
        end = first
        if length <= short_length:
            limit, stride = first + min(count, segments.count - first), count
            while stride > 0:
                # If several sequences together are short then each is, and need not be read.
                while (
                    stride <= limit - end
                    and data[end + stride] - data[end] <= short_length
                    and data[end + stride] - data[first] <= items
                ):
                    end += stride
                stride >>= 1
            if end > first:
                runs.push_back(Piece(data[first], data[end], first, end - first))
        elif length <= items:
            middling.push_back(Piece(data[first], data[first + 1], first, -1))
        else:
            longer.push_back(Piece(data[first], data[first + 1], first, -1))
        first = max(end, first + 1)
    return table_of(runs), table_of(middling), table_of(longer)
