"""Tiny random models, and what one gives for each sequence alone."""

import copy

import numpy as np

import ragged as rg

VOCABULARY, PAD, LONGEST = 30, 1, 24
ENCODERS = ["bert", "distilbert", "electra", "roberta", "xlm-roberta", "camembert", "modernbert"]
DECODERS = ["gpt2", "llama", "mistral", "qwen2", "qwen3"]

# Each applies to the configs that have a setting of that name.
_WHERE_THEY_APPLY = {
    16: """
        hidden_size embedding_size intermediate_size hidden_dim moe_intermediate_size d_ff ffn_dim
        shared_expert_intermediate_size shared_intermediate_size word_embed_proj_dim ffn_hidden_size
        encoder_ffn_dim decoder_ffn_dim pooler_hidden_size
    """,
    8: "head_dim d_kv kv_lora_rank q_lora_rank v_head_dim",
    4: """
        num_attention_heads num_experts num_local_experts n_routed_experts moe_num_experts
        qk_rope_head_dim qk_nope_head_dim decoder_attention_heads sliding_window
        attention_chunk_size
    """,
    2: """
        num_hidden_layers num_decoder_layers decoder_layers num_key_value_heads num_experts_per_tok
        moe_k no_rope_layer_interval
    """,
    1: "max_window_layers first_k_dense_replace n_group topk_group",
    6: "local_attention",
}
_SIZES = {name: size for size, names in _WHERE_THEY_APPLY.items() for name in names.split()}
_SIZES |= {"use_sliding_window": True, "scale_attn_by_inverse_layer_idx": True}
_ALWAYS = {"vocab_size": VOCABULARY, "num_labels": 3, "pad_token_id": PAD}
_SPECIAL_IDS = {"bos_token_id": 2, "cls_token_id": 2, "eos_token_id": 3, "sep_token_id": 3}
_PARTICULARS = {
    "lfm2": {"layer_types": ["conv", "full_attention"]},
}


def _settings(family):
    """Every kind of layer, windows that are shorter than the sequences, and no dropout."""
    import transformers

    usual = transformers.AutoConfig.for_model(family)
    has = set(vars(usual)) | set(usual.attribute_map)
    wanted = _SIZES | _SPECIAL_IDS | {"max_position_embeddings": LONGEST}
    settings = {usual.attribute_map.get(k, k): x for k, x in wanted.items() if k in has}
    settings |= {k: 0.0 for k, x in vars(usual).items() if "drop" in k and isinstance(x, float)}
    if "kv_lora_rank" in has:  # whose heads are all alike
        settings |= {"num_key_value_heads": 4, "head_dim": 4}
    if kinds := vars(usual).get("layer_types"):
        kinds = sorted({*kinds, *["sliding_attention"] * ("sliding_window" in has)})
        settings["layer_types"] = kinds if len(kinds) > 1 else kinds * 2
        settings[usual.attribute_map.get("num_hidden_layers", "num_hidden_layers")] = max(
            len(kinds), 2
        )
    return settings | _ALWAYS | _PARTICULARS.get(family, {})


def tiny_model(family, head="", attention=None, **settings):
    """In float64 and with large weights, so that a small fault cannot pass for rounding."""
    import torch
    import transformers

    config = transformers.AutoConfig.for_model(family, **_settings(family) | settings)
    torch.manual_seed(0)
    kind = getattr(transformers, f"AutoModel{head and 'For'}{head}")
    model = kind.from_config(
        config, attn_implementation=attention, experts_implementation="eager"
    ).double()
    with torch.no_grad():
        for weights in model.parameters():
            weights += 0.3 * torch.randn_like(weights)
    return model


def eager_twin(model):
    from ragged.transformers import disable

    twin = disable(copy.deepcopy(model))
    twin.set_attn_implementation("eager")
    return twin


def some_ids(lengths=(7, 1, 20, 2, 13), seed=0):
    """With the pad id among them, as when it is also the end of a text."""
    rng = np.random.default_rng(seed)
    ids = [rng.integers(2, VOCABULARY, length).tolist() for length in lengths]
    ids[0][3] = ids[0][-1] = PAD
    return ids


def padded(ids, side="right"):
    values, mask = rg.pad(rg.tensor(ids).to("torch"), PAD, side=side)
    return {"input_ids": values, "attention_mask": mask.long()}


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


# A system prompt, examples, questions and options; equal rows, a prefix of another, and one apart.
_SYSTEM, _EXAMPLES = [4, 5, 6, 7, 8, 9], [10, PAD, 11, 12]
PROMPTS = [[*_SYSTEM, *_EXAMPLES, 13, 14], [*_SYSTEM, *_EXAMPLES, 15], [*_SYSTEM, 16], [17]]
COMPLETIONS = [
    [[18, 19, 20, 21, 22, 23], [18, 19, 24], [25], [25]],
    [[26, 27], [26], []],
    [],
    [[4, 5, 6]],
]
ROWS = [p + c for p, each in zip(PROMPTS, COMPLETIONS, strict=True) for c in each or [[]]]
DISTINCT = len({tuple(row[: i + 1]) for row in ROWS for i in range(len(row))})
