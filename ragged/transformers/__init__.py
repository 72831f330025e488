"""Runs the models of `transformers` on ragged batches, with no padding.

Importing this registers `attn_implementation="ragged"`. It needs the `transformers` extra. The
examples of its functions use this small model, whose weights are random:

>>> from transformers import AutoModelForCausalLM, LlamaConfig
>>> config = LlamaConfig(vocab_size=10, hidden_size=64, num_hidden_layers=1)
>>> model = AutoModelForCausalLM.from_config(config, attn_implementation="ragged")
"""

from ragged import _pickling
from ragged.transformers import _attention
from ragged.transformers._calling import Collator, forward, model_inputs

__all__ = ["Collator", "forward", "model_inputs"]

_attention.register()
_pickling.use_public_names(__name__)
Collator.__module__ = __name__  # so that its pickles name no private module either
