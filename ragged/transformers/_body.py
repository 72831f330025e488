"""The switch on a base model: it takes a padded or packed batch, and computes only its tokens."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from typing import Any

import numpy as np
import torch

from ragged._lod import innermost
from ragged._ops.levels import positions
from ragged._protocols.hooks.containers import modules_in
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Side
from ragged.transformers import _attention, _groups, _row
from ragged.transformers._families import (
    COUNT_PLACES,
    DEPEND_ON_SIZE,
    FAMILIES,
    Config,
    Family,
    Model,
    family_of,
)
from ragged.transformers._host import on_host
from ragged.transformers._models import is_causal, parameters_of
from ragged.transformers._outputs import NoCache, merged
from ragged.transformers._parts import check_unwatched, foreign_kinds
from ragged.transformers._sharing import Shared, find_shared, why_copies_may_differ
from ragged.transformers._switch import Scope, Switch, scope_of
from ragged.transformers._tokens import (
    BOUNDARIES,
    NO_PADDING,
    PER_TOKEN,
    Call,
    Obstacle,
    Tokens,
    find_tokens,
    fits,
    inputs_of,
    needs_unpacking,
)

_CACHES = ("cache", "past_key_values", "cache_params")
_UNDERSTOOD = (*PER_TOKEN, *BOUNDARIES, "attention_mask", "output_hidden_states")
_LENGTH_DEPENDENT_ROPE = ("dynamic", "longrope")


class BodySwitch(Switch):
    shares = True

    def __init__(self, model: Model) -> None:
        super().__init__(model, model)
        self.places = self.computed = 0
        self.obstacles: Counter[str] = Counter()
        if _attention.implementation_of(model.config) == _attention.IMPLEMENTATION:
            # or they would go on asking for `enable`
            _attention.redirect(_attention.attention_layers(model))

    def remove(self) -> None:
        _attention.restore(_attention.attention_layers(self.model))
        super().remove()

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        counts = self.places, self.computed, self.obstacles.copy()
        yield
        self.places, self.computed, self.obstacles = counts

    def route(self, parts: list[Model], side: Side) -> Callable[..., Any]:
        """Raises `Obstacle` if neither route is right for a batch that is padded on that side."""
        config, foreign = self.model.config, foreign_kinds(self.model, parts)
        if getattr(config, "chunk_size_feed_forward", 0) > 1:
            raise Obstacle("chunk_size_feed_forward needs rows whose length is a multiple of it")
        name = _attention.implementation_of(config)
        if self._is_listed() and not foreign and (name in _attention.REPLACED or "flash" in name):
            return _row.run
        if config.model_type in DEPEND_ON_SIZE:
            raise Obstacle("what it computes depends on the size of the padded batch")
        if config.model_type in COUNT_PLACES and side == "left":
            raise Obstacle("padding on the left moves its positions")
        check_unwatched(parts)
        self.check_by_trial(foreign, side)
        return _groups.run

    def _is_listed(self) -> bool:
        return family_of(self.model.config) is not None and self.replaced is None

    def what_to_skip(self, call: Call, tokens: Tokens) -> Shared | None:
        """The prefixes to compute once, if any. With no padding either, it raises `Obstacle`."""
        body, reason = self.model, NO_PADDING
        is_ours = _attention.implementation_of(body.config) in _attention.REPLACED
        can_share = self.shares and is_ours and self._is_listed()
        if can_share and (shared := find_shared(body, call, tokens)):
            if (cause := why_copies_may_differ(body)) is None:
                return shared
            reason += f", and {cause} keeps its rows from sharing"
        if not tokens.has_padding and not tokens.is_packed:
            raise Obstacle(reason)
        return None

    def unpadded(self, call: Call) -> Any:
        body, scope = self.model, scope_of(self.model) or Scope(None)
        if scope.obstacle is not None:
            raise Obstacle(scope.obstacle)
        check_no_cache(call)
        tokens = scope.packed or find_tokens(call)
        inner = {name: x for name, x in call.items() if name not in BOUNDARIES}
        if _positions_only_mark_starts(call, tokens):
            del inner["position_ids"]
        shared = self.what_to_skip(inner, tokens)
        if scope.body is None:  # a head has looked already, and may pass on its config's default
            check_wants_no_cache(body, call, tokens)
        _check_arguments(body, call, tokens)
        check_length(body.config, lambda: _longest(call, tokens))
        parts = modules_in(body)
        if not tokens.is_packed:
            _check_hidden_places(body, call, tokens, scope.pools)
        run = self.route(parts, tokens.side)
        if run is _groups.run and tokens.has_gaps:
            raise Obstacle("the mask has gaps")
        is_one_row = tokens.shape == (1, len(tokens.places))
        if run is _row.run and not is_one_row and not needs_unpacking(call):
            check_unwatched(parts, body.get_input_embeddings())
        run = partial(run, shared=shared) if shared else run
        results = run(body, self.usual, inner | {"return_dict": True}, tokens)
        output = merged(results, tokens, scope.wanted(tokens) if scope.wanted else None)
        self.places += prod(tokens.shape)
        self.computed += sum(prod(part.layout.shape) for part in results)
        scope.was_reached = True
        return self.in_asked_form(output, call)

    def fall_back(self, obstacle: str, call: Call, usual: Callable[[], Any]) -> Any:
        scope = scope_of(self.model)
        if scope and scope.obstacle is None and (scope.wanted or scope.packed):
            raise Obstacle(obstacle)  # the head has changed its arguments, and must start again
        if obstacle and torch.is_tensor(inputs := inputs_of(call)):
            size = prod(inputs.shape[:2])
            if type(size) is int:  # and not a tracer's symbol
                self.places, self.computed = self.places + size, self.computed + size
            self.obstacles[obstacle] += 1
        return usual()


def check_no_cache(call: Call) -> None:
    for cache in map(call.get, _CACHES):
        if isinstance(cache, NoCache):
            cache.refuse()
        if cache is not None:
            raise Obstacle("it continues a cache")


def check_wants_no_cache(body: Model, call: Call, tokens: Tokens) -> None:
    """A cache of packed rows would be of no use, and the model would let them mix to make it."""
    if call.get("use_cache") and not tokens.is_packed and is_causal(body):
        raise Obstacle("it asks for a cache")


def _check_arguments(body: Model, call: Call, tokens: Tokens) -> None:
    if call.get("output_attentions", getattr(body.config, "output_attentions", False)):
        raise Obstacle("it asks for the attention weights")
    # A listed model ignores the keywords that it does not name. All ignore a head's labels.
    is_listed, named = body.config.model_type in FAMILIES, parameters_of(type(body))
    for name, x in call.items():
        if name in PER_TOKEN:
            axes = 2 + (name == "inputs_embeds")
            is_unknown = x is not None and not (x.ndim == axes and fits(x, tokens))
        else:
            is_batch = isinstance(x, tuple | list | dict) or getattr(x, "ndim", 0) > 0
            is_read = name in named or not (is_listed or name in ("labels", "shift_labels"))
            is_unknown = is_batch and is_read and name not in _UNDERSTOOD
        if is_unknown:
            raise Obstacle(f"its {name} cannot be cut to the tokens")


def _longest(call: Call, tokens: Tokens) -> int:
    if call.get("position_ids") is not None:
        return int(on_host(call["position_ids"]).max()) + 1
    return innermost(tokens.sequences).longest if tokens.is_packed else tokens.shape[1]


def check_length(config: Config, longest: Callable[[], int]) -> None:
    """Past some length, these rotary positions depend on the longest row of the batch."""
    rope = getattr(config, "rope_parameters", None) or {}
    for layers in (rope, *rope.values()):  # some models have settings for each type of layer
        if isinstance(layers, dict) and layers.get("rope_type") in _LENGTH_DEPENDENT_ROPE:
            usual = config.max_position_embeddings
            limit = min(usual, layers.get("original_max_position_embeddings", usual))
            if longest() > limit:
                raise Obstacle(
                    f"past {limit} tokens, rope_type={layers['rope_type']!r} lets the longest "
                    "sequence change the positions of the others"
                )


def _check_hidden_places(body: Model, call: Call, tokens: Tokens, is_pooled: bool) -> None:
    """Raises `Obstacle` if the caller is likely to read a place that the mask hides."""
    ids, pad = call.get("input_ids"), getattr(body.config, "pad_token_id", None)
    mask, causal = tokens.mask, is_causal(body)
    has_pooler = getattr(body, "pooler", None) is not None
    if causal and not (has_pooler or is_pooled):
        return
    is_word = None if ids is None or pad is None else (on_host(ids) != pad).numpy(force=True)
    if not causal and is_word is not None and (is_word & ~mask).any():
        raise Obstacle("the mask hides other ids than config.pad_token_id")
    if has_pooler or is_pooled:
        # An encoder pools its first place, even if it is made causal. A decoder pools its last that
        # is not the pad id.
        is_encoder = has_pooler or FAMILIES.get(body.config.model_type, Family()).is_encoder
        lasts = -1 if is_word is None else (is_word * np.arange(mask.shape[1])).argmax(1)
        if not mask[np.arange(len(mask)), lasts if causal and not is_encoder else 0].all():
            raise Obstacle("the mask hides the place that is pooled")


def _positions_only_mark_starts(call: Call, tokens: Tokens) -> bool:
    """Those of `pack` count from 0, but some models number a sequence in another way."""
    given = call.get("position_ids")
    if given is None or not tokens.is_packed or call.get("cu_seq_lens_q") is not None:
        return False
    counted = positions(RaggedTensor(tokens.places, tokens.sequences)).values
    return np.array_equal(tokens.gather(on_host(given)).numpy(force=True), counted)
