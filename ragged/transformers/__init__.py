"""Runs the models of `transformers` with no padding. It needs the `transformers` extra.

The examples of its functions use this small model, whose weights are random:

>>> from transformers import AutoModelForCausalLM, LlamaConfig
>>> config = LlamaConfig(vocab_size=10, hidden_size=64, num_hidden_layers=1)
>>> model = AutoModelForCausalLM.from_config(config)
"""

from ragged import _pickling
from ragged.transformers import _requirements  # noqa: F401 (it must come before the others)

# isort: split
from ragged.transformers import _attention
from ragged.transformers._calling import Collator, forward, model_inputs
from ragged.transformers._enabling import Usage, disable, enable, usage
from ragged.transformers._scoring import log_probs

__all__ = [
    "Collator",
    "Usage",
    "disable",
    "enable",
    "forward",
    "log_probs",
    "model_inputs",
    "usage",
]

_attention.register()
_pickling.use_public_names(__name__)
Collator.__module__ = __name__  # so that its pickles name no private module either
