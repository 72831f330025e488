"""`torch.compile`: what compiles whole and once, and that all else gives the eager result."""

import importlib
import inspect
import operator
import re
from functools import wraps
from pathlib import Path

import numpy as np
import pytest

import ragged as rg
from ragged._lod.traced import COMPILED
from tests.backends.test_torch import LENGTHS, ON_FLOATS, OPERATIONS, values_of
from tests.ops.test_reduce import REDUCTIONS
from tests.support.operations import OF_ONE_TENSOR

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:torch", "ignore:The .grad attribute"
)


@pytest.fixture
def compile_(torch):
    """Compiles afresh. Its `count()` is how many graphs the last function has needed."""
    from torch._dynamo.testing import CompileCounterWithBackend

    def compile_afresh(function, backend="aot_eager", **options):
        if options.get("fullgraph") and torch.__version__ < "2.9":
            pytest.skip("needs torch 2.9")
        torch.compiler.reset()
        counter = CompileCounterWithBackend(backend)
        compile_afresh.count = lambda: counter.frame_count
        return torch.compile(function, backend=counter, **options)

    return compile_afresh


def random_lengths(rng, fewest=0, most=9):
    outer = rng.integers(fewest, 5, rng.integers(4, most))
    outer[:2] = 2
    inner = rng.integers(fewest, 7, outer.sum())
    inner[0] = 2
    return [outer, inner]


def assert_same(torch, found, expected):
    assert type(found) is type(expected)
    if isinstance(found, tuple | list):
        for pair in zip(found, expected, strict=True):
            assert_same(torch, *pair)
        return
    if isinstance(found, rg.RaggedTensor):
        assert (found.lod, found.lod.names) == (expected.lod, expected.lod.names)
    torch.testing.assert_close(values_of(found), values_of(expected), equal_nan=True)


def with_gradient(torch, function, x):
    results = function(x)
    leaves = [y for y in torch.utils._pytree.tree_leaves(results) if torch.is_tensor(y)]
    loss = sum(y.sin().sum() for y in leaves if y.requires_grad)
    return results, torch.autograd.grad(loss, x.values) if torch.is_tensor(loss) else ()


