"""Looks over the modules of a model for any that could make its sequences depend on each other."""

from functools import cache
from typing import Any

from torch import nn

from ragged._protocols.hooks.containers import hooks_on
from ragged.transformers._families import Model
from ragged.transformers._models import library_class
from ragged.transformers._switch import switch_of
from ragged.transformers._tokens import Obstacle

# These treat each token by itself.
_LAYERS = (
    *(nn.Linear, nn.Embedding, nn.LayerNorm, nn.RMSNorm, nn.Dropout, nn.Identity, nn.Sequential),
    *(nn.ReLU, nn.GELU, nn.SiLU, nn.Tanh, nn.Sigmoid, nn.ModuleList, nn.CrossEntropyLoss),
)
_PACKAGES = (
    *("transformers.activations", "transformers.integrations", "transformers.modeling_layers"),
    *("transformers.pytorch_utils", "peft.tuners.lora", "peft.utils.other", "bitsandbytes.nn"),
)
# By these, transformers collects hidden states and has inputs require gradients; the last are ours.
_HOOKS_FOR_ANY_SHAPE = ("transformers.utils.", "transformers.modeling_utils", "ragged.")
_WRAPPERS = "accelerate.", "ragged.", "torch.", "transformers.", "trl."
_BATCH_NORMS = nn.BatchNorm1d, nn.BatchNorm2d, nn.SyncBatchNorm


def foreign_kinds(model: Model, parts: list[Model]) -> frozenset[object]:
    """The `forward` of the model and of each part, where that is not the library's own."""
    home = _home_of(model)
    kinds = {kind.forward for kind in {type(part) for part in (model, *parts)}}
    replaced = {type(part) for part in parts if "forward" in vars(part)}
    return frozenset({kind for kind in kinds if not _is_known(kind, home)} | replaced)


def _home_of(model: Model) -> str:
    return library_class(type(model)).__module__.rpartition(".")[0] + "."


@cache
def _is_known(forward: object, home: str) -> bool:
    module = str(getattr(forward, "__module__", ""))
    is_at_home = module.startswith(home) and home.startswith("transformers.models.")
    is_theirs = is_at_home or module.startswith(_PACKAGES)
    return is_theirs or any(forward is layer.forward for layer in _LAYERS)


def runs_known_code(model: Model, parts: list[Model]) -> bool:
    """Whether it and those parts are the library's own, under no wrapper but a trainer's."""
    home = _home_of(model)
    forwards = [vars(part).get("forward") for part in (model, *parts)]
    forwards.append(getattr(switch_of(model), "replaced", None))
    is_stock = all(_is_known(type(part).forward, home) for part in (model, *parts))
    return is_stock and all(map(_is_known_wrapper, forwards))


def _is_known_wrapper(forward: Any) -> bool:
    """By where the code is, since a wrapper takes on the name and the module of what it wraps."""
    if forward is None:
        return True
    function = getattr(forward, "__func__", getattr(forward, "func", forward))
    home = getattr(function, "__globals__", {}).get("__name__", type(function).__module__)
    return home.startswith(_WRAPPERS) and _is_known_wrapper(getattr(function, "__wrapped__", None))


def check_unwatched(parts: list[Model], embeddings: Model | None = None) -> None:
    """Raises `Obstacle` if anything counts on the shape of the batch, or on one call for each.

    The caller answers for the hooks of `embeddings`.
    """
    for kind in dict.fromkeys(map(type, parts)):
        if kind.__module__.startswith("torch.distributed"):
            raise Obstacle(f"the weights of a {kind.__name__} are sharded")
        if issubclass(kind, _BATCH_NORMS) and any(x.training and type(x) is kind for x in parts):
            raise Obstacle(f"a {kind.__name__} takes its statistics from the whole batch")
    for part in watched(parts):
        if part is not embeddings:
            raise Obstacle(f"a hook on a {type(part).__name__} expects the padded batch")


def draws_noise(parts: list[Model]) -> bool:
    """Whether two copies of a token would come out unlike, as under dropout."""
    return any(
        isinstance(x, int | float) and x > 0
        for part in parts
        if part.training
        for name, x in vars(part).items()
        if name == "p" or "dropout" in name or "noise" in name
    )


def watched(modules: list[Model]) -> list[Model]:
    """Those with a hook that may depend on the shape of the batch."""
    homes = ((m, getattr(hook, "__module__", None) or "") for m, hook in hooks_on(modules))
    return [module for module, home in homes if not home.startswith(_HOOKS_FOR_ANY_SHAPE)]


def is_watched(*modules: Model) -> bool:
    return bool(watched(list(modules)))
