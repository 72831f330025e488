"""Tells Dynamo, the front end of `torch.compile`, how to treat this library.

Dynamo reads bytecode, and cannot follow ours into Cython or NumPy. So it is kept out. For each
function that compiles it is shown a stand-in, which puts one call into the graph. The compiler's
next stage then runs the real function on traced levels, and sees the primitives as custom ops.
A call to any other function breaks the graph, and runs eagerly.

torch has no public way to do most of this, so a new version of it may need changes here.
"""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from numpy.lib.mixins import NDArrayOperatorsMixin

import ragged
from ragged._backend.torch import TORCH  # noqa: F401 (importing it defines the ops)
from ragged._lod import LoD
from ragged._lod.traced import COMPILED
from ragged._protocols import torch_functions as functions
from ragged._protocols.hooks import in_graph, stand_ins
from ragged._tensor.tensor import RaggedTensor

_METHODS = ("astype", "detach", "to")
_OPERATORS = [name for name, value in vars(NDArrayOperatorsMixin).items() if callable(value)]
# Dynamo may follow a call into these files.
_READABLE = """
    _backend/torch/op_arguments _lod/__init__ _tensor/base _tensor/tensor
    _protocols/torch_functions _protocols/hooks/stand_ins
"""


def register(dynamo: ModuleType) -> None:
    dynamo.trace_rules.add("ragged")
    _leave_out_autograd_functions(dynamo)
    if torch.__version__ < "2.9":  # it cannot read our classes, so every call breaks the graph
        return
    _mend_operators(dynamo.variables.BuiltinVariable)
    package = Path(ragged.__file__).parent
    readable = ((package / f"{name}.py").as_posix() for name in _READABLE.split())
    dynamo.trace_rules.get_mod_inlinelist().update(readable)
    torch.compiler.allow_in_graph(in_graph.run)
    torch.compiler.assume_constant_result(functions.name_of)
    torch.compiler.assume_constant_result(functions.has_method)

    for function in (*COMPILED, functions.call_by_name):
        in_graph.BY_NAME[function.__name__] = function
        substitute = torch.compiler.substitute_in_graph(function, skip_signature_check=True)
        substitute(stand_ins.for_function(function.__name__))
    for method, stand_in in stand_ins.FOR_SPECIAL_METHODS.items():
        method._torchdynamo_inline = stand_in
    for name in (*_METHODS, *_OPERATORS):
        in_graph.BY_NAME[name] = method = getattr(RaggedTensor, name)
        setattr(RaggedTensor, name, stand_ins.with_stand_in(method, stand_ins.for_function(name)))
    for name, stand_in in stand_ins.FOR_METHODS_OF_A_LOD.items():
        setattr(LoD, name, stand_ins.with_stand_in(getattr(LoD, name), stand_in))


def _leave_out_autograd_functions(dynamo: ModuleType) -> None:
    """Breaks the graph at one that is given a ragged tensor. Dynamo would skip its `backward`."""
    variable = dynamo.variables.AutogradFunctionVariable
    usual: Callable[..., Any] = variable.call_apply

    def call_apply(self: Any, tracer: Any, operands: list[Any], options: dict[str, Any]) -> Any:
        given = [*operands, *options.values()]
        if torch.is_grad_enabled() and any(map(_is_a_tensor_of_ours, given)):
            raise dynamo.exc.Unsupported(
                "an autograd.Function of a RaggedTensor runs outside the graph; if it treats each "
                "item by itself, x.map(Function.apply) stays in the graph"
            )
        return usual(self, tracer, operands, options)

    variable.call_apply = call_apply


def _mend_operators(builtin: Any) -> None:
    """Has Dynamo call our operators where Python would. It treats other classes as before.

    In `x @ tensor` or `x += tensor` it would take `x` for a number, and swap the two. And before
    version 2.14 it has no rule for `~x`.
    """
    usual: Callable[..., Any] = builtin._handle_insert_op_in_graph

    def handle(self: Any, tracer: Any, operands: list[Any], options: dict[str, Any]) -> Any:
        name = f"__{self.fn.__name__.rstrip('_')}__"
        if name in _OPERATORS and operands and _is_a_tensor_of_ours(operands[0]):
            return operands[0].call_method(tracer, name, operands[1:], options)
        return usual(self, tracer, operands, options)

    def invert(self: Any, tracer: Any, x: Any) -> Any:
        return x.call_method(tracer, "__invert__", [], {}) if _is_a_tensor_of_ours(x) else None

    builtin._handle_insert_op_in_graph = handle
    if not hasattr(builtin, "call_invert"):
        builtin.call_invert = invert


def _is_a_tensor_of_ours(variable: Any) -> bool:
    return isinstance(getattr(variable, "value", None), RaggedTensor)
