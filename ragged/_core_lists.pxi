# Nested Python lists, in and out. No loop here runs Python code while it holds a borrowed item,
# so a list that another thread changes cannot pull one away.

cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.list cimport PyList_GetSlice
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t

cdef extern from "Python.h":
    # These take any list or tuple.
    Py_ssize_t size_of "PySequence_Fast_GET_SIZE"(object)
    PyObject** items_of "PySequence_Fast_ITEMS"(object)
    PyTypeObject* type_of "Py_TYPE"(PyObject*)


cdef inline bint is_list(object node) noexcept:
    return isinstance(node, (list, tuple))


def path_deeper_than(object node, int limit):
    """The indices that lead more than `limit` lists down, or None."""
    return find_deep_path(node, limit) if is_list(node) else None


cdef tuple find_deep_path(object node, int limit):
    cdef Py_ssize_t i = 0
    if limit == 0:
        return ()
    while i < size_of(node) and is_list(<object>items_of(node)[i]):
        child = <object>items_of(node)[i]
        path = find_deep_path(child, limit - 1)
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


def children_of(list nodes not None):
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
    cdef Py_ssize_t i, size
    for node in nodes:
        items, size = items_of(node), size_of(node)
        for i in range(size):
            if type_of(items[i]) != wanted:
                return False
            if Number is double:
                out[i] = PyFloat_AS_DOUBLE(<object>items[i])
            else:
                out[i] = <object>items[i]
        out += size
    return True


def numbers_in(list nodes not None):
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


def split_list(list items not None, Segments segments not None):
    """A list of each sequence's items."""
    cdef const int64_t* ends = segments.data
    cdef int64_t i
    check_item_count(len(items), segments.total)
    return [PyList_GetSlice(items, ends[i], ends[i + 1]) for i in range(segments.count)]
