# Reads and builds a tensor, and tells which library and device an array belongs to.
#
# The classes stay in Python, where torch.compile can follow them, and are handed over on import.

cimport numpy as cnp
from cpython.object cimport Py_TYPE, PyObject_TypeCheck, PyTypeObject

import sys

from ragged._errors import resized

cdef type BaseTensor, RaggedTensor
cdef Slot VALUES, LOD

# The library of each type that has been asked about, or None if it is not an array's.
cdef dict LIBRARIES = {}
cdef int MOST_TYPES = 1000  # so that classes that are made on the fly do not pile up


def use_tensor_classes(type base, type public):
    global BaseTensor, RaggedTensor, VALUES, LOD
    if not issubclass(public, base):
        raise TypeError("the public class must derive from the base")
    BaseTensor, RaggedTensor = base, public
    VALUES, LOD = Slot(base, "_values"), Slot(base, "_lod")


cdef inline bint is_tensor(object x) noexcept:
    return PyObject_TypeCheck(x, <PyTypeObject*>BaseTensor)


cpdef trusted_tensor(object values, object lod):
    """A tensor from values that are known to fit the LoD."""
    x = new_object(RaggedTensor)
    VALUES.fill(x, values)
    LOD.fill(x, lod)
    return x


cpdef tensor_or_array(object values, object lod):
    """A tensor, or the plain values if no level is left."""
    return values if lod is NO_LEVELS else trusted_tensor(values, lod)


cpdef lod_of(object x):
    return LOD.of(x) if is_tensor(x) else NO_LEVELS


cdef inline unchecked_values_of(object x):
    return VALUES.of(x) if is_tensor(x) else x


cpdef values_of(object x):
    """The values of a tensor. Anything else is left alone."""
    if type(x) is RaggedTensor:
        return checked_values(x)
    return x.values if is_tensor(x) else x  # a subclass may have its own


cpdef checked_values(object x):
    cdef tuple levels = levels_in(lod_of(x))
    values, level = VALUES.of(x), levels[len(levels) - 1]
    items = (<Segments>level).total if type(level) is Segments else level.total
    # The user still owns the array, and may have resized it.
    rows = rows_in(values)
    if rows is None or rows != items:
        raise resized(rows or 0, items)
    return values


def parts_of(object x):
    """`values_of` and `lod_of`."""
    return values_of(x), lod_of(x)


def unchecked_parts(object x):
    """`parts_of`, without the check that they still fit. Kernels make their own."""
    return unchecked_values_of(x), lod_of(x)


cdef rows_in(object array):
    """The size of the first axis, or None if there is none. Under a tracer it is a symbol."""
    if cnp.PyArray_CheckExact(array):
        return cnp.PyArray_DIM(array, 0) if cnp.PyArray_NDIM(array) else None
    shape = array.shape
    return shape[0] if shape else None


cpdef str library_of(object value):
    """"numpy", "cupy" or "torch" for an array, and None for anything else."""
    if cnp.PyArray_Check(value):
        return "numpy"
    kind = type(value)
    if Py_TYPE(kind).tp_hash != Py_TYPE(type).tp_hash:  # an odd metaclass, which no array has
        return None
    library = LIBRARIES.get(kind, False)
    if library is False:
        library = None
        # Nobody can have a library's array without having imported the library.
        for name, array_class in ("torch", "Tensor"), ("cupy", "ndarray"):
            if issubclass(kind, getattr(sys.modules.get(name), array_class, ())):
                library = name
        if len(LIBRARIES) > MOST_TYPES:
            LIBRARIES.clear()
        LIBRARIES[kind] = library
    return library


cpdef bint is_array(object value) except -1:
    """Whether it is an array of NumPy, CuPy or torch."""
    return library_of(value) is not None


cpdef bint is_torch(object value) except -1:
    return library_of(value) == "torch"


def shared_library(object operands):
    """That of the arrays and tensors among these, or None if they are not on one device."""
    cdef str library = None
    for operand in operands:
        array = unchecked_values_of(operand)
        found = library_of(array)
        if found is None:
            continue
        if library is None:
            library, first, device = found, array, None
            continue
        if found != library:
            return None
        if found != "numpy":
            device = device_of(first) if device is None else device
            if device_of(array) != device:
                return None
    return library or "numpy"


cdef device_of(object array):
    return array.device if is_torch(array) else array.device.id


def torch_tensors_in(object arguments):
    return [x for x in arguments if is_torch(x)]


def converted_if_torch(object convert, object arguments):
    return [convert(x) if is_torch(x) else x for x in arguments]
