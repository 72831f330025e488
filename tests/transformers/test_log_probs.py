"""`log_probs` gives what each prompt and completion give alone, from any causal model."""

import copy
import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ragged as rg
from tests.transformers.models import COMPLETIONS, PROMPTS, assert_close, assert_same_gradients
from tests.transformers.test_families import FAMILIES
from tests.transformers.test_sharing import CAUSAL

PAIRS = [(p, c) for p, each in zip(PROMPTS, COMPLETIONS, strict=True) for c in each if c]
SCORED = sum(len(c) for _, c in PAIRS)
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")


@pytest.fixture(autouse=True)
def small_chunks(rt, monkeypatch):
    monkeypatch.setattr(rt._chunks, "_MOST_KEPT", 100)
    monkeypatch.setattr(rt._chunks, "_CHUNK", 7 * SCORED)


@pytest.fixture
def largest_logits(torch, monkeypatch):
    """From a model to a list that gets the number of logits that its head makes at a time."""

    def watch(model):
        sizes, linear = [], torch.nn.functional.linear
        start = model.get_output_embeddings().weight.untyped_storage().data_ptr()

        def counting(x, weight, *bias):
            if weight.untyped_storage().data_ptr() == start:
                sizes.append(x.shape[:-1].numel() * len(weight))
            return linear(x, weight, *bias)

        monkeypatch.setattr(torch.nn.functional, "linear", counting)
        monkeypatch.setattr("ragged.transformers._chunks.linear", counting)
        return sizes

    return watch


def by_definition(torch, model, temperature=1.0):
    found = []
    for prompt, completion in PAIRS:
        logits = model(input_ids=torch.tensor([prompt + completion]), use_cache=False).logits
        every = (logits[0, -len(completion) - 1 : -1] / temperature).log_softmax(1)
        found.append(every[range(len(completion)), completion])
    return torch.cat(found)


def check(torch, rt, model, stock=None, temperature=1.0):
    stock = stock or copy.deepcopy(model)
    found = rt.log_probs(model, PROMPTS, COMPLETIONS, temperature=temperature)
    expected = by_definition(torch, stock, temperature)
    assert (found.lod, found.values.dtype) == (rg.tensor(COMPLETIONS).lod, torch.float32)
    assert_close(found.values, expected)
    weights = torch.linspace(-1, 2, SCORED) / SCORED
    torch.autograd.backward([found.values, expected], [weights, weights.to(expected)])
    assert_same_gradients(getattr(model, "module", model), stock)


@pytest.mark.parametrize("family", CAUSAL)
def test_every_listed_type(torch, rt, tiny, heads_of, largest_logits, family):
    assert "CausalLM" in heads_of(family)
    model = tiny(family, "CausalLM", **{"is_decoder": True} if FAMILIES[family].is_encoder else {})
    stock, sizes = copy.deepcopy(model), largest_logits(model)
    check(torch, rt, model, stock, temperature=0.7)
    assert 0 < max(sizes) <= 7 * SCORED
    inputs = [p + c[:-1] for p, c in PAIRS]
    assert rt.usage(model)[1:] == (rg.prefix_tree(inputs).tensor.lod.num_items, {})


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("cohere", {"logit_scale": 0.3}),
        ("granite", {"logits_scaling": 3.0}),
        ("hyperclovax", {"logits_scaling": 3.0}),
        ("gemma3_text", {"final_logit_softcapping": 1.5}),
        ("gemma2", {"final_logit_softcapping": 2.0, "sliding_window": 24}),
        ("phi", {}),  # a bias
        ("mamba", {}),
        ("opt", {}),
        ("openai-gpt", {}),  # which does not say that it is causal
        ("rwkv", {}),  # which `enable` refuses
    ],
)
def test_scales_caps_and_other_types(
    torch, rt, tiny, largest_logits, monkeypatch, family, settings, is_whole
):
    model = tiny(family, "CausalLM", **settings).eval()
    rt.log_probs(model, [[4]], [[5]])  # which may try the model first
    stock, sizes = rt.disable(copy.deepcopy(model)), largest_logits(model)
    if is_whole:
        monkeypatch.setattr(rt._chunks, "_MOST_KEPT", 1000)
    check(torch, rt, model, stock, temperature=1.3)
    assert family == "rwkv" or max(sizes) == (30 if is_whole else 7) * SCORED


