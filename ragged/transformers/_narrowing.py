"""Has a vocabulary head and its loss run on one row of the tokens, and puts the logits in place."""

import numpy as np
import torch

from ragged._types import Array, HostArray, Integers
from ragged.transformers._host import moved, on_device, on_host
from ragged.transformers._models import Head
from ragged.transformers._sharing import Shared
from ragged.transformers._tokens import NO_LOSS, Call, Obstacle, Tokens, masked, picked

_LABELS = "labels", "shift_labels"


def can_narrow(call: Call) -> bool:
    keep = _logits_to_keep(call)
    return (isinstance(keep, int) and keep == 0) or all(call.get(k) is None for k in _LABELS)


class Narrowing:
    """The head is given `call`, and the `wanted` tokens as one row. Its logits are then `widened`.

    A token that is shared gets one row, but also one for each copy that has a label to predict. So
    the model's own loss counts what it always did.
    """

    def __init__(self, head: Head, call: Call, tokens: Tokens, shared: Shared | None) -> None:
        keep = _logits_to_keep(call)
        columns = slice(-keep, None) if isinstance(keep, int) else on_host(keep).numpy()
        numbers = np.full(tokens.shape, -1)
        numbers.flat[tokens.places] = np.arange(len(tokens.places))
        numbers = numbers[:, columns]
        self._tokens, self._shown = tokens, masked(numbers >= 0)  # the places of the logits
        self._wanted = numbers[numbers >= 0]
        self._copies: Integers | None = None  # for each of those places, its row of the head's
        labels = {k: tokens.gather(on_host(call[k])) for k in _LABELS if call.get(k) is not None}
        if shared:
            # A causal loss scores each row against the next label, and never scores the last row.
            shifts = {name: int(name == "labels" and head is Head.NEXT_WORD) for name in labels}
            targets = {name: x.roll(-shifts[name]) for name, x in labels.items()}
            is_needed = np.zeros(len(self._wanted), bool)
            is_needed[-1:] = any(shifts.values())
            for target in targets.values():
                is_needed |= (target != NO_LOSS).numpy(force=True)
            kept, self._copies = _without_repeats(shared.items[self._wanted], is_needed)
            self._wanted = self._wanted[kept]
            labels = {name: picked(x, kept).roll(shifts[name]) for name, x in targets.items()}
        self.call = {name: x for name, x in call.items() if name != "logits_to_keep"}
        self.call |= {name: moved(x[None], call[name].device) for name, x in labels.items()}

    def wanted(self, tokens: Tokens) -> Integers:
        """From the tokens that the base model found."""
        if tokens.shape != self._tokens.shape or tokens.sequences != self._tokens.sequences:
            raise Obstacle("its head gives other tokens to its base model")
        return self._wanted

    def widened(self, logits: Array) -> Array:
        if self._copies is None:
            return self._shown.scatter(logits)
        # In one copy, since these are the largest array of the call.
        rows = picked(logits, self._shown.scatter(torch.from_numpy(self._copies)).numpy().ravel())
        if self._shown.has_padding:
            rows.index_fill_(0, on_device(np.flatnonzero(~self._shown.mask), rows), 0)
        return rows.unflatten(0, self._shown.shape)


def _logits_to_keep(call: Call) -> int | Array:
    return 0 if call.get("logits_to_keep") is None else call["logits_to_keep"]


def _without_repeats(items: Integers, is_needed: HostArray) -> tuple[Integers, Integers]:
    """The indices of the first of each item and of those needed; and which of them each takes."""
    _, firsts, inverse = np.unique(items, return_index=True, return_inverse=True)
    sources = np.where(is_needed, np.arange(len(items)), firsts[inverse])
    kept, copies = np.unique(sources, return_inverse=True)
    return kept, copies
