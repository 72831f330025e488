"""The three ways to give a model a ragged batch."""

from collections.abc import Mapping, Sequence
from typing import Any

from ragged._backend import is_torch
from ragged._ops.operands import TensorLike, one_level
from ragged._text.collate import collate
from ragged._text.packing import Packed
from ragged.transformers._hooks import pooler_output, prepare
from ragged.transformers._keywords import keywords_for
from ragged.transformers._layout import Layout, read_batch
from ragged.transformers._models import Head, Model, checked_head, library_class, unwrapped


def model_inputs(model: Model, input_ids: TensorLike | Packed, **fields: Any) -> dict[str, Any]:
    """The keywords for `model(...)`, as plain tensors on its device: one row, with no padding.

    `input_ids` has depth 1. `labels`, `token_type_ids` and `position_ids` have one item for each
    token, except that a sequence classifier has a label for each sequence. For a causal model, the
    first label of each sequence is left out, so that no sequence predicts the next.

    `input_ids` may also be the result of `pack`. Then its rows are kept, its fields are used under
    their names, and its padding has no loss.

    A model that might mix the sequences is refused. Any other gains two forward hooks, which act
    only on calls that have `cu_seq_lens_q`.

    >>> ids = [[1, 5, 6], [1, 7]]
    >>> inputs = rg.transformers.model_inputs(model, ids, labels=ids)
    >>> inputs["position_ids"], inputs["labels"]
    (tensor([[0, 1, 2, 0, 1]]), tensor([[-100,    5,    6, -100,    7]]))
    >>> model(**inputs).loss.backward()
    """
    layout, fields = read_batch(input_ids, fields)
    if layout.packed is None:
        one_level(fields["input_ids"], "input_ids")
    model = unwrapped(model)
    return _on_its_device(model, _prepared_head(model), layout, fields)


def forward(model: Model, input_ids: TensorLike | Packed, **fields: Any) -> Any:
    """Calls the model. In its output, whatever has a row for each token has the LoD of `input_ids`.

    `input_ids` may have any depth: the model sees each outermost sequence whole. The `fields` are
    those of `model_inputs`.

    >>> words = rg.tensor([[[1], [5, 6]], [[7]]], names=("sent", "word"))
    >>> logits = rg.transformers.forward(model, words).logits
    >>> logits.shape, rg.mean(logits, "word").shape
    ((2, None, None, 10), (2, None, 10))
    """
    layout, fields = read_batch(input_ids, fields)
    inner = unwrapped(model)
    head = _prepared_head(inner)
    output = model(**_on_its_device(inner, head, layout, fields), return_dict=True)
    for name, value in output.items():
        if name == "hidden_states":
            output[name] = tuple(map(layout.ragged, value))
        elif name in ("last_hidden_state", "start_logits", "end_logits") or (
            name == "logits" and value.ndim == 3  # and not one row for each sequence or label
        ):
            output[name] = layout.ragged(value)
    if layout.packed is not None and "pooler_output" in output:  # which has a row per segment
        output["pooler_output"] = pooler_output(inner.pooler, output.last_hidden_state)
    return output


class Collator:
    """A `data_collator` for `Trainer`: from samples to `model_inputs`, on the CPU.

    A sample is a dict of `input_ids` and the other fields, where `label` stands for `labels`. The
    collator can be pickled, and holds the model's configuration but none of its weights.

    >>> collator = rg.transformers.Collator(model)
    >>> collator([{"input_ids": [1, 5, 6]}, {"input_ids": [1, 7]}])["cu_seq_lens_q"]
    tensor([0, 3, 5], dtype=torch.int32)
    """

    def __init__(self, model: Model) -> None:
        model = unwrapped(model)
        _prepared_head(model)
        self._kind, self._config = library_class(model), model.config

    def __call__(self, samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        fields = collate(samples)
        if not isinstance(fields, dict) or "input_ids" not in fields:
            raise TypeError("each sample must be a dict that has input_ids")
        if "label" in fields and "labels" not in fields:
            fields["labels"] = fields.pop("label")
        layout, fields = read_batch(one_level(fields.pop("input_ids"), "input_ids"), fields)
        return keywords_for(self._config, checked_head(self._kind, self._config), layout, fields)


def _prepared_head(model: Model) -> Head:
    """Refuses the model, or gives it our hooks."""
    head = checked_head(library_class(model), model.config)
    prepare(model)
    return head


def _on_its_device(
    model: Model, head: Head, layout: Layout, fields: dict[str, Any]
) -> dict[str, Any]:
    keywords, device = keywords_for(model.config, head, layout, fields), model.device
    return {name: x.to(device) if is_torch(x) else x for name, x in keywords.items()}
