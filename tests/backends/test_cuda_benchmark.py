"""`python -m benchmarks --gpu` at a small size, where each row checks that its peers agree."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import ragged as rg
from tests.backends.test_cuda import emulated as emulated
from tests.torch.test_attention import flash_calls as flash_calls

pytestmark = pytest.mark.parametrize("on_torch", ["cuda"], indirect=True)


@pytest.fixture
def run(request, monkeypatch, capsys, cupy, torch, on_torch):
    """Gives the contenders of each row that a regex chooses, by the row's first two cells."""
    main, gpu, attention = (
        importlib.import_module(f"benchmarks.{name}")
        for name in ("__main__", "gpu", "gpu_attention")
    )
    timed = []

    def seconds(calls):
        timed.append(calls)
        return {name: (call(), 1e-3)[1] for name, call in calls.items()}

    monkeypatch.setattr(gpu, "seconds", seconds)
    monkeypatch.setattr(gpu, "ELEMENTS", 10_000)
    monkeypatch.setattr(attention, "HEADS", 2)
    monkeypatch.setattr(attention, "WORKLOADS", {"three": np.array([5, 1, 7])})
    if request.config.getoption("emulate"):
        pool = SimpleNamespace(free_all_blocks=lambda: None)
        monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: pool, raising=False)
        monkeypatch.setattr(cupy, "__version__", "emulated", raising=False)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "no card")
        monkeypatch.setattr(gpu, "DEVICE", "cpu")

    def rows(only):
        monkeypatch.setattr(sys, "argv", ["benchmarks", "--gpu", only])
        main.main()
        lines = [line.split(" | ") for line in capsys.readouterr().out.splitlines()]
        names = [(cells[0][2:], cells[1]) for cells in lines if "1" in cells[1:3]]
        return dict(zip(names, timed[-len(names) :], strict=True))

    return rows


def test_every_row_agrees_with_torch(run):
    rows = run("")
    assert len(rows) == 3 * 14 + 9 + 4
    assert set(rows["softmax", "batch, new LoD"]) == {"ours", "segment_reduce", "jagged", "padded"}


def test_only_the_rows_for_a_new_lod_upload_at_each_call(run, emulated):
    for (_, workload), calls in run("^(sum|expand) (short|batch)").items():
        emulated.events.clear()
        calls["ours"]()
        assert (emulated.events["uploads"] > 0) == ("new LoD" in workload)


def test_torchs_own_kernel_is_a_peer_for_attention(run, emulated, flash_calls):
    (calls,) = run("attention three, bfloat16$").values()
    assert set(calls) == {"ours", "loop", "jagged", "padded", "varlen_attn"}
    assert flash_calls


@pytest.mark.parametrize("name", ["softmax", "attention"])
def test_a_wrong_result_stops_it(run, monkeypatch, name):
    right = getattr(rg, name)
    monkeypatch.setattr(rg, name, lambda *arguments: right(*arguments) * 1.05)
    with pytest.raises(AssertionError, match=r"not close|disagrees"):
        run(name)