def whole_graphs(torch=None):
    """Each is a few operations, since every compilation takes a second."""
    functional = torch and torch.nn.functional
    weight = torch and torch.tensor([[1.0, 2.0], [3.0, 5.0]]).double()
    reductions = [getattr(rg, name) for name in REDUCTIONS]
    return {
        "reductions": lambda x: [f(x, empty=1) for f in reductions],
        "outer reductions": lambda x: [f(x, "doc", empty=1) for f in reductions],
        "identities": lambda x: [rg.sum(x), rg.logsumexp(x, 0) > 0, rg.all(x)],
        "learned empty": lambda x: rg.mean(x, empty=x.values[0]),
        "weights": lambda x: [rg.sum(x, weights=x[..., 0]), rg.mean(x, 0, weights=x, empty=0)],
        "softmax": lambda x: [rg.softmax(x), rg.log_softmax(x, 0), rg.softmax(x, axis=-1)],
        "attention": lambda x: [
            rg.attention(x, x * 2, x, "doc", causal=True),
            rg.attention(x.unflatten(-1, (2, 1)), x[..., :1], x, window=(1, 2), scale=2.0),
            rg.attention(rg.sum(x), x, x, 0),
        ],
        "out": lambda x: rg.softmax(y := x * 2, out=y),
        "expand": lambda x: [
            *(rg.expand(rows, x) for rows in (rg.sum(x), rg.sum(x, 0), x)),
            rg.expand(rg.sum(x).values, x.lod, "sent", rest=-1),
        ],
        "order": lambda x: [rg.cumsum(x), rg.reverse(x), rg.sort(x), rg.argsort(x)],
        "scans": lambda x: [
            *(rg.cummax(x), rg.cummin(x, reverse=True), rg.cumsum(x, exclusive=True, decay=0.5)),
            *(rg.shift(x, -2, 1), rg.median(x, empty=0), rg.take(weight, (x > 0.5).long())),
        ],
        "levels": lambda x: [rg.positions(x, 0), rg.row_ids(x), rg.flatten(x, 0)],
        "operators": lambda x: [
            *(-x + 1, 2 / x, x**2 > 0.3, x @ weight, weight[0] * x, abs(x) * weight[0]),
            *(x - rg.sum(x), x * rg.sum(x, 0)[:, None, None], rg.where(x > 0.5, x, 0)),
        ],
        "masks": lambda x: [~(x > 0.5), (x > 0.3) & (x < 0.7), x.masked_fill(~(x > 0.5), 0)],
        "a plain tensor on either side": lambda x: [
            f(*pair)
            for f in (operator.sub, operator.truediv, operator.pow, operator.mod, operator.lt)
            for pair in [(x, weight[0]), (weight[0], x)]
        ],
        "in place": lambda x: (
            y := x.copy(),
            operator.imul(y, x),
            operator.isub(y, weight[0]),
            y.add_(1),
        )[0],
        "sizes": lambda x: x * len(x) / x.lod.num_items + x.lod.count("sent") * x.shape[-1],
        "offsets": lambda x: [
            torch.from_numpy(array.copy())
            for array in (x.lengths(), x.offsets(0), x.lod.lengths(0), x.lod.item_offsets("doc"))
        ],
        "new values": lambda x: [
            *(x.map(torch.sin), x.with_values(x.values * 2), rg.RaggedTensor(x.values + 1, x.lod)),
            *(x.to(torch.float32), x.astype("float32"), x.detach(), rg.regroup(x.values * 3, x)),
        ],
        "functions": lambda x: [
            *(functional.gelu(x), functional.layer_norm(x, (2,)), functional.linear(x, weight)),
            *(torch.cat([x, x], -1), torch.max(x, -1), torch.chunk(x, 2, dim=-1)),
            *(functional.cross_entropy(x, torch.argmin(x, -1)), weight[(x > 0.5).long()]),
        ],
        "methods": lambda x: [
            x.float().pow(2).mean(-1, keepdim=True).type_as(x) * x.dim() * x.size(-1),
            x.view(*x.shape[:-1], 1, -1),
        ],
        "pad": lambda x: [
            rg.pad(x, length=7),
            rg.pad(x, -1, length=3, truncate=True, side="left", multiple_of=2),
            rg.pad(rg.sum(x), x.values[0], length=4),
        ],
        "pad to the longest": lambda x: rg.pad(x),
    }


def assert_compiles_whole(torch, compile_, make, function):
    compiled, rng = compile_(function, fullgraph=True), np.random.default_rng(0)
    for _ in range(8):
        x = make(random_lengths(rng), 2, names=("doc", "sent")).requires_grad_()
        assert_same(torch, with_gradient(torch, compiled, x), with_gradient(torch, function, x))
    assert compile_.count() <= 2


@pytest.mark.parametrize("name", whole_graphs())
def test_what_compiles_whole_takes_new_lods_too(torch, compile_, make, name):
    assert_compiles_whole(torch, compile_, make, whole_graphs(torch)[name])


def test_whatever_is_marked_compiles_whole(torch, compile_, make):
    marked = {operation.__name__ for operation in COMPILED}
    called = re.findall(r"rg\.(\w+)", inspect.getsource(whole_graphs))
    others = sorted(marked - {*called, *REDUCTIONS})
    assert set(others) <= set(OF_ONE_TENSOR), "add a call to `whole_graphs`"

    def function(x):
        return [OF_ONE_TENSOR[name](x) for name in ("sum", *others)]

    assert_compiles_whole(torch, compile_, make, function)


@pytest.mark.parametrize("name", [*(n for n in OPERATIONS if " -1" not in n), *ON_FLOATS])
def test_every_operation_gives_the_eager_result(torch, compile_, make, name):
    operation = (OPERATIONS | ON_FLOATS)[name]
    compiled = compile_(lambda x: operation(x * 2), "eager")
    for lengths in (LENGTHS, [[2, 1, 1], [0, 3, 1, 4]]):
        x = make(lengths, 2).requires_grad_()
        expected = with_gradient(torch, lambda x: operation(x * 2), x)
        assert_same(torch, with_gradient(torch, compiled, x), expected)


