# The way in to the C++ kernels. Each entry checks sizes and layouts, then lets go of the GIL.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

cdef extern from "kernels.h" namespace "ragged" nogil:
    const int64_t kPanelCols

    cdef struct Sequences "ragged::Segments":
        const int64_t* offsets
        int64_t count

    cdef enum class Reduction:
        sum, prod, mean, var, stddev, max, min, argmax, argmin, any, all, logsumexp

    cdef cppclass Kernels:
        const char* name
        void softmax(Array, Sequences, bint, Array) except +
        void reduce(Reduction, Array, const Array*, Sequences, double, Array) except +
        void softmax_gradient(Array, Array, Sequences, Array) except +
        void weighted_sum_gradients(Array, Array, Array, Sequences, Array, Array) except +
        void repeat(Array, Sequences, int64_t, Array) except +
        void copy_ranges(Array, const int64_t*, int64_t, Sequences, const int64_t*, Array) except +
        void take(Array, const int64_t*, Array) except +
        bint take_within(Array, Sequences, const int64_t*, Sequences, Array) except +
        void compress(Array, const uint8_t*, Array) except +
        void cumsum(Array, Sequences, Array) except +
        void sort(Array, Sequences, bint, Sequences, const Array*, const Array*) except +
        bint rebase_offsets(Array, int64_t*) except +

    Kernels** runnable_kernels "const_cast<ragged::Kernels**>(ragged::runnable_kernels())"

cdef extern from "pool.h" namespace "ragged":
    cpdef void set_thread_count(int count)
    cpdef int thread_count()


PANEL_COLUMNS = kPanelCols

cdef Kernels* kernels = runnable_kernels[0]

cdef cnp.dtype INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)

cdef dict REDUCTIONS = {
    "sum": <int>Reduction.sum,
    "prod": <int>Reduction.prod,
    "mean": <int>Reduction.mean,
    "var": <int>Reduction.var,
    "std": <int>Reduction.stddev,
    "max": <int>Reduction.max,
    "min": <int>Reduction.min,
    "argmax": <int>Reduction.argmax,
    "argmin": <int>Reduction.argmin,
    "any": <int>Reduction.any,
    "all": <int>Reduction.all,
    "logsumexp": <int>Reduction.logsumexp,
}


def simd_levels():
    """The instruction sets that this processor can run, fastest first."""
    cdef list names = []
    while runnable_kernels[len(names)] != NULL:
        names.append(runnable_kernels[len(names)].name.decode())
    return names


def simd_level():
    return kernels.name.decode()


def set_simd_level(str name):
    global kernels
    kernels = runnable_kernels[<int>simd_levels().index(name)]


cdef inline Sequences sequences_of(Segments segments) noexcept nogil:
    cdef Sequences sequences
    sequences.offsets, sequences.count = segments.data, segments.count
    return sequences


def softmax(
    cnp.ndarray values not None,
    Segments segments not None,
    bint logarithm,
    cnp.dtype dtype not None,
    cnp.ndarray out=None,
):
    cdef Array source, result
    target = target_for(out, &result, segments.total, values, dtype)
    values = readable(in_native_order(values), &source, &result, True)
    check_item_count(source.rows, segments.total)
    with nogil:
        kernels.softmax(source, sequences_of(segments), logarithm, result)
    return copy_to_out(target, out)


def reduce(
    str name not None,
    cnp.ndarray values not None,
    Segments segments not None,
    cnp.dtype dtype not None,
    cnp.ndarray weights=None,
    double ddof=0,
):
    cdef Reduction reduction = <Reduction><int>REDUCTIONS[name]
    cdef Array source, factors, result
    cdef Array* optional_factors = NULL
    target = new_target(&result, segments.count, values, dtype)
    values = readable(in_native_order(values), &source, &result)
    check_item_count(source.rows, segments.total)
    if weights is not None:
        weights = readable(in_native_order(weights), &factors, &result)
        check_item_count(factors.rows, segments.total)
        if source.cols and (factors.cols == 0 or source.cols % factors.cols):
            raise ValueError("the weights do not divide the items")
        optional_factors = &factors
    with nogil:
        kernels.reduce(reduction, source, optional_factors, sequences_of(segments), ddof, result)
    return target


def softmax_gradient(
    cnp.ndarray upstream not None, cnp.ndarray softmax not None, Segments segments not None
):
    cdef Array source, factors, result
    target = new_target(&result, segments.total, upstream, upstream.descr)
    upstream = readable(upstream, &source, &result)
    softmax = readable(softmax, &factors, &result)
    check_item_count(source.rows, segments.total)
    if factors.rows != source.rows or factors.cols != source.cols:
        raise ValueError("the softmax and its gradient differ in shape")
    with nogil:
        kernels.softmax_gradient(source, factors, sequences_of(segments), result)
    return target


def weighted_sum_gradients(
    cnp.ndarray upstream not None,
    cnp.ndarray values not None,
    cnp.ndarray weights not None,
    Segments segments not None,
):
    cdef Array rows, source, factors, for_values, for_weights
    value_gradients = new_target(&for_values, segments.total, values, upstream.descr)
    weight_gradients = new_target(&for_weights, segments.total, weights, upstream.descr)
    upstream = readable(upstream, &rows, &for_values)
    values = readable(values, &source, &for_values)
    weights = readable(weights, &factors, &for_values)
    check_item_count(rows.rows, segments.count)
    check_item_count(source.rows, segments.total)
    check_item_count(factors.rows, segments.total)
    if rows.cols != source.cols or factors.cols == 0 or source.cols % factors.cols:
        raise ValueError("the shapes of the items do not fit together")
    with nogil:
        kernels.weighted_sum_gradients(
            rows, source, factors, sequences_of(segments), for_values, for_weights
        )
    return value_gradients, weight_gradients