def test_positions_that_depend_on_the_longest_row(torch, rt, tiny):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 16}
    rope |= {"short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "factor": 1.5}
    check(torch, rt, tiny("llama", "CausalLM", rope_parameters=rope))


def changed_llama(torch, transformers, tiny, change):
    class Changed(transformers.LlamaForCausalLM):
        def forward(self, *arguments, **options):
            output = super().forward(*arguments, **options)
            output["logits"] = change(self, output.logits)
            return output

    model = tiny("llama", "CausalLM")
    model.__class__, model.offsets = Changed, torch.nn.Parameter(torch.zeros(30).double())
    return model


@pytest.mark.parametrize(
    "change",
    [
        lambda model, logits: logits.index_fill(-1, logits.new_tensor([29]).long(), -1e9),
        lambda model, logits: logits + model.offsets,  # which are zeros, but are trained
        lambda model, logits: logits.clamp(max=1),
        lambda model, logits: logits[..., :28],
        lambda model, logits: logits.mul_(-2),
    ],
)
def test_whatever_else_the_library_does_to_its_logits(
    torch, transformers, rt, tiny, monkeypatch, change
):
    monkeypatch.setattr(rt._scoring, "runs_known_code", lambda *_: True)
    check(torch, rt, changed_llama(torch, transformers, tiny, change))


@pytest.mark.parametrize("how", ["subclass", "wrapped first", "wrapped last", "layer"])
def test_code_of_the_users_own_that_goes_by_the_place(torch, transformers, rt, tiny, how):
    def late(logits):
        return logits * (1 + (torch.arange(logits.shape[1]) > 13))[:, None]

    class Late(torch.nn.Linear):
        def forward(self, x):
            return late(super().forward(x))

    def build(line):
        if how == "subclass":
            return changed_llama(torch, transformers, tiny, lambda model, logits: late(logits))
        model = tiny("llama", "CausalLM")
        if how == "layer":
            model.lm_head.__class__ = Late
            return model
        usual = (line(model) if how == "wrapped last" else model).forward

        @functools.wraps(usual)
        def forward(**options):
            output = usual(**options)
            output["logits"] = late(output.logits)
            return output

        model.forward = forward
        return model

    check(torch, rt, build(rt.enable), build(lambda model: model))


@pytest.mark.parametrize("family", ["llama", "mamba"])
def test_hidden_states_are_not_spread_over_the_padded_batch(rt, tiny, monkeypatch, family):
    taps, tap = [], rt._scoring.Tap
    monkeypatch.setattr(rt._scoring, "Tap", lambda *given: taps.append(tap(*given)) or taps[0])
    rt.log_probs(tiny(family, "CausalLM"), PROMPTS, COMPLETIONS)
    assert taps[0].hidden.shape == (1, SCORED, 16)


def test_a_model_that_accelerate_prepared_and_then_unwraps(torch, rt, tiny, optional, monkeypatch):
    accelerate, stock, dtypes = optional("accelerate"), tiny("llama", "CausalLM").float(), set()
    chunks = rt._chunks._chunks
    monkeypatch.setattr(
        rt._chunks, "_chunks", lambda x, *rest: dtypes.add(x.dtype) or chunks(x, *rest)
    )
    accelerate.state.AcceleratorState._reset_state(True)
    accelerator = accelerate.Accelerator(cpu=True, mixed_precision="bf16")
    try:
        model = accelerator.prepare(copy.deepcopy(stock))
        found = rt.log_probs(model, PROMPTS, COMPLETIONS)
        model = accelerator.unwrap_model(model, keep_fp32_wrapper=False)
    finally:
        accelerate.state.AcceleratorState._reset_state(True)
    assert_close(found.values, by_definition(torch, stock), 0.05)
    assert dtypes == {torch.bfloat16}
    assert_close(by_definition(torch, model), by_definition(torch, stock))
    check(torch, rt, pickle.loads(pickle.dumps(model)), stock)


@pytest.mark.parametrize("name", ["lm_head", "model.layers.0.mlp"])
def test_hooks_of_the_users_own(torch, rt, tiny, name):
    model = tiny("llama", "CausalLM")
    model.get_submodule(name).register_forward_hook(lambda _, __, x: x.cumsum(1))
    check(torch, rt, model)


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
@pytest.mark.parametrize("kind", ["lora", "head", "saved", "prompt", "prefix"])
def test_peft(torch, rt, tiny, optional, largest_logits, kind):
    peft, common = optional("peft"), {"task_type": "CAUSAL_LM"}
    lora = common | {"init_lora_weights": False}
    settings = {
        "lora": peft.LoraConfig(**lora),
        "head": peft.LoraConfig(**lora, target_modules=["lm_head"]),
        "saved": peft.LoraConfig(**lora, modules_to_save=["lm_head"]),
        "prompt": peft.PromptTuningConfig(**common, num_virtual_tokens=3),
        "prefix": peft.PrefixTuningConfig(**common, num_virtual_tokens=3),
    }
    model = peft.get_peft_model(tiny("llama", "CausalLM"), settings[kind]).double()
    stock, sizes = copy.deepcopy(model), largest_logits(model)
    check(torch, rt, model, stock)
    assert 0 < max(sizes) <= 7 * SCORED


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
def test_checkpointing(torch, rt, tiny):
    model = tiny("mistral", "CausalLM").train()
    model.gradient_checkpointing_enable()
    check(torch, rt, model)


@pytest.mark.parametrize("how", ["autocast", "weights"])
def test_bfloat16(torch, rt, tiny, how):
    stock = tiny("phi", "CausalLM").float()
    model, expected = copy.deepcopy(stock), by_definition(torch, stock)
    with torch.autocast("cpu", torch.bfloat16, enabled=how == "autocast"):
        found = rt.log_probs(model.bfloat16() if how == "weights" else model, PROMPTS, COMPLETIONS)
    assert found.values.dtype == torch.float32
    assert 1e-4 < (found.values - expected).abs().max() < 0.15
    torch.autograd.backward([found.values.mean(), expected.mean()])
    assert_close(*([x.grad for x in m.parameters()] for m in (model, stock)), 0.05)


@pytest.mark.filterwarnings("ignore::UserWarning:torch")
@pytest.mark.parametrize("option", [None, "find_unused_parameters", "static_graph"])
def test_ddp_sees_every_gradient(torch, rt, tiny, tmp_path, option):
    distributed, stock, buckets = torch.distributed, tiny("llama", "CausalLM"), []

    def note(state, bucket):
        buckets.append(bucket.buffer().clone())
        (done := torch.futures.Future()).set_result(bucket.buffer())
        return done

    store = distributed.FileStore(str(tmp_path / "store"), 1)
    distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        options = {option: True} if option else {}
        model = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(stock), **options)
        model.register_comm_hook(None, note)
        for _ in range(3):
            model.zero_grad(), stock.zero_grad(), buckets.clear()
            check(torch, rt, model, stock)
            assert_close(
                sum(x.sum() for x in buckets), sum(x.grad.sum() for x in stock.parameters())
            )
            assert buckets
    finally:
        distributed.destroy_process_group()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The .grad attribute")