@pytest.mark.parametrize(
    "function",
    [
        rg.sum,
        lambda x: x[x.values.new_tensor([2, 0]).long()],
        lambda x: x.to("numpy").astype("f4").to("torch"),
        lambda x: rg.sum(x.to("numpy") + np.ones(2)).tolist(),
        lambda x: x * [[1.0], [], [2.0, 3.0, 4.0]],
        lambda x: rg.from_lengths(x.values, torch_lengths(x)) * 2,
        lambda x: [len(sequence) for sequence in x],
        lambda x: x.lod.locate(5),
        lambda x: x.astype(np.float32) / np.sqrt(4),
        lambda x: (x.lod == rg.sum(x).lod, x.lod == x.lod, repr(x), rg.flatten(x)),
        lambda x: rg.collate([x[0], x[2]], backend="torch"),
    ],
)
def test_what_breaks_the_graph(compile_, make, function):
    compiled = compile_(function)
    for lengths in (LENGTHS, [[1, 0, 3], [1, 3, 4, 0]]):
        x = make(lengths, 2)
        assert repr(compiled(x)) == repr(function(x))


def torch_lengths(x):
    return rg.sum(x[..., 0] > -1).values


def test_a_public_function_compiles_by_itself(torch, compile_, make):
    x = make(LENGTHS)
    assert_same(torch, compile_(rg.softmax, fullgraph=True)(x), rg.softmax(x))
    if torch.__version__ >= "2.13":  # earlier ones run it eagerly
        assert compile_.count() == 1


def test_a_wrapper_is_not_taken_for_the_function_that_it_wraps(torch, compile_, make):
    sharper, x = wraps(rg.softmax)(lambda x: rg.softmax(x * 9)), make(LENGTHS)
    assert_same(torch, compile_(lambda x: sharper(x))(x), sharper(x))


def test_numpy_values_may_enter(compile_):
    x = rg.tensor([[1.0, 2.0], [3.0]])
    assert compile_(lambda x: rg.sum(x * 2))(x).tolist() == [6, 6]
    assert compile_(lambda x: rg.sum(x.to("cpu") * 2))(x).tolist() == [6, 6]


def test_a_last_short_batch_needs_no_graph_of_its_own(compile_, make):
    compiled = compile_(lambda x: rg.sum(rg.softmax(x), 0) / len(x), fullgraph=True)
    for lengths in ([[2, 2, 1], [2] * 5], [[2, 2, 1], [3] * 5], [[2, 2], [4] * 4]):
        assert compiled(make(lengths)).sum().item() == pytest.approx(
            sum(lengths[0]) / len(lengths[0])
        )
    assert compile_.count() == 2


def test_dynamic_compiles_once(torch, nn, compile_, make):
    layers, rng = nn.Sequential(nn.Linear(2, 2), nn.LayerNorm(2)).double(), np.random.default_rng(0)

    def function(x, scale=0.5, level=0, empty=-1.0):
        return rg.max(rg.softmax(layers(x) * scale)[..., 0], level, empty=empty)

    compiled = compile_(function, fullgraph=True, dynamic=True)
    for step in range(8):
        x = make(random_lengths(rng), 2)
        with torch.compiler.set_stance("fail_on_recompile" if step else "default"):
            assert_same(torch, compiled(x), function(x))


@pytest.mark.parametrize("lengths", [[[1], [1]], [[0], []], [[], []], [[2], [0, 0]]])
def test_the_smallest_batches(torch, compile_, make, lengths):
    def function(x):
        return rg.sum(x, 0, weights=rg.softmax(x)), rg.last(x, empty=0), rg.pad(x, length=2)

    x = make(lengths, 2).requires_grad_()
    compiled = compile_(function, fullgraph=True)
    assert_same(torch, with_gradient(torch, compiled, x), with_gradient(torch, function, x))


