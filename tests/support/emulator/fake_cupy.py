"""The part of CuPy that the back end uses, over NumPy, on two pretend devices.

It is as strict as CuPy or more: it mixes with no host array, computes only on the current device,
and counts allocations, uploads, launches and waits for the device. It is also as blind as CuPy to
overlap between arrays that were imported separately.
"""

from collections import Counter
from functools import cache
from itertools import product
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.support.emulator.compiler import compile_kernels

events = Counter()
_current_devices = [0]
_stream = SimpleNamespace(ptr=0)


class Device:
    mem_info = (2**33, 2**33)

    def __init__(self, device=None):
        self.id = _current_devices[-1] if device is None else device

    def __enter__(self):
        _current_devices.append(self.id)

    def __exit__(self, *error):
        _current_devices.pop()


class Pointer:
    def __init__(self, memory, offset=0):
        self.memory, self.offset = memory, offset
        self.ptr = memory.ctypes.data + offset

    def __add__(self, offset):
        return Pointer(self.memory, self.offset + offset)


def _wrap(result, device=None):
    if isinstance(result, tuple | list):
        return type(result)(map(_wrap, result))
    if not isinstance(result, np.ndarray | np.generic):
        return result
    if result.dtype.kind in "OSUTM":
        raise ValueError(f"Unsupported dtype {result.dtype}")
    array = object.__new__(ndarray)
    array._host, array.device = np.asarray(result), device or Device()
    events["allocations"] += array._host.flags.owndata and array._host.size > 0
    return array


def _unwrap(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_unwrap, value))
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}")
    if isinstance(value, ndarray) and value.device.id != Device().id:
        raise ValueError("the array is not on the current device")
    return value._host if isinstance(value, ndarray) else value


def _on_device(function, waits=False):
    def call(*arguments, **options):
        events["waits"] += waits
        with np.errstate(all="ignore"):
            # For these, CuPy's None is NumPy's default.
            options = {
                name: _unwrap(x)
                for name, x in options.items()
                if x is not None or name not in ("out", "where")
            }
            return _wrap(function(*_unwrap(arguments), **options))

    return call


class ndarray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None

    def __init__(self, shape, dtype, memptr, strides):
        self._host = np.ndarray(shape, dtype, memptr.memory, memptr.offset, strides)
        self.device = Device()

    def __getattr__(self, name):
        if name in ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes", "flags"):
            return getattr(self._host, name)
        if name in _METHODS.split():
            method = _on_device(getattr(np.ndarray, name))
            return lambda *arguments, **options: method(self, *arguments, **options)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        raise AttributeError(name)

    @property
    def data(self):
        return Pointer(self._host)

    def get(self):
        events["waits"] += 1
        return self._host.copy()

    def __len__(self):
        return len(self._host)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __str__(self):
        return str(self.get())

    def __getitem__(self, key):
        return _wrap(self._host[_unwrap(key)], self.device)

    __setitem__ = _on_device(np.ndarray.__setitem__)

    def __dlpack__(self, **options):
        return self._host.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._host.__dlpack_device__()

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        if any(hasattr(x, "lod") for x in inputs):
            return NotImplemented
        return _on_device(ufunc)(*inputs, **options)

    def __array_function__(self, function, types, arguments, options):
        if any(hasattr(kind, "lod") for kind in types):
            return NotImplemented
        return _on_device(function)(*arguments, **options)


def asarray(array):
    if isinstance(array, ndarray):
        return array if array.device.id == Device().id else _wrap(array._host.copy())
    events["uploads"] += 1
    return _wrap(np.array(array))


def from_dlpack(tensor):
    return _wrap(np.from_dlpack(tensor))


def _allocation(array):
    """Where the memory starts that CuPy takes an array to be part of."""
    host = array._host
    while isinstance(host.base, np.ndarray):
        host = host.base
    return host.ctypes.data


def may_share_memory(a, b):
    return _allocation(a) == _allocation(b) and np.may_share_memory(a._host, b._host)


def _refusing_races(ufunc):
    """CuPy copies an input only if it sees it overlap `out`. NumPy would hide the other cases."""

    def call(*inputs, out=None, **options):
        for source, target in product(inputs, out if isinstance(out, tuple) else [out]):
            if isinstance(source, ndarray) and isinstance(target, ndarray):
                a, b = source._host, target._host
                is_shifted = (a.ctypes.data, a.strides) != (b.ctypes.data, b.strides)
                if is_shifted and np.shares_memory(a, b) and not may_share_memory(source, target):
                    raise RuntimeError("threads would read what other threads are writing")
        return _on_device(ufunc)(*inputs, out=out, **options)

    return call


def empty(shape, dtype):
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(0xAB)  # so that what is never written looks it
    return _wrap(array)


def where(condition, *choices):
    return _on_device(np.where, waits=not choices)(condition, *choices)


_METHODS = "all any argmax astype clip copy reshape sum swapaxes view"
_FUNCTIONS = """
    amax arange ascontiguousarray broadcast_to concatenate copyto isclose isin zeros zeros_like
"""


def __getattr__(name):
    function = vars(np).get(name)
    if name in _FUNCTIONS.split():
        return _on_device(function)
    if isinstance(function, np.ufunc) and name != "spacing":
        return _refusing_races(function)
    raise AttributeError(name)


@cache
def _listed_names():
    from ragged._backend.cuda.launch import source_of
    from tests.support.emulator.instantiations import instantiations

    return {source_of(file): names for file, names in instantiations().items()}


class RawModule:
    def __init__(self, code, options, name_expressions):
        self.code = code

    def get_function(self, name):
        kernel = compile_kernels(self.code, _listed_names()[self.code])[name]

        def launch(*arguments, stream):
            events["launches on", stream.ptr] += 1
            events["launches"] += 1
            kernel(*arguments)

        return launch


cuda = SimpleNamespace(
    Device=Device,
    Stream=SimpleNamespace(
        ptds=SimpleNamespace(ptr=2),
        from_external=lambda stream: SimpleNamespace(ptr=stream.__cuda_stream__()[1]),
    ),
    get_current_stream=lambda device=None: _stream,
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
    runtime=SimpleNamespace(
        driverGetVersion=lambda: 13000, getDeviceCount=lambda: 2, getDevice=lambda: Device().id
    ),
)
