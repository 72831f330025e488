"""A NumPy function gives for a tensor what it gives for the padded one, or refuses it."""

import re
import warnings
from copy import deepcopy
from functools import partial

import numpy as np
import pytest

import ragged as rg
from ragged._protocols import rules
from ragged._protocols.numpy_functions import RULES

FLAT, NESTED = [3, 0, 1, 4], [[1, 0, 3], [3, 1, 0, 4]]
at_each_depth = pytest.mark.parametrize("lengths", [FLAT, NESTED], ids=["depth 1", "depth 2"])
needs_strings_to_dispatch = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="needs NumPy 2.3"
)


def make(lengths, *item_shape, seed=0):
    lod = rg.LoD.from_lengths(lengths)
    return rg.RaggedTensor(np.random.default_rng(seed).random((lod.num_items, *item_shape)), lod)


def assert_as_padded(move, function, *operands):
    expected = function(*(rg.pad(x, 1).values for x in operands))
    moved = list(map(move, operands))
    found = function(*moved)
    assert isinstance(found, list | tuple) == isinstance(expected, list | tuple)
    is_single = isinstance(found, rg.RaggedTensor)
    for ours, theirs in [(found, expected)] if is_single else zip(found, expected, strict=True):
        assert type(ours.values) is type(moved[0].values)
        ours, theirs = ours.to("numpy"), rg.unpad(theirs, like=operands[0])
        assert (ours.lod, ours.shape, ours.dtype) == (theirs.lod, theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.values, theirs.values, rtol=1e-6, err_msg=str(function))


def functions_with(*wanted):
    return [f for f, (_, rule) in RULES.items() if rule in wanted or type(rule) in wanted]


OF_EACH_ITEM = {
    **dict.fromkeys(
        "angle copy fix i0 imag isneginf isposinf ones_like real sinc zeros_like".split(),  # noqa: SIM905
        lambda f, x, y: f(x),
    ),
    **dict.fromkeys(["around", "round"], lambda f, x, y: f(x, 1)),
    "astype": lambda f, x, y: f(x, np.float32),
    "clip": lambda f, x, y: f(x, y, 0.8),
    "digitize": lambda f, x, y: f(x, [0.2, 0.5]),
    "empty_like": lambda f, x, y: f(x, np.dtype("i2")) * 0,
    "full_like": lambda f, x, y: f(x, 7, dtype=np.int32),
    "interp": lambda f, x, y: f(x, [0, 1], [5, 7]),
    "isclose": lambda f, x, y: f(x, y, atol=0.3),
    "isin": lambda f, x, y: f((x * 5).astype(int), [1, 3], invert=True),
    "nan_to_num": lambda f, x, y: f(np.where(x > y, np.nan, x), nan=-1.0),
    "tril": lambda f, x, y: f(x, -1),
    "triu": lambda f, x, y: f(x),
    "where": lambda f, x, y: f(x > 0.5, x, y),
}


@at_each_depth
@pytest.mark.filterwarnings("ignore:numpy.fix is deprecated")  # from NumPy 2.5
def test_every_function_of_each_item(anywhere, lengths):
    x, y = make(lengths, 3, 2), make(lengths, 3, 2, seed=1)
    kinds = rules.pointwise, rules.against_table, rules.Layer
    kinds += rules.numpy_where, rules.numpy_full_like
    assert {f.__name__ for f in functions_with(*kinds)} == set(OF_EACH_ITEM)
    for function in functions_with(*kinds):
        assert_as_padded(anywhere, partial(OF_EACH_ITEM[function.__name__], function), x, y)


ALONG = {
    **dict.fromkeys(["concatenate", "stack"], lambda f, x, d: f([x, -x], d)),
    **dict.fromkeys(["moveaxis", "swapaxes"], lambda f, x, d: f(x, d, -1)),
    **dict.fromkeys(["array_split", "norm", "repeat", "roll", "split"], lambda f, x, d: f(x, 2, d)),
    **dict.fromkeys(["argpartition", "diff", "partition"], lambda f, x, d: f(x, 1, d)),
    "squeeze": lambda f, x, d: f(x[..., :1, :1], d),
    "take": lambda f, x, d: f(x, [1, 1, 0], d),
    "take_along_axis": lambda f, x, d: f(x, (x > 0.5).astype(int), d),
    "vecdot": lambda f, x, d: f(x, -x, axis=d),
}


