"""Has a vocabulary head and its loss run on one row of the tokens, and puts the logits in place."""

import numpy as np
import torch
from torch.nn.functional import pad

from ragged._types import Array, HostArray, Integers
from ragged.transformers._models import Head
from ragged.transformers._sharing import Shared
from ragged.transformers._tokens import NO_LOSS, Call, Tokens, masked, picked

_LABELS = "labels", "shift_labels"


def can_narrow(call: Call) -> bool:
    keep = _logits_to_keep(call)
    return (isinstance(keep, int) and keep == 0) or all(call.get(k) is None for k in _LABELS)


class Narrowing:
    """The head is given `call`, and the `rows_of` the hidden states. Its logits are then `widened`.

    A token that is shared gets one row, but also one for each copy that has a label to predict. So
    the model's own loss counts what it always did.
    """

    def __init__(self, head: Head, call: Call, tokens: Tokens, shared: Shared | None) -> None:
        keep = _logits_to_keep(call)
        self._columns = slice(-keep, None) if isinstance(keep, int) else keep.cpu().numpy()
        self._shown = self._given = masked(tokens.mask[:, self._columns])
        self._copies: Integers | None = None
        labels = {k: tokens.gather(call[k]) for k in _LABELS if call.get(k) is not None}
        if shared:
            shifts = {name: int(name == "labels" and head is Head.NEXT_WORD) for name in labels}
            targets = {name: x.roll(-shifts[name]) for name, x in labels.items()}
            items = self._shown_of(tokens.scatter(torch.from_numpy(shared.items))).numpy()
            is_needed = np.zeros(len(items), bool)
            for target in targets.values():
                is_needed |= (target != NO_LOSS).numpy(force=True)
                is_needed[-1] = True  # since a loss that shifts its labels drops the last row
            kept, self._copies = _without_repeats(items, is_needed)
            self._given = self._shown._replace(places=self._shown.places[kept])
            labels = {name: picked(x, kept).roll(shifts[name]) for name, x in targets.items()}
        self.call = {name: x for name, x in call.items() if name != "logits_to_keep"}
        self.call |= {name: x[None] for name, x in labels.items()}

    def _shown_of(self, rows: Array) -> Array:
        return self._shown.gather(rows[:, self._columns])

    def rows_of(self, hidden: Array) -> Array:
        return self._given.gather(hidden[:, self._columns])[None]

    def widened(self, logits: Array) -> Array:
        if self._copies is None:
            return self._shown.scatter(logits)
        # In one copy, since these are the largest array of the call. The padding picks zeros.
        numbers = self._shown.scatter(torch.from_numpy(self._copies), len(logits)).numpy()
        rows = pad(logits, (0, 0, 0, 1)) if self._shown.has_padding else logits
        return picked(rows, numbers.reshape(-1)).unflatten(0, numbers.shape)


def _logits_to_keep(call: Call) -> int | Array:
    return 0 if call.get("logits_to_keep") is None else call["logits_to_keep"]


def _without_repeats(items: Integers, is_needed: HostArray) -> tuple[Integers, Integers]:
    """The indices of the first of each item and of those needed; and which of them each takes."""
    _, firsts, inverse = np.unique(items, return_index=True, return_inverse=True)
    sources = np.where(is_needed, np.arange(len(items)), firsts[inverse])
    kept, copies = np.unique(sources, return_inverse=True)
    return kept, copies
