"""What could be silently wrong is refused, and the error says where or what to do."""

import runpy
import sys

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import LONGEST, assert_close, each_alone, padded

IDS = [[2, 5, 3], [2, 3]]


def test_other_heads(rt, tiny):
    with pytest.raises(rg.RaggedError, match="needs more than a batch of sequences"):
        rt.forward(tiny("bert", "MultipleChoice"), IDS)
    model = tiny("bert", "PreTraining")
    found, alone = rt.forward(model, IDS), each_alone(model, IDS)[1]
    assert_close(found.prediction_logits[1], alone.prediction_logits[0])
    assert_close(found.seq_relationship_logits[1], alone.seq_relationship_logits[0])


def test_classes_of_the_users_own(torch, transformers, rt, tiny):
    class Renamed(transformers.BertForTokenClassification):
        pass

    class Changed(Renamed):
        def forward(self, **keywords):
            return super().forward(**keywords)

    config = tiny("bert").config
    for kind in (Renamed, Changed):
        model = kind(config)
        assert_close(rt.forward(model, IDS).logits[1], each_alone(model, IDS)[1].logits[0])
    wrapper = torch.nn.ModuleDict({"module": Renamed(config)})
    for model in (wrapper, torch.nn.Linear(1, 1), Renamed(config).bert.encoder, "bert"):
        with pytest.raises(rg.RaggedError, match="not a model of transformers"):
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
    settings = peft.LoraConfig(target_modules=["score"], init_lora_weights=False)
    model = peft.get_peft_model(tiny("llama", SEQUENCES), settings)
    assert_close(rt.forward(model, IDS).logits[1:], each_alone(model, IDS)[1].logits)


def test_a_transformers_that_is_too_old(transformers, rt, monkeypatch):
    monkeypatch.setattr(sys.modules["transformers"], "__version__", "5.0.0")
    with pytest.raises(ImportError, match=r"5\.5 or later, not 5\.0\.0"):
        runpy.run_path(rt._requirements.__file__)


def test_positions_that_depend_on_the_longest_sequence(rt, tiny):
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    model = tiny("llama", rope_parameters=rope)
    assert_close(rt.forward(model, IDS)[0][1], each_alone(model, IDS)[1][0][0])
    with pytest.raises(rg.RaggedError, match="past 24 tokens, rope_type='dynamic'"):
        rt.forward(model, [[2], [5] * (LONGEST + 1)])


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
        (TOKENS, [["a"]], {}, TypeError, "input_ids must be integers, not text"),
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


@pytest.mark.filterwarnings("ignore:`past_key_values` is deprecated")
def test_keywords_that_were_changed_afterwards(torch, rt, tiny):
    model = tiny("llama")
    inputs = rt.model_inputs(model, IDS)
    for change, message in [
        ({"attention_mask": torch.tensor([[1, 1, 1, 1, 0]])}, "not both"),
        ({"attention_mask": torch.eye(5, dtype=bool)[None, None]}, "not one number for each"),
        ({"softcap": 30.0}, "has no softcap"),
        ({"s_aux": torch.zeros(4)}, "has no s_aux"),
        ({"position_bias": torch.zeros(5, 5)}, "has no position_bias"),
        ({"output_attentions": True}, "asks for the attention weights"),
        ({"cu_seq_lens_k": torch.tensor([0, 2, 5])}, "differ"),
        ({"input_ids": torch.tensor([[2, 3]]), "position_ids": None}, "covers 5 tokens"),
        ({"past_key_values": model(torch.tensor([[2]]), use_cache=True)[1]}, "continues a cache"),
    ]:
        with pytest.raises(rg.RaggedError, match=message):
            model(**inputs | change)


@pytest.mark.parametrize("attention", ["sdpa", "eager", "ragged"])
@pytest.mark.parametrize(
    ("family", "settings", "fields"),
    [
        ("distilbert", {}, {}),
        ("llama", {"is_causal": False}, {}),
        ("llama", {}, {"position_ids": [[0, 1, 2], [3, 4]]}),
    ],
)
def test_one_row_for_a_model_that_is_not_enabled(rt, tiny, family, settings, fields, attention):
    inputs = rt.model_inputs(tiny(family, **settings), IDS, **fields)
    with pytest.raises((rg.RaggedError, RuntimeError), match=r"enable\(model\)|size"):
        tiny(family, attention=attention, **settings)(**inputs)


@pytest.mark.parametrize("family", ["mpnet", "gemma2", "minimax_m3_vl_text", "llama4_text"])
def test_a_type_that_is_not_listed_with_our_attention(rt, tiny, family):
    with pytest.raises(rg.RaggedError, match=r"load it without that, and call .*enable"):
        tiny(family, attention="ragged")(**padded(IDS))


def test_calls_that_need_another_function(transformers, rt, tiny):
    model = rt.enable(tiny("llama", "CausalLM"))
    with pytest.raises(TypeError, match=r"call ragged.transformers.forward\(model, x\)"):
        model(rg.tensor(IDS).to("torch"))
    with pytest.raises(rg.RaggedError, match=r"for generate, use .*ragged.pad\(x, side='left'\)"):
        model.generate(**rt.model_inputs(model, IDS), max_new_tokens=2)
    flattened = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    batch = flattened([{"input_ids": row} for row in IDS])
    with pytest.raises(rg.RaggedError, match=r"first call .*enable"):
        tiny("llama", "CausalLM", "ragged")(**batch)
    with pytest.raises(rg.RaggedError, match="each packed row for one sequence"):
        rt.enable(tiny("bert", SEQUENCES))(**batch | {"labels": None})


@pytest.mark.parametrize("sample", [[2, 3], {"ids": [2, 3]}])
def test_samples_with_no_input_ids(rt, tiny, sample):
    with pytest.raises(TypeError, match="a dict that has input_ids"):
        rt.Collator(tiny("bert"))([sample])
