# Nested Python lists, in and out. No loop here runs Python code while it holds a borrowed item,
# so a list that another thread changes cannot pull one away.

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GetSlice, PyList_New, PyList_SET_ITEM
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t

cdef extern from "Python.h":
    # These take any list or tuple.
    Py_ssize_t size_of "PySequence_Fast_GET_SIZE"(object)
    PyObject** items_of "PySequence_Fast_ITEMS"(object)
    PyTypeObject* type_of "Py_TYPE"(PyObject*)
    int PyGC_Disable()
    int PyGC_Enable()

cdef extern from "access.h" namespace "ragged":
    T read[T](const void*)
    void prefetch(const void*)


cdef inline bint is_list(object node) noexcept:
    return isinstance(node, (list, tuple))


cpdef bint is_list_in_array(object node) except -1:
    """Whether this is an object array with lists or arrays in it, as pandas holds nested lists."""
    if not cnp.PyArray_CheckExact(node) or cnp.PyArray_TYPE(node) != cnp.NPY_OBJECT:
        return False
    if cnp.PyArray_NDIM(node) == 0:
        return False
    for item in node.flat:
        if isinstance(item, list) or (cnp.PyArray_Check(item) and cnp.PyArray_NDIM(item)):
            return True
    return False


def path_deeper_than(object node, int limit):
    """The indices that lead more than `limit` lists down, or None."""
    return find_deep_path(node, limit) if is_list(node) else None


cdef inline void prefetch_lists(object node, Py_ssize_t i) noexcept:
    """Fetches, a stage at a time, the first entries of the lists that come after entry `i`."""
    cdef PyObject** children = items_of(node) + i
    if i + 12 < size_of(node):
        prefetch(children[12])
        if is_list(<object>children[8]):
            prefetch(items_of(<object>children[8]))
        if is_list(<object>children[4]) and size_of(<object>children[4]):
            prefetch(items_of(<object>children[4])[0])


cdef tuple find_deep_path(object node, int limit):
    cdef Py_ssize_t i = 0
    if limit == 0:
        return ()
    while i < size_of(node):
        child = <object>items_of(node)[i]
        if not is_list(child) and not cnp.PyArray_Check(child):
            break
        prefetch_lists(node, i)
        if i % 1024 == 1:
            PyErr_CheckSignals()  # lists that share their children can take for ever
        if is_list_in_array(child):
            child = child.tolist()
        path = find_deep_path(child, limit - 1) if is_list(child) else None
        if path is not None:
            return (i, *path)
        i += 1
    return None


cdef cnp.ndarray offsets_of_lists(list nodes):
    cdef cnp.ndarray offsets = new_integers(len(nodes) + 1)
    cdef int64_t* ends = integers_in(offsets)
    cdef Py_ssize_t i
    ends[0] = 0
    for i in range(len(nodes)):
        if not is_list(nodes[i]):
            return None
        ends[i + 1] = ends[i] + size_of(nodes[i])
    return offsets


def children_of(list nodes):
    """All that is in these lists, and its offsets; or None if they are not all lists."""
    cdef list children = []
    cdef Py_ssize_t i
    offsets = offsets_of_lists(nodes)
    if offsets is None:
        return None
    for node in nodes:
        for i in range(size_of(node)):
            children.append(<object>items_of(node)[i])
    return children, offsets


ctypedef fused Number:
    int64_t
    double


cdef bint read_numbers(list nodes, Number* out) except -1:
    cdef PyTypeObject* wanted = <PyTypeObject*>(float if Number is double else int)
    cdef PyObject** items
    cdef PyObject** lists = items_of(nodes)
    cdef Py_ssize_t n, i, size, count = len(nodes)
    for n in range(count):
        # The time goes in waiting for objects, which are all over the heap.
        if n + 8 < count:
            prefetch(lists[n + 8])
            prefetch(items_of(<object>lists[n + 4]))
            items = items_of(<object>lists[n + 2])
            for i in range(min(size_of(<object>lists[n + 2]), 64)):
                prefetch(items[i])
        items, size = items_of(<object>lists[n]), size_of(<object>lists[n])
        for i in range(size):
            if type_of(items[i]) != wanted:
                return False
            if Number is double:
                out[i] = PyFloat_AS_DOUBLE(<object>items[i])
            else:
                # No other code converts to this type, so the compiler inlines the conversion.
                out[i] = <long long><object>items[i]
        out += size
    return True


