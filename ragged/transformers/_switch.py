"""What takes the place of a model's `forward`. Hooks would not do, since some callers skip them."""

import inspect
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from types import CodeType, MethodType
from typing import Any

from ragged._errors import RaggedError
from ragged._protocols.hooks import modes
from ragged._types import Integers, Side
from ragged.transformers._families import Model
from ragged.transformers._host import reading
from ragged.transformers._models import parameters_of
from ragged.transformers._small_batches import TOO_SMALL, is_too_small
from ragged.transformers._tokens import Call, Obstacle, Tokens, needs_unpacking
from ragged.transformers._trial import why_it_fails


@dataclass
class Scope:
    """What a head tells its base model about the call that is under way, or `log_probs` a head."""

    body: Model
    obstacle: str | None = None  # why it is to run as usual; "" if that is not to be counted
    packed: Tokens | None = None  # since a head need not pass on the boundaries
    pools: bool = False
    wanted: Callable[[Tokens], Integers] | None = None  # the only tokens that the head is to get
    is_untouched: bool = False  # whether only the library's code runs between the two
    was_reached: bool = False
    on_trial: "Switch | None" = None


_SCOPE: ContextVar[Scope | None] = ContextVar("scope", default=None)


@contextmanager
def within(scope: Scope) -> Iterator[None]:
    token = _SCOPE.set(scope)
    try:
        yield
    finally:
        _SCOPE.reset(token)


def scope_of(body: Model) -> Scope | None:
    scope = _SCOPE.get()
    return scope if scope and scope.body is body else None


def switch_of(model: Model) -> Any:
    return vars(model).get("ragged_switch")


class Switch:
    """Calls the model `unpadded` or, if that raises `Obstacle`, as usual.

    It acts as a bound method, except that it survives pickling.
    """

    def __init__(self, model: Model, body: Model) -> None:
        self.model, self.body, self.replaced = model, body, vars(model).get("forward")
        self._trials: dict[Hashable, str | None] = {}
        model.forward = model.ragged_switch = self

    def remove(self) -> None:
        """If another library has wrapped us since, we stay in its way and do nothing."""
        del self.model.ragged_switch
        if vars(self.model).get("forward") is self:
            del self.model.forward
            if self.replaced is not None:
                self.model.forward = self.replaced

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trials": {}}

    @property
    def usual(self) -> Callable[..., Any]:
        forward: Callable[..., Any] = self.replaced or type(self.model).forward.__get__(self.model)
        return forward

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(self.usual)

    @property
    def __code__(self) -> CodeType:
        return self.usual.__code__

    @property
    def __func__(self) -> Callable[..., Any]:
        """For libraries that wrap a method's function and bind it again, as for mixed precision."""

        def forward(model: Model, *arguments: Any, **options: Any) -> Any:
            return (switch_of(model) or self)(*arguments, **options)

        vars(forward)["__signature__"] = inspect.signature(type(self.model).forward)
        return forward

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        if arguments and arguments[0] is self.model:
            self._lose_wrappers()
            arguments = arguments[1:]
        names = parameters_of(type(self.model))
        if switch_of(self.model) is not self or len(arguments) > len(names):
            return self.usual(*arguments, **options)
        call = dict(**dict(zip(names, arguments, strict=False)), **options)
        try:
            if modes.is_intercepted() or modes.is_transformed():
                raise Obstacle("a tracer or a transform is at work")
            is_users_call = _SCOPE.get() is None  # and not a head's, a trial's or `log_probs`'s
            if is_users_call and is_too_small(self.model, self.body, call):
                raise Obstacle(TOO_SMALL)
            scope = scope_of(self.model)
            with reading(call, inherits=scope is not None and scope.is_untouched):
                return self.unpadded(call)
        except Obstacle as error:
            if needs_unpacking(call):
                raise RaggedError(f"these packed sequences cannot be kept apart: {error}") from None
            obstacle = str(error)
        return self.fall_back(obstacle, call, lambda: self.usual(*arguments, **options))

    def _lose_wrappers(self) -> None:
        """To end mixed precision, accelerate peels `forward` and binds what is left: us."""
        self.model.forward, inner = self, inspect.unwrap(self.usual)
        if inner is inspect.unwrap(type(self.model).forward):
            self.replaced = None
        elif inspect.isfunction(inner):
            self.replaced = MethodType(inner, self.model)

    def unpadded(self, call: Call) -> Any:
        raise NotImplementedError

    def fall_back(self, obstacle: str, call: Call, usual: Callable[[], Any]) -> Any:
        raise NotImplementedError

    def check_by_trial(self, foreign: Hashable, side: Side) -> None:
        """Raises `Obstacle` unless the model passes a trial. Other parts bring a new trial."""

        def usual(**call: Any) -> Any:
            with within(Scope(self.body, obstacle="")):
                return self.usual(**call)

        def ours(**call: Any) -> Any:
            with within(Scope(None, on_trial=self)):
                return self.unpadded(call)

        if (scope := _SCOPE.get()) and scope.on_trial is self:
            return
        if (key := (foreign, side, self.model.training)) not in self._trials:
            with switch_of(self.body).uncounted():
                self._trials[key] = why_it_fails(self.model, usual, ours, side)
        if (failure := self._trials[key]) is not None:
            raise Obstacle(failure)

    def in_asked_form(self, output: Any, call: Call) -> Any:
        asked = call.get("return_dict")
        wants_dict = self.model.config.return_dict if asked is None else asked
        return output if wants_dict else output.to_tuple()
