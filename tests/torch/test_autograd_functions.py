"""A user's `autograd.Function` has the gradient that it has on each sequence alone."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import ragged as rg

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore:The .grad attribute"
)


@pytest.fixture
def functions(torch):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, scale=1.0):
            ctx.scale = scale
            return x.view_as(x)

        @staticmethod
        def backward(ctx, upstream):
            return upstream.neg() * ctx.scale, None

    class Round(torch.autograd.Function):
        @staticmethod
        def forward(x):
            return torch.round(x)

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])

        @staticmethod
        def backward(ctx, upstream):
            (x,) = ctx.saved_tensors
            return upstream * (x > 0.5)

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, y):
            assert len(ctx.needs_input_grad) == 2
            ctx.save_for_backward(x, y)
            ctx.mark_non_differentiable(low := torch.minimum(x, y))
            return x * y, low

        @staticmethod
        def backward(ctx, upstream, _):
            x, y = ctx.saved_tensors
            return 2 * upstream * y, 3 * upstream * x

    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(2)

        @staticmethod
        def backward(ctx, upstream):
            return 7 * upstream

    return SimpleNamespace(Reverse=Reverse, Round=Round, Product=Product, Double=Double)


CALLS = {
    "reverse": lambda f, x: f.Reverse.apply(x),
    "option": lambda f, x: f.Reverse.apply(x, 3.0),
    "round": lambda f, x: f.Round.apply(x),
    "keyword": lambda f, x: f.Round.apply(x=x) if hasattr(x, "lod") else f.Round.apply(x),
    "two": lambda f, x: sum(f.Product.apply(x, x.exp())),
    "in place": lambda f, x: f.Double.apply(x + 1),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("lengths", [[2, 0, 3], [[1, 2], [2, 0, 3]]])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_the_gradient_is_the_functions_own(torch, functions, make, name, lengths, is_compiled):
    def call(x):
        return CALLS[name](functions, x * 1) * x

    x = make(lengths, 2).requires_grad_()
    if name == "keyword":
        try:
            functions.Round.apply(x=x.values)
        except TypeError:
            pytest.skip("needs a torch whose own apply takes keywords")
    expected = call(x.values)
    torch.compiler.reset()
    found = (torch.compile(call, backend="aot_eager") if is_compiled else call)(x)
    assert found.lod == x.lod
    torch.testing.assert_close(found.values, expected)
    ours, theirs = (torch.autograd.grad(y.sum(), x.values) for y in (found.values, expected))
    torch.testing.assert_close(ours, theirs)


def test_second_derivatives_and_transforms(torch, functions, make):
    def second(x, values):
        product = functions.Product.apply(x, x)[0]
        total = product.values.sum() if x is not values else product.sum()
        (first,) = torch.autograd.grad(total, values, create_graph=True)
        return torch.autograd.grad(first.sum(), values)[0].tolist()

    x = make([2, 1]).requires_grad_()
    assert second(x, x.values) == second(x.values, x.values) == [5, 5, 5]
    x = rg.tensor([[0.2, 0.7], [3.0]]).to("torch")
    gradient = torch.func.grad(lambda x: functions.Round.apply(x).values.sum())(x)
    assert gradient.tolist() == [[0, 1], [1]]


def test_torchs_decorators(torch, make):
    class Square(torch.autograd.Function):
        @staticmethod
        @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        @torch.autograd.function.once_differentiable
        def backward(ctx, upstream):
            return 2 * ctx.saved_tensors[0] * upstream

    x = rg.tensor([[1.0, 2.0], [3.0]]).to("torch").requires_grad_()
    with torch.autocast("cpu"):
        assert Square.apply(x.bfloat16()).dtype == torch.float32
    (first,) = torch.autograd.grad((Square.apply(x) ** 2).values.sum(), x.values, create_graph=True)
    assert first.tolist() == [4, 32, 108]
    with pytest.raises(RuntimeError, match="differentiate twice"):
        (x.values + first).sum().backward()


def test_a_function_may_use_the_structure(torch):
    class Total(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.lod = x.lod
            return rg.sum(x)

        @staticmethod
        def backward(ctx, upstream):
            return -rg.expand(upstream, ctx.lod)

    x = rg.tensor([[1.0, 2.0], [3.0]]).to("torch").requires_grad_()
    Total.apply(x).backward(torch.tensor([1.0, 2.0]))
    assert x.values.grad.tolist() == [-1, -1, -2]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_what_cannot_be_right_is_refused(torch, make, is_compiled):
    class Any(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, function):
            return function(x)

        @staticmethod
        def backward(ctx, upstream):
            return upstream, None

    torch.compiler.reset()
    x, apply = make([2, 1], 2).requires_grad_(), lambda *given: Any.apply(*given)
    apply = torch.compile(apply, backend="aot_eager") if is_compiled else apply
    with pytest.raises(TypeError, match="would mix items along axis 1"):
        apply(x, lambda x: x.cumsum(1))
    with pytest.raises(TypeError, match=r"return its \.values"):
        apply(x.values, lambda values: x.with_values(values * 2))


def test_the_advice_keeps_a_function_in_the_graph(torch, functions, make):
    if torch.__version__ < "2.9":
        pytest.skip("needs torch 2.9")
    x = make([2, 1]).requires_grad_()
    torch.compiler.reset()
    options = {"backend": "aot_eager", "fullgraph": True}
    with pytest.raises(RuntimeError, match=r"x\.map\(Function\.apply\)"):
        torch.compile(lambda x: functions.Reverse.apply(x), **options)(x)
    torch.compile(lambda x: x.map(functions.Reverse.apply), **options)(x).values.sum().backward()
    assert x.values.grad.tolist() == [-1, -1, -1]


def test_an_alias_that_was_made_before_the_import(torch):
    code = """
