"""A torch function gives for a tensor what it gives for the padded one, or refuses it."""

import operator
import re
import warnings
from functools import partial

import numpy as np
import pytest

import ragged as rg
from tests.tensor.test_numpy_functions import FLAT, NESTED, at_each_depth


def names_with(*wanted):
    from ragged._protocols.torch_functions import RULES

    return {
        name: as_method(name.rpartition(".")[2]) if ".Tensor." in name else function
        for name, (function, rule) in RULES.items()
        if rule in wanted or type(rule) in wanted
    }


def as_method(name):
    def method(x, *arguments, **options):
        return getattr(x, name)(*arguments, **options)

    method.__name__ = name
    return method


def padded(x):
    if isinstance(x, list):
        return list(map(padded, x))
    return rg.pad(x, 1).values if isinstance(x, rg.RaggedTensor) else x


def assert_as_padded(torch, function, *operands, like=None):
    """Random functions get only their shapes and dtypes compared."""
    like = like or operands[0]
    expected = function(*map(padded, operands))
    is_random = repr(expected) != repr(function(*map(padded, operands)))
    found = function(*(x.copy() if isinstance(x, rg.RaggedTensor) else x for x in operands))
    assert not isinstance(expected, tuple) or type(found) is type(expected)
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for ours, theirs in pairs:
        theirs = rg.unpad(theirs, like=like)
        assert (ours.lod, ours.shape, ours.dtype) == (theirs.lod, theirs.shape, theirs.dtype)
        if not is_random:
            torch.testing.assert_close(ours.values, theirs.values, equal_nan=True)


def test_every_name_in_the_table_is_torchs_or_numpys(torch):
    from ragged._protocols import table
    from ragged._protocols.torch_functions import RULES

    def last_parts(names):
        return {name.rpartition(".")[2] for each in names for name in each.split()}

    missing = last_parts(table.SHARED) - set(dir(np)) | last_parts(table.ONLY_TORCH)
    missing -= last_parts(RULES) | {"cumulative_prod", "cumulative_sum", "unstack"}  # NumPy 2.1
    assert {name for name in missing if name[0] == "_" or name[-1] != "_"} == set()


@at_each_depth
def test_every_pointwise_function(torch, make, lengths):
    from ragged._protocols import rules

    x, y, untried = make(lengths, 2), make(lengths, 2), []
    n = (x * 9).astype("int64")
    forms = [(x,), (x, y), (x, y, y), (n,), (n, n), (x, 2), (x, 0.5, 2.0), (x, y > 0.5, 2.0)]
    for name, function in names_with(rules.pointwise, rules.in_place).items():
        for operands in [(n, n)] if name.endswith("__") else [*forms, (x, 0.5, True)]:
            try:
                function(*map(padded, operands))
            except (AssertionError, NotImplementedError, RuntimeError, TypeError, ValueError):
                continue
            if "empty" not in name:
                assert_as_padded(torch, function, *operands)
            break
        else:
            untried.append(name)
    assert untried == ([] if torch.cuda.is_available() else ["torch.Tensor.cuda"])


