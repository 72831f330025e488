"""Breaks each hook in a process of its own, as a new torch might, and prints what then happens.

Each argument is "renamed NAME", "bypassed NAME", "version NUMBER" or "nothing at all".
"""

import json
import os
import pkgutil
import sys
import tempfile
import warnings
from types import SimpleNamespace

import numpy as np
import torch
import torch._dynamo
import torch._inductor.compile_fx  # slow to import, so it is done once for all
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx

resolve_name = pkgutil.resolve_name


def broken(how, name):
    """A `resolve_name` that lacks a name, or finds an owner for it that torch no longer uses."""

    def resolve(asked):
        if how == "renamed" and asked == name:
            raise AttributeError(name)
        found = resolve_name(asked)
        if how == "bypassed" and asked == name and isinstance(found, type):
            return type("Unused", (found,), {})
        if how == "bypassed" and asked == name:
            return (lambda *_: set()) if callable(found) else SimpleNamespace()
        return found

    return resolve


class Reverse(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x)
    backward = staticmethod(lambda context, upstream: -upstream)


class Widened(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)
    def forward(context, x):
        return x * 2


def scenarios(rg):
    """Each says whether it got the right result."""

    def make(values=(1.0, 2.0, 4.0)):
        return rg.from_lengths(torch.tensor(values, requires_grad=True), [2, 1])

    def gradient(function):
        x = make()
        return torch.autograd.grad(function(x).values.sum(), x.values)[0].tolist()

    def compiled(function, **options):
        return torch.compile(function, backend="aot_eager", **options)

    def add_in_place(y, w):
        z = y
        y += w
        return z

    def eager():
        x = make()
        sums = rg.sum(torch.relu(x) * x)
        sums.sum().backward()
        rows = torch.arange(8).reshape(4, 2)[rg.tensor([[0, 1], [2, 3]]).to("torch")]
        found = sums.tolist(), x.values.grad.tolist(), rg.sum(x.detach()).tolist(), rows.shape
        return found == ([5, 16], [2, 4, 8], [3, 4], (2, None, 2))

    def traced():
        graph = make_fx(lambda v: rg.sum(rg.from_lengths(v, [2, 1])))(torch.ones(3))
        return graph(torch.arange(3.0)).tolist() == [1, 2]

    def forward_mode():
        with forward_ad.dual_level():
            x = rg.from_lengths(forward_ad.make_dual(torch.ones(3), torch.ones(3)), [2, 1])
            return forward_ad.unpack_dual(rg.sum(x)).tangent is not None

    def transformed():
        found = torch.func.grad(lambda x: rg.sum(x * x).sum())(make().detach())
        return found.tolist() == [[2, 4], [8]]

    def cast_inputs():
        with torch.autocast("cpu"):
            return Widened.apply(make().detach().half()).dtype == torch.float32

    def module_hook(register):
        calls, module = [], torch.nn.ReLU()
        getattr(module, register)(lambda *_: calls.append(1))
        gradient(module)
        return bool(calls)

    def numpy_inside():
        x = rg.tensor([[1, 200]], "u1")
        return compiled(lambda x: np.sum(x[..., None], -1))(x).dtype == np.uint64

    return {
        "eager": eager,
        "traced": traced,
        "forward mode": forward_mode,
        "transformed": transformed,
        "function": lambda: gradient(Reverse.apply) == [-1] * 3,
        "cast inputs": cast_inputs,
        "full hook": lambda: module_hook("register_full_backward_hook"),
        "old hook": lambda: module_hook("register_backward_hook"),
        "compiled": lambda: gradient(compiled(lambda x: x * rg.expand(rg.sum(x), x))) == [6, 6, 8],
        "compiled +=": lambda: (
            compiled(add_in_place)(make().detach(), torch.ones(())).tolist() == [[2, 3], [5]]
        ),
        "compiled function": lambda: gradient(compiled(lambda x: Reverse.apply(x))) == [-1] * 3,
        "compiled NumPy": numpy_inside,
        "whole graph": lambda: bool(compiled(lambda x: rg.sum(x * 3), fullgraph=True)(make())[1]),
    }


def ddp(rg):
    store = f"file://{tempfile.mkdtemp()}/store"
    torch.distributed.init_process_group("gloo", store, rank=0, world_size=1)
    model = torch.nn.parallel.DistributedDataParallel(
        layer := torch.nn.Linear(1, 1), find_unused_parameters=True
    )
    for _ in range(2):
        model(rg.from_lengths(torch.ones(3, 1), [2, 1])).values.sum().backward()
    return layer.weight.grad.item() == 6


def lightning(rg):
    import lightning

    class Module(lightning.LightningModule):
        def validation_step(self, x, number):
            torch.nn.functional.linear(x, torch.ones(1, 1, dtype=self.dtype))
            self.log("first", float(number == 0))

    batches = [rg.from_lengths(torch.ones(n + 1, 1), [n, 1]) for n in (9, 1)]
    quiet = {"logger": False, "enable_progress_bar": False, "default_root_dir": tempfile.mkdtemp()}
    trainer = lightning.Trainer(accelerator="cpu", precision="bf16-true", **quiet)
    loader = torch.utils.data.DataLoader(batches, None, collate_fn=lambda x: x)
    return trainer.validate(Module(), loader, verbose=False) == [{"first": 0.5}]


def outcomes(how, name):
    pkgutil.resolve_name = broken(how, name)
    if how == "version":
        torch.__version__ = type(torch.__version__)(name)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        import ragged as rg

        checks, found = scenarios(rg), {}
        if "distributed" in name or how == "nothing":
            checks["ddp"] = lambda: ddp(rg)
        if "lightning" in name:
            checks["lightning"] = lambda: lightning(rg)
        for key, check in checks.items():
            try:
                found[key] = "right" if check() else "wrong"
            except Exception as error:
                found[key] = f"{type(error).__name__}: {error}"[:300]
    return found, [str(each.message) for each in caught if "ragged's" in str(each.message)]


if __name__ == "__main__":
    for case in sys.argv[1:]:
        if os.fork() == 0:
            print("\n" + json.dumps([case, *outcomes(*case.split(" ", 1))]), flush=True)
            os._exit(0)
        os.wait()
