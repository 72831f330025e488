"""`enable`, `disable` and `usage`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple, TypeVar

from ragged._errors import RaggedError
from ragged._protocols.hooks.containers import modules_in
from ragged.transformers._body import BodySwitch
from ragged.transformers._families import Model
from ragged.transformers._head import HeadSwitch
from ragged.transformers._models import body_of, is_wrapper, models_in, reads_ids
from ragged.transformers._switch import Scope, Switch, switch_of, within
from ragged.transformers._tokens import Obstacle
from ragged.transformers._trial import before_and_after

_Holder = TypeVar("_Holder")


class Usage(NamedTuple):
    """What `usage` returns.

    Of the `places` in all the batches, so many were `computed`. `as_usual` counts the calls that
    skipped nothing, by the reason.

    >>> rg.transformers.usage(rg.transformers.enable(model)).computed
    0
    """

    places: int
    computed: int
    as_usual: dict[str, int]


def enable(model: _Holder, *, share: bool = True) -> _Holder:
    """Makes a model skip the padding of its batches. It is changed in place, and returned.

    It takes a model of transformers, a module that holds some, or a pipeline. The model still takes
    and returns padded batches. Where the mask keeps a token, its outputs are as before, and
    elsewhere its hidden states are zeros. A model whose results depend on its padding is refused.

    With `share`, a causal model also computes a prefix once, however many rows start with it.

    >>> import torch
    >>> ids = torch.tensor([[1, 5, 6], [1, 0, 0]])
    >>> rg.transformers.enable(model)(ids, attention_mask=ids > 0).logits.shape
    torch.Size([2, 3, 10])
    """
    for each in _models_in(switched_on(model)):
        switch_of(switch_of(each).body).shares = share
    return model


def switched_on(model: _Holder) -> _Holder:
    """`enable`, except that a model which is enabled already keeps its settings."""
    models, added = _models_in(model), list[Switch]()
    is_users = model is not models[0] and not is_wrapper(model) and reads_ids(model)
    is_tried = is_users and not any(map(switch_of, models))
    changed = before_and_after(model, models[0]) if is_tried else lambda: None
    try:
        for each in models:
            body = body_of(each)
            added += [] if switch_of(body) else [BodySwitch(body)]
            added += [] if switch_of(each) else [HeadSwitch(each, body)]
            switch_of(each).body = body  # in case that has been replaced
            _check(each, body)
        with uncounted(models), within(Scope(None)):  # so it is not taken for the user's call
            if reason := changed():
                raise RaggedError(f"{type(model).__name__} cannot skip its padding: {reason}")
    except BaseException:
        for switch in added:
            switch.remove()
        raise
    return model


def disable(model: _Holder) -> _Holder:
    """Undoes `enable`, and returns the model.

    >>> "forward" in vars(rg.transformers.disable(rg.transformers.enable(model)))
    False
    """
    for switch in _switches_in(model):
        switch.remove()
    return model


def usage(model: object) -> Usage:
    """How much a model has skipped since `enable`, and why any calls skipped nothing.

    >>> import torch
    >>> ids = torch.tensor([[1, 5, 6], [1, 0, 0]])
    >>> _ = rg.transformers.enable(model)(ids, attention_mask=ids > 0), model(ids[:1])
    >>> rg.transformers.usage(model)
    Usage(places=9, computed=6, as_usual={'there is no padding': 1})
    """
    bodies = [switch for switch in _switches_in(model) if isinstance(switch, BodySwitch)]
    if not bodies:
        raise RaggedError(f"this {type(model).__name__} is not enabled; call enable(model) first")
    obstacles: Counter[str] = sum((body.obstacles for body in bodies), Counter())
    return Usage(sum(b.places for b in bodies), sum(b.computed for b in bodies), dict(obstacles))


@contextmanager
def uncounted(models: list[Model]) -> Iterator[None]:
    """Keeps the calls of these enabled models out of `usage`."""
    with ExitStack() as stack:
        for each in models:
            stack.enter_context(switch_of(switch_of(each).body).uncounted())
        yield


def _models_in(holder: object) -> list[Model]:
    if models := list(models_in(holder)):
        return models
    raise TypeError(
        f"expected a model of transformers, a module that holds one, or a pipeline, but this "
        f"{type(holder).__name__} is none of those"
    )


def _switches_in(holder: object) -> list[Switch]:
    found = (switch_of(part) for model in _models_in(holder) for part in model.modules())
    return list(dict.fromkeys(filter(None, found)))


def _check(model: Model, body: Model) -> None:
    """Refuses a model unless padding on one side or the other can be skipped."""
    reasons = []
    for side in ("right", "left"):
        try:
            switch_of(body).route(modules_in(body), side)
            if model is not body:
                switch_of(model).check(side)
        except Obstacle as obstacle:
            reasons.append(obstacle)
        else:
            return
    raise RaggedError(f"{type(model).__name__} cannot skip its padding: {reasons[0]}")
