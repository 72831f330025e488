"""`log_probs`."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from transformers import PreTrainedModel

from ragged._arguments import as_finite
from ragged._errors import AlignmentError, EmptySequenceError, RaggedError
from ragged._lod import LoD, describe_at, innermost, trusted_lod, with_innermost
from ragged._lod.alignment import check_batch_sizes, first_longer
from ragged._lod.segments import level_from_lengths, range_indices
from ragged._ops.combine import concat
from ragged._ops.operands import TensorLike, one_level
from ragged._protocols.hooks.containers import modules_in
from ragged._tensor.construct import tensor
from ragged._tensor.tensor import RaggedTensor
from ragged._types import Array, Integers
from ragged.transformers._body import check_length
from ragged.transformers._chunks import Scaling, chosen_log_probs
from ragged.transformers._enabling import switched_on, uncounted
from ragged.transformers._families import Config, Model, family_of
from ragged.transformers._host import moved
from ragged.transformers._keywords import call_for, longest_for, table_rows
from ragged.transformers._layout import Layout, read_ids
from ragged.transformers._models import sees_only_earlier, wrapped_in
from ragged.transformers._output_layer import Linked, Tap
from ragged.transformers._parts import is_watched, runs_known_code
from ragged.transformers._switch import Scope, switch_of, within
from ragged.transformers._tokens import picked
from ragged.transformers._trial import sees_later_tokens

_TRIED: WeakKeyDictionary[Model, bool] = WeakKeyDictionary()


def log_probs(
    model: Model, prompts: TensorLike, completions: TensorLike, *, temperature: float = 1.0
) -> RaggedTensor:
    """The float32 log-probability of each token of `completions`, after its prompt, with their LoD.

    `prompts` are ids of depth 1. `completions` has depth 1 for one completion to a prompt, or 2 for
    any number. The logits are divided by `temperature`. If they are many, the library's own heads
    make a chunk at a time. Gradients flow unless you turn them off.

    It takes any causal language model, and enables it if it can. What the sequences share is then
    computed once.

    >>> scores = rg.transformers.log_probs(model, [[1, 5], [1]], [[[6, 2], [7]], [[8, 9, 2]]])
    >>> rg.sum(scores).shape, scores.lod.lengths()
    ((2, None), array([2, 1, 3]))
    """
    inner, temperature = _causal_model_in(model), as_finite(temperature, "temperature")
    if temperature <= 0:
        raise RaggedError(f"temperature must be above 0, not {temperature}")
    prompts, completions = _read(inner, prompts, completions)
    whole, counts = _joined(inner.config.get_text_config(), prompts, completions)
    is_scored = counts > 0
    whole, counts = whole[is_scored], counts[is_scored]
    if not len(whole):  # the model still runs, so that a training step goes through
        whole, counts = tensor([[0, 0]]), np.array([1])
    size = len(whole) if _takes_batches(inner, whole) else 1
    batches = [slice(first, first + size) for first in range(0, len(whole), size)]
    found = [_scores(model, inner, whole[rows], counts[rows], temperature) for rows in batches]
    return RaggedTensor(torch.cat(found)[: completions.lod.num_items].float(), completions.lod)


def _causal_model_in(holder: Model) -> Model:
    model = wrapped_in(holder)[-1]
    generates = isinstance(model, PreTrainedModel) and model.can_generate()
    if not generates or model.config.is_encoder_decoder or not _is_causal(model):
        raise RaggedError(
            f"{type(model).__name__} is not a causal language model, which predicts each token "
            "from the earlier ones alone; load a decoder with AutoModelForCausalLM"
        )
    return model


def _is_causal(model: Model) -> bool:
    """What other types say of themselves is wrong both ways, so they are tried, once."""
    if family_of(model.config):
        return sees_only_earlier(model)
    if model not in _TRIED:
        with uncounted([model] if switch_of(model) else []):
            _TRIED[model] = not sees_later_tokens(model)
    return _TRIED[model]


def _read(model: Model, prompts: Any, completions: Any) -> tuple[RaggedTensor, RaggedTensor]:
    """As int64 on the host."""
    prompts = one_level(read_ids(prompts, "prompts"), "prompts")
    completions = read_ids(completions, "completions")
    if completions.depth > 2:
        message = f"completions must have depth 1 or 2, not {completions.depth}"
        raise AlignmentError(message, expected=2, actual=completions.depth)
    check_batch_sizes(len(prompts), len(completions), ("prompts", "completions"))
    if innermost(prompts.lod).has_empty:
        index = int(prompts.lod.lengths().argmin())
        raise EmptySequenceError(
            f"{describe_at(prompts.lod, 0, index)} of prompts is empty, so nothing predicts the "
            "first token after it; give it the token with which the model starts a text",
            (index,),
        )
    words = model.config.get_text_config().vocab_size
    outputs = min(words, getattr(model.get_output_embeddings(), "out_features", words))
    return _as_ids(prompts, "prompts", words), _as_ids(completions, "completions", outputs)


def _as_ids(x: RaggedTensor, name: str, size: int) -> RaggedTensor:
    return RaggedTensor(table_rows(Layout(x, None), x, name, size), x.lod)


def _joined(
    config: Config, prompts: RaggedTensor, completions: RaggedTensor
) -> tuple[RaggedTensor, Integers]:
    """Each completion behind its prompt, and how many of those tokens are its own."""
    level = innermost(completions.lod)
    copies = completions.lod.lengths(0) if completions.depth == 2 else 1
    prompts = RaggedTensor(prompts.values, trusted_lod((innermost(prompts.lod),), (None,)))
    tails = RaggedTensor(completions.values, trusted_lod((level,), (None,)))
    whole = concat([prompts[np.arange(len(prompts)).repeat(copies)], tails], 0)
    room = longest_for(config) + 1  # since the last token is only predicted
    if innermost(whole.lod).longest > room:
        lod = with_innermost(completions.lod, innermost(whole.lod))
        too_long = first_longer(lod, lod.depth - 1, room, f"the {room} that the model can score")
        raise RaggedError(f"with its prompt, {too_long}; shorten it with ragged.truncate")
    return whole, level.lengths


def _takes_batches(model: Model, whole: RaggedTensor) -> bool:
    """Enables the model, unless a sequence's results would depend on the rest of its batch."""
    try:
        config = switched_on(model).config.get_text_config()
        check_length(config, lambda: innermost(whole.lod).longest - 1)
    except RaggedError:
        return False
    return True


