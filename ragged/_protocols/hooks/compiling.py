"""Tells Dynamo, the front end of `torch.compile`, how to treat this library.

Dynamo reads bytecode, and cannot follow ours into Cython or NumPy. So it is kept out. For each
function that compiles it is shown a stand-in, which puts one call into the graph. The compiler's
next stage then runs the real function on traced levels, and sees the primitives as custom ops.
A call to any other function breaks the graph, and runs eagerly.
"""

import warnings
from contextlib import suppress
from functools import partial
from importlib import import_module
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
from ragged._protocols.hooks import in_graph, self_checks, versions
from ragged._protocols.hooks.patching import patch, private, replace
from ragged._tensor.tensor import RaggedTensor

_STARTED: list[bool] = []
_METHODS = ("astype", "detach", "to")
_OPERATORS = [name for name, value in vars(NDArrayOperatorsMixin).items() if callable(value)]
# Dynamo may follow a call into these files.
_READABLE = """
    _backend/torch/op_arguments _lod/__init__ _tensor/base _tensor/tensor
    _protocols/torch_functions _protocols/hooks/self_checks _protocols/hooks/stand_ins
    transformers/_attention
"""


def install(_: ModuleType | None) -> None:
    """Each step that fails leaves less to be compiled, so that nothing is compiled wrongly."""
    if _STARTED:
        return
    _STARTED.append(True)
    if not _keeps_dynamo_out():
        torch.compiler.set_stance("force_eager")
        _warn("torch.compile could give wrong results for a RaggedTensor, so it is turned off")
    elif versions.is_tested(torch) and not _shows_stand_ins():
        _warn("each call on a RaggedTensor will break the compiler's graph")


def _warn(consequence: str) -> None:
    message = f"ragged's hooks do not work with torch {torch.__version__}: {consequence}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def _keeps_dynamo_out() -> bool:
    with suppress(Exception):
        ours = partial(_call_apply, private("torch._dynamo.exc:Unsupported"))
        patch("torch._dynamo.variables:AutogradFunctionVariable.call_apply", ours)
        if self_checks.passes(self_checks.keeps_backward):  # while it can still read the check
            private("torch._dynamo.trace_rules:add")("ragged")
            return self_checks.passes(self_checks.leaves_our_code_alone)
    return False


def _shows_stand_ins() -> bool:
    with suppress(Exception):
        stand_ins: Any = import_module(f"{__package__}.stand_ins")
        _add_for_operators(stand_ins)
        stand_ins.are_on = True
        stand_ins.are_on = self_checks.passes(self_checks.runs_operators)
        if stand_ins.are_on:
            _add_the_others(stand_ins)
            return True
    return False


def _add_for_operators(stand_ins: Any) -> None:
    patch("torch._dynamo.variables:BuiltinVariable._handle_insert_op_in_graph", _call_operator)
    if not hasattr(private("torch._dynamo.variables:BuiltinVariable"), "call_invert"):  # for `~x`
        replace("torch._dynamo.variables:BuiltinVariable.call_invert", _call_invert)
    _mark_readable()
    rules = private("torch._dynamo.trace_rules:get_torch_obj_rule_map")
    patch("torch._dynamo.trace_rules:clear_lru_cache", partial(_keep_our_rules, rules))
    torch.compiler.allow_in_graph(in_graph.run)
    for name in (*_METHODS, *_OPERATORS):
        in_graph.BY_NAME[name] = method = getattr(RaggedTensor, name)
        setattr(RaggedTensor, name, stand_ins.with_stand_in(method, stand_ins.for_function(name)))


def _mark_readable() -> None:
    package = Path(ragged.__file__).parent
    readable = ((package / f"{name}.py").as_posix() for name in _READABLE.split())
    private("torch._dynamo.trace_rules:get_mod_inlinelist")().update(readable)


def _keep_our_rules(rules: Any, usual: Any) -> None:
    """Ours are in Dynamo's caches, which it clears when a process group starts."""
    ours = {f: rules()[f] for f in in_graph.BY_NAME.values() if f in rules()}
    usual()
    rules().update(ours)
    _mark_readable()


def _add_the_others(stand_ins: Any) -> None:
    torch.compiler.assume_constant_result(functions.name_of)
    torch.compiler.assume_constant_result(functions.has_method)
    for function in (*COMPILED, functions.call_by_name):
        in_graph.BY_NAME[function.__name__] = function
        substitute = torch.compiler.substitute_in_graph(function, skip_signature_check=True)
        substitute(stand_ins.for_function(function.__name__))
    for method, stand_in in stand_ins.FOR_SPECIAL_METHODS.items():
        method._torchdynamo_inline = stand_in
    # Dynamo cannot swap a class method, but this stand-in is right for eager calls too.
    RaggedTensor.__torch_function__ = classmethod(stand_ins.torch_function)  # type: ignore
    for name, stand_in in stand_ins.FOR_METHODS_OF_A_LOD.items():
        setattr(LoD, name, stand_ins.with_stand_in(getattr(LoD, name), stand_in))


def _call_apply(
    error: type[Exception], usual: Any, self: Any, tracer: Any, operands: Any, options: Any
) -> Any:
    """Breaks the graph at a Function of a ragged tensor, whose `backward` Dynamo would skip."""
    if torch.is_grad_enabled() and any(map(_is_a_tensor_of_ours, [*operands, *options.values()])):
        raise error(
            "an autograd.Function of a RaggedTensor runs outside the graph; if it treats each "
            "item by itself, x.map(Function.apply) stays in the graph"
        )
    return usual(self, tracer, operands, options)


def _call_operator(usual: Any, self: Any, tracer: Any, operands: Any, options: Any) -> Any:
    """In `x @ dense` or `x += dense`, Dynamo would take `x` for a number, and swap the two."""
    name = f"__{self.fn.__name__.rstrip('_')}__"
    if name in _OPERATORS and operands and _is_a_tensor_of_ours(operands[0]):
        return operands[0].call_method(tracer, name, operands[1:], options)
    return usual(self, tracer, operands, options)


def _call_invert(self: Any, tracer: Any, x: Any) -> Any:
    return x.call_method(tracer, "__invert__", [], {}) if _is_a_tensor_of_ours(x) else None


def _is_a_tensor_of_ours(variable: Any) -> bool:
    return isinstance(getattr(variable, "value", None), RaggedTensor)
