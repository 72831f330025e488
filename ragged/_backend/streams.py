"""Streams of work on a device, and what a level keeps on one."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from ragged._core import Segments
from ragged._types import Array, HostArray

_Args = ParamSpec("_Args")
_Result = TypeVar("_Result")


class Stream:
    """A queue of work on one device, for one library's arrays. There is one object for each."""

    device: int  # its number among the GPUs
    handle: int  # as CUDA knows it

    def empty(self, shape: tuple[int, ...], dtype: Any, /) -> Array:
        """The dtype is NumPy's or the library's own."""
        raise NotImplementedError

    def upload(self, array: HostArray, /) -> Array:
        """A copy on the device. Unless it is huge, there is no wait for the work that is queued."""
        raise NotImplementedError


# For each library that has been loaded, the current stream of an array's device.
STREAM_OF: dict[str | None, Callable[[Array], Stream]] = {}


def kept(
    function: Callable[Concatenate[Stream, Segments, _Args], _Result],
) -> Callable[Concatenate[Stream, Segments, _Args], _Result]:
    """Keeps the result on the level. An upload is ordered only before later work on its stream."""

    @wraps(function)
    def once(
        stream: Stream, level: Segments, /, *args: _Args.args, **named: _Args.kwargs
    ) -> _Result:
        key = stream, function, args, *named.items()
        found: _Result | None = level.cache.get(key)
        if found is None:
            found = level.cache[key] = function(stream, level, *args, **named)
        return found

    return once
