"""What could be silently wrong is refused, and the error says where or what to do."""

import copy

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import LONGEST, assert_close, some_ids

IDS = [[2, 5, 3], [2, 3]]


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_an_encoder_with_other_attention(rt, tiny, attention):
    model = tiny("distilbert", attention=attention)
    for call in (lambda: rt.model_inputs(model, IDS), lambda: rt.Collator(model)):
        with pytest.raises(rg.RaggedError, match=r'model.set_attn_implementation\("ragged"\)'):
            call()
    model.set_attn_implementation("ragged")
    found, expected = (rt.forward(m, IDS).last_hidden_state for m in (model, tiny("distilbert")))
    assert_close(found.values, expected.values)


def test_a_collator_sees_later_changes_to_its_model(rt, tiny):
    collator = rt.Collator(model := tiny("distilbert"))
    model.set_attn_implementation("sdpa")
    with pytest.raises(rg.RaggedError, match="could mix"):
        collator([{"input_ids": [2, 3]}])


@pytest.mark.parametrize("head", ["MultipleChoice", "NextSentencePrediction", "PreTraining"])
def test_other_heads(rt, tiny, head):
    model = tiny("bert", head)
    with pytest.raises(rg.RaggedError, match=f"head of BertFor{head}"):
        rt.forward(model, IDS)
    assert rt.forward(model.base_model, IDS).pooler_output.shape == (2, 16)


def test_classes_of_the_users_own(torch, transformers, rt, tiny):
    class Renamed(transformers.BertForTokenClassification):
        pass

    class Changed(Renamed):
        def forward(self, **keywords):
            return super().forward(**keywords)

    config = tiny("bert").config
    assert rt.forward(Renamed(config), IDS).logits.shape == (2, None, 3)
    wrapper = torch.nn.ModuleDict({"module": Renamed(config)})
    for model in (
        Changed(config),
        wrapper,
        torch.nn.Linear(1, 1),
        Renamed(config).bert.encoder,
        "bert",
    ):
        with pytest.raises(rg.RaggedError, match="not one of transformers' own models"):
            rt.forward(model, IDS)


def test_adapters(rt, tiny, optional):
    peft = optional("peft")
    for settings in [
        peft.LoraConfig(task_type="CAUSAL_LM", alora_invocation_tokens=[5]),
        peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
        peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
    ]:
        model = peft.get_peft_model(tiny("llama", "CausalLM", "sdpa"), settings)
        with pytest.raises(rg.RaggedError, match="adapter 'default'"):
            rt.forward(model, IDS)
    model = peft.get_peft_model(tiny("llama", SEQUENCES), peft.LoraConfig(target_modules=["score"]))
    with pytest.raises(AttributeError, match="modules_to_save"):
        rt.forward(model, IDS)


def test_a_transformers_that_is_too_old(transformers, rt, monkeypatch):
    monkeypatch.setattr(rt._attention.transformers, "__version__", "5.0.0")
    with pytest.raises(ImportError, match=r"5\.5 or later, not 5\.0\.0"):
        rt._attention.register()


def test_positions_that_depend_on_the_longest_sequence(rt, tiny):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    with pytest.raises(rg.RaggedError, match="rope_type='dynamic'"):
        rt.forward(tiny("llama", rope_parameters=rope), IDS)


@pytest.mark.parametrize(("family", "room"), [("bert", LONGEST), ("roberta", LONGEST - 2)])
def test_the_longest_sequence_that_fits(rt, tiny, family, room):
    model = tiny(family)
    assert len(rt.forward(model, [[2], [5] * room]).last_hidden_state[1]) == room
    ids = rg.tensor([[2], [5] * (room + 1)], names="sent")
    for batch in (ids, rg.pack({"ids": ids}, 40)):
        with pytest.raises(rg.RaggedError, match=f"sent 1 has length {room + 1}.*truncate"):
            rt.forward(model, batch)
    assert len(rt.forward(model, rg.pack({"ids": ids}, room, too_long="split")).pooler_output) == 2


PACKED = rg.pack({"input_ids": IDS, "labels": IDS}, 4)
TOKENS, SEQUENCES = "TokenClassification", "SequenceClassification"


