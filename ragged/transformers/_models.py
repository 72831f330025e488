"""Finds the models of transformers within other objects, their base models and their heads."""

import inspect
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import cache

from torch import nn
from transformers import PreTrainedModel

from ragged._errors import RaggedError
from ragged._protocols.hooks.containers import COMPILED_MODULES
from ragged.transformers._families import Config, Model, masks_causally


class Head(Enum):
    """What a model makes of its hidden states."""

    NONE = auto()
    TOKEN = auto()  # a class for each token
    WORD = auto()  # a word of the vocabulary for each token
    NEXT_WORD = auto()  # the same, predicted from the token before
    SPAN = auto()  # the start and the end of an answer
    SEQUENCE = auto()  # a class or some numbers for each sequence
    OTHER = auto()


VOCABULARY_HEADS = Head.WORD, Head.NEXT_WORD
PER_TOKEN_HEADS = Head.NONE, Head.TOKEN, *VOCABULARY_HEADS, Head.SPAN

# By how the name of a model's class ends. The first that fits counts.
_HEADS = {
    "ForTokenClassification": Head.TOKEN,
    "ForMaskedLM": Head.WORD,
    "ForCausalLM": Head.NEXT_WORD,
    "GPT2LMHeadModel": Head.NEXT_WORD,
    "BertLMHeadModel": Head.NEXT_WORD,
    "ForQuestionAnswering": Head.SPAN,
    "ForSequenceClassification": Head.SEQUENCE,
    "HeadModel": Head.OTHER,
    "HeadsModel": Head.OTHER,
    "Model": Head.NONE,
}
_WRAPPERS = (COMPILED_MODULES, "torch.nn.parallel.distributed", "peft")


def library_class(kind: type) -> type:
    """The class of transformers that this one is or extends, or else the class itself."""
    theirs = (k for k in kind.__mro__ if k.__module__.startswith("transformers.models."))
    return next(theirs, kind)


def head_of(kind: type) -> Head:
    name = library_class(kind).__name__
    if name.endswith("PreTrainedModel"):  # which users extend to write a head of their own
        name = kind.__name__.removesuffix("Model")
    return next((head for ending, head in _HEADS.items() if name.endswith(ending)), Head.OTHER)


def parameters_of(kind: type) -> tuple[str, ...]:
    """The names that `forward` takes by position. One that names none hands them to its parent."""
    found = (_named_in(each.forward) for each in kind.__mro__ if hasattr(each, "forward"))
    return next(filter(None, found), ())


@cache
def _named_in(method: Callable[..., object]) -> tuple[str, ...]:
    _, *parameters = inspect.signature(method).parameters.values()
    return tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)


def models_in(holder: object) -> Iterator[Model]:
    """The outermost models of transformers in a module, or in a pipeline's."""
    module = holder if isinstance(holder, nn.Module) else getattr(holder, "model", None)
    if isinstance(module, PreTrainedModel):
        yield module
    elif isinstance(module, nn.Module):
        yield from dict.fromkeys(model for part in module.children() for model in models_in(part))


def is_wrapper(holder: object) -> bool:
    """Whether torch.compile, DistributedDataParallel or PEFT made it of a model."""
    return type(holder).__module__.startswith(_WRAPPERS)


def wrapped_in(holder: Model) -> list[Model]:
    """The holder, and what is within each wrapper in turn. The last is no wrapper."""
    return [holder, *wrapped_in(next(holder.children()))] if is_wrapper(holder) else [holder]


def unwrapped(holder: Model) -> Model:
    """The model inside any wrappers, unless one of them could mix its sequences."""
    *_, model = layers = wrapped_in(holder)
    for name, settings in (x for each in layers for x in getattr(each, "peft_config", {}).items()):
        # Other adapters add tokens to a row, or act from one token onward.
        if settings.peft_type != "LORA" or getattr(settings, "alora_invocation_tokens", None):
            raise RaggedError(
                f"the PEFT adapter {name!r} is not known to keep sequences apart, as LoRA with no "
                "invocation tokens is; pad the batches with ragged.pad"
            )
    if not isinstance(model, PreTrainedModel):
        raise RaggedError(
            f"{type(model).__name__} is not a model of transformers, so it might mix the "
            "sequences. If it is a head of yours, give the base model inside it to forward"
        )
    return model


def body_of(model: Model) -> Model:
    """The innermost model in it that reads the ids and their mask: a base model, or an encoder."""
    inner = model.get_encoder() if model.config.is_encoder_decoder else model
    readers = [m for m in inner.modules() if isinstance(m, PreTrainedModel) and reads_ids(m)]
    bodies = [m for m in readers if not any(part in readers for part in list(m.modules())[1:])]
    if not bodies:
        raise RaggedError(f"{type(model).__name__} takes no input_ids with an attention_mask")
    if len(bodies) > 1:
        raise RaggedError(f"{type(model).__name__} has several base models; enable each by itself")
    return bodies[0]


def reads_ids(model: object) -> bool:
    return {"input_ids", "attention_mask"} <= set(parameters_of(type(model)))


def is_decoder(config: Config) -> bool:
    """The config of an encoder either says that it is no decoder, or knows of no cache."""
    has_cache = hasattr(config, "use_cache") and not config.is_encoder_decoder
    return bool(getattr(config, "is_decoder", has_cache))


def is_causal(body: Model) -> bool:
    flags = (vars(part)["is_causal"] for part in body.modules() if "is_causal" in vars(part))
    return bool(next(flags, is_decoder(body.config)) and getattr(body.config, "is_causal", True))


def sees_only_earlier(model: Model) -> bool:
    """For a listed model: whether its mask and its layers both hide the later tokens."""
    return masks_causally(model.config) and is_causal(model)


def takes_last_place(kind: type, config: Config) -> bool:
    """Whether it is a decoder's classifier, with no pad id to find the last token by."""
    lacks_pad_id = getattr(config, "pad_token_id", 0) is None
    return lacks_pad_id and head_of(kind) is Head.SEQUENCE and is_decoder(config)
