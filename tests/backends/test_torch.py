"""torch values give what NumPy values do, on each engine, and have the right gradients."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given

import ragged as rg
from tests.ops.test_reduce import REDUCTIONS
from tests.paddle import test_paddle
from tests.support import strategies
from tests.support.helpers import TOLERANCES, magnitude, random_tensor
from tests.support.operations import OF_ONE_TENSOR
from tests.tensor.test_elementwise import UFUNCS


def scalars(x):
    return (
        x.with_values(x.values.reshape(len(x.values), -1)[:, 0])
        if len(x.values)
        else rg.positions(x)
    )


def in_place(x):
    y = x.copy()
    y *= x
    return rg.softmax(y, out=y)


def assigned(x):
    y = x.copy()
    y[::-1, :1] = rg.reverse(x)[::-1, :1]
    third = rg.positions(x) == 2
    y[third] = rg.shift(x)[third]
    y[:, 3:] = 1
    return y


AT_A_LEVEL = ("softmax", "log_softmax", "positions", "row_ids", "flatten")
WITH_OPTIONS = (*REDUCTIONS, *AT_A_LEVEL, "pad")
OPERATIONS = {
    **{
        f"{name} {level}": lambda x, name=name, level=level: getattr(rg, name)(x, level, empty=1)
        for name in REDUCTIONS
        for level in (0, -1)
    },
    **{
        f"{name} {level}": lambda x, name=name, level=level: getattr(rg, name)(x, level)
        for name in AT_A_LEVEL
        for level in (0, -1)
    },
    **{name: function for name, function in OF_ONE_TENSOR.items() if name not in WITH_OPTIONS},
    "descending": lambda x: rg.sort(x, descending=True),
    "topk": lambda x: rg.topk(x, 2).values,
    "dense softmax": lambda x: rg.softmax(x[..., None][..., [0, 0]], axis=-1),
    "expand": lambda x: rg.expand(rg.last(x, 0, empty=0), x),
    "expand with rest": lambda x: rg.expand(rg.first(x, empty=0), x, rest=1),
    "weighted sum": lambda x: rg.sum(x, 0, weights=x),
    "sum by row weights": lambda x: rg.sum(x, weights=scalars(x)),
    "weighted mean": lambda x: rg.mean(x, weights=rg.softmax(scalars(x)), empty=0),
    "where": lambda x: rg.where(x != 0.5, x, 1),
    "slices": lambda x: x[::-1, 1:],
    "filter": lambda x: x[rg.positions(x) != 1],
    "gather": lambda x: x[rg.positions(x) // 2],
    "concat": lambda x: rg.concat([x, x[:1]]),
    "join": lambda x: rg.concat([x, rg.reverse(x)], 0),
    "join many": lambda x: rg.concat([x, rg.reverse(x), x[:, :1], x, x[:, 1:]], 0),
    "loop": lambda x: rg.tensor([*x][::-1]) if len(x) else x,
    "pad": lambda x: rg.pad(x, 1, side="left").values,
    "unpad": lambda x: rg.unpad(rg.pad(x).values, like=x),
    "stack": lambda x: rg.tensor([x, x]),
    "running extremes": lambda x: rg.stack([rg.cummax(x), rg.cummin(x, reverse=True)]),
    "discounted sums": lambda x: rg.cumsum(x, reverse=True, exclusive=True, decay=0.5),
    "shift and median": lambda x: rg.median(rg.shift(x, -1, 1), empty=0),
    "unique ngrams": lambda x: rg.ngrams(rg.unique(x), 2),
    "spans": lambda x: rg.spans(x, rg.positions(x) // 2, rg.positions(x)),
    "take": lambda x: rg.take(x.values, rg.positions(x) // 2),
    "assign": assigned,
    "truncate and wrap": lambda x: rg.wrap(rg.truncate(x, 2), 1, 0),
}
ON_FLOATS = {
    "arithmetic": lambda x: (
        (2 - x) * np.exp(x / 4) / (1 + rg.sum(x * x, 0)[(slice(None), *(None,) * x.depth)])
    ),
    "attention": lambda x: rg.attention(*[x.map(lambda v: v.reshape(len(v), -1))] * 3, causal=True),
    "shallower": lambda x: np.tanh(x) - rg.mean(x, empty=0),
    "matmul": lambda x: x[..., None] @ x.values.reshape(-1)[None, :2],
    "in place": in_place,
    "variance with ddof": lambda x: rg.var(x, 0, ddof=1, empty=0),
    "unpad by mask": lambda x: rg.unpad(rg.pad(x[2]).values, mask=rg.pad(x[2]).mask),
    "NumPy's functions": lambda x: np.sum(np.stack([x, np.clip(x, -1, 1) * x], -1), -1),
    "windows": lambda x: (w := rg.windows(x, 3, overlap=2)).merge(rg.cumsum(w.tensor)),
    "pack": lambda x: (p := rg.pack({"x": x[2]}, 2, too_long="split")).unpack(p.fields["x"]),
}
NOT_DIFFERENTIABLE = ("arg", "any", "all", "duplicated", "positions", "row_ids")
NOT_IN_TORCH = ("bitwise_count", "cbrt", "isnat", "modf", "spacing")
LENGTHS = [[1, 0, 3], [3, 1, 0, 4]]


def values_of(x):
    return x.values if isinstance(x, rg.RaggedTensor) else x


def in_numpy(x):
    return rg.group(values_of(x), [len(values_of(x))]).to("numpy").values


def assert_close(result, expected, scale=0):
    assert getattr(result, "lod", None) == getattr(expected, "lod", None)
    assert type(values_of(result)).__name__ == "Tensor"
    ours, theirs = in_numpy(result), values_of(expected)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if ours.dtype.name not in TOLERANCES:
        return np.testing.assert_array_equal(ours, theirs)
    rtol = 4 * TOLERANCES[ours.dtype.name]
    # Short floats are summed in float32, so terms that cancel leave only float32's rounding.
    atol = scale * min(rtol, 4 * TOLERANCES["float32"])
    return np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol, atol)


DTYPES = [*strategies.FLOATS, np.dtype("i8"), np.dtype("u1"), np.dtype("?")]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", OPERATIONS)
@given(x=strategies.small_tensors(dtypes=DTYPES, item_shapes=[(), (3,), (2, 2)], special=False))
def test_results_are_numpys(on_torch, name, x):
    if (name == "where" and x.dtype.kind == "b") or (
        name.startswith("prod") and x.dtype.kind in "fV"
    ):
        x = x.astype("f8")  # torch promotes otherwise; long products overflow in another order
    largest_term = magnitude(x) ** (2 if name in ("weighted sum", "sum by row weights") else 1)
    assert_close(OPERATIONS[name](on_torch(x)), OPERATIONS[name](x), largest_term)


@pytest.mark.parametrize("name", [*(n for n in OPERATIONS if "weight" not in n), *ON_FLOATS])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_special_values(on_torch, name):
    x = rg.from_lengths([1, np.nan, 2, -np.inf, -0.0, np.inf, 0, -np.inf], LENGTHS)
    operation = (OPERATIONS | ON_FLOATS)[name]
    assert_close(operation(on_torch(x)), operation(x))


def gradient_check(torch, check, operation, x):
    values = x.values.requires_grad_()
    return check(lambda v: values_of(operation(x.with_values(v))), values, nondet_tol=1e-12)


@pytest.mark.parametrize(
    "name", [*(n for n in OPERATIONS if not n.startswith(NOT_DIFFERENTIABLE)), *ON_FLOATS]
)
@pytest.mark.parametrize("item_shape", [(), (2,)])
def test_gradients(torch, on_torch, name, item_shape):
    operation, x = (
        (OPERATIONS | ON_FLOATS)[name],
        on_torch(random_tensor(LENGTHS, "f8", item_shape)),
    )
    if name == "std -1":
        x = x[:, ::2]  # a single item's deviation has a corner, with no second derivative
    assert gradient_check(torch, torch.autograd.gradcheck, operation, x.copy())
    assert gradient_check(torch, torch.autograd.gradgradcheck, operation, x.copy())


@pytest.mark.parametrize("name", ["max", "min", "prod", "softmax", "logsumexp", "var"])
def test_gradients_at_ties_and_zeros(torch, on_torch, name):
    x = on_torch(rg.tensor([[2.0, 2.0, 1.0, 1.0], [0.0, 3.0], [0.0, 0.0, 5.0], [4.0]]))
    assert gradient_check(torch, torch.autograd.gradcheck, getattr(rg, name), x)
    if name == "prod":
        assert gradient_check(torch, torch.autograd.gradgradcheck, rg.prod, x)


@pytest.mark.parametrize(
    ("operation", "expected"),
    [(rg.max, [1 / 3] * 3), (rg.std, [0] * 3), (lambda x: rg.topk(x, 2).values.values, [1, 1, 0])],
)
def test_gradients_where_all_tie(on_torch, operation, expected):
    x = on_torch(rg.tensor([[7.0] * 3]))
    x.values.requires_grad_()
    operation(x).sum().backward()
    assert x.values.grad.tolist() == expected


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
def test_gradients_in_short_floats(torch, on_torch, dtype):
    def gradients(dtype):
        x, scores = (on_torch(t.astype(strategies.BFLOAT16)).astype(dtype) for t in tensors)
        inputs = [x.values.requires_grad_(), scores.values.requires_grad_()]
        return torch.autograd.grad(
            rg.sum(x, 0, weights=rg.softmax(scores, 0)).square().sum(), inputs
        )

    tensors = (
        random_tensor(LENGTHS, item_shape=(2, 3)),
        random_tensor(LENGTHS, item_shape=(2,), seed=1),
    )
    dtype = getattr(torch, dtype)
    for ours, exact in zip(gradients(dtype), gradients(torch.float64), strict=True):
        assert ours.dtype == dtype
        assert (ours - exact).abs().max() < 8 * torch.finfo(dtype).eps * exact.abs().max()


@pytest.mark.parametrize(
    ("item_shape", "heads"), [((19,), ()), ((3, 40), (3,)), ((1024,), ()), ((1025,), ())]
)
def test_gradients_of_wide_weighted_sums(torch, put, threads, item_shape, heads):
    threads(3)
    lengths = [3, 0, 1500, 1, 40]
    x, w = (
        random_tensor(lengths, "f8", shape, seed).to("torch")
        for seed, shape in enumerate([item_shape, heads])
    )
    inputs = [x.values.requires_grad_(), w.values.requires_grad_()]
    products = x.values * w.values.unsqueeze(-1)
    expected = torch.stack([part.sum(0) for part in products.split(lengths)])
    ours, theirs = (
        torch.autograd.grad(sums.sin().sum(), inputs) for sums in (rg.sum(x, weights=w), expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("item_shape", [(), (3,), (1100,)])
def test_the_gradient_of_long_softmaxes(torch, put, threads, item_shape):
    threads(3)
    lengths = [3, 0, 40, 1] + [200_000] * (item_shape != (1100,))
    x = random_tensor(lengths, "f8", item_shape).to("torch")
    x.values.requires_grad_()
    expected = torch.cat([part.softmax(0) for part in x.values.split(lengths)])
    ours, theirs = (
        torch.autograd.grad(y, x.values, x.values) for y in (rg.softmax(x).values, expected)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-9, atol=1e-13)


@test_paddle.cases(lambda case: "out" in case)
def test_paddles_operations(on_torch, case):
    def move(x):
        return on_torch(x) if isinstance(x, rg.RaggedTensor) else on_torch(x[None]).values[0]

    results, expected = test_paddle.call(case, move), test_paddle.build(case["out"])
    for pair in (
        zip(results, expected, strict=True) if isinstance(expected, list) else [(results, expected)]
    ):
        assert_close(*pair, scale=1)


def test_memory_is_shared(torch):
    for dtype in (np.dtype("f4"), strategies.BFLOAT16):
        x = random_tensor([2, 1], dtype)
        assert x.to("torch").values.data_ptr() == x.values.ctypes.data
        assert np.shares_memory(x.to("torch").to("numpy").values, x.values)
    weights = torch.nn.Parameter(torch.ones(3))
    assert rg.from_lengths(weights, torch.tensor([2, 1])).values is weights


def test_elementwise_is_torchs(torch):
    x = rg.tensor([[1, 2], [3]]).to("torch")
    assert ((x / 2).dtype, np.maximum(x, 2).tolist()) == (torch.float32, [[2, 2], [3]])
    assert (torch.tensor([[10], [20]]) + x).tolist() == [[11, 12], [23]]
    assert [part.tolist() for part in divmod(7, x)] == [[[7, 3], [2]], [[0, 1], [1]]]
    assert (2 < x).tolist() == (~(x <= 2)).tolist() == [[False, False], [True]]  # noqa: SIM300
    assert rg.allclose(x, [[1.0, 2.0], [3.0]])
    assert rg.array_equal(x, x)
    assert repr(x) == "RaggedTensor([[1, 2], [3]], dtype=torch.int64)"
    with pytest.raises(TypeError, match="cast"):
        x += 0.5


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_ufunc_is_numpys_or_is_refused(torch, ufunc):
    floats = [[-7.5, 2.5, 0.0], [0.3, 3.0]], [[2.0, -4.0, 1.5], [0.3, -2.0]]
    integers = [[-7, 12, 0], [3, 5]], [[2, 3, 1], [3, 4]]
    operands = [
        rg.tensor((floats if any(loop[i] == "d" for loop in ufunc.types) else integers)[i])
        for i in range(ufunc.nin)
    ]
    if ufunc.__name__ in NOT_IN_TORCH:
        with pytest.raises(rg.BackendError, match=f"torch has no {ufunc.__name__}"):
            ufunc(*(x.to("torch") for x in operands))
        return
    ours, theirs = ufunc(*(x.to("torch") for x in operands)), ufunc(*operands)
    for pair in zip(ours, theirs, strict=True) if ufunc.nout > 1 else [(ours, theirs)]:
        assert_close(*pair)


def test_a_ufunc_writes_only_where_it_is_told(torch):
    x = rg.tensor([[1, 2], [3]]).to("torch")
    assert np.add(x, 10, out=x.copy(), where=x != 2).tolist() == [[11, 2], [13]]


@pytest.mark.parametrize("name", ["sum", "mean", "var", "logsumexp", "softmax", "cumsum"])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_long_sums_of_short_floats(on_torch, name, dtype):
    x = (random_tensor([5000, 70_000]) / 8 + 0.5).astype(dtype)
    assert_close(getattr(rg, name)(on_torch(x)), getattr(rg, name)(x), 0.01)


def test_what_torch_cannot_take(torch):
    x = rg.tensor([[1.0]]).to("torch")
    for call in (
        lambda: x + x.to("numpy"),
        lambda: rg.tensor([["a"]]).to("torch"),
        lambda: x.to("torch", "abacus"),
        lambda: np.spacing(x),
    ):
        with pytest.raises(rg.BackendError, match="torch"):
            call()


def test_autograd_sees_a_kernel_write(torch):
    weight, x = torch.ones(2, requires_grad=True), rg.tensor([[1.0, 2.0]], "f4").to("torch")
    loss = (weight * x.values).sum()
    rg.softmax(x, out=x)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_a_lod_first_used_in_inference_mode(torch):
    x = rg.tensor([[1.0, 3.0]]).to("torch")
    with torch.inference_mode():
        rg.first(x)
    x.values.requires_grad_()
    rg.first(x).backward()
    assert x.values.grad.tolist() == [1, 0]


def test_a_slice_does_not_pickle_its_parent(torch):
    x = random_tensor([3] * 100_000).to("torch")[5:6]
    assert len(pickle.dumps(x)) < 1500
    assert pickle.loads(pickle.dumps(x)).tolist() == x.tolist()


def test_jagged_tensors(torch):
    x = random_tensor([2, 0, 1], item_shape=(3,)).to("torch")
    x.values.requires_grad_()
    y = rg.from_nested(rg.to_nested(x) + rg.to_nested(x * 2))
    y.values.sum().backward()
    assert (y.lod, x.values.grad.unique().tolist()) == (x.lod, [3])
    holes = torch.nested.narrow(
        torch.arange(8).view(2, 4),
        1,
        torch.tensor([1, 0]),
        torch.tensor([2, 1]),
        layout=torch.jagged,
    )
    assert rg.from_nested(holes).tolist() == [[1, 2], [4]]
    with pytest.raises(ValueError, match="axis 1"):
        rg.from_nested(rg.to_nested(x).transpose(1, 2))
    with pytest.raises(TypeError, match="from_nested"):
        rg.from_lengths(holes, [2])


def test_collate_keeps_torch_tensors(torch):
    ids, labels = rg.collate(
        [(torch.arange(2), torch.tensor(5)), (torch.arange(2), torch.tensor(6))]
    )
    assert (ids.tolist(), ids.dtype) == ([[0, 1], [0, 1]], torch.int64)
    assert torch.equal(labels, torch.tensor([5, 6]))


LOADER = """
import numpy as np, torch, ragged as rg

