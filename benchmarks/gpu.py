"""The CUDA kernels against a copy within the GPU, and against torch and CUB on the same memory."""

import hashlib
import re
from collections.abc import Callable
from functools import cache, cached_property
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import cupy
import numpy as np
import torch

import ragged as rg
from benchmarks import cub
from benchmarks.planning import lengths_of
from benchmarks.timing import Call, time_in_turn

DEVICE, ELEMENTS = "cuda", 256_000_000

_lengths = cache(lengths_of)  # which takes seconds


class TorchLevel:
    """Lengths on the host, and what torch needs of them, which is made when it is first used."""

    def __init__(self, lengths: Any, total: int) -> None:
        self.on_host, self.total = lengths, total

    @cached_property
    def lengths(self) -> Any:
        return torch.from_numpy(self.on_host).to(DEVICE, non_blocking=True)

    @cached_property
    def offsets(self) -> Any:
        return torch.nn.functional.pad(self.lengths.cumsum(0), (1, 0))

    @cached_property
    def longest(self) -> int:
        return int(self.on_host.max())

    @cached_property
    def places(self) -> Any:
        """Where each item goes when the sequences are padded."""
        places = np.flatnonzero(np.arange(self.longest) < self.on_host[:, None])
        return torch.from_numpy(places).to(DEVICE, non_blocking=True)

    def reduce(self, values: Any, how: str) -> Any:
        return torch.segment_reduce(values, how, offsets=self.offsets, unsafe=True)

    def repeat(self, rows: Any) -> Any:
        return rows.repeat_interleave(self.lengths, dim=0, output_size=self.total)

    def jagged(self, values: Any) -> Any:
        """With bounds on the lengths, torch need not wait for the device to learn them."""
        nest = torch.nested.nested_tensor_from_jagged
        return nest(values, self.offsets, min_seqlen=1, max_seqlen=self.longest)

    def softmax(self, values: Any) -> Any:
        exps = (values - self.repeat(self.reduce(values, "max"))).exp_()
        return exps.div_(self.repeat(self.reduce(exps, "sum")))

    def padded_softmax(self, values: Any) -> Any:
        dense = values.new_full((len(self.on_host), self.longest, *values.shape[1:]), -inf)
        dense.flatten(0, 1).index_copy_(0, self.places, values)
        return dense.softmax(1).flatten(0, 1).index_select(0, self.places)


class Workload:
    """A name is one for `lengths_of`. Items have 256 columns if "wide" is in it.

    With ", new LoD" after it, every call on either side starts from lengths on the host.
    """

    def __init__(self, name: str) -> None:
        self.name = name.removesuffix(", new LoD")
        self.is_new, self.is_batch = name != self.name, "batch" in name
        item_shape = (256,) if "wide" in name else ()
        self.lengths = _lengths(self.name, ELEMENTS)
        self.values = torch.randn(int(self.lengths.sum()), *item_shape, device=DEVICE)
        self.rows = torch.randn(len(self.lengths), *item_shape, device=DEVICE)
        # A batch stays in torch, as in a training loop.
        self.our_values, self.our_rows = (
            array if self.is_batch else cupy.from_dlpack(array)
            for array in (self.values, self.rows)
        )
        self._x = rg.from_lengths(self.our_values, self.lengths)
        self._level = TorchLevel(self.lengths, len(self.values))

    def x(self) -> rg.RaggedTensor:
        return rg.from_lengths(self.our_values, self.lengths) if self.is_new else self._x

    @property
    def suits_cub(self) -> bool:
        return self.values.ndim == 1 and not (self.is_new or self.is_batch)

    def for_cub(self) -> tuple[Any, Any]:
        return self.our_values, cupy.from_dlpack(self._level.offsets)

    def level(self) -> TorchLevel:
        return TorchLevel(self.lengths, len(self.values)) if self.is_new else self._level


class Row(NamedTuple):
    ours: Call
    # The least that must be read and written, leaving out offsets.
    bytes_moved: int
    peers: dict[str, Call]


def _softmax(w: Workload) -> Row:
    peers: dict[str, Call] = {"segment_reduce": lambda: w.level().softmax(w.values)}
    if w.rows.numel() * w.level().longest < 2**31:  # torch pads, and counts in int32
        peers["jagged"] = lambda: torch.softmax(w.level().jagged(w.values), dim=1).values()
    if w.is_batch:
        peers["padded"] = lambda: w.level().padded_softmax(w.values)
    return Row(lambda: rg.softmax(w.x()), 2 * w.values.nbytes, peers)


def _expand(w: Workload) -> Row:
    peers: dict[str, Call] = {"repeat_interleave": lambda: w.level().repeat(w.rows)}
    return Row(lambda: rg.expand(w.our_rows, w.x()), w.values.nbytes + w.rows.nbytes, peers)


def _reduction(w: Workload, how: str) -> Row:
    def by_lengths() -> Any:
        return torch.segment_reduce(w.values, how, lengths=w.level().lengths, unsafe=True)

    peers: dict[str, Call] = {"segment_reduce": lambda: w.level().reduce(w.values, how)}
    peers |= {"segment_reduce by lengths": by_lengths} if w.is_new else {}
    if how == "sum" and w.suits_cub:
        peers["CUB"] = cub.segmented_sum(*w.for_cub(), w.level().longest)
    ours = getattr(rg, how)
    return Row(lambda: ours(w.x()), w.values.nbytes + w.rows.nbytes, peers)


