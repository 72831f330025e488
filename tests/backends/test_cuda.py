"""What is particular to CuPy values. The other files compare their results with the reference."""

import pickle

import numpy as np
import pytest

import ragged as rg
from tests.ops.test_reduce import REDUCTIONS
from tests.support.helpers import bits, host, lists, random_tensor

LENGTHS = [[2, 0, 4], [3, 100, 0, 700, 9000, 1]]

# Their results' sizes are known on the host.
UNSYNCHRONISED = {
    **{name: lambda x, name=name: getattr(rg, name)(x, empty=0) for name in REDUCTIONS},
    **{
        name: getattr(rg, name)
        for name in [
            "softmax",
            "log_softmax",
            "cumsum",
            "sort",
            "argsort",
            "reverse",
            "positions",
            "row_ids",
        ]
    },
    "prod": lambda x: rg.prod(x / 100 + 1),  # on the CPU, one of x overflows on the way
    "outer softmax": lambda x: rg.softmax(x, 0),
    "dense softmax": lambda x: rg.softmax(x[..., None], axis=-1),
    "weighted mean": lambda x: rg.mean(x, weights=x * x, empty=0),
    "expand": lambda x: rg.expand(rg.sum(x), x),
    "expand with rest": lambda x: rg.expand(rg.sum(x), x, rest=0),
    "topk": lambda x: rg.topk(x, 2).values,
    "arithmetic": lambda x: (x - rg.sum(x)) // 0.3,
    "where": lambda x: rg.where(x > 0, x, 0),
    "index": lambda x: x[[2, 0], ::-1, 1:],
    "concat": lambda x: rg.concat([x, x]),
    "join": lambda x: rg.concat([x, x], 0),
    "pad": lambda x: rg.pad(x, -1, side="left").values,
    "unpad": lambda x: rg.unpad(rg.pad(x).values, like=x),
    "from_row_ids": lambda x: rg.from_row_ids(x.values[:3], [1, 0, 1]),
    "convert": lambda x: rg.tensor([x.astype("f8"), x.copy().astype("f8")]),
    "median": lambda x: rg.median(x, empty=0),
    "cummax": rg.cummax,
    "cummin": lambda x: rg.cummin(x, reverse=True),
    "cumsum with options": lambda x: rg.cumsum(x, reverse=True, exclusive=True, decay=0.5),
    "shift": lambda x: rg.shift(x, -2, 7),
    "ngrams": lambda x: rg.ngrams(x, 3),
    "stack": lambda x: rg.stack([x, x]),
    "spans": lambda x: rg.spans(x[0], [[0, 1], [5]], [[2, 3], [90]]),
    "split": lambda x: rg.split(x[0], [[True, False, True], [True] * 100]),
    "balance": lambda x: rg.truncate(x, 50, balance=True),
    "windows": lambda x: (cut := rg.windows(x[2], 300, overlap=7)).merge(cut.cut(x[2])),
    "pack": lambda x: (packed := rg.pack({"x": x[0]}, 128)).unpack(packed.fields["x"]),
    "attention": lambda x: rg.attention(*[x[:1, ..., None]] * 3, causal=True),
    "map": lambda x: x.map(lambda values: values[::-1]).detach().pin_memory(),
    "collate": lambda x: rg.collate([{"x": x[0]}, {"x": x[2]}])["x"],
}
SYNCHRONISED = {
    "filter": lambda x: x[x > 0],
    "gather": lambda x: x[rg.argsort(x if x.values.ndim == 1 else x[..., 0])],
    "unpad by mask": lambda x: rg.unpad(rg.pad(x[2]).values, mask=rg.pad(x[2]).mask, skip=(0, 0)),
    "take": lambda x: rg.take(x.values, rg.positions(x)),
    "unique": lambda x: rg.unique(x // 1, return_counts=True)[1],
    "searchsorted": lambda x: rg.searchsorted(rg.sort(x), x),
    "arange": lambda x: rg.arange(rg.sum(x[0] > 0)),
    "lookup": lambda x: rg.lookup(rg.positions(x), {1: 5}, default=0),
    "spans on the device": lambda x: rg.spans(x[0], rg.positions(x[0]) // 2, rg.positions(x[0])),
    "split by mask": lambda x: rg.split(x, x > 0),
}


@pytest.fixture
def emulated(request, cupy):
    if not request.config.getoption("emulate"):
        pytest.skip("needs --emulate")
    return cupy


@pytest.fixture
def real(request, cupy):
    if not request.config.getoption("gpu"):
        pytest.skip("needs a GPU and --gpu")
    return cupy


def test_round_trip(cupy):
    x = rg.tensor([[[1, 2], []], [[3]]], names=("doc", "sent"))
    y = x.to("cupy")
    assert isinstance(y.values, cupy.ndarray)
    assert y.lod is x.lod
    assert y.to("cupy").values is y.values
    assert isinstance(y.to("numpy").values, np.ndarray)
    assert (y.to("numpy").tolist(), y.tolist(), repr(y)) == (x.tolist(), x.tolist(), repr(x))
    assert [lists(part) for part in y] == x.tolist()
    assert rg.from_lengths(np.array([1], ">i4"), [1]).to("cupy").tolist() == [[1]]


def test_lengths_may_be_on_the_device(cupy):
    values, lengths = cupy.arange(3), cupy.asarray(np.array([2, 1]))
    assert rg.from_lengths(values, lengths).tolist() == [[0, 1], [2]]
    assert rg.is_valid(values, lengths=[lengths])
    assert rg.tensor([values, [], [7]]).tolist() == [[0, 1, 2], [], [7]]


def test_lists_go_to_the_device(cupy):
    x = rg.tensor([[1, 2], [3]]).to("cupy")
    for result in (x * [[1, 1], [2]], rg.expand([5, 6], x), rg.concat([[[0]], x]), x[[[1], []]]):
        assert isinstance(result.values, cupy.ndarray)
    assert (x * np.array(2)).tolist() == [[2, 4], [6]]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: x + y,
        lambda x, y: y + np.ones((2, 1)),
        lambda x, y: rg.softmax(y, out=x),
        lambda x, y: rg.softmax(y, workspace=np.zeros(8)),
        lambda x, y: rg.expand(rg.sum(x), x, out=y),
        lambda x, y: rg.sum(y, weights=x),
        lambda x, y: rg.concat([x, y]),
        lambda x, y: rg.array_equal(x, y),
        lambda x, y: rg.tensor([x, y]),
        lambda x, y: y[x > 1],
        lambda x, y: rg.unpad(rg.pad(y).values, mask=rg.pad(x).mask),
    ],
)
def test_back_ends_do_not_mix(cupy, call):
    x = rg.tensor([[1.0, 2.0], [3.0]])
    with pytest.raises(rg.BackendError, match="different places"):
        call(x, x.to("cupy"))