class Samples(torch.utils.data.Dataset):
    def __getitem__(self, i):
        big = rg.softmax(rg.from_lengths(np.zeros(2_000_000), [20] * 100_000)) * 2.0
        return i, big[:i], torch.ones(i, 2), rg.get_num_threads()

if __name__ == "__main__":
    Samples()[0]
    loader = torch.utils.data.DataLoader(
        Samples(), batch_sampler=rg.TokenBudgetSampler(range(6), 8), collate_fn=rg.collate,
        num_workers=2, multiprocessing_context=METHOD, timeout=100,
    )
    for ids, in_numpy, in_torch, threads in loader:
        for i, *row in zip(ids, rg.sum(in_numpy, 0), rg.sum(in_torch)[:, 0], threads):
            print(i, *(round(float(number)) for number in row))
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_dataloader_with_workers(torch, tmp_path, method):
    (tmp_path / "load.py").write_text(LOADER.replace("METHOD", repr(method)))
    output = subprocess.check_output([sys.executable, tmp_path / "load.py"], text=True)
    assert sorted(output.splitlines()) == [f"{i} {2 * i} {i} 1" for i in range(6)]


def example(name):
    return subprocess.check_output(
        [sys.executable, Path(__file__).parents[2] / "examples" / name], text=True
    )


