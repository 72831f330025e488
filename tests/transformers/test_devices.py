"""An enabled model on another device than the CPU: its results, and how often the host waits."""

import copy

import pytest

import ragged as rg
from tests.support.counting import waits_for_the_gpu
from tests.transformers.models import (
    COMPLETIONS,
    PROMPTS,
    ROWS,
    assert_close,
    each_alone,
    padded,
    some_ids,
)

# The family, the head, its rows, and whether the call has labels.
CALLS = {
    "encoder": ("bert", "", some_ids(), False),
    "positions from the ids": ("roberta", "MaskedLM", some_ids(), True),
    "classifier": ("llama", "SequenceClassification", some_ids(), False),
    "shared prefixes": ("qwen2", "CausalLM", ROWS, True),
    "windows": ("modernbert", "TokenClassification", some_ids(), False),
}


def batch_for(name):
    *_, rows, has_labels = CALLS[name]
    batch = padded(rows)
    labels = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)
    return batch | ({"labels": labels} if has_labels else {})


@pytest.fixture
def any_size(rt, monkeypatch):
    monkeypatch.setattr(rt._sharing, "_LEAST_OFF_A_CPU", 1)
    monkeypatch.setattr(rt._small_batches, "_OPERATIONS", {})


@pytest.fixture
def far(torch, rt, monkeypatch):
    """Makes tensors that are as if on a device, and has a list of the `waits` for it."""

    class Far(torch.Tensor):
        waits = []  # noqa: RUF012

        @classmethod
        def __torch_function__(cls, function, types, arguments=(), options=None):
            if function.__name__ in ("numpy", "item", "tolist", "equal", "__bool__", "__int__"):
                cls.waits.append(function.__name__)
            result = super().__torch_function__(function, types, arguments, options)
            is_computed = torch.is_tensor(result) and result.is_floating_point() and result.ndim > 2
            return result.as_subclass(torch.Tensor) if is_computed else result

    def fetch(tensors):
        Far.waits.append("fetch")
        return [x.as_subclass(torch.Tensor).clone() for x in tensors]

    def rows_at(values, numbers):  # which on the CPU goes through NumPy
        return values[torch.tensor(numbers)]

    monkeypatch.setattr(rt._host, "is_near", lambda x: not isinstance(x, Far))
    monkeypatch.setattr(rt._host, "fetch", fetch)
    monkeypatch.setattr(rt._tokens, "picked", rows_at)
    return Far


@pytest.mark.parametrize("name", [name for name in CALLS if "ids" not in name])
def test_a_call_waits_once(torch, pair, far, name):
    model, _ = pair(*CALLS[name][:2])
    batch = batch_for(name)
    expected = model(**batch)[0]
    found = model(**{key: x.as_subclass(far) for key, x in batch.items()})[0]
    assert far.waits == ["fetch"]
    assert torch.equal(found, expected)


def test_a_mask_on_the_host_needs_no_wait(rt, pair, far):
    model, batch = rt.enable(pair("llama")[0], share=False), padded(some_ids())
    model(batch["input_ids"].as_subclass(far), batch["attention_mask"])
    assert (far.waits, rt.usage(model).as_usual) == ([], {})


def test_what_a_call_uploads_it_need_not_read_back(torch, rt):
    labels = torch.arange(3)
    with rt._host.reading({}, inherits=False):
        uploaded = rt._host.moved(labels, "meta")  # a device that nothing can be read from
        assert uploaded.is_meta
        assert rt._host.on_host(uploaded) is labels
    with pytest.raises(NotImplementedError, match="meta"):
        rt._host.on_host(uploaded)


def test_a_mask_that_a_hook_changes_is_read_again(torch, pair, far):
    def hide_more(module, arguments, options):
        options["attention_mask"][2, :5] = 0

    results = []
    for model in pair("llama", "TokenClassification"):
        model.model.register_forward_pre_hook(hide_more, with_kwargs=True)
        batch = padded(some_ids(), "left")
        batch["attention_mask"] = batch["attention_mask"].as_subclass(far)
        results.append(model(**batch).logits[batch["attention_mask"].as_subclass(torch.Tensor) > 0])
    torch.testing.assert_close(*results, rtol=1e-5, atol=1e-5)


