# Calls the C++ kernels. Each entry checks sizes and layouts, then lets go of the GIL.
#
# The kernels move bytes. Strings and objects are more than that, so they go another way.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t
from libcpp cimport bool as cpp_bool
from libcpp.atomic cimport atomic

from ragged._errors import RaggedError

cdef extern from "kernels.h" namespace "ragged" nogil:
    const int64_t kPanelCols

    cdef struct Sequences "ragged::Segments":
        const int64_t* offsets
        int64_t count

    cpdef enum class _Reduction "ragged::Reduction":
        sum, prod, mean, var, std, max, min, argmax, argmin, any, all, logsumexp

    cdef struct Scan:
        _Reduction reduction
        cpp_bool reverse, exclusive
        double decay

    cdef struct Attention:
        Array q, k, v
        Sequences queries, keys
        int64_t heads, key_heads, left, right
        double scale, dropout
        const int64_t* seeds

    cdef struct AttentionGradients:
        Array q, k, v

    ctypedef void* IntegerSort

    cdef cppclass Kernels:
        const char* name
        void softmax(Array, Sequences, bint, Array) except +
        void reduce(_Reduction, Array, const Array*, Sequences, double, Array) except +
        void softmax_gradient(Array, Array, Sequences, Array) except +
        void weighted_sum_gradients(Array, Array, Array, Sequences, Array, Array) except +
        void attention(Attention, Array) except +
        void attention_gradients(Attention, Array, AttentionGradients) except +
        void repeat(Array, Sequences, int64_t, Array) except +
        void copy_ranges(Array, const int64_t*, int64_t, Sequences, const int64_t*, Array) except +
        void count_ranges(const int64_t*, int64_t, Sequences, int64_t*) except +
        void shift(Array, Sequences, int64_t, Array, Array) except +
        void take(Array, const int64_t*, Array) except +
        bint take_within(Array, Sequences, const int64_t*, Sequences, Array) except +
        void compress(Array, const uint8_t*, Array) except +
        void scan(Array, Sequences, Scan, Array) except +
        void sort(
            Array, Sequences, bint, Sequences, const Array*, const Array*, IntegerSort,
            atomic[cpp_bool]&
        ) except +
        bint search(Array, Sequences, Array, Sequences, bint, Array) except +
        bint rebase_offsets(Array, int64_t*) except +

    Kernels** runnable_kernels "const_cast<ragged::Kernels**>(ragged::runnable_kernels())"
    bint has_fallback "ragged::baseline_is_a_fallback"()

cdef extern from *:
    """
    static ragged::IntegerSort numpys_sort(PyArray_Descr* dtype) {
        return PyDataType_GetArrFuncs(dtype)->sort[NPY_QUICKSORT];
    }
    """
    IntegerSort numpys_sort(cnp.dtype dtype)

cdef extern from "pool.h" namespace "ragged":
    cpdef void set_thread_count(int count)
    cpdef int thread_count()


PANEL_COLUMNS = kPanelCols

cdef Kernels* kernels = runnable_kernels[0]

cdef cnp.dtype INT32 = cnp.PyArray_DescrFromType(cnp.NPY_INT32)
cdef cnp.dtype INT64 = cnp.PyArray_DescrFromType(cnp.NPY_INT64)

cdef dict REDUCTIONS = {each.name: each.value for each in _Reduction}


def simd_levels():
    """The instruction sets that were built and that this processor can run, fastest first."""
    cdef list names = []
    while runnable_kernels[len(names)] != NULL:
        names.append(runnable_kernels[len(names)].name.decode())
    return names


def baseline_is_a_fallback():
    return has_fallback()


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
    cnp.ndarray values, Segments segments, bint logarithm, cnp.dtype dtype, cnp.ndarray out=None
):
    cdef Array source, result
    target = target_for(out, &result, segments.total, values, dtype)
    values = readable(in_native_order(values), &source, segments.total, &result, True)
    with nogil:
        kernels.softmax(source, sequences_of(segments), logarithm, result)
    return copy_to_out(target, out)


def reduce(str name, cnp.ndarray values, Segments segments, cnp.dtype dtype, double ddof=0):
    cdef _Reduction reduction = <_Reduction><int>REDUCTIONS[name]
    cdef Array source, result
    target = new_target(&result, segments.count, values, dtype)
    values = readable(in_native_order(values), &source, segments.total)
    with nogil:
        kernels.reduce(reduction, source, NULL, sequences_of(segments), ddof, result)
    return target


def weighted_sum(cnp.ndarray values, cnp.ndarray weights, Segments segments, cnp.dtype dtype):
    cdef Array source, factors, result
    target = new_target(&result, segments.count, values, dtype)
    values = readable(in_native_order(values), &source, segments.total)
    weights = readable(in_native_order(weights), &factors, segments.total)
    if source.cols and (factors.cols == 0 or source.cols % factors.cols):
        raise ValueError("the weights do not divide the items")
    with nogil:
        kernels.reduce(_Reduction.sum, source, &factors, sequences_of(segments), 0, result)
    return target


