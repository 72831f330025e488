"""Tiny random models, and what one gives for each sequence alone."""

import copy

import numpy as np

VOCABULARY, PAD, LONGEST = 30, 1, 24
ENCODERS = ["bert", "distilbert", "electra", "roberta", "xlm-roberta", "camembert", "modernbert"]
DECODERS = ["gpt2", "llama", "mistral", "qwen2", "qwen3"]

_SIZES = {
    "vocab_size": VOCABULARY,
    "max_position_embeddings": LONGEST,
    "num_labels": 3,
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": PAD,
    "bos_token_id": 2,
    "eos_token_id": 3,
    "initializer_range": 0.3,
}
_GROUPED = {"num_key_value_heads": 2, "intermediate_size": 20}
_SLIDING = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
_PARTICULARS = {
    "distilbert": {"hidden_dim": 20},
    "modernbert": {"local_attention": 6, "cls_token_id": 2, "sep_token_id": 3},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "llama": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 4},
    "qwen2": _GROUPED | _SLIDING,
    "qwen3": _GROUPED | _SLIDING | {"head_dim": 6},
}


def tiny_model(family, head="", attention="ragged", **settings):
    """In float64 and with no dropout, so that a small fault cannot pass for rounding."""
    import torch
    import transformers

    settings = _SIZES | {"intermediate_size": 20} | _PARTICULARS.get(family, {}) | settings
    config = transformers.AutoConfig.for_model(family, **settings)
    for name in vars(config):
        if "drop" in name and name not in settings:
            setattr(config, name, 0.0)
    torch.manual_seed(0)
    kind = getattr(transformers, f"AutoModel{head and 'For'}{head}")
    return kind.from_config(config, attn_implementation=attention).double()


def eager_twin(model):
    twin = copy.deepcopy(model)
    twin.set_attn_implementation("eager")
    return twin


def some_ids(lengths=(7, 1, 20, 2, 13), seed=0):
    """With the pad id among them, as when it is also the end of a text."""
    rng = np.random.default_rng(seed)
    ids = [rng.integers(2, VOCABULARY, length).tolist() for length in lengths]
    ids[0][3] = ids[0][-1] = PAD
    return ids


def each_alone(model, ids, **fields):
    """The outputs of transformers' own attention, for one sequence at a time."""
    import torch

    rows = zip(ids, *fields.values(), strict=True)
    names = ["input_ids", *fields]
    return [
        model(**{k: torch.tensor([x]) for k, x in zip(names, row, strict=True)}) for row in rows
    ]


def assert_close(found, expected, tolerance=1e-5):
    """Parts of most models work in float32, whatever their weights."""
    import torch

    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, check_dtype=False)


def assert_same_gradients(model, twin):
    gradients = [{name: p.grad for name, p in m.named_parameters()} for m in (model, twin)]
    assert any(x is not None and x.any() for x in gradients[0].values())
    assert_close(*gradients)
