"""The CUDA kernels against a device-to-device copy, and against torch on the same memory."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
import torch

import ragged as rg
from benchmarks.lengths import draw_lengths
from benchmarks.timing import Call, time_in_turn

ELEMENTS = 256_000_000


class Row(NamedTuple):
    operation: str
    ours: Call
    # The least that must be read and written, leaving out offsets.
    bytes_moved: int
    peers: dict[str, Call]


def rows_for(workload: str) -> Iterator[Row]:
    item_shape = (256,) if workload == "wide" else ()
    rng = np.random.default_rng(0)
    lod = rg.LoD.from_lengths(draw_lengths(workload, ELEMENTS // (256 if item_shape else 1), rng))
    values = torch.randn(lod.num_items, *item_shape, device="cuda")
    rows = torch.randn(len(lod), *item_shape, device="cuda")
    lengths, offsets = (torch.tensor(a, device="cuda") for a in (lod.lengths(), lod.offsets()))
    x, our_rows = rg.RaggedTensor(cupy.from_dlpack(values), lod), cupy.from_dlpack(rows)
    size, rows_size = x.values.nbytes, our_rows.nbytes

    def reduce(items: Any, how: str) -> Any:
        return torch.segment_reduce(items, how, offsets=offsets, unsafe=True)

    def repeat(per_sequence: Any) -> Any:
        return per_sequence.repeat_interleave(lengths, dim=0, output_size=lod.num_items)

    def softmax() -> Any:
        exps = (values - repeat(reduce(values, "max"))).exp_()
        return exps.div_(repeat(reduce(exps, "sum")))

    if workload == "skewed":  # torch is too slow on the giant sequence to wait for
        yield Row("softmax", lambda: rg.softmax(x), 2 * size, {})
        yield Row("expand", lambda: rg.expand(our_rows, x), size + rows_size, {})
        yield Row("sum", lambda: rg.sum(x), size + rows_size, {})
        return
    softmaxes: dict[str, Call] = {"segment_reduce": softmax}
    longest = int(lod.lengths().max())
    if len(lod) * longest * values[0].numel() < 2**31:  # torch pads, and counts in int32
        jagged = torch.nested.nested_tensor_from_jagged(values, offsets, max_seqlen=longest)
        softmaxes["jagged"] = lambda: torch.softmax(jagged, dim=1).values()
    yield Row("softmax", lambda: rg.softmax(x), 2 * size, softmaxes)
    yield Row(
        "expand",
        lambda: rg.expand(our_rows, x),
        size + rows_size,
        {"repeat_interleave": lambda: repeat(rows)},
    )
    yield Row(
        "sum",
        lambda: rg.sum(x),
        size + rows_size,
        {"segment_reduce": lambda: reduce(values, "sum")},
    )
    if workload != "sentences":
        return
    yield Row(
        "max",
        lambda: rg.max(x),
        size + rows_size,
        {"segment_reduce": lambda: reduce(values, "max")},
    )
    yield Row("var", lambda: rg.var(x), size + rows_size, {})
    yield Row("cumsum", lambda: rg.cumsum(x), 2 * size, {})
    yield Row("reverse", lambda: rg.reverse(x), 2 * size, {})
    yield Row("first", lambda: rg.first(x), 2 * rows_size, {})
    yield Row("sort", lambda: rg.sort(x), 2 * size, {})
    yield Row("x // y", lambda: x // x, 2 * size, {"floor_divide": lambda: values // values})
    clipped = x[:, :32]
    dense, mask = rg.pad(clipped)
    yield Row(
        "pad to 32",
        lambda: rg.pad(clipped).values,
        clipped.values.nbytes + dense.nbytes + mask.nbytes,
        {},
    )
    yield Row("unpad", lambda: rg.unpad(dense, like=clipped), 2 * clipped.values.nbytes, {})


def seconds(calls: dict[str, Call]) -> dict[str, float]:
    return time_in_turn(calls, rounds=2, seconds=0.05, wait=torch.cuda.synchronize, burst=5e-3)


def copy_bandwidth() -> float:
    source = torch.randn(ELEMENTS, device="cuda")
    target = torch.empty_like(source)
    return float(2 * source.nbytes / seconds({"copy": lambda: target.copy_(source)})["copy"])


def kernel_hash() -> str:
    files = sorted((Path(rg.__file__).parent / "_backend/cuda/kernels").iterdir())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def report(only: str) -> None:
    bandwidth = copy_bandwidth()
    print(f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, torch {torch.__version__}")
    print(f"kernel source {kernel_hash()}; a copy moves {bandwidth / 1e9:,.0f} GB/s\n")
    print("| operation | workload | ms | of copy bandwidth | fastest in torch, ms | ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for workload in ("sentences", "long", "wide", "short", "skewed"):
        for operation, ours, bytes_moved, peers in rows_for(workload):
            if not re.search(only, f"{operation} {workload}"):
                continue
            for peer in peers.values():
                result = ours()
                found = torch.from_dlpack(getattr(result, "values", result))
                atol = 1e-3 if operation == "sum" else 0
                torch.testing.assert_close(found, peer(), rtol=1e-4, atol=atol, equal_nan=True)
            times = seconds(peers | {"ours": ours})
            time = times.pop("ours")
            best = min(times, key=times.__getitem__, default=None)
            versus = (
                f"{best} {1e3 * times[best]:.3g} | **{times[best] / time:.1f}x**" if best else " | "
            )
            share = bytes_moved / time / bandwidth
            print(
                f"| {operation} | {workload} | {1e3 * time:.3g} | {share:.0%} | {versus} |",
                flush=True,
            )
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
