"""Whether a batch is so small that a GPU waits for the host, so that skipping gains nothing."""

from functools import cache
from math import prod

import torch

from ragged._backend import backend_of
from ragged._backend.dtypes import as_dtype
from ragged._types import Array
from ragged.transformers._families import Model
from ragged.transformers._models import Head, head_of
from ragged.transformers._tokens import Call, inputs_of, needs_unpacking

TOO_SMALL = "the batch is too small to keep the GPU busy"

# About what one of a GPU's multiprocessors can do while Python launches a layer, in operations on
# floats of each size in bytes. They are low, since a wrong guess costs more if it is too high.
_OPERATIONS = {2: 5e8, 4: 8e7}
_PER_PLACE = 24  # the operations of a layer, in units of the square of its width


def is_too_small(model: Model, body: Model, call: Call) -> bool:
    """From the shapes alone, so that it need not wait.

    It is never so where the usual call gives another result: for packed rows, or an answer's span.
    """
    mask, inputs = call.get("attention_mask"), inputs_of(call)
    if not (torch.is_tensor(mask) and torch.is_tensor(inputs)) or needs_unpacking(call):
        return False
    count, width = multiprocessors_of(inputs), getattr(body.config, "hidden_size", None)
    if not count or not isinstance(width, int) or head_of(type(model)) is Head.SPAN:
        return False
    dtype = backend_of(inputs).matmul_dtype(as_dtype(body.dtype), inputs)
    operations = prod(call["attention_mask"].shape) * _PER_PLACE * width**2
    return bool(operations < count * _OPERATIONS.get(dtype.itemsize, 0))


def multiprocessors_of(inputs: Array) -> int:
    return _multiprocessors(inputs.device) if inputs.is_cuda else 0


@cache
def _multiprocessors(device: object) -> int:
    return int(torch.cuda.get_device_properties(device).multi_processor_count)
