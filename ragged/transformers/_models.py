"""The models that are known to keep sequences apart, and how they differ.

Nothing that a model declares shows whether it does: a convolution or a state-space layer would mix
the sequences with no error. So a family is listed here only once it has been read and tested.
"""

import sys
from collections.abc import Callable
from enum import Enum, auto
from operator import attrgetter, methodcaller
from typing import Any, NamedTuple, TypeAlias

from ragged._errors import RaggedError
from ragged._protocols.hooks.containers import COMPILED_MODULE

# The classes of transformers, whose types are not checked here.
Model: TypeAlias = Any
Config: TypeAlias = Any

IMPLEMENTATION = "ragged"


class Positions(Enum):
    TABLE = auto()  # rows of a table, from its first
    AFTER_PAD = auto()  # the same, from the row after the pad id's, and pad tokens do not count
    ROTARY = auto()


class Family(NamedTuple):
    positions: Positions
    is_decoder: bool


FAMILIES = {
    "bert": Family(Positions.TABLE, is_decoder=False),
    "distilbert": Family(Positions.TABLE, is_decoder=False),
    "electra": Family(Positions.TABLE, is_decoder=False),
    "roberta": Family(Positions.AFTER_PAD, is_decoder=False),
    "xlm-roberta": Family(Positions.AFTER_PAD, is_decoder=False),
    "camembert": Family(Positions.AFTER_PAD, is_decoder=False),
    "modernbert": Family(Positions.ROTARY, is_decoder=False),
    "gpt2": Family(Positions.TABLE, is_decoder=True),
    "llama": Family(Positions.ROTARY, is_decoder=True),
    "mistral": Family(Positions.ROTARY, is_decoder=True),
    "qwen2": Family(Positions.ROTARY, is_decoder=True),
    "qwen3": Family(Positions.ROTARY, is_decoder=True),
}


class Head(Enum):
    """What a model's labels are."""

    NONE = auto()
    TOKEN = auto()  # one for each token
    NEXT_TOKEN = auto()  # the same, but the model predicts each from the token before it
    SEQUENCE = auto()


# By how the name of a model's class ends. The first that fits counts.
_HEADS = {
    "ForTokenClassification": Head.TOKEN,
    "ForMaskedLM": Head.TOKEN,
    "ForCausalLM": Head.NEXT_TOKEN,
    "LMHeadModel": Head.NEXT_TOKEN,
    "ForSequenceClassification": Head.SEQUENCE,
    "ForQuestionAnswering": Head.NONE,
}
_WRAPPERS: list[tuple[str, str, Callable[[Model], Model]]] = [
    COMPILED_MODULE,
    ("torch.nn.parallel", "DistributedDataParallel", attrgetter("module")),
    ("peft", "PeftModel", methodcaller("get_base_model")),
]
_LENGTH_DEPENDENT_ROPE = ("dynamic", "longrope")


def unwrapped(model: Model) -> Model:
    """The model inside what torch.compile, DistributedDataParallel or PEFT made of it."""
    _check_adapters(getattr(model, "peft_config", {}))
    for package, name, inner in _WRAPPERS:
        if isinstance(model, getattr(sys.modules.get(package), name, ())):  # if that is imported
            return unwrapped(inner(model))
    return model


def _check_adapters(adapters: dict[str, Any]) -> None:
    """Allows only plain LoRA. Other adapters add tokens to a row, or act from one token onward."""
    for name, settings in adapters.items():
        if settings.peft_type != "LORA" or getattr(settings, "alora_invocation_tokens", None):
            raise RaggedError(
                f"the PEFT adapter {name!r} is not known to keep sequences apart, as LoRA with no "
                "invocation tokens is; pad the batches with ragged.pad"
            )


def library_class(model: Model) -> type:
    """The class of transformers that the model is, or extends without a `forward` of its own."""
    for kind in type(model).__mro__ if hasattr(model, "base_model") else ():
        is_theirs = kind.__module__.startswith("transformers.models.")
        if is_theirs and getattr(kind, "forward", None) is type(model).forward:
            return kind
    raise RaggedError(
        f"{type(model).__name__} is not one of transformers' own models, so it might mix the "
        "sequences. If it is a head of yours, give the base model inside it to forward"
    )


def checked_head(kind: type, config: Config) -> Head:
    """The model's head, unless that or its family or settings could mix the sequences."""
    _check_settings(config)
    for ending, head in _HEADS.items():
        if kind.__name__.endswith(ending):
            return head
    if kind.__name__ != type(config).__name__.removesuffix("Config") + "Model":
        raise RaggedError(
            f"the head of {kind.__name__} would take the whole batch for one sequence; "
            "pad the batch, or use model.base_model"
        )
    return Head.NONE


def family_of(config: Config) -> Family:
    if config.model_type not in FAMILIES:
        raise RaggedError(
            f"a {config.model_type} model is not known to keep sequences apart, so pad its batches "
            f"with ragged.pad. Those that can do without are {', '.join(FAMILIES)}"
        )
    return FAMILIES[config.model_type]


def implementation_of(config: Config) -> str:
    return str(config._attn_implementation)  # noqa: SLF001 (it has no public name)


def is_given_boundaries(config: Config) -> bool:
    """Whether the attention is told where the sequences end, and need not find out by positions."""
    return implementation_of(config) == IMPLEMENTATION or "flash" in implementation_of(config)


def _check_settings(config: Config) -> None:
    """Refuses settings with which a sequence's result would depend on the other sequences."""
    is_causal = family_of(config).is_decoder and getattr(config, "is_causal", True)
    masks_by_positions = is_causal and implementation_of(config) in ("sdpa", "eager")
    if not (is_given_boundaries(config) or masks_by_positions):
        raise RaggedError(
            f"with {implementation_of(config)} attention this model could mix the sequences; load "
            'it with attn_implementation="ragged", or call model.set_attn_implementation("ragged")'
        )
    rope = getattr(config, "rope_parameters", None) or {}
    for layers in (rope, *rope.values()):  # some models have settings for each type of layer
        if isinstance(layers, dict) and layers.get("rope_type") in _LENGTH_DEPENDENT_ROPE:
            raise RaggedError(
                f"with rope_type={layers['rope_type']!r} the longest sequence would change the "
                "positions of the others; run the sequences one at a time"
            )