def _sort(w: Workload) -> Row:
    peers = {"CUB": cub.segmented_sort(*w.for_cub())}
    return Row(lambda: rg.sort(w.x()), 2 * w.values.nbytes, peers)


def _returns(w: Workload) -> Row:
    return Row(lambda: rg.cumsum(w.x(), reverse=True, decay=0.99), 2 * w.values.nbytes, {})


def _floor_divide(w: Workload) -> Row:
    peers: dict[str, Call] = {"floor_divide": lambda: w.values // w.values}
    return Row(lambda: w.x() // w.x(), 2 * w.values.nbytes, peers)


def _pad(w: Workload) -> Row:
    x = w.x()[:, :32]
    return Row(lambda: rg.pad(x), sum(array.nbytes for array in (x.values, *rg.pad(x))), {})


def _unpad(w: Workload) -> Row:
    x = w.x()[:, :32]
    dense = rg.pad(x).values
    return Row(lambda: rg.unpad(dense, like=x), 2 * x.values.nbytes, {})


_EVERYWHERE: dict[str, Callable[[Workload], Row]] = {
    "softmax": _softmax,
    "expand": _expand,
    "sum": lambda w: _reduction(w, "sum"),
}
_ON_SENTENCES: dict[str, Callable[[Workload], Row]] = {
    "max": lambda w: _reduction(w, "max"),
    "var": lambda w: Row(lambda: rg.var(w.x()), w.values.nbytes + w.rows.nbytes, {}),
    "cumsum": lambda w: Row(lambda: rg.cumsum(w.x()), 2 * w.values.nbytes, {}),
    "reverse": lambda w: Row(lambda: rg.reverse(w.x()), 2 * w.values.nbytes, {}),
    "first": lambda w: Row(lambda: rg.first(w.x()), 2 * w.rows.nbytes, {}),
    "cummax": lambda w: Row(lambda: rg.cummax(w.x()), 2 * w.values.nbytes, {}),
    "discounted returns": _returns,
    "x // y": _floor_divide,
    "pad to 32": _pad,
    "unpad": _unpad,
}
_NAMES = "sentences", "long", "wide", "short", "skewed", "batch", "wide batch"
_WORKLOADS = *_NAMES, *(f"{name}, new LoD" for name in _NAMES)


def seconds(calls: dict[str, Call]) -> dict[str, float]:
    return time_in_turn(calls, rounds=2, seconds=0.05, wait=torch.cuda.synchronize, burst=5e-3)


def race(ours: Call, peers: dict[str, Call]) -> tuple[float, str]:
    """Our seconds, and two cells of a table: the fastest peer, and how much slower it is."""
    times = seconds(peers | {"ours": ours})
    time = times.pop("ours")
    best = min(times, key=times.__getitem__, default=None)
    if best is None:
        return time, " | "
    return time, f"{best} {1e3 * times[best]:.3g} | **{times[best] / time:.1f}x**"


def _copy_bandwidth() -> float:
    source = torch.randn(ELEMENTS, device=DEVICE)
    target = torch.empty_like(source)
    return float(2 * source.nbytes / seconds({"copy": lambda: target.copy_(source)})["copy"])


def _kernel_hash() -> str:
    files = sorted((Path(rg.__file__).parent / "_backend/cuda/kernels").iterdir())
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


def _print_rows(name: str, only: str, bandwidth: float) -> None:
    builders = _EVERYWHERE | (_ON_SENTENCES if name == "sentences" else {})
    builders |= {"sort": _sort} if name in ("sentences", "long", "short") else {}
    operations = [operation for operation in builders if re.search(only, f"{operation} {name}")]
    if not operations:
        return
    workload = Workload(name)
    for operation in operations:
        ours, bytes_moved, peers = builders[operation](workload)
        if workload.name == "skewed":  # torch is too slow on the giant sequence to wait for
            peers = {}
        for peer in peers.values():
            result = ours()
            values = result.values if isinstance(result, rg.RaggedTensor) else result
            atol = 1e-3 if operation == "sum" else 0
            found, expected = torch.from_dlpack(values), torch.from_dlpack(peer())
            torch.testing.assert_close(found, expected, rtol=1e-4, atol=atol, equal_nan=True)
        time, versus = race(ours, peers)
        share = "" if workload.is_batch else f"{bytes_moved / time / bandwidth:.0%}"
        print(f"| {operation} | {name} | {1e3 * time:.3g} | {share} | {versus} |", flush=True)


def report(only: str) -> None:
    bandwidth = _copy_bandwidth()
    print(f"{torch.cuda.get_device_name()}, CuPy {cupy.__version__}, torch {torch.__version__}")
    print(f"kernel source {_kernel_hash()}; a copy moves {bandwidth / 1e9:,.0f} GB/s\n")
    print("| operation | workload | ms | of copy bandwidth | fastest peer, ms | ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for name in _WORKLOADS:
        _print_rows(name, only, bandwidth)
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()
