"""Paddle's LoDTensor sequence operations, under Paddle's names and keywords, run eagerly.

A tensor with a LoD is a `RaggedTensor`, and one without is a plain array. Only `to_paddle` needs
Paddle. The keywords `name`, `use_cudnn`, `is_test` and `padding` are accepted and have no effect.

>>> rg.paddle.sequence_pool([[1.0, 3.0], []], "average")
array([2., 0.])
"""

from ragged import _pickling
from ragged.paddle._binary import load, save
from ragged.paddle._convert import create_lod_tensor, from_paddle, to_paddle
from ragged.paddle._numeric import (
    sequence_conv,
    sequence_enumerate,
    sequence_first_step,
    sequence_last_step,
    sequence_pool,
    sequence_scatter,
    sequence_softmax,
)
from ragged.paddle._structural import (
    lod_reset,
    sequence_concat,
    sequence_erase,
    sequence_expand,
    sequence_expand_as,
    sequence_mask,
    sequence_pad,
    sequence_reshape,
    sequence_reverse,
    sequence_slice,
    sequence_unpad,
)

__all__ = [
    "create_lod_tensor",
    "from_paddle",
    "load",
    "lod_reset",
    "save",
    "sequence_concat",
    "sequence_conv",
    "sequence_enumerate",
    "sequence_erase",
    "sequence_expand",
    "sequence_expand_as",
    "sequence_first_step",
    "sequence_last_step",
    "sequence_mask",
    "sequence_pad",
    "sequence_pool",
    "sequence_reshape",
    "sequence_reverse",
    "sequence_scatter",
    "sequence_slice",
    "sequence_softmax",
    "sequence_unpad",
    "to_paddle",
]

_pickling.use_public_names(__name__)
