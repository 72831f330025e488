"""torch's streams, and uploads that do not wait for them."""

from functools import lru_cache
from typing import Any

import torch

from ragged._backend.streams import STREAM_OF, Stream, kept
from ragged._backend.torch import bridge
from ragged._core import Segments
from ragged._errors import BackendError
from ragged._protocols.hooks import modes
from ragged._types import Array, HostArray

# CUDA puts up to this many bytes in the command itself. More would wait, unless they were pinned.
_SMALL_BYTES = 1 << 16
_MOST_PINNED_BYTES = 1 << 25  # since torch never gives pinned memory back


class TorchStream(Stream):
    """Any device but a CUDA one has just one of these."""

    def __init__(self, place: Any, handle: int) -> None:
        self.place, self.device, self.handle = place, place.index or 0, handle

    def empty(self, shape: tuple[int, ...], dtype: Any, /) -> Array:
        # By keyword, torch reads the shape in half the time.
        return torch.empty(size=shape, dtype=bridge.torch_dtype(dtype), device=self.place)

    def upload(self, array: HostArray, /) -> Array:
        if self.place.type != "cuda":
            return bridge.to_tensor(array).to(self.place)
        if torch.cuda.is_current_stream_capturing():
            raise BackendError(
                "a CUDA graph cannot keep a copy from the host. If it is of a LoD, make the same "
                "call once before, on the stream that you then give to torch.cuda.graph"
            )
        if array.nbytes > _MOST_PINNED_BYTES:
            return bridge.to_tensor(array).to(self.place)
        # It is copied first, since the caller's own memory may be pinned, and change meanwhile.
        if array.nbytes <= _SMALL_BYTES:
            source = bridge.to_tensor(array.copy())
        else:
            source = bridge.to_tensor(array)
            source = torch.empty_like(source, pin_memory=True).copy_(source)
        return source.to(self.place, non_blocking=True)


_stream = lru_cache(256)(TorchStream)


def stream_of(tensor: Array) -> Stream:
    place = tensor.device
    return _stream(place, modes.stream_handle(place.index) if tensor.is_cuda else 0)


STREAM_OF["torch"] = stream_of


@kept
def offsets_on(stream: Stream, level: Segments, dtype: str) -> Array:
    with torch.inference_mode(False):  # or autograd could not use them later
        return stream.upload(level.offsets.astype(dtype, copy=False))
