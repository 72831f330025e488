"""Compiles kernels at first use, and launches them on CuPy's arrays or torch's."""

import re
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from types import SimpleNamespace
from typing import Any, Concatenate, ParamSpec, TypeVar

import cupy

from ragged._backend.cuda import limits
from ragged._backend.cuda.limits import THREADS
from ragged._backend.streams import STREAM_OF, Stream
from ragged._core import GPU_DTYPES, by_value, first_array, library_of
from ragged._types import Array

# The kernels get these numbers as macros, so that each is stated once.
OPTIONS = (
    "--std=c++17",
    *(f"-D{name}={size}" for name, size in vars(limits).items() if name.isupper()),
    *(f"-DDTYPE_{name.upper()}={code}" for code, name in enumerate(GPU_DTYPES)),
)

NO_ARRAY = (0, 0, 0, 0, 0)  # in place of the view of an array that is absent

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")


class CupyStream(Stream):
    empty, upload = staticmethod(cupy.empty), staticmethod(cupy.asarray)

    def __init__(self, device: int, handle: int, thread: int | None) -> None:
        self.device, self.handle = device, handle
        # Holding the stream keeps another from taking its handle.
        self._held = cupy.cuda.get_current_stream(device)


_cupy_stream = lru_cache(64)(CupyStream)


def stream_of(array: Array) -> Stream:
    device = array.device.id
    handle = cupy.cuda.get_current_stream(device).ptr
    is_per_thread = handle == cupy.cuda.Stream.ptds.ptr
    return _cupy_stream(device, handle, threading.get_ident() if is_per_thread else None)


STREAM_OF["cupy"] = stream_of


def on_stream(function: Callable[Concatenate[Stream, _Args], _Result]) -> Callable[_Args, _Result]:
    """Makes a kernel of a function that takes a stream first. It runs on that stream's device."""

    def kernel(*arguments: _Args.args, **options: _Args.kwargs) -> _Result:
        like = first_array(arguments)
        stream = STREAM_OF[library_of(like)](like)
        if stream.device == cupy.cuda.runtime.getDevice():
            return function(stream, *arguments, **options)
        with cupy.cuda.Device(stream.device):
            return function(stream, *arguments, **options)

    return kernel


def source_of(file: str) -> str:
    """A file with its headers written out, since CuPy's cache would not see them change."""
    seen = set()

    def read(name: str) -> str:
        if name in seen:
            return ""
        seen.add(name)
        text = (files(__package__) / "kernels" / name).read_text(encoding="utf-8")
        text = text.replace("#pragma once", "")
        return re.sub(r'#include "(.+)"', lambda match: read(match[1]), text)

    return read(file)


@cache
def _kernel(file: str, name: str, device: int) -> Any:
    module = cupy.RawModule(code=source_of(file), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


@lru_cache(64)
def _in_cupy(stream: Stream) -> Any:
    protocol = SimpleNamespace(__cuda_stream__=lambda: (0, stream.handle))
    return cupy.cuda.Stream.from_external(protocol)


def launch(stream: Stream, file: str, name: str, threads: int, *arguments: Any) -> None:
    """Runs at least this many threads. `by_value` says what the arguments may be."""
    if threads:  # CuPy would run an empty grid as one block
        kernel, blocks = _kernel(file, name, stream.device), -(-threads // THREADS)
        kernel((blocks,), (THREADS,), by_value(arguments), stream=_in_cupy(stream))