def softmax_gradient(cnp.ndarray upstream, cnp.ndarray softmax, Segments segments):
    cdef Array source, factors, result
    target = new_target(&result, segments.total, upstream, upstream.descr)
    upstream = readable(upstream, &source, segments.total)
    softmax = readable(softmax, &factors, segments.total)
    if factors.cols != source.cols:
        raise ValueError("the softmax and its gradient differ in shape")
    with nogil:
        kernels.softmax_gradient(source, factors, sequences_of(segments), result)
    return target


def weighted_sum_gradients(
    cnp.ndarray upstream, cnp.ndarray values, cnp.ndarray weights, Segments segments
):
    cdef Array rows, source, factors, for_values, for_weights
    value_gradients = new_target(&for_values, segments.total, values, upstream.descr)
    weight_gradients = new_target(&for_weights, segments.total, weights, upstream.descr)
    upstream = readable(upstream, &rows, segments.count)
    values = readable(values, &source, segments.total)
    weights = readable(weights, &factors, segments.total)
    if rows.cols != source.cols or factors.cols == 0 or source.cols % factors.cols:
        raise ValueError("the shapes of the items do not fit together")
    with nogil:
        kernels.weighted_sum_gradients(
            rows, source, factors, sequences_of(segments), for_values, for_weights
        )
    return value_gradients, weight_gradients


cpdef repeat(
    cnp.ndarray rows, Segments segments, cnp.ndarray out=None, int64_t start=0, int64_t stop=-1
):
    """Each sequence's row once per item, for items `start` to `stop` (by default, all)."""
    cdef Array source, result
    if stop < 0:
        stop = segments.total
    if not 0 <= start <= stop <= segments.total:
        raise ValueError("those items do not exist")
    if PyDataType_REFCHK(rows.descr):
        check_item_count(len(rows), segments.count)
        items = cnp.PyArray_Arange(start, stop, 1, cnp.NPY_INT64)
        owners = segments.offsets[1:].searchsorted(items, "right")
        return copy_to_out(indexed(rows, owners), out)
    target = target_for(out, &result, stop - start, rows, rows.descr)
    rows = readable(rows, &source, segments.count, &result)
    with nogil:
        kernels.repeat(source, sequences_of(segments), start, result)
    return copy_to_out(target, out)


cdef bint needs_indexing(cnp.ndarray values, int64_t count) except -1:
    """Whether no kernel can pick `count` rows, or only after copying many more than that."""
    cdef Array view
    if PyDataType_REFCHK(values.descr):
        return True
    return not describe(values, &view) and 2 * count < view.rows


cdef const int64_t* starts_in(cnp.ndarray starts, Segments segments) except NULL:
    check_item_count(starts.shape[0], segments.count)
    return integers_in(starts)


cpdef range_indices(object starts, Segments segments, int64_t step=1):
    """`starts[s] + k * step` for each child k of each sequence s.

    With starts [10, 20] and lengths [3, 1], that is [10, 11, 12, 20].
    """
    cdef cnp.ndarray firsts = as_integers(starts)
    cdef const int64_t* origins = starts_in(firsts, segments)
    indices = new_integers(segments.total)
    cdef int64_t* out = integers_in(indices)
    with nogil:
        kernels.count_ranges(origins, step, sequences_of(segments), out)
    return indices


def take_ranges(cnp.ndarray values, cnp.ndarray starts, Segments segments, int64_t step=1):
    cdef Array source, result
    cdef const int64_t* origins = starts_in(starts, segments)
    if needs_indexing(values, segments.total):
        return indexed(values, range_indices(starts, segments, step))
    target = new_target(&result, segments.total, values, values.descr)
    values = readable(values, &source, len(values))
    with nogil:
        kernels.copy_ranges(source, origins, step, sequences_of(segments), segments.data, result)
    return target


def put_ranges(cnp.ndarray out, cnp.ndarray starts, cnp.ndarray values, Segments segments):
    cdef Array source, result
    cdef const int64_t* places = starts_in(starts, segments)
    if PyDataType_REFCHK(values.descr):
        out[range_indices(starts, segments)] = values
        return out
    if target_for(out, &result, len(out), values, values.descr) is not out:
        raise ValueError("the output must have regular strides")
    values = readable(values, &source, segments.total, &result)
    with nogil:
        kernels.copy_ranges(source, segments.data, 1, sequences_of(segments), places, result)
    return out


def shifted(cnp.ndarray values, Segments segments, int64_t n, cnp.ndarray fill):
    """`n` is at most the number of items either way."""
    cdef Array source, row, result
    if not (-segments.total <= n <= segments.total and are_alike(values, fill)):
        raise ValueError("the shift or its fill does not suit the values")
    values, fill = cnp.PyArray_GETCONTIGUOUS(values), cnp.PyArray_GETCONTIGUOUS(fill)
    target = new_target(&result, segments.total, values, values.descr)
    values, fill = readable(values, &source, segments.total), readable(fill, &row, 1)
    with nogil:
        kernels.shift(source, sequences_of(segments), n, row, result)
    return target