@pytest.fixture
def small_gpu(rt, monkeypatch):
    """On which a tiny model in float32 needs 200 places."""
    monkeypatch.setattr(rt._small_batches, "multiprocessors_of", lambda _: 2)
    monkeypatch.setattr(rt._small_batches, "_OPERATIONS", {4: 100 * 24 * 16**2, 2: 1e9})


@pytest.mark.parametrize("head", ["", "TokenClassification"])
def test_a_small_batch_runs_as_usual(torch, rt, pair, small_gpu, head):
    model, stock = (each.float() for each in pair("bert", head))
    small, large = padded(some_ids()), padded(some_ids() * 2)
    assert torch.equal(model(**small)[0], stock(**small)[0])
    model(**large)
    assert rt.usage(model) == (300, 100 + 86, {"the batch is too small to keep the GPU busy": 1})
    with torch.autocast("cpu", torch.bfloat16):
        model(**large)
    assert rt.usage(model).computed == 100 + 86 + 200


def test_an_answers_loss_does_not_depend_on_the_size(torch, rt, pair, small_gpu):
    model = pair("bert", "QuestionAnswering", num_labels=2)[0].float()
    places = torch.zeros(5, dtype=torch.long)
    losses = [
        model(**padded(some_ids() * n), start_positions=starts, end_positions=starts).loss
        for n, starts in ((1, places), (2, places.repeat(2)))
    ]
    assert_close(*losses)


def test_small_packed_rows_are_still_kept_apart(torch, rt, pair, small_gpu):
    model, ids = pair("llama")[0].float(), some_ids()
    expected = torch.cat([each[0][0] for each in each_alone(model, ids)])
    inputs = rt.model_inputs(model, ids)
    for call in inputs, {name: inputs[name] for name in ("input_ids", "position_ids")}:
        assert_close(model(**call)[0][0], expected, 1e-4)


def test_a_trial_is_never_too_small(torch, rt, tiny, small_gpu):
    class ReadsPadding(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.encoder = tiny("bert").float()

        def forward(self, input_ids, attention_mask):
            return self.encoder(input_ids, attention_mask)[0].mean(1)

    with pytest.raises(rg.RaggedError, match="cannot skip its padding"):
        rt.enable(ReadsPadding())


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("float16", 0.05)])
def test_on_a_gpu(torch, gpu, rt, tiny, any_size, name, dtype, tolerance):
    stock = tiny(*CALLS[name][:2]).eval().to(gpu, getattr(torch, dtype))
    model = rt.enable(copy.deepcopy(stock))
    batch = {key: x.to(gpu) for key, x in batch_for(name).items()}
    is_token = batch["attention_mask"][..., None]

    def both_passes(each):
        result = each(**batch)[0].float()
        result = result * is_token if result.ndim == 3 else result
        result.sin().mean().backward()
        gradients = [x.grad.flatten().float() for x in each.parameters() if x.grad is not None]
        each.zero_grad()
        return result.detach(), torch.cat(gradients)

    for found, expected in zip(both_passes(model), both_passes(stock), strict=True):
        assert (found - expected).norm() <= tolerance * expected.norm()
    assert rt.usage(model).as_usual == {}
    with waits_for_the_gpu() as waits:
        model(**batch)
    assert len(waits) == 1, waits


def test_log_probs_on_a_gpu(torch, gpu, rt, tiny, any_size):
    model = tiny("llama", "CausalLM").eval().float()
    expected = rt.log_probs(model, PROMPTS, COMPLETIONS).values
    found = rt.log_probs(model.to(gpu), PROMPTS, COMPLETIONS).values
    torch.testing.assert_close(found.cpu(), expected, rtol=1e-4, atol=1e-4)
