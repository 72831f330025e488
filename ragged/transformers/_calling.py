"""The three ways to give a model a ragged batch. Each enables the model."""

from collections.abc import Mapping, Sequence
from typing import Any

from ragged._errors import RaggedError
from ragged._ops.expand import expand
from ragged._ops.operands import TensorLike, one_level
from ragged._ops.reduce import first
from ragged._text.collate import collate
from ragged._text.packing import Packed
from ragged._types import Side
from ragged.transformers._enabling import switched_on
from ragged.transformers._families import Config, Model
from ragged.transformers._keywords import call_for, guard, keywords_for
from ragged.transformers._layout import Layout, read_batch
from ragged.transformers._models import (
    PER_TOKEN_HEADS,
    Head,
    head_of,
    library_class,
    parameters_of,
    takes_last_place,
    unwrapped,
)
from ragged.transformers._outputs import checked
from ragged.transformers._parts import is_watched
from ragged.transformers._switch import switch_of
from ragged.transformers._tokens import Call, find_tokens, without_firsts


def model_inputs(model: Model, input_ids: TensorLike | Packed | None = None, **fields: Any) -> Call:
    """The keywords for `model(...)`, as plain tensors on its device. It enables the model.

    They are one row with no padding, unless the model needs a padded row for each sequence, as a
    sequence classifier and NEFTune do.

    `input_ids`, or else `inputs_embeds`, has depth 1. `labels`, `token_type_ids` and `position_ids`
    have one item for each token, except that a sequence classifier has a label for each sequence.
    For a causal model, the first label of each sequence is left out, so that no sequence predicts
    the next.

    `input_ids` may also be the result of `pack`. Then its rows are kept, its fields are used under
    their names, and its padding has no loss.

    >>> ids = [[1, 5, 6], [1, 7]]
    >>> inputs = rg.transformers.model_inputs(model, ids, labels=ids)
    >>> inputs["position_ids"], inputs["labels"]
    (tensor([[0, 1, 2, 0, 1]]), tensor([[-100,    5,    6, -100,    7]]))
    >>> model(**inputs).loss.backward()
    """
    batch, fields = read_batch(input_ids, fields)
    if not isinstance(batch, Packed):
        one_level(batch, "input_ids")
    return _laid_out(_enabled(model), batch, fields)[1]


def forward(model: Model, input_ids: TensorLike | Packed | None = None, **fields: Any) -> Any:
    """Calls the model. In its output, whatever has a row for each token has the LoD of `input_ids`.

    `input_ids` may have any depth: the model sees each outermost sequence whole. The `fields` are
    those of `model_inputs`, and like that it enables the model.

    >>> words = rg.tensor([[[1], [5, 6]], [[7]]], names=("sent", "word"))
    >>> logits = rg.transformers.forward(model, words).logits
    >>> logits.shape, rg.mean(logits, "word").shape
    ((2, None, None, 10), (2, None, 10))
    """
    layout, keywords = _laid_out(_enabled(model), *read_batch(input_ids, fields))
    output = checked(model(**keywords, return_dict=True))
    for name, value in output.items():
        if name == "hidden_states":
            output[name] = tuple(map(layout.ragged, value))
        elif name in ("start_logits", "end_logits") or getattr(value, "ndim", 0) > 2:
            output[name] = layout.ragged(value)
    if layout.packed is not None and "pooler_output" in output:  # which has a row per segment
        spread = layout.tokens.scatter(expand(output.pooler_output, layout.tokens.sequences).values)
        output["pooler_output"] = first(layout.ragged(spread), empty=0)
    return output


class Collator:
    """A `data_collator` for `Trainer`, from samples to a padded batch. It enables the model.

    A sample is a dict of `input_ids` and the other fields of `model_inputs`, where `label` stands
    for `labels`. One whose `position_ids` start again is a packed row. The collator can be pickled,
    and holds the model's configuration but none of its weights.

    >>> collator = rg.transformers.Collator(model)
    >>> collator([{"input_ids": [1, 5, 6]}, {"input_ids": [1, 7]}])["attention_mask"]
    tensor([[1, 1, 1],
            [1, 1, 0]])
    """

    def __init__(self, model: Model) -> None:
        model = _enabled(model)
        self._kind, self._config = library_class(type(model)), model.config

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> Call:
        fields = collate(samples)
        if not isinstance(fields, dict) or "input_ids" not in fields:
            raise TypeError("each sample must be a dict that has input_ids")
        if "label" in fields and "labels" not in fields:
            fields["labels"] = fields.pop("label")
        batch, fields = read_batch(one_level(fields.pop("input_ids"), "input_ids"), fields)
        layout = Layout(batch, _side(self._kind, self._config))
        keywords = keywords_for(self._kind, self._config, layout, fields)
        if "position_ids" in fields:
            positions = fields["position_ids"]
            if (positions[:, 1:] <= positions[:, :-1]).values.any():
                return self._as_packed_rows(keywords)
        return keywords

    def _as_packed_rows(self, keywords: Call) -> Call:
        """Beside a mask, positions would cut nothing. So the padding is left as short sequences."""
        del keywords["attention_mask"]
        if head_of(self._kind) is Head.NEXT_WORD and "labels" in keywords:
            keywords["labels"] = without_firsts(keywords["labels"], find_tokens(keywords))
        return keywords | guard(self._config, len(keywords["input_ids"]))


def _enabled(holder: Model) -> Model:
    model = unwrapped(holder)
    has_decoder = "decoder_input_ids" in parameters_of(type(model))
    if has_decoder or type(model).__name__.endswith("ForMultipleChoice"):
        raise RaggedError(
            f"{type(model).__name__} needs more than a batch of sequences; pad its inputs and call "
            "ragged.transformers.enable(model), or give its encoder alone to forward"
        )
    return switched_on(model)


def _side(kind: type, config: Config) -> Side:
    return "left" if takes_last_place(kind, config) else "right"


def _laid_out(model: Model, batch: Any, fields: dict[str, Any]) -> tuple[Layout, Call]:
    kind, switch = type(model), switch_of(model)
    is_per_token = switch.body is model or switch.stock_head() in PER_TOKEN_HEADS
    if isinstance(batch, Packed) and not is_per_token:
        raise RaggedError(f"{kind.__name__} takes the tensor itself, and not a Packed")
    is_one_row = is_per_token and not is_watched(switch.body.get_input_embeddings())
    layout = Layout(batch, None if is_one_row else _side(kind, model.config))
    return layout, call_for(model, layout, fields)