def calls_along(torch, index):
    """For each function that takes an axis, a call along `d` with the axis in its position."""
    second = """
        all amax any argmax argmin argsort count_nonzero cummax cummin cumprod cumsum glu
        logcumsumexp logsumexp max mean median min nanmean nansum prod softmax softmin sort squeeze
        std std_mean sum unbind unsqueeze var var_mean amin log_softmax nanmedian
    """
    third = (
        "chunk kthvalue norm normalize repeat_interleave roll split tensor_split topk vector_norm"
    )
    return {
        **dict.fromkeys(second.split(), lambda f, x, d: f(x, d)),
        **dict.fromkeys(third.split(), lambda f, x, d: f(x, 2, d)),
        **dict.fromkeys(["cat", "concat", "concatenate", "stack"], lambda f, x, d: f([x, -x], d)),
        **dict.fromkeys(["moveaxis", "movedim", "transpose"], lambda f, x, d: f(x, d, -1)),
        **dict.fromkeys(["scatter", "scatter_add"], lambda f, x, d: f(x, d, index(x), -x)),
        "aminmax": lambda f, x, d: f(x, dim=d),
        "cosine_similarity": lambda f, x, d: f(x, x * x, d),
        "diff": lambda f, x, d: f(x, 1, d),
        "flatten": lambda f, x, d: f(x, d),
        "flip": lambda f, x, d: f(x, [d]),
        "gather": lambda f, x, d: f(x, d, index(x)),
        "gumbel_softmax": lambda f, x, d: f(x, 1.0, False, 1e-10, d),
        "index_select": lambda f, x, d: f(x, d, torch.tensor([1, 1, 0])),
        "narrow": lambda f, x, d: f(x, d, 1, 1),
        "select": lambda f, x, d: f(x, d, 1),
        "take_along_dim": lambda f, x, d: f(x, index(x), d),
        "unflatten": lambda f, x, d: f(x, d, (2, -1)),
        "vecdot": lambda f, x, d: f(x, -x, dim=d),
    }


@at_each_depth
def test_every_function_along_every_axis(torch, make, lengths):
    from ragged._protocols import rules

    x, calls = make(lengths, 4, 2), calls_along(torch, lambda x: torch.zeros_like(x).long())
    for name, function in names_with(rules.Along, rules.extreme).items():
        call = partial(calls[name.rpartition(".")[2]], function)
        rank = len(x.shape) + name.endswith(("stack", "unsqueeze"))
        for axis in range(-rank, rank):
            if axis % rank > x.depth:
                assert_as_padded(torch, partial(call, d=axis), x)
            else:
                with pytest.raises(TypeError, match=f"would mix items along axis {axis % rank}"):
                    call(x, axis)
        with pytest.raises(IndexError, match=f"no axis {rank}"):
            call(x, rank)


def test_no_function_of_torchs_mixes_items(torch, make):
    """Whatever takes a tensor, changing one item changes no other. The sizes invite mixing."""
    functions = [f for fs in torch.overrides.get_overridable_functions().values() for f in fs]
    functions += [as_method(name) for name in dir(torch.Tensor) if name[0] != "_"]
    skipped = re.compile(
        "rand|drop|bernoulli|poisson$|normal_|uniform|empty|gumbel|rrelu|grad|sym_"
    )
    taken = set()
    for shape in [(), (4,), (4, 4)]:
        x = make([1, 3], *shape)
        other = x.copy()
        other.values[0] = 0.99
        weight = torch.full((4, 4), 0.5).double()
        rests = [(), (0,), (1,), (-1,), (2, 0), (1, 0), (-1, 0), ([4],), ((),), (True,)]
        rests += [(weight,), (weight[0],), (x,), ([1, 1],), ([4, 4],)]
        for function in (f for f in functions if not skipped.search(f.__name__)):
            for rest in rests:
                try:
                    with warnings.catch_warnings():
                        warnings.simplefilter("ignore")
                        results = [function(y.copy(), *rest) for y in (x, other)]
                except Exception:
                    continue
                before, after = (r[0] if isinstance(r, tuple) else r for r in results)
                if isinstance(before, rg.RaggedTensor):
                    taken.add(function)
                    assert repr(before.values[1:]) == repr(after.values[1:]), (function, rest)
                elif torch.is_tensor(before) and before.ndim:
                    pytest.fail(f"{function} dropped the structure, given {rest}")
    assert len(taken) > 400


