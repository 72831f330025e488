"""What a contributor gets for a new primitive. Each runs in a process, since it adds to a table."""

import re
import subprocess
import sys
from pathlib import Path

GUIDE = (Path(__file__).parents[2] / "docs/contributing.md").read_text(encoding="utf-8")


def run(code):
    return subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()


def test_the_example_in_the_guide(torch):
    """Its two parts are run in the files that the guide names, with what those import."""
    operation, primitive = re.findall(r"(?s)```py\n(.*?)```", GUIDE)
    compiles = torch.__version__ >= "2.9"
    output = run(f"""
import doctest, torch, ragged as rg
from ragged._backend.primitives import moving
from ragged._ops import scans
exec({primitive!r}, vars(moving))
exec({operation!r}, vars(scans))
rg.rotate = scans.rotate
doctest.run_docstring_examples(rg.rotate, dict(rg=rg))  # which prints only a failure
print(scans.rotate([[0, 1, 2], [], [3, 4]]).tolist())

def loss(values, lengths):
    return scans.rotate(rg.from_lengths(values, lengths), 2).values

values = torch.rand(5, 2, dtype=torch.float64, requires_grad=True)
is_right = torch.autograd.gradgradcheck(loss, (values, [3, 0, 2]))
print(is_right, type(loss(values, [5]).grad_fn).__name__)

def function(x):
    return scans.rotate(x * 2) * x

compiled = torch.compile(function, backend="aot_eager", fullgraph={compiles}, dynamic=True)
for step, lengths in enumerate([[3, 0, 2], [4, 4, 1, 2], [2, 9, 3, 0, 1]]):
    x = rg.from_lengths(torch.rand(sum(lengths), requires_grad=True), lengths)
    with torch.compiler.set_stance("fail_on_recompile" if step and {compiles} else "default"):
        results = [f(x).values for f in (compiled, function)]
    torch.testing.assert_close(*[(y, *torch.autograd.grad(y.sum(), x.values)) for y in results])
""")
    assert output == ["[[2, 0, 1], [], [4, 3]]", "True _TrackedBackward"]


SEVERAL_RESULTS = """
import torch, ragged as rg
from ragged._backend import backend_of
from ragged._backend.primitives import Backend, Spec, primitive
from ragged._core import Segments
from ragged._types import Array

def gradient(backend, backward, values, segments):
    (for_exps, for_sums, _), (exps, _, _), _ = backward
    return [(for_exps + backend.repeat(for_sums, segments)) * exps]

def specs(backend, x, segments):
    dtype = backend.dtype_of(x)
    signs = Spec(x.shape, rg.tensor([[True]]).dtype)
    return [Spec(x.shape, dtype), Spec((segments.count,), dtype), signs]

@primitive(specs, gradient, reads=lambda *_: "result")
def exps_and_sums(backend: Backend, x: Array, segments: Segments) -> tuple[Array, Array, Array]:
    exps = x.exp()
    return exps, backend.reduce("sum", exps, segments, backend.dtype_of(x)), x > 0

level = Segments(rg.LoD.from_lengths([3, 0, 2]).offsets().copy())
both = lambda x: exps_and_sums(backend_of(x), x, level)[:2]
x = torch.randn(5, dtype=torch.float64, requires_grad=True)
print(torch.autograd.gradcheck(both, x), torch.autograd.gradgradcheck(both, x))
print({type(y.grad_fn).__name__ for y in both(x)}, [y.dtype for y in both(x.half())])
expected = x.detach().exp()
print(torch.func.grad(lambda x: both(x)[1].sum())(x).allclose(expected))
from torch.fx.experimental.proxy_tensor import make_fx
graph = make_fx(lambda x: torch.autograd.grad(both(x)[1].sum(), x)[0])(x + 1)
print("ragged.exps_and_sums" in graph.code, graph(x).allclose(expected))
"""


def test_several_results_have_their_gradients(torch):
    assert run(SEVERAL_RESULTS) == [
        "True True",
        "{'_TrackedBackward'} [torch.float16, torch.float16]",
        "True",
        "True True",
    ]
