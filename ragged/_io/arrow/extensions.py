"""Arrow's extension types, which give a plain "storage" type another meaning."""

import json
from typing import Any, NamedTuple

from ragged._io.arrow.library import pa

# Their storage says all that they do. A tensor type's shape is read along with the item shape.
_AS_STORED = ("arrow.fixed_shape_tensor", "arrow.json", "arrow.uuid", "awkward")
_BOOL = "arrow.bool8"
_DATASETS_ARRAYS = tuple(f"datasets.features.features.Array{n}DExtensionType" for n in range(2, 6))


class Extension(NamedTuple):
    """The name of an extension type, and its serialised parameters."""

    name: str
    parameters: bytes

    @property
    def is_understood(self) -> bool:
        return self.name in (*_AS_STORED, _BOOL, *_DATASETS_ARRAYS)

    def as_plain(self, storage: Any) -> Any:
        """The array in types that need no extension. Raises ValueError if it breaks its promise."""
        if self.name not in (_BOOL, *_DATASETS_ARRAYS):
            return storage
        storage.validate(full=True)
        if self.name == _BOOL:
            return storage.cast(pa.bool_())
        try:
            shape, _ = json.loads(self.parameters)
            return storage.cast(_with_sizes(storage.type, shape))
        except (AttributeError, OverflowError, TypeError, ValueError):
            raise ValueError(f"its lists are not what its type says, {self.parameters!r}") from None


def extension_of(field: Any) -> Extension | None:
    """pyarrow knows a type only while its library is imported, and otherwise leaves metadata."""
    if isinstance(field.type, pa.ExtensionType):
        return Extension(field.type.extension_name, field.type.__arrow_ext_serialize__())
    if isinstance(field.type, pa.BaseExtensionType):
        return Extension(field.type.extension_name, b"")
    metadata = field.metadata or {}
    name = metadata.get(b"ARROW:extension:name")
    parameters = metadata.get(b"ARROW:extension:metadata", b"")
    return None if name is None else Extension(name.decode(errors="replace"), parameters)


def _with_sizes(kind: Any, shape: list[int | None]) -> Any:
    if not shape:
        return kind
    inner = _with_sizes(kind.value_type, shape[1:])
    return pa.large_list(inner) if shape[0] is None else pa.list_(inner, shape[0])