MIXING = {
    "no axis": lambda torch, x: torch.sum(x),
    "an empty list of axes": lambda torch, x: torch.sum(x, []),
    "one bad axis of two": lambda torch, x: torch.mean(x, (-1, 1)),
    "NumPy's keyword": lambda torch, x: torch.sum(x, axis=0),
    "a flag for an axis": lambda torch, x: torch.std(x, False),
    "a default axis": lambda torch, x: torch.nn.functional.normalize(x),
    "a second positional axis": lambda torch, x: x.flip(-1, 0),
    "all the axes": lambda torch, x: torch.flatten(x),
    "an axis that moves out": lambda torch, x: x.transpose(-1, 1),
    "scalars in a linear layer": lambda torch, x: torch.nn.Linear(4, 4).double()(x[..., 0]),
    "scalars in a norm": lambda torch, x: torch.nn.LayerNorm(4).double()(x[..., 0]),
    "a norm over the items": lambda torch, x: torch.nn.LayerNorm((4, 4)).double()(x),
    "scalars as classes": lambda torch, x: torch.nn.functional.cross_entropy(x[..., 0], x[..., 0]),
    "padding the items": lambda torch, x: torch.nn.functional.pad(x, (0, 0, 1, -1)),
    "a triangle of items": lambda torch, x: torch.tril(x),
}


@pytest.mark.parametrize("name", MIXING)
def test_what_would_mix_items_is_refused(torch, make, name):
    with pytest.raises(TypeError, match="would mix items"):
        MIXING[name](torch, make([2, 2], 4))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t, x: t.add(x, x.values), rg.AlignmentError, "does not fit"),
        (
            lambda t, x: t.add(x, rg.from_lengths(x.values, [1, 3])),
            rg.AlignmentError,
            "2 against 1",
        ),
        (lambda t, x: t.cat([x, rg.from_lengths(x.values, [1, 3])], -1), rg.AlignmentError, "2 ag"),
        (lambda t, x: t.cat([x, rg.group(x, [2])], -1), rg.AlignmentError, "depth"),
        (lambda t, x: t.cat([x, x[..., 0]], -1), rg.AlignmentError, "equally many axes"),
        (lambda t, x: t.cat([x, x.values], -1), TypeError, "cannot line up a plain"),
        (lambda t, x: t.gather(x.values, 1, x.long()), TypeError, "cannot line up a plain"),
        (lambda t, x: t.nn.functional.nll_loss(x, t.zeros(4).long()), TypeError, "cannot line up"),
        (lambda t, x: t.nn.functional.linear(x.values, x), TypeError, "first argument"),
        (lambda t, x: t.nn.functional.linear(x, x), TypeError, "plain arrays as parameters"),
        (lambda t, x: t.nn.functional.pad(x, (1, 1), "reflect"), TypeError, "constant"),
        (lambda t, x: t.nn.functional.kl_div(x, x, reduction="batchmean"), TypeError, "len"),
        (lambda t, x: t.nn.PReLU(4).double()(x), TypeError, "channels"),
        (lambda t, x: t.matmul(x, x), TypeError, "plain vector or matrix"),
        (lambda t, x: t.matmul(x.values, x), TypeError, "first argument"),
        (lambda t, x: t.where(x > 0), TypeError, "values to choose from"),
        (lambda t, x: t.exp(x, out=x), TypeError, "no out="),
        (lambda t, x: t.equal(x, x), TypeError, "ragged.array_equal"),
        (lambda t, x: t.einsum("...d->...", x), TypeError, "could mix items"),
        (lambda t, x: x.view(-1, 4), TypeError, r"must start with \(2, None\)"),
        (lambda t, x: x.permute(1, 0, 2), AttributeError, "could mix items"),
        (lambda t, x: x.abacus, AttributeError, "no attribute 'abacus'"),
        (lambda t, x: x.to("numpy").relu(), AttributeError, "no attribute 'relu'"),
        (lambda t, x: t.relu(x.to("numpy")), rg.BackendError, r"x.to\('torch'\)"),
        (lambda t, x: x.values.add_(x), TypeError, "first argument"),
    ],
)
def test_other_refusals(torch, make, call, error, message):
    x = make([2, 2], 4)
    before = x.tolist()
    with pytest.raises(error, match=message):
        call(torch, x)
    assert x.tolist() == before


