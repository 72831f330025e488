"""Under autocast, an operation has the dtype that torch's own gives for a dense tensor."""

from contextlib import contextmanager

import pytest

import ragged as rg

NAMES = "sum prod mean var std logsumexp cumsum softmax log_softmax".split()  # noqa: SIM905


@contextmanager
def cuda_autocast_with_no_gpu(torch):
    from torch._subclasses.fake_tensor import FakeTensorMode

    torch.set_autocast_enabled("cuda", True)
    try:
        with FakeTensorMode(allow_non_fake_inputs=True):
            yield
    finally:
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float64"])
def test_on_the_cpu(torch, make, name, dtype):
    x = make([3, 3], dtype=getattr(torch, dtype)).requires_grad_()
    with torch.autocast("cpu"):
        found, expected = getattr(rg, name)(x), getattr(torch, name)(x.values.view(2, 3), 1)
    assert found.dtype == expected.dtype
    assert getattr(rg, name)(x).dtype == x.dtype


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")
def test_a_product_does_not_overflow(torch, is_compiled):
    def product(x):
        with torch.autocast("cpu", torch.float16):
            return rg.prod(x)

    product = torch.compile(product, backend="aot_eager") if is_compiled else product
    assert product(rg.tensor([[300, 300], [2]], "float16").to("torch")).tolist() == [90000, 2]


@pytest.mark.parametrize("name", NAMES)
def test_on_cuda(torch, name):
    with cuda_autocast_with_no_gpu(torch):
        dense = torch.empty((2, 3), dtype=torch.bfloat16, device="cuda")
        x, expected = rg.from_lengths(dense.view(6), [3, 3]), getattr(torch, name)(dense, 1).dtype
        assert (expected == torch.float32) == (name not in ("mean", "var", "std"))
        assert getattr(rg, name)(x).dtype == expected
        if name == "sum":
            assert rg.sum(x, weights=x).dtype == expected
        if "softmax" in name:
            assert getattr(rg, name)(dense, axis=1).dtype == expected
