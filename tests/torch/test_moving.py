"""A tensor moves, is saved and is taken apart as torch's own are."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ragged as rg


def test_to_takes_what_torchs_takes(torch):
    x, half, meta = (
        rg.tensor([[1.0, 2.0], [3.0]], names="sent"),
        torch.float16,
        torch.device("meta"),
    )
    for arguments, options in [
        (("cpu",), {}),
        ((meta,), {"non_blocking": True}),
        ((half,), {}),
        ((half, True), {}),
        (("meta", half), {}),
        ((None, half, True), {}),
        ((torch.ones(1, dtype=half, device=meta),), {}),
        ((), {"device": "meta", "dtype": half}),
        ((), {"device": None, "dtype": half}),
    ]:
        expected = torch.from_numpy(x.values).to(*arguments, **options)
        for source in (x, x.to("torch")):
            y = source.to(*arguments, **options)
            assert (y.dtype, y.device, y.lod) == (expected.dtype, expected.device, x.lod)
    assert x.to("torch", dtype=half).dtype == x.to(x.to(half)).dtype == half
    y = x.to("cpu")
    assert y.to("cpu").values is y.values
    assert y.to("cpu", copy=True).values.data_ptr() != y.values.data_ptr()


def test_what_to_refuses(torch):
    x = rg.tensor([[1.0]])
    for source in (x, x.astype(str)):
        with pytest.raises(rg.BackendError, match="no back end 'cdua'"):
            source.to("cdua")
    with pytest.raises(rg.BackendError, match="cannot use the device 'cuda:99'"):
        x.to("cuda:99")
    with pytest.raises(TypeError, match="use astype"):
        x.to("numpy", dtype="f4")


@pytest.mark.parametrize("dtype", [np.dtypes.StringDType(), "U3", object, "M8[D]"])
def test_what_is_not_numbers_stays_where_it_is(torch, dtype):
    x = rg.from_lengths(np.array(["2020"]).astype(dtype), [1])
    assert x.to(torch.device("meta"), non_blocking=True).values is x.values
    with pytest.raises(rg.BackendError, match="keep strings and objects in NumPy"):
        x.to("torch", non_blocking=True)


def test_repr_shows_the_device_and_tracking(torch):
    x = rg.tensor([[1.0], []]).to("torch").requires_grad_()
    assert repr(x) == "RaggedTensor([[1.0], []], dtype=torch.float64, requires_grad=True)"
    assert repr(x.detach()) == "RaggedTensor([[1.0], []], dtype=torch.float64)"
    assert repr(x.detach().to("meta")).endswith("[[...], []], dtype=torch.float64, device='meta')")


def test_a_loader_pins_the_values(torch, monkeypatch):
    """Pinning needs a GPU, so a copy stands for it."""
    monkeypatch.setattr(torch.Tensor, "pin_memory", torch.Tensor.clone)
    batch = rg.collate([{"ids": [1, 2], "words": ["a"]}], backend="torch")
    pinned = torch.utils.data._utils.pin_memory.pin_memory(batch)
    assert pinned["ids"].values.data_ptr() != batch["ids"].values.data_ptr()
    assert [x.tolist() for x in pinned.values()] == [[[1, 2]], [["a"]]]


def test_collate_onto_torch(torch):
    samples = [{"ids": [1, 2], "tags": [], "label": 0.5, "title": "a", "words": ["b"]}] * 2
    batch = rg.collate(samples, backend="torch", dtypes={"tags": torch.int8, "label": "bfloat16"})
    dtypes = [batch[name].dtype for name in ("ids", "tags", "label")]
    assert dtypes == [torch.int64, torch.int8, torch.bfloat16]
    assert (batch["title"].tolist(), batch["words"].tolist()) == (["a"] * 2, [["b"]] * 2)
    batch = rg.collate(
        [(torch.ones(2), torch.tensor(3))], backend="numpy", dtypes={0: "i1", 1: "f4"}
    )
    assert [x.dtype for x in batch] == [np.int8, np.float32]


def test_a_batch_encoding_moves(torch):
    from transformers import BatchEncoding

    batch = BatchEncoding(rg.collate([{"ids": [1, 2], "words": ["a"]}])).to("meta")
    assert (batch["ids"].device.type, batch["words"].tolist()) == ("meta", [["a"]])


def test_a_checkpoint_from_version_0_2_loads_as_weights(torch):
    with torch.serialization.safe_globals([rg.RaggedTensor, rg.LoD]):
        loaded = torch.load(Path(__file__).parents[1] / "data/stored/format2.pt", weights_only=True)
    assert loaded["x"].tolist() == [[[1, 200]], [], [[3], []]]
    assert (loaded["lod"], loaded["lod"].names) == (loaded["x"].lod, ("doc", None))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int64"])
def test_saved_tensors_load_as_weights(torch, dtype):
    x = rg.tensor([[[1, 200]], [], [[3], []]], dtype, names=(np.str_("doc"), None)).to("torch")
    file = io.BytesIO()
    torch.save({"x": x, "part": x[2:], "lod": x.lod}, file)
    file.seek(0)
    with torch.serialization.safe_globals([rg.RaggedTensor, rg.LoD]):
        loaded = torch.load(file, weights_only=True)
    assert (loaded["x"].tolist(), loaded["part"].tolist()) == (x.tolist(), x[2:].tolist())
    assert (loaded["x"].dtype, loaded["lod"], loaded["lod"].names) == (
        x.dtype,
        x.lod,
        ("doc", None),
    )


def test_a_tensor_is_a_pytree(torch, make):
    pytree, x = torch.utils._pytree, make([[2], [1, 2]], names=("doc", "sent"))
    (leaf,), spec = pytree.tree_flatten({"x": x})
    assert leaf is x.values
    assert repr(pytree.tree_unflatten([-leaf], spec)["x"]) == repr(-x)
    assert spec != pytree.tree_structure({"x": rg.from_lengths(leaf, [[2], [2, 1]])})
    with pytest.raises(rg.LoDError, match="cover 3 items"):
        pytree.tree_map(lambda values: values[1:], x).tolist()


FIRST_USE = """
def pool(values, lengths):
    return ragged.sum(ragged.from_lengths(values, lengths) * 2)