def repeat(
    cnp.ndarray rows not None,
    Segments segments not None,
    cnp.ndarray out=None,
    int64_t start=0,
    int64_t stop=-1,
):
    """Each sequence's row once per item, for items `start` to `stop` (by default, all)."""
    cdef Array source, result
    if stop < 0:
        stop = segments.total
    if not 0 <= start <= stop <= segments.total:
        raise ValueError("those items do not exist")
    target = target_for(out, &result, stop - start, rows, rows.descr)
    rows = readable(rows, &source, &result)
    check_item_count(source.rows, segments.count)
    with nogil:
        kernels.repeat(source, sequences_of(segments), start, result)
    return copy_to_out(target, out)


cdef const int64_t* starts_in(cnp.ndarray starts, Segments segments) except NULL:
    check_item_count(starts.shape[0], segments.count)
    return integers_in(starts)


def take_ranges(
    cnp.ndarray values not None,
    cnp.ndarray starts not None,
    Segments segments not None,
    int64_t step=1,
):
    cdef Array source, result
    cdef const int64_t* origins = starts_in(starts, segments)
    target = new_target(&result, segments.total, values, values.descr)
    values = readable(values, &source, &result)
    with nogil:
        kernels.copy_ranges(source, origins, step, sequences_of(segments), segments.data, result)
    return target


def put_ranges(
    cnp.ndarray out not None,
    cnp.ndarray starts not None,
    cnp.ndarray values not None,
    Segments segments not None,
):
    cdef Array source, result
    cdef const int64_t* places = starts_in(starts, segments)
    if target_for(out, &result, len(out), values, values.descr) is not out:
        raise ValueError("the output must have regular strides")
    values = readable(values, &source, &result)
    check_item_count(source.rows, segments.total)
    with nogil:
        kernels.copy_ranges(source, segments.data, 1, sequences_of(segments), places, result)
    return out


def take(cnp.ndarray values not None, cnp.ndarray indices not None):
    cdef Array source, result
    cdef const int64_t* rows = integers_in(indices)
    target = new_target(&result, indices.shape[0], values, values.descr)
    values = readable(values, &source, &result)
    with nogil:
        kernels.take(source, rows, result)
    return target


def take_within(
    cnp.ndarray values not None,
    Segments segments not None,
    cnp.ndarray positions not None,
    Segments wanted not None,
):
    cdef Array source, result
    cdef const int64_t* places = integers_in(positions)
    cdef bint in_range
    target = new_target(&result, wanted.total, values, values.descr)
    values = readable(values, &source, &result)
    check_item_count(source.rows, segments.total)
    check_item_count(positions.shape[0], wanted.total)
    check_item_count(wanted.count, segments.count)
    with nogil:
        in_range = kernels.take_within(
            source, sequences_of(segments), places, sequences_of(wanted), result
        )
    if not in_range:
        raise IndexError("a position is outside its sequence")
    return target


def compress(cnp.ndarray values not None, cnp.ndarray mask not None, int64_t count):
    cdef Array source, result
    if mask.ndim != 1 or cnp.PyArray_TYPE(mask) != cnp.NPY_BOOL:
        raise TypeError("the mask must be a one-dimensional bool array")
    mask = cnp.PyArray_GETCONTIGUOUS(mask)
    target = new_target(&result, count, values, values.descr)
    values = readable(values, &source, &result)
    check_item_count(source.rows, mask.shape[0])
    with nogil:
        kernels.compress(source, <uint8_t*>mask.data, result)
    return target


def cumsum(cnp.ndarray values not None, Segments segments not None, cnp.dtype dtype not None):
    cdef Array source, result
    target = new_target(&result, segments.total, values, dtype)
    values = readable(in_native_order(values), &source, &result)
    check_item_count(source.rows, segments.total)
    with nogil:
        kernels.cumsum(source, sequences_of(segments), result)
    return target


def sort(
    cnp.ndarray values not None,
    Segments segments not None,
    bint descending,
    Segments kept not None,
    bint with_values,
    bint with_positions,
):
    cdef Array source, sorted_view, position_view
    cdef Array* to_sorted = &sorted_view if with_values else NULL
    cdef Array* to_positions = &position_view if with_positions else NULL
    values = in_native_order(values)
    check_item_count(kept.count, segments.count)
    sorted_values = new_target(&sorted_view, kept.total * with_values, values, values.descr)
    positions = new_target(&position_view, kept.total * with_positions, values, INT64)
    values = readable(values, &source, &sorted_view)
    check_item_count(source.rows, segments.total)
    with nogil:
        kernels.sort(
            source, sequences_of(segments), descending, sequences_of(kept), to_sorted, to_positions
        )
    return sorted_values if with_values else None, positions if with_positions else None


def rebased(cnp.ndarray offsets not None):
    """A copy that starts at zero, in one pass; or None if they are negative or go back."""
    cdef Array source
    cdef bint are_valid
    describe(offsets, &source)
    if source.dtype != Dtype.int32 and source.dtype != Dtype.int64:
        raise TypeError("the offsets must be int32 or int64")
    if offsets.ndim != 1 or source.rows == 0 or not cnp.PyArray_IS_C_CONTIGUOUS(offsets):
        raise ValueError("the offsets must be flat, contiguous and at least one")
    result = new_integers(source.rows)
    cdef int64_t* out = integers_in(result)
    with nogil:
        are_valid = kernels.rebase_offsets(source, out)
    return result if are_valid else None
