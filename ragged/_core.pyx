# cython: language_level=3, boundscheck=False, wraparound=False, auto_pickle=False
# cython: allow_none_for_extension_args=False, autotestdict=False
"""The native core: offset scans, list conversion and the checked way in to the C++ kernels."""

cimport numpy as cnp

cnp.import_array()

include "_native/offsets.pxi"
include "_native/lists.pxi"
include "_native/arrays.pxi"
include "_native/kernels.pxi"
include "_native/packing.pxi"
include "_native/strings.pxi"
include "_native/json.pxi"
include "_native/slots.pxi"