def test_nothing_falls_back_to_the_host(cupy):
    x = rg.tensor([[1.0]]).to("cupy")
    for call in (
        lambda: rg.tensor([["a"]]).to("cupy"),
        lambda: rg.tensor([[1]], object).to("cupy"),
        lambda: rg.expand(["a"], x),
        lambda: x == "a",
        lambda: np.spacing(x),
        lambda: x.to("cupy", device=99),
    ):
        with pytest.raises(rg.BackendError, match=r"GPU|CuPy|CUDA"):
            call()


def test_functions_of_strings_say_how_to_read_ids(cupy):
    x = rg.tensor([[1], []]).to("cupy")
    for function in (rg.join, rg.tags_to_spans):
        with pytest.raises(TypeError, match=r"take\(\w+, ids\)"):
            function(x)


def test_collate_moves_the_numbers(cupy):
    samples = [{"ids": [1, 2], "label": 0, "words": ["a"]}, {"ids": [], "label": 1, "words": []}]
    batch = rg.collate(samples, backend="cupy", dtypes={"ids": "i2"})
    assert isinstance(batch["ids"].values, cupy.ndarray)
    assert isinstance(batch["label"], cupy.ndarray)
    assert (batch["ids"].tolist(), batch["ids"].dtype) == ([[1, 2], []], "i2")
    assert (batch["label"].tolist(), batch["words"].tolist()) == ([0, 1], [["a"], []])


