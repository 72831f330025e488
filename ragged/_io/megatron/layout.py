"""The layout of an index, and the mark that lets both files be replaced as one.

After the header come N int32 lengths, N int64 byte offsets, D int64 boundaries between documents,
and perhaps N int8 modes. All is little-endian.

Two files cannot be renamed at once. So the new index goes first, with a mark in place of the magic
that names the draft of the new tokens. The draft is renamed next, and then the magic is written.
If that is cut short, we follow the mark to whole data, and Megatron refuses the file.
"""

import os
import struct

import numpy as np

from ragged._io.atomic import draft_beside

MAGIC, VERSION = b"MMIDIDX\0\0", 1
# The magic, the version, the dtype's code, N and D.
HEADER = struct.Struct("<9sQBQQ")
DTYPES = dict(enumerate(map(np.dtype, ("u1", "i1", "<i2", "<i4", "<i8", "<f8", "<f4", "<u2")), 1))
LENGTH, OFFSET, MODE = np.dtype("<i4"), np.dtype("<i8"), np.dtype("i1")

_MARK = b"\xfe"


def tokens_path(index_path: str) -> str:
    return os.path.splitext(index_path)[0] + ".bin"


def new_mark() -> bytes:
    return _MARK + os.urandom(len(MAGIC) - len(_MARK))


def draft_named_by(magic: bytes, index_path: str) -> str | None:
    if not magic.startswith(_MARK):
        return None
    return draft_beside(tokens_path(index_path), magic.removeprefix(_MARK))
