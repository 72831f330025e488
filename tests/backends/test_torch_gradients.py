"""Gradients in half precision, and how much work a backward pass does."""

import numpy as np
import pytest

import ragged as rg
from tests.backends.test_torch import values_of
from tests.support.helpers import random_tensor

LENGTHS = [3, 0, 700, 1, 40]
# Each is one primitive, or one public operation that rounds only its result.
DIFFERENTIABLE = {
    **{
        name: lambda x, name=name: getattr(rg, name)(x, empty=0)
        for name in ("sum", "mean", "var", "std", "max", "min", "logsumexp", "first")
    },
    **{name: getattr(rg, name) for name in ("softmax", "log_softmax", "cumsum", "sort")},
    "prod": lambda x: rg.prod(x[:, :5]),
    "dense softmax": lambda x: rg.log_softmax(x, axis=-1),
    "expand": lambda x: rg.expand(x.values[:5], x),
    "gather": lambda x: x[rg.positions(x) // 600],
    "take": lambda x: x[[0] * 900],
    "table": lambda x: rg.take(x.values, rg.positions(x) // 600),
    "ngrams": lambda x: rg.ngrams(x, 300),
    "cummax": rg.cummax,
    "discounted sums": lambda x: rg.cumsum(x, decay=0.999),
    "windows": lambda x: rg.windows(x, 300, overlap=299).tensor,
    "summed values": lambda x: rg.sum(x, weights=constant(x)[..., 0]),
    "summed weights": lambda x: rg.sum(constant(x), weights=x[..., 0]),
    "summed both": lambda x: rg.sum(x[..., 1:], weights=x[..., 0]),
    "averaged both": lambda x: rg.mean(x[..., 1:], weights=x[..., 0], empty=0),
    "averaged values": lambda x: rg.mean(x, weights=constant(x)[..., 0], empty=0),
    "averaging weights": lambda x: rg.mean(constant(x), weights=x[..., 0], empty=0),
}


def constant(x):
    return x.with_values(x.values.detach().flip(0))


def gradient(torch, operation, x, upstream):
    x = x.with_values(x.values.detach().requires_grad_())
    result = values_of(operation(x))
    return torch.autograd.grad(result, x.values, upstream(result))[0]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("width", [2, 16])
def test_a_half_precision_gradient_is_rounded_once(torch, on_torch, name, dtype, width):
    def upstream(result):  # exact in both dtypes
        steps = torch.arange(result.numel(), device=result.device) % 7 + 8
        return steps.reshape(result.shape).to(result.dtype)

    x = on_torch(random_tensor(LENGTHS, item_shape=(width,)) / 8 + 2).astype(dtype)
    ours, exact = (gradient(torch, DIFFERENTIABLE[name], y, upstream) for y in (x, x.astype("f8")))
    assert ours.dtype == x.dtype
    atol = 3e-5 * exact.abs().max().item()  # for float32's rounding of terms that cancel
    torch.testing.assert_close(ours.double(), exact, rtol=torch.finfo(x.dtype).eps, atol=atol)


@pytest.mark.parametrize(
    ("operation", "values", "scale", "expected"),
    [
        (rg.std, [1e-3, 1.01e-3, 1.02e-3], 1, [-0.40162, -0.012955, 0.41457]),
        (rg.log_softmax, [0] * 8, 16384, [0] * 8),
        (rg.mean, [0] * 70_000, 35_000, [0.5] * 70_000),
        (rg.max, [0] * 70_000, 35_000, [0.5] * 70_000),
        (rg.prod, [300, 300, 1e-3], 1e-2, [3e-3, 3e-3, 900]),
        (rg.prod, [300, 300, 2], 1e-2, [6, 6, 900]),
        (rg.var, [0, 0.5], 60_000, [-15_000, 15_000]),
    ],
)
def test_float16_does_not_overflow_on_the_way(torch, on_torch, operation, values, scale, expected):
    x = on_torch(rg.from_lengths(np.array(values, "f2"), [len(values)]))
    found = gradient(torch, operation, x, lambda result: torch.full_like(result, scale))
    np.testing.assert_allclose(found.tolist(), expected, rtol=2e-3)


def elements_made(torch, call):
    """The size of all the tensors that torch's own operators return: a measure of their work."""
    from torch.utils._python_dispatch import TorchDispatchMode

    sizes = []

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            result = operator(*arguments, **(options or {}))
            sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    with Counting():
        call()
    return sum(sizes)


MANY_OPERANDS = {
    "concat": lambda xs: rg.concat(xs).values,
    "join": lambda xs: rg.concat(xs, 0).values,
    "join inside": lambda xs: rg.concat(xs, 1).values,
    "stack": lambda xs: rg.tensor(xs, "f8").values,
    "loop": lambda xs: sum(part.values.sum() for part in rg.concat(xs)),
    "nested loop": lambda xs: sum(row.sum() for part in rg.concat(xs) for row in part),
}


@pytest.mark.parametrize("name", MANY_OPERANDS)
def test_the_work_grows_as_the_number_of_operands(torch, name):
    def work(count):
        xs = [random_tensor([[2, 1], [3, 0, 2]], item_shape=(8,)).to("torch") for _ in range(count)]
        for x in xs:
            x.values.requires_grad_()
        size = elements_made(torch, lambda: MANY_OPERANDS[name](xs).sum().backward())
        assert all((x.values.grad == 1).all() for x in xs)
        return size

    # Quadratic work would be 100 times as much. A loop pays a logarithm more than linear.
    assert 0 < work(300) <= (16 if "loop" in name else 10.5) * work(30)


def test_a_loop_gives_each_sequence_and_its_gradient(torch):
    x = random_tensor(np.arange(70) % 4).to("torch")
    x.values.requires_grad_()
    assert [part.tolist() for part in x] == x.tolist()
    sum(index * part.sum() for index, part in enumerate(x)).backward()
    assert x.values.grad.tolist() == rg.row_ids(x).values.tolist()


def test_sequences_from_a_loop_can_be_written_to(torch):
    def gradient_with(sequences_of):
        leaf = torch.linspace(0, 1, 50, requires_grad=True)
        x = rg.from_lengths(leaf * 1, [2, 0, 3] * 10)
        first, *_, last = sequences_of(x)
        first *= 3
        x += 1
        (x.values.square().sum() + last.exp().sum()).backward()
        return x.tolist(), leaf.grad.tolist()

    assert gradient_with(list) == gradient_with(lambda x: [x[i] for i in range(len(x))])


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: rg.pad(x).values,
        lambda x: rg.concat([x, x], 0).values,
        lambda x: rg.pack({"x": x}, 2).fields["x"],
        lambda x: rg.last(x, empty=0),
    ],
)
def test_gradients_of_placed_rows_can_be_batched(torch, on_torch, operation):
    x = on_torch(rg.tensor([[1.0, 2.0], [], [3.0]]))
    one_by_one, batched = (
        torch.autograd.functional.jacobian(
            lambda values: operation(x.with_values(values)), x.values, vectorize=vectorize
        )
        for vectorize in (False, True)
    )
    assert batched.tolist() == one_by_one.tolist()