def take(cnp.ndarray values, cnp.ndarray indices):
    cdef Array source, result
    if needs_indexing(values, indices.shape[0]):
        return indexed(values, indices)
    cdef const int64_t* rows = integers_in(indices)
    target = new_target(&result, indices.shape[0], values, values.descr)
    values = readable(values, &source, len(values))
    with nogil:
        kernels.take(source, rows, result)
    return target


cpdef rows_within(Segments segments, cnp.ndarray positions, Segments wanted):
    """The numbers of the rows that `take_within` takes."""
    positions = as_integers(positions)
    check_item_count(positions.shape[0], wanted.total)
    check_item_count(wanted.count, segments.count)
    cdef const int64_t* places = integers_in(positions)
    rows = new_integers(wanted.total)
    cdef int64_t* out = integers_in(rows)
    cdef int64_t s, i, place, length
    for s in range(segments.count):
        length = segments.data[s + 1] - segments.data[s]
        for i in range(wanted.data[s], wanted.data[s + 1]):
            place = places[i]
            if not -length <= place < length:
                raise IndexError("a position is outside its sequence")
            out[i] = segments.data[s] + (place + length if place < 0 else place)
    return rows


def take_within(cnp.ndarray values, Segments segments, cnp.ndarray positions, Segments wanted):
    cdef Array source, result
    if needs_indexing(values, wanted.total):
        check_item_count(len(values), segments.total)
        return indexed(values, rows_within(segments, positions, wanted))
    positions = as_integers(positions)
    cdef const int64_t* places = integers_in(positions)
    cdef bint in_range
    target = new_target(&result, wanted.total, values, values.descr)
    values = readable(values, &source, segments.total)
    check_item_count(positions.shape[0], wanted.total)
    check_item_count(wanted.count, segments.count)
    with nogil:
        in_range = kernels.take_within(
            source, sequences_of(segments), places, sequences_of(wanted), result
        )
    if not in_range:
        raise IndexError("a position is outside its sequence")
    return target


def compress(cnp.ndarray values, cnp.ndarray mask, int64_t count):
    cdef Array source, result
    if mask.ndim != 1 or cnp.PyArray_TYPE(mask) != cnp.NPY_BOOL:
        raise TypeError("the mask must be a one-dimensional bool array")
    if PyDataType_REFCHK(values.descr):
        check_item_count(len(values), mask.shape[0])
        return indexed(values, mask.nonzero()[0])
    mask = cnp.PyArray_GETCONTIGUOUS(mask)
    target = new_target(&result, count, values, values.descr)
    values = readable(values, &source, mask.shape[0])
    with nogil:
        kernels.compress(source, <uint8_t*>mask.data, result)
    return target


def scan(
    str name,
    cnp.ndarray values,
    Segments segments,
    cnp.dtype dtype,
    bint reverse,
    bint exclusive,
    double decay,
):
    cdef Array source, result
    cdef Scan how
    how.reduction, how.decay = <_Reduction><int>REDUCTIONS[name], decay
    how.reverse, how.exclusive = reverse, exclusive
    target = new_target(&result, segments.total, values, dtype)
    values = readable(in_native_order(values), &source, segments.total)
    with nogil:
        kernels.scan(source, sequences_of(segments), how, result)
    return target


@cython.final
cdef class Stop:
    """Tells a kernel that is running on another thread to give up."""

    cdef atomic[cpp_bool] flag

    def __cinit__(self):
        self.flag.store(False)

    def set(self):
        self.flag.store(True)


def sort(
    cnp.ndarray values,
    Segments segments,
    bint descending,
    Segments kept,
    bint items,
    bint order,
    Stop stop,
):
    """The sorted items if `items` asks for them, and their positions if `order` does."""
    cdef Array source, sorted_view, position_view
    cdef Array* to_sorted = &sorted_view if items else NULL
    cdef Array* to_positions = &position_view if order else NULL
    check_item_count(kept.count, segments.count)
    values = readable(in_native_order(values), &source, segments.total)
    sorted_values = new_target(to_sorted, kept.total, values, values.descr) if items else None
    positions = new_target(to_positions, kept.total, values, INT64) if order else None
    cdef IntegerSort sort_keys = numpys_sort(INT64 if source.element_size == 8 else INT32)
    with nogil:
        kernels.sort(
            source,
            sequences_of(segments),
            descending,
            sequences_of(kept),
            to_sorted,
            to_positions,
            sort_keys,
            stop.flag,
        )
    return sorted_values, positions


def search(
    cnp.ndarray values, Segments segments, cnp.ndarray wanted, Segments asked, bint after_equals
):
    cdef Array source, keys, result
    cdef bint is_sorted
    target = new_target(&result, asked.total, wanted, INT64)
    values = readable(in_native_order(values), &source, segments.total)
    wanted = readable(in_native_order(wanted), &keys, asked.total)
    check_item_count(asked.count, segments.count)
    if source.dtype != keys.dtype or source.cols not in (1, keys.cols):
        raise TypeError("what is wanted must be of the same kind as the items")
    with nogil:
        is_sorted = kernels.search(
            source, sequences_of(segments), keys, sequences_of(asked), after_equals, result
        )
    if not is_sorted:
        raise RaggedError("a sequence is not sorted")
    return target


def rebased(cnp.ndarray offsets):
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