def test_the_hierarchical_attention_example(torch):
    gradients, losses = example("hierarchical_attention.py").splitlines()
    assert float(gradients.split()[-1]) < 1e-12
    assert float(losses.split()[-1]) < float(losses.split()[-3]) / 2


def test_the_token_classification_example(torch):
    output = example("token_classification.py")
    assert "3 documents, 4 sentences, 29 words" in output
    assert "Oslo/B-LOC" in output


def test_a_mask_may_be_reused_before_backward(torch):
    dense, mask = torch.zeros(1, 3, requires_grad=True), torch.tensor([[True, True, False]])
    x = rg.unpad(dense, mask=mask)
    mask[:] = mask.flip(1)
    x.values.sum().backward()
    assert dense.grad.tolist() == [[1, 1, 0]]


@pytest.mark.parametrize(
    ("operation", "uses"),
    [
        (lambda x, fill: rg.pad(x, fill).values, 3),
        (lambda x, fill: rg.wrap(x, fill).values, 3),
        (lambda x, fill: rg.mean(x, empty=fill), 1),
        (lambda x, fill: rg.first(x[:, :0], empty=fill), 3),
        (lambda x, fill: rg.expand(rg.sum(x), x, rest=fill).values, 1),
    ],
)
def test_a_fill_can_be_learned(torch, on_torch, operation, uses):
    x = on_torch(random_tensor([2, 0, 1], strategies.BFLOAT16, (2,)))
    fill = x.values.new_ones(2, requires_grad=True)
    operation(x, fill).sum().backward()
    assert fill.grad.tolist() == [uses] * 2


