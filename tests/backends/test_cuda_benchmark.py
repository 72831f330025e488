"""`python -m benchmarks --gpu` at a small size, where each row checks that its peers agree."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ragged as rg
from tests.backends.test_cuda import emulated as emulated
from tests.support.counting import torch_uploads
from tests.support.emulator import fake_compute
from tests.torch.test_attention_routes import flash as flash
from tests.torch.test_attention_routes import plain as plain
from tests.transformers.models import tiny_model

pytestmark = pytest.mark.parametrize("on_torch", ["cuda"], indirect=True)

LARGE_ENOUGH = {"max_position_embeddings": 512, "pad_token_id": 0}


@pytest.fixture
def run(request, monkeypatch, capsys, cupy, torch, on_torch):
    """Gives the contenders of each row that a regex chooses, by the row's first two cells."""
    main, gpu, attention, models, scorers = (
        importlib.import_module(f"benchmarks.{name}")
        for name in ("__main__", "gpu", "gpu_attention", "gpu_models", "scorers")
    )
    timed = []

    def seconds(calls):
        timed.append(calls)
        return {name: (call(), 1e-3)[1] for name, call in calls.items()}

    monkeypatch.setattr(gpu, "seconds", seconds)
    monkeypatch.setattr(gpu, "ELEMENTS", 10_000)
    monkeypatch.setattr(attention, "HEADS", 2)
    monkeypatch.setattr(attention, "WORKLOADS", {"three": np.array([5, 1, 7])})
    monkeypatch.setattr(models, "seconds", seconds)
    monkeypatch.setattr(models, "BERT_BASE", tiny_model("bert", **LARGE_ENOUGH).config)
    monkeypatch.setattr(models, "HALF_A_BILLION", tiny_model("qwen2", vocab_size=200).config)
    monkeypatch.setattr(models, "BATCH_SIZES", (4, 2))
    monkeypatch.setattr(scorers, "WORDS", 200)
    monkeypatch.setattr(models, "SHARED_PROMPTS", scorers.draw_job(0, [9], 3, range(2, 5), True))
    if request.config.getoption("emulate"):
        monkeypatch.setattr(gpu.cub, "_compute", lambda: fake_compute)
        pool = SimpleNamespace(free_all_blocks=lambda: None)
        monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: pool, raising=False)
        monkeypatch.setattr(cupy, "__version__", "emulated", raising=False)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no card")
        monkeypatch.setattr(gpu, "DEVICE", "cpu")

    def rows(only):
        monkeypatch.setattr(sys, "argv", ["benchmarks", "--gpu", only])
        main.main()
        lines = [line.split(" | ") for line in capsys.readouterr().out.splitlines()]
        names = [(row[0][2:], row[1]) for row in lines if row[1:] and row[-1] != "ratio |"]
        return dict(zip(names, timed[-len(names) :], strict=True))

    return rows


def test_every_row_agrees_with_its_peers(run):
    rows = run("^[a-z]")
    assert len(rows) == 3 * 14 + 10 + 3 + 4
    assert set(rows["softmax", "batch, new LoD"]) == {"ours", "segment_reduce", "jagged", "padded"}
    assert {"ours", "CUB"} <= set(rows["sum", "short"]) & set(rows["sort", "long"])


def test_the_models_agree_with_the_stock_ones(run):
    assert len(run("BERT")) == 8
    assert len(run("decoder")) == 3


def test_only_the_rows_for_a_new_lod_upload_at_each_call(run, emulated, monkeypatch):
    uploads = torch_uploads(monkeypatch)
    for (_, workload), calls in run("^(sum|expand) (short|batch)").items():
        emulated.events.clear()
        uploads.clear()
        calls["ours"]()
        assert (emulated.events["uploads"] + len(uploads) > 0) == ("new LoD" in workload)


def test_torchs_own_kernel_is_a_peer_for_attention(run, emulated, flash):
    (calls,) = run("attention three, bfloat16$").values()
    assert set(calls) == {"ours", "loop", "jagged", "padded", "varlen_attn"}
    assert flash.calls


@pytest.mark.parametrize("name", ["softmax", "attention"])
def test_a_wrong_result_stops_it(run, monkeypatch, name):
    right = getattr(rg, name)
    monkeypatch.setattr(rg, name, lambda *arguments: right(*arguments) * 1.05)
    with pytest.raises(AssertionError, match=r"not close|disagrees"):
        run(name)
