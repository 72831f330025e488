"""A DataLoader's `collate_fn`, which joins samples into tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from ragged._backend import check_backend, convert, dtype_of, is_array
from ragged._backend.dtypes import as_dtype, is_number
from ragged._core import field_of, have_one_form
from ragged._errors import RaggedError
from ragged._tensor.base import parts_of
from ragged._tensor.construct import tensor
from ragged._tensor.nested import read_lists
from ragged._tensor.tensor import RaggedTensor, tensor_or_array

_RECORDS = dict, tuple, Mapping
_SEQUENCES = list, range, RaggedTensor


def collate(samples: Sequence[Any], *, backend: str | None = None, dtypes: Any = None) -> Any:
    """A `collate_fn` that does not pad.

    Dicts and tuples are records, whose fields are collated one by one. Scalars stack into an array.
    Lists, arrays and tensors always become a `RaggedTensor`, even if they are equally long.

    `backend="torch"` moves every field of numbers there, scalars too. `dtypes` is a dict from a
    field's key or position to its dtype, or for a record within a record to another such dict.
    Give one for a field that can be empty in a whole batch, which would otherwise be float64.

    >>> rg.collate([{"ids": [1, 2], "label": 0}, {"ids": [3], "label": 1}])
    {'ids': RaggedTensor([[1, 2], [3]], dtype=int64), 'label': array([0, 1])}
    >>> rg.collate([{"tags": []}], dtypes={"tags": "int8"})
    {'tags': RaggedTensor([[]], dtype=int8)}
    """
    if not isinstance(samples, list) and isinstance(samples, Mapping | str):
        raise TypeError(f"collate takes a list of samples, not a {type(samples).__name__}")
    if not len(samples):
        raise RaggedError("there are no samples to collate")
    if backend is not None:
        check_backend(backend)
    return _collate(list(samples), "", backend, dtypes)


def _collate(samples: list[Any], field: str, backend: str | None, dtypes: Any) -> Any:
    """`field` is the way to these values within a sample, such as "['ids']", for messages."""
    if not have_one_form(samples):
        _check_forms(samples, field)
    first = samples[0]
    is_sequence = _is_sequence(first)
    if is_sequence or not isinstance(first, _RECORDS):
        batch = _joined(samples, field, dtypes, not is_sequence)
        return batch if backend is None else _moved(batch, backend)
    dtypes, parts = _by_key(dtypes, first, field), {}
    for key in _keys(first):
        column = field_of(samples, key)
        parts[key] = _collate(column, f"{field}[{key!r}]", backend, dtypes.get(key))
    if not isinstance(first, tuple):
        return parts
    return type(first)(*parts.values()) if hasattr(first, "_fields") else tuple(parts.values())


def _check_forms(samples: list[Any], field: str) -> None:
    form = _form(samples[0])
    for index, sample in enumerate(samples):
        if _form(sample) != form:
            raise RaggedError(
                f"sample {index}{field} is {_form(sample)}, but sample 0{field} is {form}"
            )


def _joined(samples: list[Any], field: str, dtype: Any, is_scalar: bool) -> Any:
    if dtype is not None and isinstance(dtype, Mapping):
        raise TypeError(f"dtypes{field} is a dict, but sample 0{field} has no fields; give a dtype")
    try:
        dtype = None if dtype is None else as_dtype(dtype)
        return read_lists(samples, dtype, depth=0) if is_scalar else tensor(samples, dtype)
    except (RaggedError, TypeError) as error:
        reason = getattr(error, "reason", error)  # with no advice to pass dtype=, which we lack
        error.args = (f"in the samples{field}: {reason}",)
        raise


def _moved(batch: Any, backend: str) -> Any:
    """Only NumPy holds strings and objects, so they stay there."""
    values, lod = parts_of(batch)
    if not is_number(dtype_of(values)):
        return batch
    return tensor_or_array(convert(values, backend, None), lod)


def _keys(record: Mapping[Any, Any] | tuple[Any, ...]) -> list[Any]:
    return list(range(len(record)) if isinstance(record, tuple) else record)


def _by_key(dtypes: Any, record: Any, field: str) -> dict[Any, Any]:
    """`dtypes` for the fields of this record. Those of a named tuple may be given by name."""
    if dtypes is None:
        return {}
    if not isinstance(dtypes, Mapping):
        raise TypeError(f"dtypes{field} must be a dict by field, not {dtypes!r}")
    positions = {name: index for index, name in enumerate(getattr(record, "_fields", ()))}
    for key in dtypes:
        if key not in positions and key not in _keys(record):
            fields = list(positions) or _keys(record)
            raise RaggedError(f"dtypes{field} has {key!r}, but the fields are {fields}")
    return {positions.get(key, key): dtype for key, dtype in dtypes.items()}


def _form(sample: Any) -> str:
    """What every sample must have in common, in words."""
    if isinstance(sample, Mapping):
        return f"a dict of {sorted(map(repr, sample))}".replace('"', "")
    if isinstance(sample, tuple):
        return f"a tuple of {len(sample)}"
    return "a sequence" if _is_sequence(sample) else "a scalar"


def _is_sequence(sample: Any) -> bool:
    return isinstance(sample, _SEQUENCES) or (is_array(sample) and sample.ndim > 0)
