# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False
"""The native core: offset scans, list conversion and the checked way in to the C++ kernels."""

cimport numpy as cnp

cnp.import_array()

include "_core_offsets.pxi"
include "_core_lists.pxi"
include "_core_arrays.pxi"
include "_core_kernels.pxi"
include "_core_packing.pxi"
include "_core_strings.pxi"
include "_core_json.pxi"