import torch
class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 1)
    backward = staticmethod(lambda ctx, upstream: -upstream)
reverse = Reverse.apply
import ragged as rg
x = rg.tensor([[1.0, 2.0], [3.0]]).to("torch").requires_grad_()
reverse(x).values.sum().backward()
print(x.values.grad.tolist())
"""
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[-1.0, -1.0, -1.0]"


@pytest.mark.parametrize(
    "register", ["register_full_backward_hook", "register_full_backward_pre_hook"]
)
@pytest.mark.filterwarnings("ignore:For backward hooks")
def test_backward_hooks_are_not_skipped(torch, nn, make, register):
    layer, x = nn.Identity(), make([2, 1]).requires_grad_()
    getattr(layer, register)(lambda _, gradients, *rest: (-gradients[0],))
    with pytest.raises(TypeError, match="the backward hooks of Identity"):
        layer(x)
    x.map(layer).values.sum().backward()
    assert x.values.grad.tolist() == [-1, -1, -1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_nor_are_hooks_of_the_older_kind(nn, make):
    layer = nn.Tanh()
    layer.register_backward_hook(print)
    with pytest.raises(TypeError, match="the backward hooks of Tanh"):
        layer(make([2, 1]).requires_grad_())


def test_an_earlier_alias_that_is_no_global_is_right_or_refused(torch):
    code = """
import torch
class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda ctx, x: x)
    backward = staticmethod(lambda ctx, upstream: -upstream)
aliases = [Reverse.apply]
import ragged as rg
values = torch.ones(3, requires_grad=True)
for apply in (*aliases, Reverse.apply):
    try:
        print(torch.autograd.grad(apply(rg.from_lengths(values, [3])).values.sum(), values)[0][0])
    except TypeError as error:
        print("import ragged before" in str(error))
print(torch.autograd.grad(aliases[0](values).sum(), values)[0][0])
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert output == [
        "True" if torch.__version__ >= "2.15" else "tensor(-1.)",
        *["tensor(-1.)"] * 2,
    ]