cpdef numbers_in(list nodes):
    """As children_of, but an array; None unless the lists hold only ints or only floats."""
    cdef cnp.ndarray values, offsets
    cdef cnp.npy_intp total
    cdef PyTypeObject* kind = NULL
    for node in nodes:
        if not is_list(node):
            return None
        if size_of(node):
            kind = type_of(items_of(node)[0])
            break
    if kind != <PyTypeObject*>int and kind != <PyTypeObject*>float:
        return None
    offsets = offsets_of_lists(nodes)
    if offsets is None:
        return None
    total = integers_in(offsets)[len(nodes)]
    if kind == <PyTypeObject*>float:
        values = cnp.PyArray_EMPTY(1, &total, cnp.NPY_FLOAT64, 0)
        return (values, offsets) if read_numbers(nodes, <double*>values.data) else None
    values = new_integers(total)
    try:
        return (values, offsets) if read_numbers(nodes, integers_in(values)) else None
    except OverflowError:
        return None


def nested_lists(cnp.ndarray values, tuple levels):
    """The items as Python values, in a list for each sequence of each level."""
    cdef Segments innermost = levels[len(levels) - 1]
    cdef bint is_flat = values.ndim == 1 and cnp.PyArray_ISNOTSWAPPED(values)
    cdef bint are_ids = is_flat and cnp.PyArray_ISSIGNED(values)
    cdef bint are_floats = is_flat and cnp.PyArray_TYPE(values) in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE)
    check_item_count(len(values), innermost.total)
    # Every few hundred new lists would set off a search for cycles, and these have none.
    cdef bint was_collecting = PyGC_Disable()
    try:
        if are_ids or are_floats:
            nested = lists_of_numbers(values, innermost, are_floats)
        else:
            nested = split_list(values.tolist(), innermost)
        for level in reversed(levels[:len(levels) - 1]):
            nested = split_list(nested, level)
        return nested
    finally:
        if was_collecting:
            PyGC_Enable()


cdef list lists_of_numbers(cnp.ndarray values, Segments segments, bint are_floats):
    cdef const int64_t* ends = segments.data
    cdef const char* address = values.data
    cdef int64_t s, i, integer, stride = values.strides[0], width = cnp.PyArray_ITEMSIZE(values)
    # Token ids and labels repeat, and sharing their objects saves both time and memory.
    cdef list known = [None] * (0 if are_floats else min(segments.total // 4, 1 << 18))
    cdef list sequence, result = []
    for s in range(segments.count):
        sequence = PyList_New(ends[s + 1] - ends[s])
        for i in range(ends[s + 1] - ends[s]):
            if are_floats:
                item = float_at(address, width)
            else:
                integer = integer_at(address, width)
                if 0 <= integer < len(known):
                    item = known[integer]
                    if item is None:
                        item = known[integer] = integer
                else:
                    item = integer
            Py_INCREF(item)
            PyList_SET_ITEM(sequence, i, item)
            address += stride
        result.append(sequence)
    return result


cdef inline double float_at(const char* address, int64_t width) noexcept:
    return read[double](address) if width == 8 else read[float](address)


cdef inline int64_t integer_at(const char* address, int64_t width) noexcept:
    if width == 8:
        return read[int64_t](address)
    if width == 4:
        return read[int32_t](address)
    return read[int16_t](address) if width == 2 else read[int8_t](address)


cdef list split_list(list items, Segments segments):
    cdef const int64_t* ends = segments.data
    cdef int64_t i
    check_item_count(len(items), segments.total)
    return [PyList_GetSlice(items, ends[i], ends[i + 1]) for i in range(segments.count)]
