"""The errors for torch's layers that work along a sequence, with code that does their job.

Such a layer fails at whichever call it makes first, such as `size` or `transpose`. That means
nothing to its user, so the layer is looked for among the callers.
"""

import traceback

from torch import nn

_ADVICE = {
    nn.RNNBase: """For x of depth 1, pack it:
    rnn, lengths = nn.utils.rnn, x.lengths().clip(1)  # torch cannot pack an empty sequence
    packed = rnn.pack_padded_sequence(ragged.pad(x).values, lengths, True, enforce_sorted=False)
    y = ragged.unpad(rnn.pad_packed_sequence(layer(packed)[0], True)[0], like=x)""",
    nn.Conv1d: """For x of depth 1 and a layer that keeps lengths by padding with zeros:
    y = ragged.unpad(layer(ragged.pad(x).values.mT).mT, like=x)""",
    nn.MultiheadAttention: """For self-attention with no added keys, use ragged.attention:
    qkv = nn.functional.linear(x, layer.in_proj_weight, layer.in_proj_bias)
    q, k, v = qkv.unflatten(-1, (3, layer.num_heads, -1)).unbind(-3)
    heads = ragged.attention(q, k, v, dropout=layer.dropout if layer.training else 0)
    y = layer.out_proj(heads.flatten(-2))""",
}


def refuse_the_calling_layer() -> None:
    """Raises if one of those layers is making the current call."""
    for frame, _ in traceback.walk_stack(None):
        if not frame.f_globals.get("__name__", "").startswith("torch.nn."):
            continue
        layer = frame.f_locals.get("self")
        for kind, advice in _ADVICE.items():
            if isinstance(layer, kind):
                reason = "would mix items across the sequences of a RaggedTensor"
                raise TypeError(f"{type(layer).__name__} {reason}. {advice}") from None
