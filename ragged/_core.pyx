# cython: language_level=3, wraparound=False, auto_pickle=False
# cython: allow_none_for_extension_args=False, autotestdict=False
"""The native core: the steps that every operation takes, and the way in to the C++ kernels."""

cimport numpy as cnp

cnp.import_array()

include "_native/lod/offsets.pxi"
include "_native/convert/lists.pxi"
include "_native/backend/arrays.pxi"
include "_native/backend/kernels.pxi"
include "_native/backend/attention.pxi"
include "_native/lod/levels.pxi"
include "_native/lod/slots.pxi"
include "_native/lod/lods.pxi"
include "_native/tensor/tensors.pxi"
include "_native/tensor/line_up.pxi"
include "_native/tensor/keys.pxi"
include "_native/tensor/selection.pxi"
include "_native/lod/spans.pxi"
include "_native/convert/casts.pxi"
include "_native/backend/copies.pxi"
include "_native/text/loops.pxi"
include "_native/text/packing.pxi"
include "_native/text/prefixes.pxi"
include "_native/backend/bins.pxi"
include "_native/backend/launches.pxi"
include "_native/backend/strings.pxi"
include "_native/backend/hashing.pxi"
include "_native/io/json.pxi"
