# The way in to the JSON Lines scanner.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy
from libcpp.string cimport string
from libcpp.vector cimport vector

cdef extern from "json/lines.h" namespace "ragged::json" nogil:
    cdef cppclass Column:
        vector[vector[int64_t]] offsets
        vector[uint64_t] items
        string text

    cdef struct Doubt:
        int64_t line, begin, end

    cdef cppclass Scanner:
        void add_column(string, int, int) except +
        void scan(const char*, int64_t) except +
        bint ignores_other_fields, nulls_are_empty
        vector[Column] columns
        vector[int64_t] lines
        vector[Doubt] doubts
        int64_t line_count


cdef cnp.ndarray copied_integers(const void* data, size_t size):
    cdef cnp.ndarray array = new_integers(size)
    if size:
        memcpy(array.data, data, size * sizeof(int64_t))
    return array


def scan_json_lines(bytes block, tuple fields, bint ignores_other_fields, bint nulls_are_empty):
    """The offsets, items and text of each of `fields`, which are a name, a depth and traits.

    Also the line of each record, the lines that do not fit with their text, and the line count.
    """
    cdef Scanner scanner
    cdef Column* column
    cdef const char* text = block
    cdef int64_t size = len(block)
    cdef size_t i, level
    scanner.ignores_other_fields, scanner.nulls_are_empty = ignores_other_fields, nulls_are_empty
    for name, depth, traits in fields:
        scanner.add_column(name, depth, traits)
    with nogil:
        scanner.scan(text, size)
    columns = []
    for i in range(scanner.columns.size()):
        column = &scanner.columns[i]
        levels = tuple([
            Segments(copied_integers(column.offsets[level].data(), column.offsets[level].size()))
            for level in range(column.offsets.size())
        ])
        items = copied_integers(column.items.data(), column.items.size())
        columns.append((levels, items, column.text))
    doubts = [(doubt.line, block[doubt.begin:doubt.end]) for doubt in scanner.doubts]
    lines = copied_integers(scanner.lines.data(), scanner.lines.size())
    return columns, lines, doubts, scanner.line_count
