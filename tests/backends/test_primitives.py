"""Every record is true of every back end: its definition, its result and its gradient."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
from ragged._backend import CPU, backend_of, to_host
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.protocol import Backend
from ragged._core import Segments, values_of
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


def calls(item_shape):
    """The arguments of some calls to each primitive."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, SEGMENTS.total, *item_shape))
    rows, weights = rng.normal(size=(4, *item_shape)), rng.normal(size=SEGMENTS.total)
    mask, filled = np.arange(9) % 3 > 0, Segments(np.array([0, 3, 4, 9]))
    q, upstream = rng.normal(size=(2, SEGMENTS.total, 4, sum(item_shape) + 1))
    k, v = rng.normal(size=(2, KEPT.total, 2, q.shape[2]))
    attending = [
        (q, k, v, SEGMENTS, KEPT, 9, 9, 0.5, 0.0, None),
        (q, k, v, SEGMENTS, KEPT, 1, 0, 0.5, 0.25, rng.integers(0, 2**32, q.shape[:2])),
    ]
    return {
        "attention": attending,
        "attention_gradients": [(upstream, *arguments) for arguments in attending],
        "take": [(x, np.array([8, 0, 0, 3]))],
        "compress": [(x, mask, 6)],
        "take_within": [(x, SEGMENTS, np.array([-1, 0, 0, 4, -5]), KEPT)],
        "take_ranges": [(x, STARTS, SEGMENTS), (x, STARTS, KEPT, -1)],
        "put_ranges": [(x, STARTS, y[:5], KEPT)],
        "repeat": [(rows, SEGMENTS)],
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


each_call = pytest.mark.parametrize(
    ("name", "arguments"),
    [
        pytest.param(name, arguments, id=f"{name}-{number}-{item_shape}")
        for item_shape in [(), (2, 4)]
        for name in PRIMITIVES
        for number, arguments in enumerate(calls(item_shape)[name])
    ],
)


class WithNoKernels(Backend):
    xp, elementwise = np, CPU.elementwise
    from_host, to_host, offsets = CPU.from_host, CPU.to_host, CPU.offsets
    memory_size = CPU.memory_size


def arrays_in(result):
    return [x for x in (result if isinstance(result, tuple) else [result]) if x is not None]


def moved(arguments, move):
    return [move(x.copy()) if isinstance(x, np.ndarray) else x for x in arguments]


def check_against_the_record(name, arguments, move):
    expected = arrays_in(getattr(WithNoKernels(), name)(*moved(arguments, np.asarray)))
    arguments = moved(arguments, move)
    backend = backend_of(*arguments)
    specs = PRIMITIVES[name].result(backend, *arguments)
    results = [to_host(x) for x in arrays_in(getattr(backend, name)(*arguments))]
    assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in expected] == specs
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, 1e-12, 1e-14)


@each_call
def test_kernels_agree_with_the_record(on_each, name, arguments):
    check_against_the_record(name, arguments, on_each)


@each_call
def test_torch_agrees_with_the_record(on_torch, name, arguments):
    check_against_the_record(name, arguments, lambda x: on_torch(x).values)


@each_call
def test_torch_gets_the_gradient_from_the_record(torch, on_torch, name, arguments):
    arguments = moved(arguments, lambda x: on_torch(x).values)
    backend = backend_of(*arguments)
    places = [i for i, x in enumerate(arguments) if torch.is_tensor(x) and x.is_floating_point()]

    def call(*floats):
        given = dict(zip(places, (x.clone() for x in floats), strict=True))
        result = getattr(backend, name)(*(given.get(i, x) for i, x in enumerate(arguments)))
        return tuple(arrays_in(result))

    floats = [arguments[i].requires_grad_() for i in places]
    result = call(*floats)[0]
    assert result.requires_grad == result.is_floating_point()
    if result.requires_grad:
        assert torch.autograd.gradcheck(call, floats, fast_mode=True, nondet_tol=1e-12)
        assert torch.autograd.gradgradcheck(call, floats, fast_mode=True, nondet_tol=1e-12)


def test_every_primitive_is_on_the_back_ends():
    assert all(getattr(Backend, name) is record.portable for name, record in PRIMITIVES.items())


def test_the_cpu_has_a_kernel_for_every_primitive():
    """A portable definition is correct but slow, so falling back on one has to be a decision."""
    assert set(PRIMITIVES) <= set(vars(type(CPU)))


def test_the_primitives_that_cuda_has_no_kernel_for(cupy):
    kernels = set(vars(type(backend_of(cupy.arange(1)))))
    without = {"take_within", "sort", "search", "softmax_gradient", "weighted_sum_gradients"}
    assert set(PRIMITIVES) - kernels == without | {"attention", "attention_gradients", "narrow"}


def test_torch_runs_the_primitive_in_the_guide(torch):
    """In a process of its own, since it adds to the records."""
    guide = (Path(__file__).parents[2] / "docs/contributing.md").read_text(encoding="utf-8")
    code = (
        "from ragged._backend.primitives import Backend, Backward, Spec, primitive, rows_like\n"
        "from ragged._core import Segments\n"
        "from ragged._types import Array\n"
        + re.search(r"(?s)```py\n(.*?)```", guide)[1]
        + """
import numpy as np, torch
from ragged._backend import Backend, backend_of
Backend.rotate = rotate
segments = Segments(np.array([0, 3, 3, 5]))
print(backend_of(x := np.arange(5)).rotate(x, segments, 1).tolist())
x = torch.rand(5, 2, dtype=torch.float64, requires_grad=True)
print(torch.autograd.gradcheck(lambda x: backend_of(x).rotate(x, segments, 1), x))
print(type(backend_of(x).rotate(x, segments, 1).grad_fn).__name__)
"""
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines() == ["[2, 0, 1, 4, 3]", "True", "_TrackedBackward"]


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
