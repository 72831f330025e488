"""The ops that the compiler sees, called as anyone could call them."""

import numpy as np
import pytest

import ragged as rg
from ragged._backend import backend_of
from ragged._backend.primitives import PRIMITIVES
from ragged._backend.primitives.attending import AttentionOptions
from ragged._core import Segments
from tests.backends.test_primitives import CUSTOM_OPS, arrays_in, calls, copied, each_op, moved


def op_call(torch, name, arguments):
    from ragged._backend.torch.op_arguments import to_op

    flat = to_op(moved(name, arguments, torch.from_numpy))
    return getattr(torch.ops.ragged, name).default, flat


def first_calls():
    return [(name, calls((2, 4))[name][0]) for name in CUSTOM_OPS]


@each_op
def test_an_op_gives_what_its_primitive_does(torch, name, arguments):
    op, flat = op_call(torch, name, arguments)
    before, found = repr(flat), op(*flat)
    expected = arrays_in(PRIMITIVES[name](backend_of(), *copied(arguments)))
    found = found if isinstance(found, list) else [found]
    assert [x.tolist() for x in found] == [x.tolist() for x in expected]
    assert repr(flat) == before


@each_op
@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_opcheck(torch, name, arguments):
    op, flat = op_call(torch, name, arguments)
    for x in flat:
        if torch.is_tensor(x) and x.is_floating_point():
            x.requires_grad_(name != "attention_gradients")  # for which, see the next test
    assert set(torch.library.opcheck(op, flat).values()) == {"SUCCESS"}


def test_tracing_a_second_derivative_of_attention_is_refused(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    op, flat = op_call(torch, "attention_gradients", calls(())["attention_gradients"][0])
    with pytest.raises(NotImplementedError, match="second derivatives of attention"):
        make_fx(lambda upstream: op(upstream, *flat[1:]))(flat[0].requires_grad_())


def test_opcheck_of_the_check(torch):
    from ragged._lod.checks import _CHECKS

    request, offsets = '["check_longest", [[null]], [2, "length", ""]]', torch.tensor([0, 2, 3])
    assert "check_longest" in _CHECKS
    op = torch.ops.ragged.check.default
    assert set(torch.library.opcheck(op, (request, [offsets])).values()) == {"SUCCESS"}
    with pytest.raises(rg.LoDError, match="go back"):
        op(request, [offsets[[0, 2, 1]]])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda offsets: offsets + 1,
        lambda offsets: offsets * 1000,
        lambda offsets: offsets.index_fill(0, offsets.new_tensor([1]), 10**9),
        lambda offsets: offsets.index_fill(0, offsets.new_tensor([1]), -(10**9)),
        lambda offsets: offsets[:0],
        lambda offsets: offsets[None],
        lambda offsets: offsets.int(),
        lambda offsets: offsets.double(),
    ],
)
@pytest.mark.parametrize("is_tracked", [False, True])
def test_bad_offsets_are_refused(torch, spoil, is_tracked):
    for name, arguments in first_calls():
        op, flat = op_call(torch, name, arguments)
        next(filter(torch.is_tensor, flat)).requires_grad_(is_tracked)
        for place, parameter in enumerate(op._schema.arguments[: len(flat)]):
            if parameter.name.endswith("_total"):
                with pytest.raises(rg.LoDError):
                    op(*flat[: place - 1], spoil(flat[place - 1]), *flat[place:])


def spoilt(argument):
    """Versions of an argument, each valid in itself, with which a kernel would leave its arrays."""
    if isinstance(argument, Segments):
        return [Segments(np.append(argument.offsets * 1000, 10**6))]
    if isinstance(argument, AttentionOptions):
        levels = {name: spoilt(getattr(argument, name))[0] for name in ("queries", "keys")}
        return [argument._replace(**{name: level}) for name, level in levels.items()]
    if not isinstance(argument, np.ndarray):
        return []
    if argument.dtype.kind == "i":
        return [argument + 1000, argument - 1000, argument.astype("i1"), argument[:, None]]
    return [argument[:1], argument[0, ...]] + ([~argument] if argument.dtype == bool else [])


@pytest.mark.parametrize("is_tracked", [False, True])
def test_arguments_that_do_not_fit_are_refused(torch, on_torch, is_tracked):
    for name, arguments in first_calls():
        for place, argument in enumerate(arguments):
            for bad in spoilt(argument) if name != "narrow" else ():  # which takes any shape
                op, flat = op_call(torch, name, (*arguments[:place], bad, *arguments[place + 1 :]))
                next(filter(torch.is_tensor, flat)).requires_grad_(is_tracked)
                try:
                    op(*flat)
                except (rg.LoDError, IndexError):
                    continue
                pytest.fail(f"{name} took {bad} as argument {place}")


def test_other_arguments_that_do_not_fit(torch):
    ops, x, level = torch.ops.ragged, torch.ones(3, 2), (torch.tensor([0, 3]), 3)
    first, wide = torch.tensor([0]), torch.ones(3, 5000)
    for call in (
        lambda: ops.take_ranges(x, first, *level, 2),
        lambda: ops.take_ranges(x, first, *level, -(2**63)),
        lambda: ops.put_ranges(x, first, x.double(), *level),
        lambda: ops.put_ranges(x, first, wide, *level),
        lambda: ops.reduce("median", x, *level, torch.float32),
        lambda: ops.reduce("argmax", x, *level, torch.int8),
        lambda: ops.weighted_sum(x, wide, *level, torch.float32),
        lambda: ops.weighted_sum_gradients(wide[:1], wide, x[:, 0], *level),
        lambda: ops.softmax_gradient(x.long(), x, *level),
    ):
        with pytest.raises(rg.LoDError, match="do not fit"):
            call()


def test_an_op_finds_the_level_unless_its_tensor_was_changed(torch):
    from ragged._backend.torch.op_arguments import checked_level

    level = Segments(np.array([0, 1, 3]))
    offsets, _ = level.graph_inputs
    assert checked_level(offsets, 3) is level
    offsets[1] = 2
    assert checked_level(offsets, 3).lengths.tolist() == [2, 1]
    assert level.lengths.tolist() == [1, 2]