def test_a_shallower_tensor_cannot_be_written_to(torch, make):
    x = make(NESTED, 2)
    with pytest.raises(rg.AlignmentError, match="cannot write a result of depth 2"):
        rg.sum(x).add_(x)
    assert x.add_(rg.sum(x)) is x


def advice_in(error):
    return re.findall(r"ragged\.\w+\([^)]*\)", str(error.value))


def test_advice_for_the_innermost_axis_is_right(torch, make):
    from ragged._protocols.advice import _IN_TORCH

    x = make([[2, 1], [3, 2, 4]], 2)
    for name in filter(vars(torch).__contains__, _IN_TORCH):
        function = getattr(torch, name)
        with pytest.raises(TypeError) as error:
            function(x, [2] if name == "flip" else 2)
        assert advice_in(error)
        for number, code in enumerate(advice_in(error)):
            results = rg.flatten(eval(code, {"ragged": rg, "x": x}), 0)
            for found, sequence in zip(results, rg.flatten(x, 0), strict=True):
                expected = function(sequence, [0] if name == "flip" else 0)
                expected = expected[number] if isinstance(expected, tuple) else expected
                torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_advice_for_joining_is_right(torch, make, axis):
    xs = [make([[2, 2], [3] * 4]), make([[2, 2], [3] * 4])]
    with pytest.raises(TypeError) as error:
        torch.cat(xs, axis)
    (code,) = advice_in(error)
    assert eval(code, {"ragged": rg, "xs": xs}).tolist() == torch.cat(padded(xs), axis).tolist()


def test_no_advice_that_would_ignore_an_option_or_an_axis(torch, make):
    x = make(NESTED, 2)
    for call in (
        lambda: torch.sum(x, 2, keepdim=True),
        lambda: torch.std(x, 2, correction=0),
        lambda: torch.sort(x, 2, True),
        lambda: torch.sum(x, (2, 3)),
        lambda: torch.sum(x, 1),
    ):
        with pytest.raises(TypeError) as error:
            call()
        assert advice_in(error) == []


def test_advice_for_an_array_that_would_widen_the_items_is_right(torch, make):
    for x, array in [(make(FLAT, 1), torch.rand(4).double()), (make(FLAT), torch.rand(1).double())]:
        with pytest.raises(rg.AlignmentError) as error:
            x * array
        code = str(error.value).rpartition("use ")[2]
        found = eval(code if "x" in code else f"x * {code}", {"x": x, "array": array})
        torch.testing.assert_close(found.values, x.values * array)


def test_operands_line_up_as_for_an_operator(torch, make):
    x = make(NESTED, 2, names=("doc", "sent"))
    rows, means, weight = make([3], 2).values[:, None, None], rg.sum(x), x.values[0]
    for other in (rows, means, weight, x[..., 0]):
        assert rg.array_equal(torch.mul(other, x), x * other)
        assert rg.array_equal(other * x, x * other)
    assert torch.where(x > 0.5, means, 0).lod.names == ("doc", "sent")
    assert rg.array_equal(torch.max(x, means), np.maximum(x, means))
    assert rg.array_equal(torch.clamp(x, max=weight), np.minimum(x, weight))
    assert_as_padded(torch, lambda x: torch.cosine_similarity(x, weight, -1), x)
    assert_as_padded(torch, lambda x: x.repeat_interleave(torch.tensor([2, 1]), -1), x)
    assert_as_padded(torch, lambda x: torch.matmul(x, weight), x)


@pytest.mark.parametrize("operator", "+ - * / // % ** < <= == != > >=".split())  # noqa: SIM905
def test_a_plain_tensor_on_the_left(torch, make, operator):
    weight, x = torch.tensor([0.5, 0.25]).double(), make(FLAT, 2)
    assert_as_padded(torch, lambda x: eval(f"w {operator} x", {"w": weight, "x": x}), x)