def test_no_items_stay_in_the_graph(torch):
    assert rg.last(rg.from_lengths(torch.zeros(0, requires_grad=True), [0]), empty=0).requires_grad


def test_lists_follow_torch_values(torch):
    x = rg.tensor([[1, 2], [3]], "f4").to("torch")
    assert rg.sum(x, weights=[[0.5, 0.5], [1.0]]).dtype == rg.concat([x, [[1.5]]]).dtype == x.dtype
    assert torch.is_tensor(rg.pack({"ids": [[1, 2], [3]], "x": x}, 4).position_ids)
    assert rg.collate([torch.ones((), requires_grad=True), 2.0]).requires_grad
    with pytest.raises(rg.BackendError, match="different places"):
        rg.pack({"a": x, "b": x.to("numpy")}, 4)


def test_lists_are_not_narrowed_by_an_operand_that_they_are_not_combined_with(torch):
    short = rg.tensor([[256.0, 1.0], [2.0]], "bfloat16").to("torch")
    floats = [[257.0, 1.0], [2.0]]
    assert rg.expand([257.0, 1e300], short).tolist() == [[257, 257], [1e300]]
    assert rg.expand([257.0, 1.0], short).dtype == torch.float32
    assert rg.regroup(floats, short).tolist() == floats
    assert rg.pack({"a": short, "b": floats}, 3).fields["b"].tolist() == [[257, 1, 2]]
    assert not rg.array_equal(short, floats)
    assert (short + floats).dtype == torch.bfloat16
    assert rg.tensor([torch.ones(1), [0.1]], "float64").tolist() == [[1], [0.1]]


