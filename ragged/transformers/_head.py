"""The switch on a model with a head, which sees the labels and knows which places are read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ragged._errors import RaggedError
from ragged._protocols.hooks.containers import modules_in
from ragged._types import Side
from ragged.transformers._body import check_no_cache, check_wants_no_cache
from ragged.transformers._families import FAMILIES, Model
from ragged.transformers._host import moved, on_device, on_host
from ragged.transformers._models import (
    PER_TOKEN_HEADS,
    VOCABULARY_HEADS,
    Head,
    head_of,
    takes_last_place,
)
from ragged.transformers._narrowing import Narrowing, can_narrow
from ragged.transformers._outputs import checked
from ragged.transformers._parts import (
    check_unwatched,
    draws_noise,
    foreign_kinds,
    is_watched,
)
from ragged.transformers._sharing import Shared
from ragged.transformers._switch import Scope, Switch, scope_of, switch_of, within
from ragged.transformers._tokens import (
    FOR_GENERATE,
    NO_LOSS,
    Call,
    Obstacle,
    Tokens,
    find_tokens,
    needs_unpacking,
    without_firsts,
)

_ANSWER = ("start_positions", "end_positions")


class HeadSwitch(Switch):
    def _foreign(self) -> frozenset[object]:
        foreign = foreign_kinds(self.model, modules_in(self.model, without=self.body))
        return foreign | ({self.replaced, vars(self.model).get("_loss_function")} - {None})

    def stock_head(self, is_packed: bool = False) -> Head:
        """OTHER unless the head is the library's own, on the base model's hidden states.

        Packed rows pass through a wrapped `forward`, since they reach it just as they came.
        """
        foreign = self._foreign() - ({self.replaced} if is_packed else set())
        return Head.OTHER if foreign or self._has_decoder() else head_of(type(self.model))

    def check(self, side: Side) -> None:
        if (foreign := self._foreign()) or self.model.config.model_type not in FAMILIES:
            check_unwatched(modules_in(self.model), self.body.get_input_embeddings())
            self.check_by_trial(foreign, side)

    def _has_decoder(self) -> bool:
        return bool(self.model.config.is_encoder_decoder)

    def unpadded(self, call: Call) -> Any:
        check_no_cache(call)
        if not switch_of(self.body) or self.body not in self.model.modules():
            raise Obstacle("its base model has been replaced or disabled")
        with _last_place_pooled(self.model, call):
            return self._with_tokens(call, find_tokens(_as_rows(call)))

    def _with_tokens(self, call: Call, tokens: Tokens) -> Any:
        shared = switch_of(self.body).what_to_skip(_as_rows(call), tokens)
        check_wants_no_cache(self.body, call, tokens)
        self.check(tokens.side)
        head, inner = self.stock_head(tokens.is_packed), dict(call)
        scope = Scope(self.body, pools=head not in PER_TOKEN_HEADS and not self._has_decoder())
        if tokens.is_packed:
            if head not in PER_TOKEN_HEADS:
                raise Obstacle("its head would take each packed row for one sequence")
            if needs_unpacking(call) and call.get("logits_to_keep") == 1:
                raise RaggedError(f"model_inputs is for one pass of a model; {FOR_GENERATE}")
            scope.packed = tokens
        elif not self._has_decoder():
            _check_labels(self.model, call, tokens)
        if head is Head.NEXT_WORD:
            for name, shift in (("labels", 0), ("shift_labels", 1)):
                if call.get(name) is not None and (tokens.is_packed or not shift):
                    labels = without_firsts(on_host(call[name]), tokens, shift)
                    inner[name] = moved(labels, call[name].device)
        if scoring := scope_of(self.model):  # from `log_probs`, which needs no logits put back
            is_narrow = head_of(type(self.model)) is Head.NEXT_WORD and not is_watched(self.body)
            scope.wanted = scoring.wanted if is_narrow else None
            return self._run(scope, inner)
        narrowing = self._narrowing(head, inner, tokens, shared)
        if narrowing is not None:
            scope.wanted, inner = narrowing.wanted, narrowing.call
        elif head is not Head.SPAN:
            return self._run(scope, inner)
        output = checked(self._run(scope, inner | {"return_dict": True}))
        if narrowing is not None and output["logits"].ndim == 3:  # and not a row for each label
            output["logits"] = narrowing.widened(output["logits"][0])
        if head is Head.SPAN and scope.was_reached and "start_logits" in output:
            _hide_padding_from_answers(output, call, tokens)
        return self.in_asked_form(output, call)

    def _narrowing(
        self, head: Head, call: Call, tokens: Tokens, shared: Shared | None
    ) -> Narrowing | None:
        if head not in VOCABULARY_HEADS or not can_narrow(call):
            return None
        parts = modules_in(self.model, without=self.body)
        shared = None if draws_noise(parts) else shared
        if is_watched(self.body, *parts) or not (tokens.has_padding or shared):
            return None
        check_unwatched(parts)
        return Narrowing(head, call, tokens, shared)

    def _run(self, scope: Scope, call: Call) -> Any:
        scope.is_untouched = not self._foreign() and not is_watched(self.body)
        with within(scope):
            output = self.usual(**call | ({"attention_mask": None} if scope.packed else {}))
        if (scope.packed or scope.wanted) and not scope.was_reached:
            raise Obstacle("its head does not call its base model")
        return output

    def fall_back(self, obstacle: str, call: Call, usual: Callable[[], Any]) -> Any:
        with within(Scope(self.body, obstacle)), _last_place_pooled(self.model, call):
            return usual()


def _as_rows(call: Call) -> Call:
    """A multiple-choice head takes `(questions, choices, length)`, and flattens that itself."""
    names = "input_ids", "attention_mask"
    has_choices = all(getattr(call.get(name), "ndim", 0) == 3 for name in names)
    return {name: call[name].flatten(0, 1) for name in names} if has_choices else call


def _check_labels(model: Model, call: Call, tokens: Tokens) -> None:
    head, mask = head_of(type(model)), tokens.mask
    # A trainer that smooths the labels keeps them from the model, and may pass only their count.
    has_loss = model.training or call.get("num_items_in_batch") is not None
    is_unseen = all(call.get(name) is None for name in ("labels", "shift_labels", "logits_to_keep"))
    if head is Head.NEXT_WORD and has_loss and is_unseen and tokens.side == "left":
        raise Obstacle("a loss outside the model may score the padding before a first token")
    for name in ("labels", "shift_labels"):
        if getattr(call.get(name), "shape", None) == tokens.shape and head is not Head.SEQUENCE:
            is_computed = mask.copy()
            if name == "labels" and head is Head.NEXT_WORD:
                is_computed[:, 1:] &= mask[:, :-1]
                is_computed[:, 0] = True  # which nothing predicts
            if (on_host(call[name]) != NO_LOSS).numpy(force=True)[~is_computed].any():
                raise Obstacle("a label scores a place that the mask hides")
        elif call.get(name) is not None and head in VOCABULARY_HEADS:
            raise Obstacle(f"its {name} are not one for each place")
    for places in (call[name] for name in _ANSWER if call.get(name) is not None):
        columns = on_host(places).flatten().numpy(force=True).clip(0, mask.shape[1])
        if not np.insert(mask, mask.shape[1], True, axis=1)[np.arange(len(mask)), columns].all():
            raise Obstacle("a label scores a place that the mask hides")


def _hide_padding_from_answers(output: Any, call: Call, tokens: Tokens) -> None:
    """The start and the end are each a softmax over places, in which padding would have a share."""
    if not tokens.has_padding:
        return
    losses = []
    for name, answer in zip(("start_logits", "end_logits"), _ANSWER, strict=True):
        logits, length = output[name], tokens.shape[1]
        is_hidden = on_device(~tokens.mask, logits)
        output[name] = logits = logits.masked_fill(is_hidden, torch.finfo(logits.dtype).min)
        if "loss" in output:
            places = call[answer].flatten().clamp(0, length).to(logits.device)
            losses.append(cross_entropy(logits, places, ignore_index=length))
    if losses:
        output["loss"] = sum(losses) / 2


@contextmanager
def _last_place_pooled(model: Model, call: Call) -> Iterator[None]:
    """A decoder's classifier with no pad id refuses a batch, even if all its rows end together."""
    config, mask = model.config, call.get("attention_mask", ())
    is_one_of_those = takes_last_place(type(model), config) and getattr(mask, "ndim", 0) == 2
    if not (is_one_of_those and on_host(mask)[:, -1].all()):
        yield
        return
    config.pad_token_id = -1
    try:
        yield
    finally:
        config.pad_token_id = None