def test_a_compiled_model_between_its_other_calls(torch, rt, tiny):
    stock = tiny("llama", "CausalLM", num_hidden_layers=1)
    torch.compiler.reset()
    compiled = torch.compile(copy.deepcopy(stock), backend="aot_eager")
    expected = by_definition(torch, stock)
    ids = torch.tensor([PROMPTS[0]])
    for _ in range(2):
        assert_close(compiled(ids).logits, stock(ids).logits)
        assert_close(rt.log_probs(compiled, PROMPTS, COMPLETIONS).values, expected)


def test_threads(torch, rt, pair):
    model, stock = pair("llama", "CausalLM")
    ids = torch.tensor([PROMPTS[0]])
    jobs = [lambda: rt.log_probs(model, PROMPTS, COMPLETIONS).values, lambda: model(ids).logits]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda job: job(), jobs * 20))
    assert_close(found, [by_definition(torch, stock), stock(ids).logits] * 20)


def test_one_completion_to_a_prompt_and_any_kind_of_ids(torch, rt, pair):
    model, stock = pair("gpt2", "CausalLM")
    prompts, completions = zip(*PAIRS, strict=True)
    named = rg.tensor(completions, np.uint8, names=["answer"])
    with torch.no_grad():
        found = rt.log_probs(model, rg.tensor(prompts, names=["question"]).to("torch"), named)
    assert (found.lod, found.lod.names, found.requires_grad) == (named.lod, ("answer",), False)
    assert_close(found.values, by_definition(torch, stock))