def _scores(
    holder: Model, model: Model, whole: RaggedTensor, counts: Integers, temperature: float
) -> Array:
    """Of the last `counts` tokens of each sequence. Padding on the right changes none of them."""
    inputs = whole[:, :-1]
    layout = Layout(inputs, "right")
    call = call_for(model, layout, {"input_ids": inputs})
    targets = moved(torch.from_numpy(whole.values[_lasts(whole.lod, counts)]), model.device)

    def run() -> Array:
        return holder(**call, return_dict=True).logits

    def rows_of(x: Array) -> Array:
        """Columns count from the end, since an adapter may put tokens in front."""
        if len(x) == 1:  # one sequence, or only the tokens that were asked for
            return x[0, -len(targets) :]
        places = layout.tokens.places[_lasts(inputs.lod, counts)]
        return picked(x[:, -layout.tokens.shape[1] :].flatten(0, 1), places)

    if _has_plain_head(model):
        with within(Scope(model, wanted=lambda found: _lasts(found.sequences, counts))):
            tap = Tap(layer := model.get_output_embeddings(), run)
        if tap.scaling is not None:
            scaling, words = tap.scaling._replace(temperature=temperature), tap.logits.shape[-1]
            with tap.autocast:
                scores = chosen_log_probs(layer, rows_of(tap.hidden), targets, scaling, words)
            return Linked.apply(scores, tap.logits)
    # Only the model itself knows what it does to its logits, so it has to make them all.
    logits, scaling = rows_of(run()), Scaling(temperature=temperature)
    return chosen_log_probs(torch.nn.Identity(), logits, targets, scaling, logits.shape[-1])


def _lasts(sequences: LoD, counts: Integers) -> Integers:
    """The numbers of the last so many items of each."""
    return range_indices(sequences.offsets()[1:] - counts, level_from_lengths(counts))


def _has_plain_head(model: Model) -> bool:
    """Whether nothing of the user's could treat the logits of one place unlike another's."""
    parts = modules_in(model, without=model.base_model)
    is_hooked = is_watched(model, model.base_model, *parts)
    has_layer = model.get_output_embeddings() is not None
    return has_layer and not is_hooked and runs_known_code(model, parts)