print(torch.compile(pool, backend="eager")(torch.ones(3), [2, 1]).tolist())
print(torch.utils._pytree.tree_leaves(ragged.tensor([[7]])))
print(type(torch._dynamo.__loader__).__name__)
"""


@pytest.mark.parametrize("imports", ["ragged, torch", "torch._dynamo, ragged"])
def test_either_library_may_be_imported_first(torch, imports):
    command = [sys.executable, "-W", "error::RuntimeWarning", "-c", f"import {imports}{FIRST_USE}"]
    output = subprocess.check_output(command, text=True)
    assert output.splitlines() == ["[4.0, 2.0]", "[array([7])]", "SourceFileLoader"]


def test_a_jagged_tensor_comes_back_with_its_own_offsets(torch):
    offsets = torch.tensor([0, 2, 3], dtype=torch.int32)
    n = torch.nested.nested_tensor_from_jagged(torch.arange(3.0)[:, None], offsets)
    x = rg.from_nested(n)
    assert (n + rg.to_nested(rg.cumsum(x))).values().tolist() == [[0], [2], [4]]
    offsets[1] = 1
    assert rg.to_nested(x).offsets().tolist() == [0, 2, 3]


@pytest.mark.parametrize("on_torch", ["cuda"], indirect=True)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_allocates_what_cupys_kernels_return(torch, on_torch, dtype):
    """Memory that came through DLPack cannot be resized."""
    x = on_torch(rg.tensor([[1, 2], [3]], dtype))
    for result in (rg.softmax(x).values, rg.sum(x), rg.pad(x).values, rg.argsort(x).values):
        assert result.untyped_storage().resizable()
