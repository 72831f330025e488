# What a Python class cannot say of itself.

from cpython.object cimport Py_TPFLAGS_HEAPTYPE

ctypedef object (*ItemGetter)(object, Py_ssize_t)

cdef extern from *:
    """
    static void set_item_slot(PyObject* kind, ssizeargfunc getter) {
        ((PyHeapTypeObject*)kind)->as_sequence.sq_item = getter;
    }
    """
    void set_item_slot(object kind, ItemGetter getter)


cdef object item_for_c_code(object sequence, Py_ssize_t index):
    return sequence._item_for_c_code(index)


def separate_sequence_slot(type kind):
    """Sends C code that reads an instance as a sequence to its method `_item_for_c_code`.

    `x[key]` still goes to `__getitem__`.
    """
    if not kind.__flags__ & Py_TPFLAGS_HEAPTYPE:
        raise TypeError("expected a class that was defined in Python")
    set_item_slot(kind, item_for_c_code)
