"""Tells Dynamo, the front end of `torch.compile`, how to treat this library.

Dynamo reads bytecode, and cannot follow ours into Cython or NumPy. So it is kept out. For each
function that compiles it is shown a stand-in, which puts one call into the graph. The compiler's
next stage then runs the real function on traced levels, and sees the primitives as custom ops.
A call to any other function breaks the graph, and runs eagerly.
"""

from operator import attrgetter
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

import ragged
from ragged._backend.torch import TORCH  # noqa: F401 (which defines the ops)
from ragged._lod import LoD
from ragged._tensor.base import BaseTensor
from ragged._tensor.tensor import RaggedTensor
from ragged._torch import functions, in_graph, stand_ins

_FUNCTIONS = """
    all any argmax argmin argsort cumsum expand first flatten last log_softmax logsumexp max mean
    min pad positions prod regroup reverse row_ids softmax sort std sum var where
"""
_METHODS = "__getitem__ astype copy detach to with_values"
# Dynamo may follow a call into these, which read no offsets.
_READABLE = "_lod/__init__ _tensor/base _tensor/tensor _torch/functions _torch/stand_ins"


def register(dynamo: ModuleType) -> None:
    package = Path(ragged.__file__).parent
    dynamo.trace_rules.add("ragged")
    readable = ((package / f"{name}.py").as_posix() for name in _READABLE.split())
    dynamo.trace_rules.get_mod_inlinelist().update(readable)
    torch.compiler.allow_in_graph(in_graph.run)
    torch.compiler.assume_constant_result(functions.name_of)
    torch.compiler.assume_constant_result(functions.has_method)

    for function in (
        *(getattr(ragged, name) for name in _FUNCTIONS.split()),
        *(getattr(RaggedTensor, name) for name in _METHODS.split()),
        *_operators_of_our_own(),
        functions.call_by_name,
    ):
        key = f"{function.__module__}.{function.__name__}"
        in_graph.FUNCTIONS[key] = function
        _show_instead(function, stand_ins.for_function(key))
    for path, stand_in in stand_ins.FOR_MEMBERS.items():
        kind, _, member = path.partition(".")
        owner = {"LoD": LoD, "BaseTensor": BaseTensor, "RaggedTensor": RaggedTensor}[kind]
        _show_instead(attrgetter(member)(owner), stand_in)


def _show_instead(function: Any, stand_in: Any) -> None:
    function._torchdynamo_inline = stand_in  # noqa: SLF001


def _operators_of_our_own() -> list[FunctionType]:
    """Gives the class copies of the operators that it inherits, which other classes share."""
    copies = []
    for name, shared in vars(NDArrayOperatorsMixin).items():
        if isinstance(shared, FunctionType):
            copy = FunctionType(shared.__code__, shared.__globals__, name, None, shared.__closure__)
            setattr(RaggedTensor, name, copy)
            copies.append(copy)
    return copies
