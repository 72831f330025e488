"""Tiny compilations that show whether the hooks took. Without them, each goes wrong silently."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch

from ragged._lod import LoD
from ragged._protocols.hooks import modes
from ragged._tensor.tensor import RaggedTensor


def passes(check: Callable[[], bool]) -> bool:
    """Runs a check, whatever the user's settings. Under a tracer it cannot, and so passes."""
    if modes.is_intercepted() or modes.is_transformed() or torch.compiler.is_compiling():
        return True
    with warnings.catch_warnings(), torch.inference_mode(False), torch.enable_grad():
        warnings.simplefilter("ignore")
        with torch.compiler.set_stance("default"), suppress(Exception):
            return check()
    return False


def keeps_backward() -> bool:
    x = _ones([1])
    x.values.requires_grad_()
    with suppress(Exception):  # leaving the graph is an error here, and is what should happen
        return _compiled(_apply_identity)(x).values is not x.values
    return True


def leaves_our_code_alone() -> bool:
    with suppress(Exception):
        return not _compiled(partial(_is_being_read))()
    return True


def runs_operators() -> bool:
    x = _ones([[1], [2]])
    _compiled(_add_in_place)(x, _ones([1]), torch.ones((), device="cpu"))
    return x.tolist() == [[[3, 3]]]


def _compiled(function: Callable[..., Any]) -> Any:
    return torch.compile(function, backend=lambda graph, _: graph, fullgraph=True)


def _ones(lengths: Any) -> RaggedTensor:
    lod = LoD.from_lengths(lengths)
    return RaggedTensor(torch.ones(lod.num_items, device="cpu"), lod)


class _Identity(torch.autograd.Function):  # type: ignore[misc]
    forward = backward = staticmethod(lambda context, x: x)


def _apply_identity(x: RaggedTensor) -> Any:
    return _Identity.apply(x)


def _is_being_read() -> bool:
    return bool(torch.compiler.is_dynamo_compiling())


def _add_in_place(x: RaggedTensor, shallower: RaggedTensor, dense: Any) -> None:
    x += shallower
    x += dense