def test_numpy_conventions_on_torch_values(torch):
    x = rg.tensor([[1, 2], [3]]).to("torch")
    assert np.greater(x, 1, dtype=bool).tolist() == [[False, True], [True]]
    with pytest.raises(rg.RaggedError, match="-100 at b= does not fit uint8"):
        rg.where(x > 1, x.astype("uint8"), np.int64(-100))
    ids = torch.tensor([7, 8], dtype=torch.uint16)
    assert rg.expand(ids, x, rest=0).tolist() == [[7, 0], [8]]
    assert rg.tensor([[1]]).astype(torch.float16).dtype == np.float16
    assert rg.unpad([[1, 2, 3]], mask=torch.tensor([[1, 0, 1]])).tolist() == [[1, 3]]
    with pytest.raises(rg.BackendError):
        rg.concat([rg.tensor([[1]]), x])


def test_out_may_overlap_an_input(torch, on_torch):
    memory = on_torch(np.arange(20_000.0)).values
    rg.expand(memory[10_000:], rg.LoD.from_lengths([2] * 10_000), out=memory)
    assert memory.tolist() == np.arange(10_000.0, 20_000).repeat(2).tolist()


@pytest.mark.parametrize("dtype", ["u2", "u4", "u8"])
def test_sorting_the_dtypes_that_torch_cannot_gather(on_torch, dtype):
    top = np.iinfo(dtype).max
    assert rg.sort(on_torch(rg.tensor([[top, 1], [2]], dtype))).tolist() == [[1, top], [2]]


def test_tensors_whose_memory_does_not_hold_their_values(torch, on_torch):
    x = on_torch(rg.tensor([[1.0, 2.0], [3.0]]))
    negated = torch.complex(x.values, x.values).conj().imag
    assert negated.is_neg()
    assert rg.sum(x.with_values(negated)).tolist() == [-3, -3]
    rg.softmax(x.requires_grad_()).values.sgn().sum().backward()  # whose gradient has no memory
    assert x.values.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("size", [30, 100, 1000])
def test_a_gradient_with_no_memory_is_never_read_from_old_memory(torch, size):
    values = torch.ones(size, requires_grad=True)
    loss = rg.cumsum(rg.from_lengths(values, [size])).values.sgn().sum()
    freed = [np.full(size, 7, "f4") for _ in range(100)]
    del freed
    loss.backward()
    assert not values.grad.any()
