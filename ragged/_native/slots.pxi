# What a Python class cannot say of itself.

from cpython.object cimport Py_TPFLAGS_HEAPTYPE

cdef extern from *:
    """
    static void clear_item_slot(PyObject* kind) {
        ((PyHeapTypeObject*)kind)->as_sequence.sq_item = NULL;
    }
    """
    void clear_item_slot(object kind)


def drop_sequence_slot(type kind):
    """Makes a class no sequence to C code. `x[key]` still works, as it does for a dict."""
    if not kind.__flags__ & Py_TPFLAGS_HEAPTYPE:
        raise TypeError("expected a class that was defined in Python")
    clear_item_slot(kind)