@pytest.mark.parametrize("backend", ["eager", "aot_eager", "inductor"])
def test_checks_run_with_the_graph(compile_, make, backend):
    def function(a, b, c, d):
        return a + b, rg.max(c), rg.pad(d, length=2).values, rg.expand(a, d, strict=True)

    def batch(*lengths):
        return [make(each, names="sent") for each in lengths]

    compiled, good, other = compile_(function, backend, fullgraph=True), [2, 1, 1], [1, 2, 1]
    compiled(*batch(good, good, good, good))
    for lengths, kind in [
        ((good, other, good, good), rg.AlignmentError),
        ((good, good, [2, 0, 2], good), rg.EmptySequenceError),
        ((good, good, good, other), rg.AlignmentError),
        (([3, 1, 0], [3, 1, 0], good, [3, 1, 0]), rg.RaggedError),
    ]:
        with pytest.raises(kind) as expected:
            function(*batch(*lengths))
        with pytest.raises(kind) as found:
            compiled(*batch(*lengths))
        assert str(found.value).splitlines()[0] == str(expected.value)  # torch may add a trace
        assert vars(found.value) == vars(expected.value)
    assert compile_.count() == 1


def test_a_shared_lod_is_not_taken_for_granted(compile_, make):
    compiled, x = compile_(lambda a, b: a + b, fullgraph=True), make([2, 1])
    compiled(x, -x)
    with pytest.raises(rg.AlignmentError):
        compiled(x, make([1, 2]))


def test_a_refusal_is_the_eager_one(torch, compile_, make):
    x = make([2, 1], 2)
    with pytest.raises(TypeError, match="would mix items along axis 1"):
        compile_(lambda x: torch.softmax(x * 2, 1))(x)
    with pytest.raises(rg.AlignmentError, match="2 against 3"):
        compile_(lambda x, y: x * 2 + y)(x, make([3, 1], 2))
    with pytest.raises(RuntimeError, match="would mix items along axis 1"):
        compile_(lambda x: torch.softmax(x, 1), fullgraph=True)(x)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_and_autocast_within_a_graph(
    torch, checkpoints, nn, compile_, make, reentrant
):
    block, is_whole = nn.Sequential(nn.Linear(2, 2), nn.GELU()), torch.__version__ >= "2.13"

    def function(x):
        with torch.autocast("cpu"):
            y = checkpoints.checkpoint(block, x, use_reentrant=reentrant)
            return rg.sum(x, weights=rg.softmax(y)).values.sum()

    x, found = make(LENGTHS, 2, dtype=torch.float32).requires_grad_(), []
    for version in (function, compile_(function, fullgraph=is_whole)):
        x.values.grad = block[0].weight.grad = None
        version(x).backward()
        found.append([x.values.grad, block[0].weight.grad])
    torch.testing.assert_close(*found)


def test_the_example_under_inductor(torch, compile_, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    torch.manual_seed(0)
    model, rng = (
        importlib.import_module("hierarchical_attention").Classifier(50),
        np.random.default_rng(0),
    )
    compiled, shapes = compile_(model, "inductor", fullgraph=True), set()
    for step in range(50):
        lengths = random_lengths(rng, most=9 if step % 2 else 2000)
        ids = rg.from_lengths(torch.randint(50, (lengths[1].sum(),)), lengths)
        found, expected = (
            (logits := forward(ids), *torch.autograd.grad(logits.mean(), list(model.parameters())))
            for forward in (compiled, model)
        )
        torch.testing.assert_close(found, expected)
        shapes.add((len(ids), ids.lod.num_items))
    assert len(shapes) > 45
    assert compile_.count() <= 2


def test_a_process_group_that_starts_after_the_first_compiling(torch, compile_, tmp_path):
    """It makes Dynamo forget what it was told about functions and files."""
    x, distributed = rg.tensor([[1.0, 2.0], [3.0]]).to("torch"), torch.distributed
    compile_(lambda x: rg.softmax(x * 2), fullgraph=True)(x)
    store = distributed.FileStore(str(tmp_path / "store"), 1)
    distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    distributed.destroy_process_group()
    assert_same(torch, compile_(lambda x: rg.softmax(x * 3), fullgraph=True)(x), rg.softmax(x * 3))
