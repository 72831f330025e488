"""The primitives: functions of flat arrays, offsets and sizes, one family to a file.

Every operation is written over these. Their callers have checked sizes and alignment. Indices are
int64 arrays of the same back end, except that `Integers` are NumPy's on every back end.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import (
    TYPE_CHECKING,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    TypeAlias,
    TypeVar,
)

from ragged._types import Array, Dtype

if TYPE_CHECKING:
    from ragged._backend.protocol import Backend as Backend
else:  # that class is made of the primitives, so they cannot import it
    Backend = object

Args = ParamSpec("Args")
Result = TypeVar("Result")

# Whose arrays a kernel takes: NumPy's, CuPy's or torch's. torch also borrows the first two kinds.
Kind = Literal["cpu", "cuda", "torch"]
Reads = Literal["indices", "arguments", "result"]


class Spec(NamedTuple):
    """An array's shape and dtype, without its contents."""

    shape: tuple[int, ...]
    dtype: Dtype


class Backward(NamedTuple):
    """What a gradient is worked out from. For several results, the first two are tuples."""

    upstream: Array  # the gradient of the result
    result: Array | None
    wanted: list[bool]  # whether each array among the arguments needs a gradient


@dataclass(eq=False)
class Primitive(Generic[Args, Result]):
    """Called as `primitive(backend, *args)`, it runs that back end's kernel or else `portable`.

    `portable(backend, *args)` defines it, in other primitives and the back end's basics. It returns
    an array, or a tuple of them with any floats first.

    `result(backend, *args)` gives a `Spec` for each of those, and so makes it a custom op of torch.
    Without it the primitive is composite: autograd and tracers follow the definition, kernels serve
    only the other calls, and `gradient`, `reads` and `accepts` are unused.

    `gradient(backend, backward, *args)` gives the gradients of the arrays among the arguments, in
    order; any that it leaves off the end get none. It is written in primitives, so it can be
    differentiated in its turn. Without it, autograd follows the definition.

    `reads(*args)` says what to keep for the gradient: only the "indices" and masks, those and the
    "result", or all the "arguments". An array that was not kept arrives as its `Spec`, and the user
    is free to overwrite it.

    `accepts(backend, *args)` says whether a kernel would stay within the arrays. Operations never
    ask, but a custom op must, since anyone can call it. By default, the first argument needs a row
    for each item of the second.

    With `overwrites`, it may write to its first argument.
    """

    name: str
    portable: Callable[Concatenate[Backend, Args], Result]
    result: Callable[..., Sequence[Spec]] | None
    gradient: Callable[..., Sequence[Array | None]] | None
    reads: Callable[..., Reads]
    accepts: Callable[..., bool]
    overwrites: bool
    kernels: dict[Kind, tuple[Callable[Args, Result], Callable[..., bool] | None]] = field(
        default_factory=dict
    )

    def add_kernel(
        self, kind: Kind, kernel: Callable[Args, Result], when: Callable[..., bool] | None = None
    ) -> None:
        """With `when(*args)`, the kernel takes only some calls."""
        self.kernels[kind] = kernel, when

    def kernel_or(self, fallback: Callable[..., Result], kind: Kind) -> Callable[..., Result]:
        kernel, when = self.kernels.get(kind, (fallback, None))
        return kernel if when is None else partial(_either, when, kernel, fallback)

    def specs(self, backend: Backend, arguments: Sequence[object]) -> Sequence[Spec]:
        return self.result(backend, *arguments) if self.result else ()

    def __get__(self, backend: Backend | None, _: object = None) -> Callable[Args, Result]:
        """As a method of a back end, which keeps it so that later calls go straight there."""
        if backend is None:  # asked of the class
            return self  # type: ignore[return-value]
        methods: dict[str, Callable[Args, Result]] = vars(backend)
        return methods.get(self.name) or methods.setdefault(self.name, backend.dispatch(self))

    def __call__(self, backend: Backend, /, *args: Args.args, **kwargs: Args.kwargs) -> Result:
        return self.__get__(backend)(*args, **kwargs)


def _either(
    when: Callable[..., bool], yes: Callable[..., Result], no: Callable[..., Result], *args: object
) -> Result:
    return yes(*args) if when(*args) else no(*args)


AnyPrimitive: TypeAlias = "Primitive[..., Array]"
PRIMITIVES: dict[str, AnyPrimitive] = {}


def primitive(
    result: Callable[..., Sequence[Spec]] | None = None,
    gradient: Callable[..., Sequence[Array | None]] | None = None,
    reads: Callable[..., Reads] = lambda *_: "indices",
    accepts: Callable[..., bool] = lambda _, values, segments, *__: len(values) == segments.total,
    overwrites: bool = False,
) -> Callable[[Callable[Concatenate[Backend, Args], Result]], Primitive[Args, Result]]:
    """Makes a `Primitive` of the function below it, which is the portable definition."""

    def register(portable: Callable[Concatenate[Backend, Args], Result]) -> Primitive[Args, Result]:
        name = portable.__name__
        made = Primitive(name, portable, result, gradient, reads, accepts, overwrites)
        PRIMITIVES[name] = made
        return made

    return register


def rows_like(backend: Backend, like: Array, count: int, dtype: Dtype | None = None) -> list[Spec]:
    """The spec of `count` items shaped like those of `like`, and by default of its dtype."""
    return [Spec((count, *like.shape[1:]), backend.dtype_of(like) if dtype is None else dtype)]


def with_item_axes(leading: Array, like: Array) -> Array:
    """`leading`, with axes of size 1 added at its end so that it broadcasts against `like`."""
    return leading.reshape(leading.shape + (1,) * (like.ndim - leading.ndim))
