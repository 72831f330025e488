"""For a DataLoader: samples into tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from ragged._backend import is_array
from ragged._errors import RaggedError
from ragged._tensor.construct import tensor
from ragged._tensor.operands import as_values
from ragged._tensor.tensor import RaggedTensor


def collate(samples: Sequence[Any]) -> Any:
    """A `collate_fn` that does not pad.

    Dicts and tuples are records, whose fields are collated one by one. Scalars stack into an array.
    Lists, arrays and tensors always become a `RaggedTensor`, even if they are equally long.

    >>> rg.collate([{"ids": [1, 2], "label": 0}, {"ids": [3], "label": 1}])
    {'ids': RaggedTensor([[1, 2], [3]], dtype=int64), 'label': array([0, 1])}
    """
    if isinstance(samples, Mapping | str):
        raise TypeError(f"collate takes a list of samples, not a {type(samples).__name__}")
    if not len(samples):
        raise RaggedError("there are no samples to collate")
    return _collate(list(samples), "")


def _collate(samples: list[Any], field: str) -> Any:
    """`field` is the way to these values within a sample, such as "['ids']", for messages."""
    first, form = samples[0], _form(samples[0])
    for index, sample in enumerate(samples):
        if _form(sample) != form:
            raise RaggedError(
                f"sample {index}{field} is {_form(sample)}, but sample 0{field} is {form}"
            )
    if isinstance(first, Mapping):
        return {key: _collate([s[key] for s in samples], f"{field}[{key!r}]") for key in first}
    if isinstance(first, tuple):
        parts = [_collate([s[i] for s in samples], f"{field}[{i}]") for i in range(len(first))]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)
    try:
        return as_values(samples) if form == "a scalar" else tensor(samples)
    except (RaggedError, TypeError) as error:
        reason = getattr(error, "reason", error)  # with no advice to pass dtype=, which we lack
        error.args = (f"in the samples{field}: {reason}",)
        raise


def _form(sample: Any) -> str:
    """What every sample must have in common, in words."""
    if isinstance(sample, Mapping):
        return f"a dict of {sorted(map(repr, sample))}".replace('"', "")
    if isinstance(sample, tuple):
        return f"a tuple of {len(sample)}"
    is_listed = isinstance(sample, list | range | RaggedTensor)
    return "a sequence" if is_listed or (is_array(sample) and sample.ndim) else "a scalar"
