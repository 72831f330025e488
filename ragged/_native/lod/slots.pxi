# Helpers for the slots of Python classes: quick reads of `__slots__`, and the C slot for indexing.

cimport cython
from cpython.object cimport Py_TPFLAGS_HEAPTYPE, PyObject, PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF

from types import MemberDescriptorType

ctypedef object (*ItemGetter)(object, Py_ssize_t)

cdef extern from *:
    """
    #include <structmember.h>

    static PyObject* new_object(PyTypeObject* kind) { return kind->tp_alloc(kind, 0); }

    static Py_ssize_t offset_of(PyObject* member) {
        return ((PyMemberDescrObject*)member)->d_member->offset;
    }

    static void set_item_slot(PyObject* kind, ssizeargfunc getter) {
        ((PyHeapTypeObject*)kind)->as_sequence.sq_item = getter;
    }
    """
    object new_object(type kind)
    Py_ssize_t offset_of(object member)
    void set_item_slot(object kind, ItemGetter getter)


@cython.final
@cython.internal
cdef class Slot:
    """One of a class's `__slots__`. A small call reads dozens, and would feel the look-ups."""

    cdef type owner
    cdef str name
    cdef Py_ssize_t offset

    def __cinit__(self, type owner, str name):
        member = vars(owner)[name]
        if type(member) is not MemberDescriptorType:
            raise TypeError(f"{name} is not a slot")
        self.owner, self.name, self.offset = owner, name, offset_of(member)

    cdef inline PyObject** place_in(self, object x) noexcept:
        return <PyObject**>(<char*><PyObject*>x + self.offset)

    cdef inline object of(self, object x):
        if PyObject_TypeCheck(x, <PyTypeObject*>self.owner) and self.place_in(x)[0] != NULL:
            return <object>self.place_in(x)[0]
        return getattr(x, self.name)  # which raises as usual

    cdef inline void fill(self, object fresh, object value) noexcept:
        """Sets it in an instance that has just come from `new_object`."""
        Py_INCREF(value)
        self.place_in(fresh)[0] = <PyObject*>value


cdef object ITEM_FOR_C_CODE


cdef object item_for_c_code(object sequence, Py_ssize_t index):
    return ITEM_FOR_C_CODE(sequence, index)


def separate_sequence_slot(type kind, object getter):
    """Sends C code that indexes an instance to `getter`. `x[key]` still goes to `__getitem__`."""
    global ITEM_FOR_C_CODE
    ITEM_FOR_C_CODE = getter
    if not kind.__flags__ & Py_TPFLAGS_HEAPTYPE:
        raise TypeError("expected a class that was defined in Python")
    set_item_slot(kind, item_for_c_code)