@at_each_depth
def test_every_function_along_every_axis(anywhere, lengths):
    x = make(lengths, 4, 2)
    for function in functions_with(rules.Along):
        call = partial(ALONG.get(function.__name__, lambda f, x, d: f(x, axis=d)), function)
        rank = len(x.shape) + (function in (np.stack, np.expand_dims))
        for axis in range(-rank, rank):
            if axis % rank > x.depth:
                assert_as_padded(anywhere, partial(call, d=axis), x)
            else:
                with pytest.raises(TypeError, match=f"RaggedTensor along axis {axis % rank}"):
                    call(anywhere(x), axis)
        with pytest.raises(IndexError, match=f"no axis {rank}"):
            call(anywhere(x), rank)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.sum(x, (-1, 2), np.float32, None, True),
        lambda x: np.sum(a=x, axis=-1, where=x > 0.5),
        lambda x: np.mean(x > 0.5, -1),
        lambda x: np.std(x, -2, ddof=1),
        lambda x: np.max(x, np.int8(-1)),
        lambda x: np.sort(x),
        lambda x: np.expand_dims(x, (2, 4)),
        lambda x: np.moveaxis(x, [2, 3], [3, 2]),
        lambda x: np.split(x, [1, 3], axis=2),
        lambda x: np.average(x, -1, weights=[1, 3]),
        lambda x: np.clip(x, a_min=None, a_max=np.float64(0.5)),
    ],
)
def test_other_ways_to_give_the_arguments(anywhere, call):
    assert_as_padded(anywhere, call, make(FLAT, 4, 2))


def test_narrow_integers_are_summed_as_numpy_sums_them(anywhere):
    x = anywhere(rg.tensor([[[200, 200]]], "u1", depth=1))
    assert np.cumsum(x, -1).tolist() == [[[200, 400]]]


def test_no_function_of_numpys_mixes_items():
    """Whatever takes a tensor, changing one item changes no other. The sizes invite mixing."""
    rests = [(), (0,), (1,), (-1,), (2, 0), (1, 0), (-1, 0), (1, -1), ([0, 1], -1), ((),), (True,)]
    taken = set()
    for shape in [(), (4,), (4, 4)]:
        x = make([1, 3], *shape)
        other = x.copy()
        other.values[0] = 0.99
        for function in set(RULES) - {np.empty_like}:
            for rest in [*rests, (x,), (x, x), (np.full((4, 4), 0.5),)]:
                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")
                        results = [function(y.copy(), *deepcopy(rest)) for y in (x, other)]
                except Exception:
                    continue
                before, after = (r[0] if isinstance(r, list | tuple) else r for r in results)
                if function not in (np.concatenate, np.stack):  # which took it for a list
                    taken.add(function)
                    assert repr(before.values[1:]) == repr(after.values[1:]), (function, rest)
    assert len(taken) > 60


def test_operands_line_up_as_for_an_operator(anywhere):
    x = anywhere(rg.tensor([[[1, 5], []], [[9]]], names=("doc", "sent")))
    assert np.clip(x, [[2, 0], [0]], 6).tolist() == [[[2, 5], []], [[6]]]
    assert np.where(x > 1, rg.sum(x), -1).tolist() == [[[-1, 6], []], [[9]]]
    assert np.where([[True, True], [False]], 0, x).lod.names == ("doc", "sent")
    with pytest.raises(rg.AlignmentError, match="doc 1"):
        np.isclose(x, [[[1, 5], []], [[9, 9]]])


def test_isin_takes_a_set():
    """NumPy itself would take the set for one object, and find nothing."""
    words = rg.tensor([["the", "cat"], []])
    assert words[~np.isin(words, {"a", "the"})].tolist() == [["cat"], []]


def test_out(anywhere):
    x = anywhere(rg.tensor([[1, 5], [9]]))
    assert np.clip(x, 2, 8, out=x) is np.clip(x, 3, 9, x) is x
    assert np.sum(np.stack([x, x], -1), -1, None, x).tolist() == [[6, 10], [16]]
    for out, error in [(x[..., None], rg.AlignmentError), (x[::-1], rg.AlignmentError)]:
        with pytest.raises(error):
            np.clip(x, 0, 1, out=out)
    with pytest.raises(TypeError, match="so out cannot be"):
        np.clip(x, 0, 1, out=x.values)
    assert x.tolist() == [[6, 10], [16]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: np.concatenate([x, x.values], -1), TypeError, "cannot line up a plain"),
        (lambda x: np.concatenate([x, x[::-1]], -1), rg.AlignmentError, "3 against 4"),
        (lambda x: np.zeros_like(x, shape=(8, 2)), TypeError, "no shape="),
        (lambda x: np.zeros_like(x, None, "K", True, 8), TypeError, "no shape="),
        (lambda x: np.round(x.values, out=x), TypeError, "cannot write to"),
        (lambda x: np.isin(x, x), TypeError, "plain arrays as its table; .* pass its .values"),
        (lambda x: np.isin([1], x), TypeError, "first argument"),
        (lambda x: np.where(x > 0), TypeError, "values to choose from"),
        (lambda x: np.sort(x, None), TypeError, "does not take"),
        (lambda x: np.tril(x), TypeError, "would mix items"),
    ],
)
def test_other_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(make(FLAT, 2))


