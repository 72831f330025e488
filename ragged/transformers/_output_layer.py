"""Runs a causal model up to its output layer, and learns what it would have done after that.

Models scale or cap their logits under many names, or none. So hooks take the hidden states from the
layer, and put known numbers in place of its output. The model's "logits" then show what it does.
"""

from collections.abc import Callable
from threading import get_ident
from typing import Any

import torch

from ragged._types import Array
from ragged.transformers._chunks import Scaling
from ragged.transformers._families import Model

_TINY, _HUGE = 2.0**-10, 2.0**60  # which show the factor, and the cap


class Linked(torch.autograd.Function):  # type: ignore[misc]
    """A value that has `other` in its graph, but gives it no gradient.

    DistributedDataParallel searches the graph of a model's output, and waits for its backward pass.
    """

    forward = staticmethod(lambda context, value, other: value.clone())
    backward = staticmethod(lambda context, upstream: (upstream, None))


class Tap:
    """One run of a model. It has a `scaling` if the `hidden` states can stand in for the logits."""

    def __init__(self, layer: Model, run: Callable[[], Array]) -> None:
        self._thread, self._probes = get_ident(), list[Array]()
        with layer.register_forward_pre_hook(self._take), layer.register_forward_hook(self._probe):
            self.logits = run()
        self.scaling = _scaling_of(self._probes[0], self.logits) if len(self._probes) == 1 else None

    def _take(self, layer: Model, arguments: tuple[Array, ...]) -> Any:
        if get_ident() != self._thread:
            return None
        (self.hidden,), device = arguments, arguments[0].device.type
        settings = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        self.autocast = torch.autocast(device, *settings)  # a wrapper may have turned it on
        return self.hidden[:1, :1]

    def _probe(self, layer: Model, arguments: tuple[Array, ...], output: Array) -> Array | None:
        if get_ident() != self._thread:
            return None
        probe = Linked.apply(_known(output), output)
        self._probes.append(probe)
        return probe.clone()  # which the model may change in place


def _known(like: Array) -> Array:
    numbers = torch.linspace(-60, 61, like.numel(), dtype=torch.float32, device=like.device)
    numbers[0], numbers[-1] = _TINY, _HUGE
    return numbers.view(like.shape)


def _scaling_of(probe: Array, logits: Array) -> Scaling | None:
    """None unless a factor and a cap, neither of them trained, turn the one into the other."""
    if (
        logits.shape != probe.shape
        or probe.ndim != 3
        or _has_weights(logits.grad_fn, probe.grad_fn)
    ):
        return None
    probe, logits = probe.detach().cpu(), logits.detach().cpu().float()
    factor, top = float(logits[0, 0, 0]) / _TINY, float(logits[0, 0, -1])
    scaling = Scaling(factor, top if 0 < top < factor * _HUGE / 2 else None)
    return scaling if torch.allclose(scaling.of(probe), logits, 1e-5, 1e-5) else None


def _has_weights(step: Any, first: Any) -> bool:
    """Whether a parameter, which has no step before it, joins autograd's graph after `first`."""
    if step is None or step is first:
        return False
    return not step.next_functions or any(_has_weights(x, first) for x, _ in step.next_functions)