@pytest.mark.parametrize(
    ("prompts", "completions"), [([], []), ([[4]], [[]]), ([[4], [5]], [[], [[]]])]
)
def test_nothing_to_score(torch, rt, tiny, prompts, completions):
    found = rt.log_probs(tiny("llama", "CausalLM"), prompts, completions)
    assert (found.tolist(), found.values.dtype) == (completions, torch.float32)
    assert found.requires_grad


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"prompts": [[4], []]}, rg.EmptySequenceError, "sequence 1 of prompts is empty"),
        ({"prompts": [[4]]}, rg.AlignmentError, "prompts and completions differ in batch size"),
        ({"prompts": [[[4]], [[5]]]}, rg.AlignmentError, "prompts must have depth 1"),
        ({"prompts": ["a", "b"]}, TypeError, "prompts must be integers, not text"),
        ({"prompts": np.ones((2, 2), int)}, TypeError, "prompts must be ragged"),
        ({"prompts": {"input_ids": []}}, TypeError, "prompts is a dict"),
        ({"prompts": [[4], [-1]]}, rg.RaggedError, "prompts has -1 at sequence 1, item 0"),
        (
            {"completions": [[[6]], [[7], [30]]]},
            rg.RaggedError,
            r"has 30 at sequence \(1, 1\), item 0",
        ),
        ({"completions": [["a"], ["b"]]}, TypeError, "completions must be integers, not text"),
        ({"completions": [[6.0], [7.0]]}, TypeError, "completions must have one integer"),
        ({"completions": [[[[6]]], [[[7]]]]}, rg.AlignmentError, "depth 1 or 2, not 3"),
        ({"completions": [[[6] * 24], [[7], [8] * 25]]}, rg.RaggedError, r"\(1, 1\) has length 26"),
        ({"temperature": 0}, rg.RaggedError, "temperature must be above 0"),
        ({"temperature": np.inf}, rg.RaggedError, "temperature must be finite"),
    ],
)
def test_bad_input(rt, tiny, given, error, message):
    with pytest.raises(error, match=message):
        rt.log_probs(
            tiny("gpt2", "CausalLM"), **{"prompts": [[4], [5]], "completions": [[6], [7]]} | given
        )


@pytest.mark.parametrize(
    ("family", "head", "settings"),
    [
        ("llama", "", {}),
        ("llama", "SequenceClassification", {}),
        ("llama", "CausalLM", {"is_causal": False}),
        ("bert", "CausalLM", {}),
        ("bert", "MaskedLM", {}),
        ("t5", "Seq2SeqLM", {}),
        ("cpmant", "CausalLM", {}),  # which has a cache, but sees both ways
    ],
)
def test_other_models_are_refused(rt, tiny, family, head, settings):
    with pytest.raises(rg.RaggedError, match="is not a causal language model"):
        rt.log_probs(tiny(family, head, **settings), [[4]], [[5]])