def test_the_sequences_of_a_tensor_can_be_joined():
    x = rg.tensor([[[1, 2]], [[3, 4]]])
    assert np.stack(x, -1).tolist() == [[[1, 3], [2, 4]]]
    assert np.concatenate(x[:, 0]).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: np.astype(x, np.float64),
        lambda x: np.nanmean(x, -1) + np.nansum(x, axis=-1) + np.unstack(x, axis=-1)[0],
        lambda x: np.linalg.vecdot(x, x) + np.linalg.vector_norm(x, axis=-1),
        lambda x: np.linalg.norm(x, axis=-1) + np.mean(np.concatenate([x, x], -1), -1),
        lambda x: np.take_along_axis(x, np.argmax(x, -1, keepdims=True).astype("i4"), -1),
    ],
)
def test_gradients_are_kept(torch, call):
    x = make(NESTED, 3).to("torch").requires_grad_()
    assert torch.autograd.gradcheck(lambda values: call(x.with_values(values)).values, x.values)


OPTIONS = [
    lambda x: np.nan_to_num(np.where(x > 0.5, np.nan, x), True, 7.0),
    lambda x: np.take(x, [True, False, True], axis=2),
    lambda x: np.diff(x, 1, -1, prepend=0.5, append=x),
    lambda x: np.expand_dims(x, (2, 4)),
    lambda x: np.average(x, 2, [1, 3, 0, 2], keepdims=True),
    lambda x: np.std(x, (-1, -2), ddof=1, keepdims=True),
    lambda x: np.median(x, 2, keepdims=True),
    lambda x: np.split(x, [1, 3], 2),
    lambda x: np.cumsum(x, -1, np.float32),
    lambda x: np.concatenate([x.astype("f4"), (x * 9).astype("i8")], -1),
    lambda x: np.clip((x * 9).astype("i8"), 2.5, None),
]


def test_what_has_a_gradient_runs_in_torch(torch, monkeypatch):
    """Each entry of the table gives what NumPy does, with no trip to the host."""
    from ragged._backend.torch import TORCH, functions

    def tracked(x):
        return x.copy().to("torch").requires_grad_()

    def refuse(_):
        raise AssertionError("it went to the host")

    def in_torch(call):
        def run(*operands):
            with monkeypatch.context() as patch:
                patch.setattr(functions, "numpy_can_stand_in", lambda _: False)
                patch.setattr(TORCH, "to_host", refuse)
                return call(*operands)

        return run

    x, y = make(FLAT, 4, 2), make(FLAT, 4, 2, seed=1)
    listed = {f.__name__: f for f in RULES if f.__name__ in functions._IN_TORCH}
    assert set(listed) >= set(functions._IN_TORCH) - {"fix", "unstack"}  # which some NumPys lack
    for name, function in listed.items():
        if name in OF_EACH_ITEM and name != "fix":
            assert_as_padded(tracked, in_torch(partial(OF_EACH_ITEM[name], function)), x, y)
        elif name != "fix":
            along = ALONG.get(name, lambda f, x, d: f(x, axis=d))
            assert_as_padded(tracked, in_torch(partial(along, function, d=2)), x)
    for call in OPTIONS:
        assert_as_padded(tracked, in_torch(call), x)


def test_gradients_on_torch(torch):
    x = make(FLAT, 3).to("torch")
    x.values.requires_grad_()
    np.sum(np.clip(x, 0, 0.5) * 2, axis=-1).values.sum().backward()
    assert x.values.grad.tolist() == (2.0 * (x.values < 0.5)).tolist()
    assert np.isin(x, [0.0]).dtype == torch.bool
    with pytest.raises(TypeError, match=r"np\.nanmax would lose the gradient"):
        np.nanmax(x, -1)
    with pytest.raises(rg.BackendError, match="different places"):
        np.clip(x, np.zeros(3), 1)


