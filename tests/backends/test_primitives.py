"""Every back end agrees with each primitive's definition, its result and its gradient."""

import inspect
import sys
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest

import ragged as rg
from ragged._backend import CPU, backend_of, to_host
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.primitives.attending import AttentionOptions
from ragged._backend.protocol import Backend
from ragged._core import Segments, values_of
from ragged._lod.traced import traced_level
from ragged._types import Integers
from tests.support.operations import OPERATIONS

SEGMENTS, KEPT = Segments(np.array([0, 3, 3, 4, 9])), Segments(np.array([0, 2, 2, 3, 5]))
STARTS = np.array([2, 0, 8, 4])
F8, I8, BOOL = np.dtype("f8"), np.dtype("i8"), np.dtype("?")
REDUCTIONS = {
    **dict.fromkeys(["sum", "prod", "mean", "var", "std", "max", "min", "logsumexp"], F8),
    "argmax": I8,
    "argmin": I8,
    "any": BOOL,
    "all": BOOL,
}


def calls_by_operations(x):
    """The first call to each primitive that an operation makes, so that few need one written."""
    found = {}

    def noting(primitive):
        run = CPU.dispatch(primitive)

        def call(*arguments):
            found.setdefault(primitive.name, [copied(arguments)])
            return run(*arguments)

        return call

    with patch.dict(vars(CPU), {name: noting(each) for name, each in PRIMITIVES.items()}):
        for operation in OPERATIONS.values():
            operation(x)
    return found


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


