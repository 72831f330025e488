"""Paddle's binary tensor format, little-endian:

    uint32 0, uint64 the number of levels
    for each level: uint64 its size in bytes, and its offsets as uint64
    uint32 0, int32 the size of the description, and the description
    the values in C order

The description is a protobuf message: field 1 is the dtype's code, and field 2 each dimension.
"""

import io
import os
import struct
from collections.abc import Iterator
from math import prod
from typing import Any, BinaryIO

import numpy as np

from ragged._backend.dtypes import dtype_named
from ragged._errors import RaggedError
from ragged._io.atomic import replacing
from ragged._lod import trusted_lod
from ragged._lod.parsing import check_depth, parse_levels
from ragged._ops.operands import TensorLike
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, Dtype, FilePath, HostArray
from ragged.paddle._convert import DTYPE_CODES, for_paddle

_DTYPE_TAG, _DIMENSION_TAG = 0x08, 0x10
_MAX_AXES = 64
_MAX_DESCRIPTION = (_MAX_AXES + 1) * 11


def save(x: TensorLike | Array, path: FilePath) -> None:
    """Writes what `paddle.save(x, path, use_binary_format=True)` would. Level names are not kept.

    If it fails, a file that was already there is left as it was.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.paddle.save([[1, 2], [3]], f"{folder}/x.bin")
    ...     rg.paddle.load(f"{folder}/x.bin")
    RaggedTensor([[1, 2], [3]], dtype=int64)
    """
    values, offsets = for_paddle(x)
    fields = [(_DTYPE_TAG, DTYPE_CODES[values.dtype.name])]
    fields += [(_DIMENSION_TAG, size) for size in values.shape]
    description = b"".join(bytes([tag, *_varint(number)]) for tag, number in fields)
    with replacing(path) as file:
        file.write(struct.pack("<IQ", 0, len(offsets)))
        for level in offsets:
            file.write(struct.pack("<Q", level.nbytes))
            file.write(level.astype("<u8").data)
        file.write(struct.pack("<Ii", 0, len(description)) + description)
        file.write(_bytes_of(values if np.little_endian else values.byteswap()))


def load(path: FilePath) -> Any:
    """Reads Paddle's binary format: a tensor, or a plain array if it has no LoD.

    A file whose sizes or offsets do not add up is refused before the values are allocated.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rg.paddle.save(np.ones(2), f"{folder}/x.bin")
    ...     rg.paddle.load(f"{folder}/x.bin")
    array([1., 1.])
    """
    with open(os.fspath(path), "rb") as file:
        try:
            return _Reader(file if file.seekable() else io.BytesIO(file.read())).tensor()
        except RaggedError as error:
            error.args = (f"cannot load {os.fspath(path)}: {error}",)
            raise


class _Reader:
    """Reads the parts of a file in order, and checks each size against what is left."""

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = file.seek(0, os.SEEK_END)
        file.seek(0)

    def tensor(self) -> Any:
        self.version("LoD")
        depth = self.number("<Q", "the number of levels")
        check_depth(depth)
        offsets = [self.level(f"level {level}") for level in range(depth)]
        self.version("tensor")
        dtype, shape = self.description()
        size = prod(shape) * dtype.itemsize
        self.expect(size, f"values of shape {shape}")
        if extra := self.size - self.file.tell() - size:
            raise RaggedError(f"{extra} bytes follow the values; a file holds one tensor")
        if not offsets:
            return self.array(dtype, shape)
        if not shape:
            raise RaggedError("it has a LoD, but its values are a scalar")
        lod = trusted_lod(*parse_levels(offsets, "offsets", None, shape[0]))
        return RaggedTensor(self.array(dtype, shape), lod)

    def expect(self, size: int, what: str) -> None:
        at = self.file.tell()
        if not 0 <= size <= self.size - at:
            raise RaggedError(
                f"{what} at byte {at} would take {size} bytes, but {self.size - at} are left; "
                "the file is cut short or corrupt"
            )

    def number(self, layout: str, what: str) -> int:
        return int(struct.unpack(layout, self.read(struct.calcsize(layout), what))[0])

    def read(self, size: int, what: str) -> bytes:
        self.expect(size, what)
        return self.file.read(size)

    def version(self, of: str) -> None:
        if version := self.number("<I", f"the {of} version"):
            raise RaggedError(
                f"its {of} version is {version}, not 0; was it saved with use_binary_format=True?"
            )

    def level(self, name: str) -> HostArray:
        size = self.number("<Q", f"the size of {name}")
        if size % 8:
            raise RaggedError(f"{name} has {size} bytes, which is no whole number of offsets")
        return np.frombuffer(self.read(size, name), "<u8")

    def description(self) -> tuple[Dtype, tuple[int, ...]]:
        size = self.number("<i", "the size of the description")
        numbers = _read_varints(self.read(min(size, _MAX_DESCRIPTION), "the description"))
        tags, fields = numbers[::2], numbers[1::2]
        expected_tags = [_DTYPE_TAG] + [_DIMENSION_TAG] * (len(fields) - 1)
        if size > _MAX_DESCRIPTION or not 0 < len(fields) <= _MAX_AXES + 1 or tags != expected_tags:
            raise RaggedError("its description is not a dtype followed by dimensions")
        names = [name for name, code in DTYPE_CODES.items() if code == fields[0]]
        if not names:
            raise RaggedError(f"the dtype code {fields[0]} is unknown")
        return dtype_named(names[0]), tuple(fields[1:])

    def array(self, dtype: Dtype, shape: tuple[int, ...]) -> HostArray:
        try:
            values = np.empty(shape, dtype)
        except ValueError:  # a huge dimension beside one of size 0
            raise RaggedError(f"no array can have the shape {shape}") from None
        if self.file.readinto(_bytes_of(values)) != values.nbytes:  # type: ignore[attr-defined]
            raise RaggedError("the file shrank while it was being read")
        return values if np.little_endian else values.byteswap()


def _bytes_of(values: HostArray) -> memoryview:
    return values.reshape(-1).view(np.uint8).data


def _varint(number: int) -> Iterator[int]:
    while number >= 0x80:
        yield number & 0x7F | 0x80
        number >>= 7
    yield number


def _read_varints(data: bytes) -> list[int]:
    numbers, number, shift = [], 0, 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    if shift:
        raise RaggedError("its description ends in the middle of a number")
    return numbers
