"""Under torch's transforms and tracers, an operation is right or raises."""

from functools import partial

import pytest

import ragged as rg
from tests.backends.test_torch import LENGTHS, NOT_DIFFERENTIABLE, ON_FLOATS, OPERATIONS, values_of

EVERY = OPERATIONS | ON_FLOATS
DIFFERENTIABLE = [name for name in EVERY if not name.startswith(NOT_DIFFERENTIABLE)]
pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # which forward mode uses
REFUSALS = (NotImplementedError, RuntimeError, TypeError, rg.RaggedError)


def on_values(name):
    """The operation as a function of the values. Its LoD is new, so nothing is cached yet."""
    lod = rg.LoD.from_lengths(LENGTHS)
    return lambda values: values_of(EVERY[name](rg.RaggedTensor(values, lod)))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_grad_and_vjp(torch, make, name):
    function, values = on_values(name), make(LENGTHS, 2).values
    found = torch.func.grad(lambda v: function(v).sin().sum())(values)
    result, pull_back = torch.func.vjp(function, values)
    (expected,) = torch.autograd.grad(function(values.requires_grad_()).sin().sum(), values)
    torch.testing.assert_close([found, *pull_back(result.cos())], [expected] * 2)


def test_a_second_derivative(torch, make):
    function, values = on_values("weighted mean"), make(LENGTHS).values
    first = torch.func.grad(lambda v: function(v).square().sum())
    found = torch.func.grad(lambda v: first(v).sum())(values)
    hessian = torch.autograd.functional.hessian(lambda v: function(v).square().sum(), values)
    torch.testing.assert_close(found, hessian.sum(0))


def test_the_gradient_for_a_whole_tensor_is_one(torch, make):
    x = make(LENGTHS, names=("doc", "sent"))
    gradient = torch.func.grad(lambda x: rg.logsumexp(x).values.exp().sum())(x.map(torch.sin))
    assert gradient.lod.names == x.lod.names
    assert rg.allclose(gradient, x.sin().exp())


def test_functional_call(torch, nn, make):
    model, x = nn.Linear(2, 1).double(), make(LENGTHS, 2)

    def loss(parameters, values, lengths):
        x = rg.from_lengths(values, lengths)
        return rg.max(torch.func.functional_call(model, parameters, x), empty=0).sum()

    parameters, lengths = dict(model.named_parameters()), torch.tensor(LENGTHS[1])
    found = torch.func.grad(loss)(parameters, x.values, lengths)
    expected = torch.autograd.grad(loss(parameters, x.values, lengths), list(parameters.values()))
    torch.testing.assert_close(list(found.values()), list(expected))


def with_duals(torch, function, values, tangent):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(values, tangent)
        return forward_ad.unpack_dual(function(dual) + 0 * dual.sum()).tangent


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_and_vmap(torch, make, name):
    function, values, tangent = on_values(name), make(LENGTHS).values, make(LENGTHS).values
    derivative = torch.autograd.functional.jvp(function, values, tangent)[1]
    batch = torch.stack([values, tangent])
    for attempt, expected in [
        (lambda: with_duals(torch, function, values, tangent), derivative),
        (lambda: torch.func.jvp(function, (values,), (tangent,))[1], derivative),
        (lambda: torch.vmap(function)(batch), torch.stack(list(map(function, batch)))),
    ]:
        try:
            found = attempt()
        except REFUSALS:
            continue
        torch.testing.assert_close(found, expected)


def test_forward_mode_says_why_it_refuses(torch, make):
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        with_duals(torch, on_values("sum -1"), make(LENGTHS).values, make(LENGTHS).values)


def tracers(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    def export(function, *examples, strict=False):
        module = type("Model", (torch.nn.Module,), {"forward": lambda _, *xs: function(*xs)})
        return torch.export.export(module(), examples, strict=strict).module()

    def jit(function, *examples):
        if not hasattr(torch.jit, "trace"):
            pytest.skip("needs a torch that has jit.trace")
        return torch.jit.trace(function, examples, check_trace=False)

    return {
        "jit": jit,
        "make_fx": lambda function, *examples: make_fx(function)(*examples),
        "export": export,
        "strict export": lambda *arguments: export(*arguments, strict=True),
    }


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "export"])
@pytest.mark.filterwarnings("ignore")
def test_a_trace_replays_rightly_or_is_refused(torch, make, tracer):
    example, values, traced = make(LENGTHS).values, make(LENGTHS).values.requires_grad_(), []
    for name in EVERY:
        function = on_values(name)
        try:
            found = tracers(torch)[tracer](function, example)(values)
        except REFUSALS:
            found = None
        expected = function(values)  # which also shows that the attempt left nothing in the LoD
        if found is not None:
            traced.append(name)
            torch.testing.assert_close(found, expected, equal_nan=True, msg=name)
            assert found.requires_grad == expected.requires_grad, name
    assert {"softmax -1", "cumsum"} <= set(traced)


@pytest.mark.parametrize("tracer", ["jit", "make_fx", "export", "strict export"])
@pytest.mark.parametrize(
    "function",
    [
        lambda values, lengths: rg.sum(rg.from_lengths(values, lengths)),
        lambda values, lengths: rg.sum((x := rg.from_lengths(values, [2, 1]))[x > lengths[0]]),
    ],
    ids=["lengths", "mask"],
)
@pytest.mark.filterwarnings("ignore")
def test_a_trace_does_not_keep_a_structure_that_came_from_its_inputs(torch, tracer, function):
    with pytest.raises(REFUSALS):
        tracers(torch)[tracer](function, torch.tensor([1.0, 2.0, 3.0]), torch.tensor([2, 1]))


@pytest.mark.parametrize("tracer", ["export", "strict export"])
@pytest.mark.filterwarnings("ignore")
def test_an_exported_model_is_right_for_another_lod_or_refuses_it(torch, make, tracer):
    x, other = make([2, 1]), make([1, 2])
    try:
        found = tracers(torch)[tracer](lambda x: rg.sum(x), x)(other)
    except (AssertionError, ValueError, *REFUSALS):
        return
    torch.testing.assert_close(found, rg.sum(other))


def test_a_mode_that_only_watches_changes_nothing(torch, make):
    from torch.utils.flop_counter import FlopCounterMode

    values = make(LENGTHS, 2).values.requires_grad_()
    for name in EVERY:
        with FlopCounterMode(display=False):
            found = on_values(name)(values)
        torch.testing.assert_close(found, on_values(name)(values), equal_nan=True, msg=name)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_selective_checkpointing(torch, checkpoints, make, name):
    """Its mode watches the forward pass, but not the backward one."""
    function = on_values(name)
    contexts = partial(
        checkpoints.create_selective_checkpoint_contexts, [torch.ops.aten.addmm.default]
    )
    values = make(LENGTHS, 2).values.requires_grad_()
    found = checkpoints.checkpoint(function, values, use_reentrant=False, context_fn=contexts)
    gradients = [torch.autograd.grad(y.sin().sum(), values) for y in (found, function(values))]
    torch.testing.assert_close(*gradients)


def test_vmap_over_another_argument(torch, make):
    x, weights = make(LENGTHS), torch.tensor([1.0, 2.0]).double()
    found = torch.vmap(lambda w, x: (x.values * w).sum(), in_dims=(0, None))(weights, x)
    torch.testing.assert_close(found, weights * x.values.sum())