@cache
def calls(item_shape):
    """The arguments of some calls to each primitive."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, SEGMENTS.total, *item_shape))
    rows, weights = rng.normal(size=(4, *item_shape)), rng.normal(size=SEGMENTS.total)
    mask, filled = np.arange(9) % 3 > 0, Segments(np.array([0, 3, 4, 9]))
    q, upstream = rng.normal(size=(2, SEGMENTS.total, 4, sum(item_shape) + 1))
    k, v = rng.normal(size=(2, KEPT.total, 2, q.shape[2]))
    seeds = rng.integers(0, 2**32, q.shape[:2])
    attending = [
        (q, k, v, AttentionOptions(SEGMENTS, KEPT, 9, 9, 0.5, 0.0), None),
        (q, k, v, AttentionOptions(SEGMENTS, KEPT, 1, 0, 0.5, 0.25), seeds),
    ]
    return calls_by_operations(rg.from_offsets(x, SEGMENTS.offsets)) | {
        "attention": attending,
        "attention_gradients": [(upstream, *arguments) for arguments in attending],
        "take": [(x, np.array([8, 0, 0, 3]))],
        "compress": [(x, mask, 6)],
        "take_within": [(x, SEGMENTS, np.array([-1, 0, 0, 4, -5]), KEPT)],
        "take_ranges": [(x, STARTS, SEGMENTS), (x, STARTS, KEPT, -1)],
        "put_ranges": [(x, STARTS, y[:5], KEPT)],
        "repeat": [(rows, SEGMENTS)],
        "repeat_into": [(y, rows, SEGMENTS)],
        "softmax_into": [(y, x, SEGMENTS, True, None)],
        "softmax_workspace": [(x, SEGMENTS)],
        "rows_at": [(x, np.array([8, 0, 0, 3]))],
        "ranges": [(STARTS, SEGMENTS), (STARTS, KEPT, -2)],
        "rolled": [(x, 2), (x, -9), (x, 0)],
        "marked": [(20, np.arange(4) * 5, SEGMENTS)],
        "pad": [(x, SEGMENTS, np.arange(4) * 5, rows[:1], 20, most) for most in (5, 2)],
        "narrow": [(x, np.dtype("i1")), (np.arange(9), np.dtype("u1"))],
        "reduce": [(name, x, filled, dtype, -1.0) for name, dtype in REDUCTIONS.items()],
        "weighted_sum": [(x, weights, SEGMENTS, F8), (x, y, SEGMENTS, F8)],
        "weighted_sum_gradients": [(rows, x, weights, SEGMENTS)],
        "softmax": [(x, SEGMENTS, False), (x, SEGMENTS, True)],
        "softmax_gradient": [(x, y, SEGMENTS)],
        "scan": [
            ("sum", x, SEGMENTS, F8, False, False, 1.0),
            ("sum", x, SEGMENTS, F8, True, True, 0.5),
            ("max", x, SEGMENTS, F8, False, False, 1.0),
            ("min", x, SEGMENTS, F8, True, False, 1.0),
        ],
        "search": [
            (np.sort(x, 0), SEGMENTS, y[:5], KEPT, False),
            (np.sort(x, 0), SEGMENTS, np.sort(x, 0), SEGMENTS, True),
        ],
        "argsort": [(x, SEGMENTS, False, SEGMENTS), (x, SEGMENTS, True, KEPT)],
        "sort": [(x, SEGMENTS, False, SEGMENTS, False), (x, SEGMENTS, True, KEPT, True)],
    }


def parametrized(names):
    return pytest.mark.parametrize(
        ("name", "arguments"),
        [
            pytest.param(name, arguments, id=f"{name}-{number}-{item_shape}")
            for item_shape in [(), (2, 4)]
            for name in names
            for number, arguments in enumerate(calls(item_shape).get(name, ()))
        ],
    )


CUSTOM_OPS = [name for name, primitive in PRIMITIVES.items() if primitive.result]
each_call, each_op = parametrized(PRIMITIVES), parametrized(CUSTOM_OPS)


def test_every_primitive_is_called():
    advice = "add its operation to tests/support/operations.py, or a call to `calls`"
    assert set(PRIMITIVES) == set(calls(())), advice


class WithNoKernels(Backend):
    kind, xp, elementwise = None, np, CPU.elementwise
    from_host, to_host, offsets = CPU.from_host, CPU.to_host, CPU.offsets
    memory_size = CPU.memory_size


def arrays_in(result):
    return [x for x in (result if isinstance(result, tuple) else [result]) if x is not None]


def moved(name, arguments, move):
    """Copies of the arguments, of which `Integers` stay on the host."""
    _, *parameters = inspect.signature(PRIMITIVES[name].portable).parameters.values()
    return [
        move(x) if isinstance(x, np.ndarray) and parameter.annotation != Integers else x
        for x, parameter in zip(copied(arguments), parameters, strict=False)
    ]


def results_of(name, backend, arguments):
    result = PRIMITIVES[name](backend, *arguments)
    return arguments[:1] if result is None else arrays_in(result)


def backend_for(arguments):
    return backend_of(*(x for x in arguments if not isinstance(x, np.ndarray)))


def check_against_the_definition(name, arguments, move):
    expected = results_of(name, WithNoKernels(), copied(arguments))
    arguments = moved(name, arguments, move)
    backend = backend_for(arguments)
    specs = PRIMITIVES[name].specs(backend, arguments)
    results = [x if type(x) is int else to_host(x) for x in results_of(name, backend, arguments)]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-12, 1e-14, strict=True)
    if name in CUSTOM_OPS:
        assert [(x.shape, x.dtype) for x in results] == specs


@each_call
def test_kernels_agree_with_the_definition(on_each, name, arguments):
    check_against_the_definition(name, arguments, on_each)


@each_call
def test_torch_agrees_with_the_definition(on_torch, name, arguments):
    check_against_the_definition(name, arguments, lambda x: on_torch(x).values)


@pytest.mark.parametrize("name", ["fill_empties", "pad", "shifted"])
def test_the_kernels_for_a_traced_level(torch, name):
    from torch.utils.flop_counter import FlopCounterMode

    for arguments in calls((2, 4))[name]:
        values, level, *rest = moved(name, arguments, torch.from_numpy)
        traced = traced_level(torch.tensor(level.offsets), level.total)
        with FlopCounterMode(display=False):  # or any other mode, since tracers are modes
            found = results_of(name, backend_of(values), [values, traced, *rest])
        expected = results_of(name, CPU, copied(arguments))
        assert [x.tolist() for x in found] == [x.tolist() for x in expected]


@each_call
def test_torch_gets_the_gradient(torch, on_torch, name, arguments):
    arguments = moved(name, arguments, lambda x: on_torch(x).values)
    backend = backend_for(arguments)
    places = [i for i, x in enumerate(arguments) if torch.is_tensor(x) and x.is_floating_point()]
    outs = places[:1] if name.endswith("_into") else []  # on which nothing depends
    places = places[len(outs) :]

    def call(*floats):
        given = dict(zip(places, (x.clone() for x in floats), strict=True))
        given |= {place: arguments[place].clone() for place in outs}
        results = results_of(name, backend, [given.get(*each) for each in enumerate(arguments)])
        return tuple(x for x in results if getattr(x, "dtype", None) != torch.bool) or results

    floats = [arguments[i].requires_grad_() for i in places]
    result = torch.as_tensor(call(*floats)[0])
    assert result.requires_grad == result.is_floating_point()
    if result.requires_grad:
        assert torch.autograd.gradcheck(call, floats, fast_mode=True, nondet_tol=1e-12)
        assert torch.autograd.gradgradcheck(call, floats, fast_mode=True, nondet_tol=1e-12)


def test_a_kernel_arrives_only_through_the_table(torch, cupy):
    """An attribute of the same name would hide the table from one back end, and not from torch."""
    for backend in (CPU, backend_of(torch.ones(1)), backend_of(cupy.arange(1))):
        for name, primitive in PRIMITIVES.items():
            assert getattr(type(backend), name, primitive) is primitive


def test_a_kernel_may_take_only_some_calls(monkeypatch):
    take = PRIMITIVES["take"]
    monkeypatch.setattr(take, "kernels", {})
    take.add_kernel("cpu", lambda *_: "kernel", when=lambda values, _: values.ndim == 1)
    run, first = CPU.dispatch(take), np.array([0])
    assert (run(np.ones(2), first), run(np.ones((2, 1)), first).tolist()) == ("kernel", [[1]])


ONE_STEP = (
    "softmax log_softmax sum mean max argmax first reverse cumsum sort topk positions row_ids pad "
    "expand concat join add allclose pick slice truncate"
)


@pytest.mark.parametrize("name", [*ONE_STEP.split(), "weighted sum"])
def test_torch_values_have_their_back_end_found_once(torch, name):
    x, lookups = rg.tensor([[1.0, 2.0], [], [3.0]]).to("torch"), []

    def count(frame, event, _):
        if (
            event == "call"
            and frame.f_code is backend_of.__code__
            and any(torch.is_tensor(values_of(x)) for x in frame.f_locals["operands"])
        ):
            lookups.append(frame.f_back.f_code.co_name)

    sys.setprofile(count)
    try:
        OPERATIONS[name](x)
    finally:
        sys.setprofile(None)
    assert len(lookups) == 1, lookups
