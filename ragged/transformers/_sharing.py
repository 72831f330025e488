"""Finds the tokens of a batch that a causal model need compute only once: its shared prefixes."""

from typing import NamedTuple

import numpy as np
import torch

from ragged._lod import LoD
from ragged._ops.expand import expand
from ragged._ops.reduce import first
from ragged._protocols.hooks.containers import modules_in
from ragged._tensor.tensor import RaggedTensor
from ragged._text.prefixes import prefix_tree
from ragged._types import Integers
from ragged.transformers._families import FAMILIES, Config, Model
from ragged.transformers._host import on_host
from ragged.transformers._models import sees_only_earlier
from ragged.transformers._parts import draws_noise, foreign_kinds, is_watched
from ragged.transformers._positions import positions_in_batch
from ragged.transformers._tokens import Call, Tokens, fits

# Each layer gathers its keys again, so a first token in common is not worth it.
_LEAST_SHARE = 1 / 8
_LEAST_OFF_A_CPU = 1024  # tokens; a GPU does fewer in next to no time
_COMPARED = "position_ids", "input_ids", "token_type_ids"


class Shared(NamedTuple):
    """The prefix tree of a batch's tokens."""

    runs: LoD
    parents: Integers
    tokens: Integers  # for each item of the tree, the first token that it stands for
    items: Integers  # for each token, its item of the tree
    positions: Integers  # of each item of the tree


def find_shared(body: Model, call: Call, tokens: Tokens) -> Shared | None:
    """For a listed model. None if it could not share, or would gain too little."""
    ids, count = call.get("input_ids"), len(tokens.places)
    if ids is None or ids.is_meta or len(tokens.sequences) < 2:
        return None
    if not sees_only_earlier(body) or call.get("is_causal") is False:
        return None
    least = max(count * _LEAST_SHARE, 1 if ids.is_cpu else _LEAST_OFF_A_CPU)
    if count <= least or (ids.is_cuda and torch.cuda.is_current_stream_capturing()):
        return None
    read = {name: on_host(call[name]) for name in _COMPARED if call.get(name) is not None}
    given = [positions_in_batch(body.config, read, tokens), *map(read.get, _COMPARED[1:])]
    fields = [x for x in given if x is not None]
    if not all(x.ndim == 2 and fits(x, tokens) and not x.is_floating_point() for x in fields):
        return None
    columns = [RaggedTensor(tokens.gather(x).numpy(force=True), tokens.sequences) for x in fields]
    if _has_relative_positions(body.config):  # so that rows with unequal left padding can share
        columns[0] = columns[0] - expand(first(columns[0], empty=0), tokens.sequences)
    tree = prefix_tree(columns[0].with_values(np.stack([x.values for x in columns], 1)))
    runs = tree.tensor.lod
    if count - runs.num_items < least:
        return None
    firsts = tree.cut(RaggedTensor(np.arange(count), tokens.sequences)).values
    items = tree.merge(RaggedTensor(np.arange(runs.num_items), runs)).values
    return Shared(runs, tree.parents, firsts, items, tree.tensor.values[:, 0])


def why_copies_may_differ(body: Model) -> str | None:
    """What could make two rows with the same ids and positions come out unlike."""
    parts = modules_in(body)
    if draws_noise([body, *parts]):
        return "dropout or other noise"
    if is_watched(*parts):
        return "a hook"
    return "a layer that is not the library's own" if foreign_kinds(body, parts) else None


def _has_relative_positions(config: Config) -> bool:
    family, is_rotary = FAMILIES[config.model_type], getattr(config, "rope_parameters", None)
    return bool(is_rotary) and not family.is_encoder and not family.scales_by_position
