"""What a user's type checker sees. mypy checks this file, and nothing runs it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from typing_extensions import assert_type

import ragged as rg
from ragged import RaggedTensor


def softmax(x: RaggedTensor, dense: NDArray[np.float32]) -> None:
    assert_type(rg.softmax(x), RaggedTensor)
    assert_type(rg.softmax(x, "doc", out=x), RaggedTensor)
    assert_type(rg.log_softmax(x, axis=-1), RaggedTensor)
    assert_type(rg.softmax([[1.0], [2.0, 3.0]]), RaggedTensor)
    assert_type(rg.softmax(dense, axis=0), Any)


def operators(x: RaggedTensor, w: NDArray[np.float32]) -> None:
    for forward in (x + 1, x - x, x * w, x / 2, x // 2, x % 2, x**2, x @ w):
        assert_type(forward, RaggedTensor)
    for reflected in (1 + x, 1 - x, 2 * x, 2 / x, 2 // x, 2 % x, 2**x):
        assert_type(reflected, RaggedTensor)
    for bitwise in (x & x, x | x, x ^ x, x << 1, x >> 1, 1 & x, 1 | x, 1 ^ x, 1 << x, 1 >> x):
        assert_type(bitwise, RaggedTensor)
    for compared in (x < 1, x <= 1, x > 1, x >= 1, x == 1, x != 1):
        assert_type(compared, RaggedTensor)
    for unary in (-x, +x, abs(x), ~x):
        assert_type(unary, RaggedTensor)
    assert_type(divmod(x, 2), tuple[RaggedTensor, RaggedTensor])
    x += 1
    assert_type(x, RaggedTensor)


def indexing(x: RaggedTensor, mask: NDArray[np.bool_]) -> None:
    for kept in (x[1:3], x[:, ::-1], x[x > 0], x[mask], x[[2, 0]], x[rg.argsort(x)]):
        assert_type(kept, RaggedTensor)
    x[:, :1] = 0
    assert_type(x[0], Any)
    assert_type(x[:, 0], Any)


def results(x: rg.TensorLike) -> None:
    assert_type(rg.pad(x), rg.Padded)
    assert_type(rg.topk(x, 2), rg.TopK)
    assert_type(rg.topk(x, 2).indices, RaggedTensor)
    assert_type(rg.windows(x, 2), rg.Windows)
    assert_type(rg.windows(x, 2).tensor, RaggedTensor)
    assert_type(rg.pack({"ids": x}, 2), rg.Packed)
    assert_type(rg.expand([1, 2], x).lod, rg.LoD)
    assert_type(rg.sum(x), Any)
    assert_type(rg.unique(x), RaggedTensor)
    assert_type(rg.unique(x, return_counts=True), tuple[RaggedTensor, RaggedTensor])
    assert_type(rg.tags_to_spans(x).labels, RaggedTensor)
    assert_type(rg.take(x, rg.arange([2])), RaggedTensor)


def mistakes(x: RaggedTensor) -> None:
    """Under `--strict`, an `ignore` that silences nothing is itself an error."""
    rg.softmax(x, levle=0)  # type: ignore[call-overload]
    rg.softmax(x).to_list()  # type: ignore[attr-defined]
    rg.pad(3)  # type: ignore[arg-type]
