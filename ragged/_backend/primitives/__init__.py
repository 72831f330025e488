"""The primitives: pure functions of flat arrays, offsets and sizes, one family to a file.

Every operation is written over these. Each has one record, which `record.py` describes.
Their callers have checked sizes and alignment. Indices are int64 arrays of the same back end.
"""
