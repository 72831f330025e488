"""Runs the models of `transformers` with no padding. It needs the `transformers` extra.

The examples of its functions use this small model, whose weights are random:

>>> from transformers import AutoModelForCausalLM, LlamaConfig
>>> config = LlamaConfig(vocab_size=10, hidden_size=64, num_hidden_layers=1)
>>> model = AutoModelForCausalLM.from_config(config)
"""

# `enable` puts a switch in place of the `forward` of the base model (_body.py), and of any head
# above it (_head.py). The first finds the tokens, sends them by _row.py or _groups.py, and merges
# the outputs. The second sees the labels, and has a vocabulary head run on the tokens alone
# (_narrowing.py). Any step may raise `Obstacle`, and the call then runs as usual. Each reads the
# call's tensors through _host.py, so that a GPU is waited for once. For a causal model, _sharing.py
# finds the prefix tree that then is the one row. `log_probs` (_scoring.py) takes the hidden states
# from the output layer (_output_layer.py), and scores them in _chunks.py.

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
