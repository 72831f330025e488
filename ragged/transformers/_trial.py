"""Tries a model that is not known on a small padded batch, against each of its rows alone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from ragged._errors import RaggedError
from ragged._types import Array, Side
from ragged.transformers._families import Model
from ragged.transformers._host import on_device
from ragged.transformers._models import VOCABULARY_HEADS, Head, head_of, parameters_of
from ragged.transformers._tokens import NO_LOSS, Call, padded_on

_LENGTHS, _WIDTH = np.array([3, 11, 6]), 13
_Forward = Callable[..., Any]


def why_it_fails(model: Model, usual: _Forward, ours: _Forward, side: Side) -> str | None:
    """None if padding on that side changes nothing, and `ours` gives what `usual` does."""
    try:
        with _on_trial(model, model):
            ids, kept = _some_ids(model, side)
            call = _with_labels(model, _call(model, ids, kept), usual)
            padded, tolerance = _measured(model, usual, call)
            for row, keep in enumerate(kept):
                alone = usual(**_call(model, ids[row, keep][None], keep[keep][None]))
                for name, x in _floats_in(alone).items():
                    if x.ndim and not _agree(_row_of(padded[name], row, keep), x[0], tolerance):
                        return f"padding on the {side} changes its {name}"
            return _difference(_floats_in(ours(**call)), padded, kept, tolerance)
    except RaggedError as error:
        return str(error)
    except Exception as error:  # of any kind, since the code is not ours
        return f"it does not run on a small batch of ids ({type(error).__name__}: {error})"


def before_and_after(holder: Model, model: Model) -> Callable[[], str | None]:
    """Runs a module around a model now. The result runs it again, and says what has changed.

    A module that takes anything but the ids and their mask cannot be tried, and so passes.
    """
    try:
        with _on_trial(holder, model):
            ids, kept = _some_ids(model, "right")
            call = {"input_ids": ids, "attention_mask": kept.long()}
            before, tolerance = _measured(model, holder, call)
    except Exception:
        return lambda: None

    def after() -> str | None:
        with _on_trial(holder, model):
            return _difference(_floats_in(holder(**call)), before, kept, tolerance)

    return after


def sees_later_tokens(model: Model) -> bool:
    """Whether its logits for the start of a sequence change with the rest."""
    with _on_trial(model, model):
        ids, kept = _some_ids(model, "right")
        row, other = ids[kept].view(2, 1, -1)
        other[:, :3] = row[:, :3]
        expected, tolerance = _measured(model, model, {"input_ids": row, "return_dict": True})
        found = model(input_ids=other, return_dict=True).logits
    return not _agree(found[:, :3], expected["logits"][:, :3], tolerance)


@contextmanager
def _on_trial(holder: Model, model: Model) -> Iterator[None]:
    """With no dropout. Weights of zero, which would hide what training makes of them, are moved."""
    training = [module for module in holder.modules() if module.training]
    trained = [x for x in holder.parameters() if x.requires_grad] if holder.training else []
    zeros = [(x, x.data) for x in trained if not x.any()]
    problem_type = getattr(model.config, "problem_type", None)  # which the first labels would set
    try:
        for module in training:
            module.training = False
        for weights, data in zeros:
            weights.data = torch.linspace(-0.1, 0.2, data.numel()).view_as(data).to(data)
        with torch.no_grad():
            yield
    finally:
        for module in training:
            module.training = True
        for weights, data in zeros:
            weights.data = data
        model.config.problem_type = problem_type


def _some_ids(model: Model, side: Side) -> tuple[Array, Array]:
    """And their mask."""
    config, tokens = model.config.get_text_config(), padded_on(side, _LENGTHS, _WIDTH)
    pad, end = (getattr(config, f"{name}_token_id", None) for name in ("pad", "eos"))
    usable = np.setdiff1d(np.arange(min(config.vocab_size, 2000)), np.hstack([pad or 0, end or 0]))
    ids = np.random.default_rng(0).choice(usable, len(tokens.places))
    if model.config.is_encoder_decoder and isinstance(end, int):  # at which their classifiers look
        ids[tokens.sequences.offsets()[1:] - 1] = end
    padded = tokens.scatter(torch.tensor(ids, device=model.device), pad or 0)
    return padded, on_device(tokens.mask, padded)


def _call(model: Model, ids: Array, mask: Array) -> Call:
    call = {"input_ids": ids, "attention_mask": mask.long()}
    if type(model).__name__.endswith("ForMultipleChoice"):
        return {name: x[:, None] for name, x in call.items()}
    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters_of(type(model)):
        is_classifier = "Classification" in type(model).__name__  # which makes its own
        return call if is_classifier else call | {"decoder_input_ids": ids.new_ones(len(ids), 2)}
    return call


def _with_labels(model: Model, call: Call, usual: _Forward) -> Call:
    """So that the loss is tried too, unless the head wants labels of some other kind."""
    head, ids, kept = head_of(type(model)), call["input_ids"], call["attention_mask"] > 0
    if head in VOCABULARY_HEADS:  # with none for a first token
        return call | {"labels": ids.masked_fill(~kept | (kept.cumsum(1) == 1), NO_LOSS)}
    if head in (Head.TOKEN, Head.SEQUENCE):
        labels = ~kept * NO_LOSS if head is Head.TOKEN else ids[:, 0] * 0
        with suppress(Exception):
            usual(**call, labels=labels)
            return call | {"labels": labels}
    return call


def _measured(model: Model, run: _Forward, call: Call) -> tuple[dict[str, Array], float]:
    """The floats in the output, and the share of them by which rounding may move them."""
    device, dtypes = model.device.type, [model.dtype]

    def note_autocast(*_: object) -> None:  # which a wrapper around `forward` may have turned on
        dtypes.extend([torch.get_autocast_dtype(device)] * torch.is_autocast_enabled(device))

    with model.get_input_embeddings().register_forward_hook(note_autocast):
        found = _floats_in(run(**call))
    if torch.get_float32_matmul_precision() != "highest":
        dtypes.append(torch.float16)  # whose precision TF32 has
    # Rounding alone moves the logits of a 24-layer BART by 8 epsilons of bfloat16.
    return found, max(1e-4, *(12 * torch.finfo(dtype).eps for dtype in dtypes))


def _floats_in(output: Any) -> dict[str, Array]:
    if not isinstance(output, Mapping):
        parts = output if isinstance(output, tuple | list) else [output]
        output = {f"output {number}": x for number, x in enumerate(parts)}
    found = {k: x for k, x in output.items() if torch.is_tensor(x) and x.is_floating_point()}
    if not found:
        raise RaggedError("its output has no tensor of floats to compare")
    return found


def _row_of(x: Array, row: int, keep: Array) -> Array:
    return x[row, keep] if x.shape[:2] == (len(_LENGTHS), _WIDTH) else x[row]


def _difference(
    found: dict[str, Array], expected: dict[str, Array], kept: Array, tolerance: float
) -> str | None:
    for name, x in expected.items():
        ours, theirs = (y[kept] if y.shape[:2] == kept.shape else y for y in (found[name], x))
        if not _agree(ours, theirs, tolerance):
            return f"its {name} is not the same without the padding"
    return None


def _agree(found: Array, expected: Array, tolerance: float) -> bool:
    if found.shape != expected.shape:
        return False
    found, expected = (torch.atleast_1d(x).float() for x in (found, expected))
    errors, size = (found - expected).norm(dim=-1), expected.norm(dim=-1).clamp(min=0.1)
    return bool((errors <= tolerance * size).all())
