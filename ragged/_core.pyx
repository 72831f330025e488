# cython: language_level=3, wraparound=False, auto_pickle=False
# cython: allow_none_for_extension_args=False, autotestdict=False
"""The native core: the steps that every operation takes, and the way in to the C++ kernels."""

cimport numpy as cnp

cnp.import_array()

include "_native/offsets.pxi"
include "_native/lists.pxi"
include "_native/arrays.pxi"
include "_native/kernels.pxi"
include "_native/attention.pxi"
include "_native/levels.pxi"
include "_native/slots.pxi"
include "_native/lods.pxi"
include "_native/tensors.pxi"
include "_native/line_up.pxi"
include "_native/keys.pxi"
include "_native/selection.pxi"
include "_native/spans.pxi"
include "_native/casts.pxi"
include "_native/copies.pxi"
include "_native/text.pxi"
include "_native/packing.pxi"
include "_native/bins.pxi"
include "_native/strings.pxi"
include "_native/json.pxi"