ON_TEXT = {
    **dict.fromkeys(["center", "ljust", "multiply", "rjust", "zfill"], (4,)),
    **dict.fromkeys(["add", "count", "endswith", "find", "index", "partition"], ("a",)),
    **dict.fromkeys(["rfind", "rindex", "rpartition", "startswith"], ("a",)),
    **dict.fromkeys(["equal", "greater", "greater_equal", "less", "less_equal"], ("a",)),
    "not_equal": ("a",),
    "replace": ("a", "o"),
    "slice": (1, 3),
    "translate": ({97: 98},),
    "mod": (7,),
}


@needs_strings_to_dispatch
@pytest.mark.parametrize("name", np.strings.__all__)
def test_every_function_of_text(name):
    x = rg.tensor([[[" Cat%d", "a\t%d"], []], [["éa%d "]]])
    x = np.strings.encode(x, "utf-8") if name == "decode" else x
    function, rest = getattr(np.strings, name), ON_TEXT.get(name, ())
    plain = x.values.astype("U9") if name.endswith("partition") else x.values
    found, expected = function(x, *rest), function(plain, *rest)
    is_single = isinstance(found, rg.RaggedTensor)
    for ours, theirs in [(found, expected)] if is_single else zip(found, expected, strict=True):
        assert (ours.lod, ours.values.tolist()) == (x.lod, theirs.tolist())


@needs_strings_to_dispatch
def test_lists_with_no_words_count_as_text():
    assert np.strings.lower(rg.tensor([[], []])).tolist() == [[], []]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (np.sum, "ragged.sum"),
        (np.amax, "ragged.max"),
        (lambda x: np.concatenate([x, x]), "ragged.concat"),
        (np.unique, "ragged.unique"),
        (np.add.reduce, "ragged.sum"),
        (np.add.accumulate, "ragged.cumsum"),
        (lambda x: np.add.outer(x, x), "x.values"),
        (lambda x: np.vecdot(x, x), "np.linalg.vecdot"),
        (np.median, "x.values"),
        (lambda x: np.array([x, x], object), ".values"),
    ],
)
def test_numpy_functions_name_ours(call, advice):
    with pytest.raises(TypeError, match=advice):
        call(rg.tensor([[1, 2], [3]]))


def advice_for(function, x, **options):
    """The result of the first expression that the error recommends, if it has one."""
    with pytest.raises(TypeError, match="does not take a RaggedTensor") as caught:
        function(x, **options)
    found = re.search("use (.*?)(;|$)", str(caught.value))
    return found and eval(found[1], {"np": np, "ragged": rg, "x": x})


WITH_AN_AXIS = [
    *(np.all, np.amax, np.argmax, np.argmin, np.argsort, np.average, np.cumprod, np.cumsum),
    *(np.diff, np.flip, np.linalg.norm, np.median, np.sort, np.std, np.sum),
    *(np.add.accumulate, np.logaddexp.reduce, np.maximum.accumulate, np.subtract.reduce),
]


@pytest.mark.parametrize("function", WITH_AN_AXIS)
@pytest.mark.parametrize(("depth", "shape"), [(1, (2, 3)), (1, (2, 3, 4)), (2, (2, 3, 4, 5))])
def test_advice_gives_what_numpy_would(function, depth, shape):
    dense = np.random.default_rng(0).random(shape)
    x = rg.tensor(dense, depth=depth)
    for axis in range(-len(shape), len(shape)):
        is_taken = function in RULES and axis % len(shape) > depth
        result = function(x, axis=axis) if is_taken else advice_for(function, x, axis=axis)
        if axis % len(shape) > depth:
            assert result is not None
        if result is not None:
            np.testing.assert_allclose(result.tolist(), function(dense, axis=axis))


def test_advice_with_no_axis():
    x = rg.tensor([[1.0, 4.2], [], [10.0, 12.0, 11.0]])
    assert advice_for(np.diff, x).tolist() == [[4.2 - 1], [], [2, -1]]
    assert advice_for(np.sort, x).tolist() == [[1, 4.2], [], [10, 11, 12]]
    assert (advice_for(np.median, x), advice_for(np.argmax, x)) == (10, 3)
    for call in (np.gradient, partial(np.roll, shift=1), partial(np.diff, n=2)):
        with pytest.raises(TypeError, match=r"does not take a RaggedTensor( along axis 1)?$"):
            call(x)