@at_each_depth
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_losses_are_over_the_items(torch, make, lengths, reduction):
    from ragged._protocols import rules

    functional, x, y = torch.nn.functional, make(lengths, 3), make(lengths, 3)
    for name, function in names_with(rules.loss).items():
        if name.startswith("torch.nn") and (name, reduction) != (
            "torch.nn.functional.kl_div",
            "mean",
        ):
            operands = (x, y, y) if "ranking" in name else (x, y)
            found = function(*operands, reduction=reduction)
            expected = function(*(z.values for z in operands), reduction=reduction)
            assert torch.equal(found.values if reduction == "none" else found, expected)
    labels, weight = rg.positions(x) % 3, torch.tensor([1.0, 2.0, 4.0]).double()
    labels.values[1] = -100
    for function, target in [
        (functional.cross_entropy, labels),
        (functional.cross_entropy, y),
        (functional.nll_loss, labels),
    ]:
        found = function(x, target, weight, reduction=reduction)
        expected = function(x.values, target.values, weight, reduction=reduction)
        assert torch.equal(found.values if reduction == "none" else found, expected)


def test_classes_are_the_last_axis(torch, make):
    x, loss = make(FLAT, 3, 3), torch.nn.CrossEntropyLoss(reduction="none")
    labels = torch.argmin(make(FLAT, 3, 3), -1)
    expected = -torch.gather(torch.log_softmax(x, -1), -1, labels[..., None])[..., 0]
    assert rg.allclose(loss(x, labels), expected)
    assert rg.allclose(loss(x, torch.nn.functional.one_hot(labels, 3).double()), expected)


def test_a_plain_tensor_takes_a_ragged_index(torch):
    table, ids = torch.arange(12.0).view(4, 3), rg.tensor([[0, 1, 3], [2]]).to("torch")
    assert table[ids].tolist() == [[[0, 1, 2], [3, 4, 5], [9, 10, 11]], [[6, 7, 8]]]
    with torch.device("cpu"):  # a mode, which makes the call itself
        assert table[ids].tolist() == table.__getitem__(ids).tolist() == table[ids.long()].tolist()
        assert table[ids].shape == (2, None, 3)
    for key in (ids > 0, (slice(None), ids), (ids, 0)):
        with pytest.raises(TypeError, match="only as the one index"):
            table[key]
    with pytest.raises(TypeError, match="could mix items"):
        table[ids] = 0
    with pytest.raises(rg.BackendError):
        table[ids.to("numpy")]


@pytest.mark.parametrize("dtype", ["int64", "float64", "bool"])
@pytest.mark.parametrize("ids", [[[0, 1], [1, 1]], [[[0, 1]], [[1, 1]]], [[0, 1]]])
def test_numpy_ids_are_never_taken_for_a_tuple_of_indices(torch, ids, dtype):
    table, ids = torch.arange(16.0).view(4, 4), rg.tensor(ids).astype(dtype)
    for index in (operator.getitem, torch.Tensor.__getitem__, lambda table, ids: table[ids]):
        with pytest.raises(rg.BackendError):
            index(table, ids)
    with pytest.raises(TypeError, match="could mix items"):
        operator.setitem(table, ids, 0)


def test_numpy_joins_the_sequences_of_torch_values(torch):
    assert np.concatenate(rg.tensor([[1, 2], [3]]).to("torch")).tolist() == [1, 2, 3]


@pytest.mark.parametrize("lengths", [FLAT, [0, 0], []])
def test_methods_of_dense_tensors(torch, make, lengths):
    x = make(lengths, 6)
    batch, length, width = x.size()
    assert (x.dim(), x.ndim, x.size(-1), x.requires_grad) == (3, 3, 6, False)
    heads = x.view(batch, length, 2, width // 2)
    assert heads.shape == x.reshape((*x.shape[:-1], 2, -1)).shape == (len(x), None, 2, 3)
    assert heads.flatten(-2).tolist() == x.tolist()
    assert x.float().type_as(x).dtype == torch.ones(1).type_as(x).dtype == torch.float64
    assert (x.numel(), torch.is_floating_point(x)) == (x.values.numel(), True)
