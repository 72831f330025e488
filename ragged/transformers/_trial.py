"""Tries a model that is not known on a small padded batch, against each of its rows alone."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from ragged._errors import RaggedError
from ragged._types import Array
from ragged.transformers._families import Model
from ragged.transformers._models import VOCABULARY_HEADS, head_of, parameters_of
from ragged.transformers._tokens import NO_LOSS, Call, masked

_LENGTHS, _WIDTH = np.array([3, 11, 6]), 13
_Forward = Callable[..., Any]


def why_it_fails(model: Model, usual: _Forward, ours: _Forward, side: str) -> str | None:
    """None if padding on that side changes nothing, and `ours` gives what `usual` does."""
    mask = np.arange(_WIDTH) < _LENGTHS[:, None]
    mask = mask if side == "right" else mask[:, ::-1].copy()
    try:
        with _evaluating(model), torch.no_grad():
            ids = _some_ids(model, mask)
            kept = torch.tensor(mask, device=ids.device)
            call = _call(model, ids, kept)
            if head_of(type(model)) in VOCABULARY_HEADS:  # with none for a first token
                call["labels"] = ids.masked_fill(~kept | (kept.cumsum(1) == 1), NO_LOSS)
            padded = _floats_in(usual(**call))
            for row, keep in enumerate(kept):
                alone = usual(**_call(model, ids[row, keep][None], keep[keep][None]))
                for name, x in _floats_in(alone).items():
                    if x.ndim and not _agree(model, _row_of(padded[name], row, keep), x[0]):
                        return f"padding on the {side} changes its {name}"
            found = _floats_in(ours(**call))
            for name, x in padded.items():
                pair = [y[kept] if y.shape[:2] == kept.shape else y for y in (found[name], x)]
                if not _agree(model, *pair):
                    return f"its {name} is not the same without the padding"
    except RaggedError as error:
        return str(error)
    except Exception as error:  # of any kind, since the code is not ours
        return f"it does not run on a small batch of ids ({type(error).__name__}: {error})"
    return None


@contextmanager
def _evaluating(model: Model) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def _some_ids(model: Model, mask: Array) -> Array:
    config, tokens = model.config.get_text_config(), masked(mask)
    pad, end = (getattr(config, f"{name}_token_id", None) for name in ("pad", "eos"))
    usable = np.setdiff1d(np.arange(min(config.vocab_size, 2000)), np.hstack([pad or 0, end or 0]))
    ids = np.random.default_rng(0).choice(usable, len(tokens.places))
    if model.config.is_encoder_decoder and isinstance(end, int):  # at which their classifiers look
        ids[tokens.sequences.offsets()[1:] - 1] = end
    return tokens.scatter(torch.tensor(ids, device=model.device), pad or 0)


def _call(model: Model, ids: Array, mask: Array) -> Call:
    call = {"input_ids": ids, "attention_mask": mask.long()}
    if type(model).__name__.endswith("ForMultipleChoice"):
        return {name: x[:, None] for name, x in call.items()}
    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters_of(type(model)):
        is_classifier = "Classification" in type(model).__name__  # which makes its own
        return call if is_classifier else call | {"decoder_input_ids": ids.new_ones(len(ids), 2)}
    return call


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


def _agree(model: Model, found: Array, expected: Array) -> bool:
    device, dtypes = model.device.type, [model.dtype]
    if torch.is_autocast_enabled(device):
        dtypes.append(torch.get_autocast_dtype(device))
    if torch.get_float32_matmul_precision() != "highest":
        dtypes.append(torch.float16)  # whose precision TF32 has
    # Rounding alone moves the logits of a 24-layer BART by 8 epsilons of bfloat16.
    tolerance = max(1e-4, *(12 * torch.finfo(dtype).eps for dtype in dtypes))
    if found.shape != expected.shape:
        return False
    found, expected = (torch.atleast_1d(x).float() for x in (found, expected))
    errors, size = (found - expected).norm(dim=-1), expected.norm(dim=-1).clamp(min=0.1)
    return bool((errors <= tolerance * size).all())