@pytest.mark.parametrize(
    ("head", "ids", "fields", "error", "message"),
    [
        (TOKENS, IDS, {"labels": [[0, 1], [0, 1, 2]]}, rg.AlignmentError, "labels .* sequence 0"),
        (TOKENS, IDS, {"labels": [[0, 1, 2]]}, rg.AlignmentError, "batch size"),
        (TOKENS, IDS, {"labels": [[0.5] * 3, [1, 1]]}, TypeError, "labels must have one integer"),
        (TOKENS, IDS, {"label": IDS}, TypeError, "cannot have label;"),
        (TOKENS, IDS, {"use_cache": True}, TypeError, "cannot have use_cache"),
        (TOKENS, IDS, {"attention_mask": [[1] * 3, [1, 0]]}, rg.RaggedError, "sequence 1, item 1"),
        (TOKENS, [[2], [3, 30]], {}, rg.RaggedError, "30 at sequence 1, item 1"),
        (TOKENS, [[2], [-1]], {}, rg.RaggedError, "-1 at sequence 1, item 0"),
        (TOKENS, [["a"]], {}, TypeError, "input_ids must have one integer"),
        (TOKENS, [[], []], {}, rg.RaggedError, "no tokens"),
        (TOKENS, [IDS], {}, rg.AlignmentError, "depth 1"),
        (TOKENS, [2, 5, 3], {}, rg.RaggedError, "a batch of one"),
        (TOKENS, np.ones((2, 3), int), {}, TypeError, "not an array"),
        (TOKENS, ["Rain is due."], {}, TypeError, "not text; tokenize"),
        (TOKENS, {"input_ids": IDS}, {}, TypeError, r"with \*\*"),
        (TOKENS, IDS, {"token_type_ids": [[0] * 3, [0, 2]]}, rg.RaggedError, "2 at sequence 1"),
        (TOKENS, IDS, {"position_ids": [[0] * 3, [24, 0]]}, rg.RaggedError, "24 at sequence 1"),
        (TOKENS, PACKED, {"labels": IDS}, TypeError, "labels is both packed and given"),
        (TOKENS, rg.pack({"a": IDS, "b": IDS}, 4), {}, rg.RaggedError, "called input_ids"),
        ("", IDS, {"labels": IDS}, TypeError, "no head that takes labels"),
        ("QuestionAnswering", IDS, {"start_positions": [0, 1]}, TypeError, "start_positions"),
        (SEQUENCES, IDS, {"labels": IDS}, rg.AlignmentError, "one label for each sequence"),
        (SEQUENCES, IDS, {"labels": [0]}, rg.AlignmentError, "batch size"),
        (SEQUENCES, IDS, {"labels": ["a", "b"]}, TypeError, "labels must be numbers"),
        (SEQUENCES, [[2], []], {}, rg.EmptySequenceError, "sequence 1 has no tokens"),
        (SEQUENCES, PACKED, {}, rg.RaggedError, "not a Packed"),
    ],
)
def test_bad_batches(rt, tiny, head, ids, fields, error, message):
    with pytest.raises(error, match=message):
        rt.model_inputs(tiny("bert", head), ids, **fields)


def test_positions_that_would_hide_a_boundary(rt, tiny):
    with pytest.raises(rg.RaggedError, match="position_ids of your own"):
        rt.forward(tiny("llama", attention="sdpa"), IDS, position_ids=[[0, 1, 2], [3, 4]])


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
def test_keywords_that_were_changed_afterwards(torch, rt, tiny):
    model = tiny("llama")
    inputs = rt.model_inputs(model, IDS)
    for change, message in [
        ({"attention_mask": torch.tensor([[1, 1, 1, 1, 0]])}, "not both"),
        ({"softcap": 30.0}, "has no softcap"),
        ({"s_aux": torch.zeros(4)}, "has no s_aux"),
        ({"position_bias": torch.zeros(5, 5)}, "has no position_bias"),
        ({"output_attentions": True}, "has no output_attentions"),
        ({"cu_seq_lens_k": torch.tensor([0, 2, 5])}, "differ"),
        ({"input_ids": torch.tensor([[2, 3]]), "position_ids": None}, "covers 5 tokens"),
        ({"past_key_values": model(torch.tensor([[2]]), use_cache=True)[1]}, "follow a cache"),
    ]:
        with pytest.raises(rg.RaggedError, match=message):
            model(**inputs | change)


def test_inputs_that_were_made_for_another_model(rt, tiny):
    model = tiny("bert", SEQUENCES)
    other, inputs = copy.deepcopy(model), rt.model_inputs(model, IDS)
    with pytest.raises(rg.RaggedError, match="give this one to model_inputs"):
        other(**inputs)
    unknown = tiny("gemma2", num_key_value_heads=2, head_dim=4)
    with pytest.raises(rg.RaggedError, match="a gemma2 model is not known"):
        unknown(**rt.model_inputs(tiny("llama"), some_ids()))


@pytest.mark.parametrize("sample", [[2, 3], {"ids": [2, 3]}])
def test_samples_with_no_input_ids(rt, tiny, sample):
    with pytest.raises(TypeError, match="a dict that has input_ids"):
        rt.Collator(tiny("bert"))([sample])
