"""What a new LoD costs on the GPU: the tables that the host makes, and which are uploaded."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import ragged as rg
from ragged._backend.cuda import tables
from ragged._core import level_from_lengths
from tests.backends.test_cuda import emulated as emulated
from tests.support.counting import python_calls, torch_uploads, waits_for_the_gpu
from tests.support.helpers import EDGE_LENGTHS, host, random_tensor

# Runs of equal lengths, which fill a pack with sequences or with items.
mixed_lengths = st.lists(
    st.tuples(st.sampled_from([3, 20, *EDGE_LENGTHS]), st.sampled_from([1, 2, 9, 300, 2100]))
).map(lambda runs: [length for length, count in runs for _ in range(count)])


def binned_one_by_one(lengths):
    packs, blocks, too_long, end = [], [], [], 0
    for s, length in enumerate(lengths):
        begin, end = end, end + length
        if length > 512:
            (blocks if length <= 4096 else too_long).append([begin, end, s, -1])
            continue
        start, _, first, count = packs[-1] if packs else (0, 0, -1, 0)
        if first + count == s and count < 2048 and end - start <= 4096:
            packs[-1] = [start, end, first, count + 1]
        else:
            packs.append([begin, end, s, 1])
    return packs, blocks, too_long


@given(mixed_lengths)
@example([0] * 4097)
@example([512] * 8 + [0, 1, 513, 0, 4096, 4097, 256, 257])
def test_sequences_are_binned_by_length(lengths):
    level = level_from_lengths(lengths)
    found = tables.binned(level, is_wide=False)
    assert tuple(table.tolist() for table in found) == binned_one_by_one(lengths)
    packs, blocks, too_long = tables.binned(level, is_wide=True)
    assert packs.size == blocks.size == 0
    assert too_long[:, 2].tolist() == [s for s, length in enumerate(lengths) if length > 256]


@given(st.lists(st.integers(0, 9)).filter(any), st.integers(1, 9))
def test_the_first_sequence_of_each_tile(lengths, rows):
    owners = np.repeat(np.arange(len(lengths)), lengths).tolist()
    assert tables.tile_firsts(level_from_lengths(lengths), rows).tolist() == [
        *owners[::rows],
        owners[-1],
    ]


BATCH, MANY, MIXED = [20] * 32, [2] * 5000, [3, 700, 9000]


def expand(x):
    return rg.expand(x.values[: len(x)], x)


def a_step(x):
    return rg.expand(rg.mean(rg.softmax(x)), x)


@pytest.mark.parametrize(
    ("operation", "lengths", "item_shape", "uploads", "launches"),
    [
        *((each, BATCH, (), 1, 1) for each in (rg.softmax, rg.sum, rg.cumsum, expand)),
        *((each, BATCH, (8,), 1, 1) for each in (rg.softmax, rg.sum, rg.cumsum, expand)),
        (a_step, BATCH, (), 2, 3),
        (rg.sort, BATCH, (), 1, 1),
        (rg.softmax, MANY, (), 2, 1),  # these offsets are not copied to join the table
        (expand, MANY, (), 2, 1),
        (rg.sum, MIXED[:2], (), 1, 2),
        (rg.sum, MIXED, (), 2, 4),
        (rg.sum, MIXED, (8,), 2, 4),
        (rg.cumsum, MIXED, (), 3, 5),
        (expand, MIXED, (), 1, 1),
        (rg.sum, [9000], (), 1, 2),  # no kernel reads the offsets
        (rg.sum, [300], (8,), 1, 2),
        (rg.sum, [], (), 0, 0),
    ],
)
def test_a_new_lod_on_cuda(emulated, operation, lengths, item_shape, uploads, launches):
    x = random_tensor([lengths], "f8", item_shape)
    y = x.to("cupy")
    for expected in (uploads, 0):
        emulated.events.clear()
        result = operation(y)
        assert (emulated.events["uploads"], emulated.events["launches"]) == (expected, launches)
        np.testing.assert_allclose(host(result), host(operation(x)), rtol=1e-9, atol=1e-11)


def test_each_cuda_device_and_stream_has_its_own_upload(emulated, monkeypatch):
    def uploads(x):
        emulated.events.clear()
        rg.sum(x)
        return emulated.events["uploads"]

    x = random_tensor([BATCH]).to("cupy")
    y = x.to("cupy", device=1)
    assert [uploads(x), uploads(y), uploads(x), uploads(y)] == [1, 1, 0, 0]
    monkeypatch.setattr(emulated.cuda.get_current_stream(), "ptr", 7)
    assert [uploads(x), uploads(x)] == [1, 0]


def test_the_python_in_a_warm_sum(cupy):
    x = random_tensor([BATCH]).to("cupy")
    rg.sum(x)
    assert len(names := python_calls(lambda: rg.sum(x))) <= 15, names


def returns(x):
    return rg.cumsum(x, reverse=True, decay=0.9)


@pytest.mark.parametrize("operation", [returns, rg.cummax, rg.cummin, rg.sort, rg.positions])
def test_one_launch_is_enough(emulated, operation):
    x = random_tensor([BATCH]).to("cupy")
    emulated.events.clear()
    operation(x)
    assert (emulated.events["launches"], emulated.events["allocations"]) == (1, 2)


@pytest.mark.parametrize("on_torch", ["cuda"], indirect=True)
def test_torch_values_go_by_address_on_torchs_stream(emulated, on_torch, monkeypatch):
    from ragged._backend.torch import streams

    x, uploads = on_torch(random_tensor([BATCH])), torch_uploads(monkeypatch)
    stream = streams.TorchStream(x.device, 7)
    monkeypatch.setitem(streams.STREAM_OF, "torch", lambda _: stream)
    monkeypatch.delattr(emulated, "from_dlpack")
    emulated.events.clear()
    a_step(x)
    assert emulated.events == {"launches": 3, ("launches on", 7): 3}
    assert len(uploads) == 2


@pytest.mark.parametrize(
    ("size", "is_pinned", "waits"),
    [(8192, False, False), (8193, True, False), (2**23, False, True)],
)
def test_how_torch_is_asked_to_upload(torch, monkeypatch, size, is_pinned, waits):
    from ragged._backend.torch.streams import TorchStream

    pinned, empty_like, array = [], torch.empty_like, np.arange(size)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(torch.Tensor, "to", lambda x, _, non_blocking=False: (x, not non_blocking))
    monkeypatch.setattr(
        torch, "empty_like", lambda x, pin_memory: pinned.append(pin_memory) or empty_like(x)
    )
    source, has_waited = TorchStream(torch.device("cuda", 0), 0).upload(array)
    assert (any(pinned), has_waited) == (is_pinned, waits)
    assert np.array_equal(source, array)
    assert np.shares_memory(source.numpy(), array) == waits


@pytest.mark.parametrize("lengths", [BATCH, MANY * 10, MIXED])
@pytest.mark.parametrize("operation", [a_step, returns, rg.sort, lambda x: x[:, 1:]])
def test_torch_values_never_wait(torch, gpu, operation, lengths):
    given = [random_tensor([lengths]).to(gpu).requires_grad_() for _ in range(2)]
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        expected = operation(given[0]).values
        operation(given[0]).values.sum().backward()
        source, given[1] = given[1].values, given[1] * 0
        given[1] + given[1]  # loading a kernel can wait
        torch.cuda._sleep(10**9)
        given[1] = given[1] + given[1].with_values(source)  # any other stream would see zeros
        with waits_for_the_gpu() as waits:
            found = operation(given[1]).values
            found.sum().backward()
        assert (waits, stream.query()) == ([], False)
        assert torch.equal(found, expected)


def test_a_cuda_graph(torch, gpu):
    x, stream = random_tensor([MANY]).to(gpu), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=stream):
        x.values.add_(1)
        with pytest.raises(rg.BackendError, match="once before"):
            a_step(x)
    with torch.cuda.stream(stream):
        a_step(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        result = a_step(x)
    x.values.neg_()
    graph.replay()
    assert torch.equal(result.values, a_step(x).values)