def test_dropout_needs_other_values(cupy):
    x = random_tensor([[2]], item_shape=(4,)).to("cupy")
    with pytest.raises(rg.BackendError, match="dropout needs torch values"):
        rg.attention(x, x, x, dropout=0.5)


def test_ufunc_options(cupy):
    x = rg.tensor([[1, 2], [3]]).to("cupy")
    assert np.add(x, 1, dtype="f4").dtype == "f4"
    assert np.add(x, 10, out=x.copy(), where=x > 1).tolist() == [[1, 12], [13]]
    assert [part.tolist() for part in divmod(x * 1.0, -2)] == [[[-1, -1], [-2]], [[-1, 0], [-1]]]
    assert (1.0 // (x * 0.1)).tolist() == (1.0 // (x.to("numpy") * 0.1)).tolist()
    assert (x % np.inf).tolist() == x.tolist()
    with pytest.raises(TypeError, match="cast"):
        x += 0.5
    with pytest.raises(OverflowError, match="uint8"):
        x.astype("u1") + 300


@pytest.mark.parametrize("item_shape", [(), (3,)])
def test_a_workspace(cupy, item_shape):
    x = random_tensor(LENGTHS, item_shape=item_shape).to("cupy")
    expected, size = bits(rg.softmax(x)), rg.softmax_workspace(x)
    assert size > 0 == rg.softmax_workspace(x[:1])
    with pytest.raises(ValueError, match=f"needs {size}"):
        rg.softmax(x, workspace=cupy.empty(size - 1, "u1"))
    with pytest.raises(ValueError, match="overlap"):
        rg.softmax(x, workspace=x.values)
    assert bits(rg.softmax(x, out=x, workspace=cupy.empty(size, "u1"))) == expected


@pytest.mark.parametrize("item_shape", [(), (3,)])
def test_with_a_workspace_nothing_is_allocated(request, cupy, item_shape):
    x = random_tensor(LENGTHS, item_shape=item_shape).to("cupy")
    workspace = cupy.empty(rg.softmax_workspace(x, 0), "u1")

    def allocations(**options):
        if request.config.getoption("emulate"):
            cupy.events.clear()
            rg.softmax(x, 0, out=x, **options)
            return cupy.events["allocations"]
        sizes, pool = [], cupy.get_default_memory_pool()
        with cupy.cuda.using_allocator(lambda size: sizes.append(size) or pool.malloc(size)):
            rg.softmax(x, 0, out=x, **options)
        return len(sizes)

    assert (allocations(workspace=workspace), allocations()) == (0, 1)


@pytest.mark.parametrize("name", [*UNSYNCHRONISED, *SYNCHRONISED])
def test_on_a_device_that_is_not_current(emulated, name):
    operation, x = (UNSYNCHRONISED | SYNCHRONISED)[name], random_tensor(LENGTHS, "f8")
    y = x.to("cupy", device=1)
    emulated.events.clear()
    result = operation(y)
    assert (emulated.events["waits"] == 0) == (name in UNSYNCHRONISED)
    assert getattr(result, "values", result).device.id == 1
    np.testing.assert_allclose(host(result), host(operation(x)), rtol=1e-9, atol=1e-11)


def test_devices_do_not_mix(emulated):
    x = rg.tensor([[1]]).to("cupy")
    with pytest.raises(rg.BackendError, match="device 0 and CuPy on device 1"):
        x + x.to("cupy", device=1)


def test_offsets_are_uploaded_once(emulated):
    x = random_tensor(LENGTHS).to("cupy")
    for expected in (True, False):
        emulated.events.clear()
        rg.reverse(rg.cumsum(rg.softmax(rg.expand(rg.sum(x * 2), x), 0)))
        assert (emulated.events["uploads"] > 0) == expected


def test_offsets_past_2_to_the_31(cupy):
    # The values are one byte seen many times, so this takes no memory.
    values = cupy.broadcast_to(cupy.asarray(np.array([7], "u1")), (2**31 + 5,))
    x = rg.from_lengths(values, [2**31 + 2, 3])
    assert x[:, -2:].tolist() == [[7, 7], [7, 7]]


_WAIT_FOR_FLAG = """
extern "C" __global__ void hold(volatile int* flag) {
  for (long long start = clock64(); !*flag && clock64() - start < 10000000000LL;) {}
}
"""


@pytest.mark.parametrize("name", UNSYNCHRONISED)
def test_it_uses_the_callers_stream_and_does_not_wait(real, name):
    import cupyx

    operation, x = UNSYNCHRONISED[name], random_tensor(LENGTHS, "f8")
    flag = cupyx.zeros_pinned(1, np.int32)
    with real.cuda.Stream(non_blocking=True) as stream:
        source = x.to("cupy").values
        # Compiling, and growing CuPy's memory pools, can wait for the device.
        operation(x.with_values(source))
        y = rg.from_lengths(real.zeros_like(source), LENGTHS)
        stream.synchronize()
        real.RawKernel(_WAIT_FOR_FLAG, "hold")((1,), (1,), (np.uintp(flag.ctypes.data),))
        y.values[...] = source  # work on any other stream would see zeros
        result = operation(y)
        was_held = not stream.done
        flag[0] = 1
        np.testing.assert_allclose(host(result), host(operation(x)), rtol=1e-9, atol=1e-11)
    assert was_held


def test_more_than_2_to_the_31_items(real):
    lod = rg.LoD.from_lengths([2**31 + 1, 3, 700, 5000])
    x = rg.expand(real.asarray([0, 1, 2, 3], "f4"), lod)
    assert rg.sum(x).tolist() == [0, 3, 1400, 15000]
    assert rg.argmin(rg.group(-x, [4]), 0).tolist() == [2**31 + 704]
    np.testing.assert_allclose(host(rg.last(rg.softmax(x, out=x))), 1 / lod.lengths(), rtol=2e-6)


def test_pickle(real):
    x = pickle.loads(pickle.dumps(rg.tensor([[1], []]).to("cupy")))
    assert isinstance(x.values, real.ndarray)
    assert x.tolist() == [[1], []]


OVERLAPPING = {
    "expand": lambda x, out: rg.expand(x[:3000], rg.LoD.from_lengths([4] * 3000), out=out),
    "softmax": lambda x, out: rg.softmax(rg.from_lengths(x, [4] * 3000), out=out),
    "add": lambda x, out: np.add(rg.from_lengths(x, [4] * 3000), 1, out=out),
}


@pytest.mark.parametrize("name", OVERLAPPING)
@pytest.mark.parametrize(
    "parts", [np.s_[:12_000, 6000:], np.s_[6000:, :12_000], np.s_[:12_000, :5999:-1]]
)
def test_overlap_between_arrays_that_were_imported_separately(cupy, name, parts):
    memory = np.sin(np.arange(18_000.0))
    expected = OVERLAPPING[name](memory[parts[0]], np.empty(12_000))
    memory = cupy.asarray(memory)
    x, out = (cupy.from_dlpack(memory[part]) for part in parts)
    assert not cupy.may_share_memory(x, out)
    np.testing.assert_allclose(host(OVERLAPPING[name](x, out)), expected.values)


def test_a_workspace_that_was_imported_separately_may_not_overlap(cupy):
    memory = cupy.asarray(np.zeros(10))
    with pytest.raises(rg.RaggedError, match="must not overlap"):
        rg.softmax(rg.from_lengths(memory[:6], [6]), workspace=cupy.from_dlpack(memory[5:]))
    rg.softmax(rg.from_lengths(memory[:5], [5]), workspace=cupy.from_dlpack(memory[5:]))


def test_the_device_is_that_of_the_values(cupy):
    assert rg.tensor([[1], []]).to("cupy").detach().device.id == cupy.cuda.Device().id
