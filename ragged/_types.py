"""Names for types."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Final, Literal, TypeAlias

import numpy as np

HostArray: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Integers: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Dtype: TypeAlias = np.dtype[Any]

# An array of any back end. Their libraries are optional, so their types cannot be named.
Array: TypeAlias = Any

Level: TypeAlias = int | str
Names: TypeAlias = tuple[str | None, ...]
NamesLike: TypeAlias = str | Sequence[str | None] | None
Path: TypeAlias = tuple[int, ...]
Nested: TypeAlias = list[Any] | tuple[Any, ...]
IntegersLike: TypeAlias = Sequence[Any] | HostArray
# One number for all the sequences, or an array with one for each.
Sizes: TypeAlias = int | Integers
FilePath: TypeAlias = str | PathLike[str]
Nulls: TypeAlias = Literal["error", "empty"]
# By field, the value for its null items.
Fill: TypeAlias = Mapping[str, object]
Side: TypeAlias = Literal["left", "right"]

# For `isinstance`, where `list | tuple` would be built anew each time.
LISTS: Final = list, tuple
