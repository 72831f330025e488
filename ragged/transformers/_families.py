"""The model types that run as one row, and how they differ.

Nothing that a model declares shows whether it can: a convolution or a state-space layer would mix
the sequences with no error. So a type is listed only once it passes the test of every family.

Before you list one, read its model for anything but attention that looks at other tokens, at the
length of the row or at absolute positions.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from ragged._types import Array

# The classes of transformers, whose types are not checked here.
Model: TypeAlias = Any
Config: TypeAlias = Any


class Family(NamedTuple):
    is_encoder: bool = False
    # Positions start after the pad id, and pad tokens do not count.
    counts_from_pad: bool = False
    # Even if it is not enabled, it keeps sequences apart where its positions start again.
    reads_restarts: bool = False
    # Its positions are rotary, but it also scales its queries by how far along they are.
    scales_by_position: bool = False
    # From a base model that has a pooler, and the first token of each sequence.
    pool: Callable[[Model, Array], Array] = lambda model, firsts: model.pooler(firsts[:, None])
    # With this setting on, its masks and its attention layers disagree, so it runs by groups.
    unless: str = ""


_ENCODERS = """
    bert distilbert electra ernie eurobert gte jina_embeddings_v3 modernbert nomic_bert
"""
_DECODERS = """
    apertus arcee bitnet cohere cohere2 cwm deepseek_v2 deepseek_v3 ernie4_5 ernie4_5_moe exaone4
    exaone_moe flex_olmo gemma3_text glm glm4 glm4_moe glm4_moe_lite gpt2 gpt_bigcode granite
    hunyuan_v1_dense hunyuan_v1_moe hyperclovax jais2 jetmoe llama minicpm3 minimax_m2 ministral
    mistral mixtral modernbert-decoder nanochat olmo olmo2 olmo3 persimmon phi phi3
    qwen2 qwen3 qwen3_moe seed_oss smollm3 solar_open starcoder2 youtu
"""
_DECODERS_BY_MASK = "afmoe gpt_neox granitemoe granitemoeshared"
_LIKE_ROBERTA = "camembert data2vec-text roberta roberta-prelayernorm xlm-roberta xlm-roberta-xl"

FAMILIES = {
    **dict.fromkeys(_ENCODERS.split(), Family(is_encoder=True)),
    **dict.fromkeys(_DECODERS_BY_MASK.split(), Family()),
    **dict.fromkeys(_DECODERS.split(), Family(reads_restarts=True)),
    **dict.fromkeys(_LIKE_ROBERTA.split(), Family(is_encoder=True, counts_from_pad=True)),
    "albert": Family(is_encoder=True, pool=lambda m, firsts: m.pooler_activation(m.pooler(firsts))),
    "ministral3": Family(reads_restarts=True, scales_by_position=True),
    "olmoe": Family(reads_restarts=True, unless="sliding_window"),
    "gemma": Family(reads_restarts=True, unless="use_bidirectional_attention"),
}

# These choose their attention or their experts by the size of a batch, which no small trial shows.
DEPEND_ON_SIZE = ("big_bird", "bigbird_pegasus", "mra", "nllb-moe", "nystromformer", "reformer")
# These count the places before a token, padding included, but only once there are thousands.
COUNT_PLACES = ("llama4", "llama4_text")


def family_of(config: Config) -> Family | None:
    family = FAMILIES.get(config.model_type)
    return None if family is None or getattr(config, family.unless, False) else family


def masks_causally(config: Config) -> bool:
    """Whether a listed model builds a causal mask, before any `is_causal=False` overrides that."""
    if FAMILIES[config.model_type].is_encoder:
        return bool(getattr(config, "is_decoder", False))
    return not getattr(config, "use_bidirectional_attention", False)
