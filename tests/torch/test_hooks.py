"""Whichever hook a new torch breaks, eager use is unharmed, and nothing is silently wrong."""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest

import ragged as rg
from ragged._protocols import hooks
from ragged._protocols.hooks import versions

PACKAGE = Path(rg.__file__).parent
HOOKS = "".join(map(Path.read_text, PACKAGE.glob("_protocols/hooks/*.py")))
NAMES = sorted(set(re.findall(r'"((?:torch|lightning_utilities)[\w.]*:[\w.]*)"', HOOKS)))
DYNAMO, BATCH_SIZE = "torch._dynamo.", "lightning.pytorch.utilities.data:"

FALLBACKS = ("torch.autograd:Function", "torch:compile")  # public, and what a break falls back on

# These raise when nothing is broken.
REFUSED = {"forward mode": "no forward-mode", "full hook": "cannot see", "old hook": "cannot see"}
BREAKS_THE_GRAPH = {"whole graph": "Unsupported"}, "will break the compiler's graph"
TURNS_IT_OFF = {}, "so it is turned off"
NO_BATCH_SIZE = {"lightning": "cannot tell the size of a ragged batch"}, None
# For each case: what else then raises, and the warning. Any other case changes nothing.
EXPECTED = {
    "nothing at all": ({}, None),
    "version 2.99.0": ({"whole graph": "Unsupported"}, None),
    "renamed torch._C:_AutoDispatchBelowAutograd": (
        {"traced": "which this version lacks", **BREAKS_THE_GRAPH[0]},
        BREAKS_THE_GRAPH[1],
    ),
    "renamed torch._C:_DisableFuncTorch": BREAKS_THE_GRAPH,
    "renamed torch:_assert_async": BREAKS_THE_GRAPH,
    "renamed torch._dynamo:graph_break": BREAKS_THE_GRAPH,
    "renamed torch._dynamo:maybe_mark_dynamic": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}variables:BuiltinVariable": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}variables:BuiltinVariable._handle_insert_op_in_graph": BREAKS_THE_GRAPH,
    f"bypassed {DYNAMO}variables:BuiltinVariable": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}trace_rules:get_mod_inlinelist": BREAKS_THE_GRAPH,
    f"bypassed {DYNAMO}trace_rules:get_mod_inlinelist": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}trace_rules:clear_lru_cache": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}trace_rules:get_torch_obj_rule_map": BREAKS_THE_GRAPH,
    f"renamed {DYNAMO}exc:Unsupported": TURNS_IT_OFF,
    f"renamed {DYNAMO}trace_rules:add": TURNS_IT_OFF,
    f"bypassed {DYNAMO}trace_rules:add": TURNS_IT_OFF,
    f"renamed {DYNAMO}variables:AutogradFunctionVariable.call_apply": TURNS_IT_OFF,
    f"bypassed {DYNAMO}variables:AutogradFunctionVariable": TURNS_IT_OFF,
    "bypassed torch.autograd:Function.__base__": ({}, None),
    "renamed torch.amp.autocast_mode:_cast": ({"cast inputs": "TypeError"}, "patch_custom_fwd"),
    "renamed torch.utils._pytree:": ({"transformed": "must be Tensor"}, "add_pytree"),
    "renamed torch.nn.parallel.distributed:_find_tensors": ({"ddp": "Expected to"}, "patch_ddp"),
    "renamed lightning_utilities.core.apply_func:_apply_to_collection_slow": (
        {"lightning": "same dtype"},
        "patch_precision",
    ),
    f"renamed {BATCH_SIZE}_extract_batch_size": NO_BATCH_SIZE,
    f"bypassed {BATCH_SIZE}": NO_BATCH_SIZE,
}
CASES = {f"renamed {name}": ({}, None) for name in NAMES if name not in FALLBACKS} | EXPECTED


@cache
def outcomes(with_lightning):
    cases = [case for case in CASES if ("lightning" in case) == with_lightning]
    command = [sys.executable, Path(__file__).with_name("broken_hooks.py"), *cases]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    return {case: rest for case, *rest in (json.loads(x) for x in lines if x.startswith('["'))}


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, to fork")
@pytest.mark.parametrize("case", CASES)
def test_a_broken_hook(torch, optional, case):
    if not versions.is_tested(torch):
        pytest.skip("needs a torch whose compiler we use")
    if "lightning" in case:
        optional("lightning")
    (found, warned), (errors, warning) = outcomes("lightning" in case)[case], CASES[case]
    assert found.keys() >= {"eager", "compiled +=", *errors}
    for scenario, outcome in found.items():
        assert (REFUSED | errors).get(scenario, "^right$") in f"^{outcome}$", scenario
    assert bool(warned) == bool(warning), warned
    assert all(warning in message for message in warned)


def test_the_package_lists_every_private_name():
    guide = hooks.__doc__
    last_parts = {name.rstrip(":").replace(":", ".").rpartition(".")[2] for name in NAMES}
    assert [part for part in last_parts if part not in guide] == []


def test_no_private_name_of_torchs_is_used_outside_the_hooks():
    private = re.compile(r"\btorch(\.\w+)*\._[A-Za-z]|from torch[\w.]* import .*\b_[A-Za-z]")
    files = [path for path in PACKAGE.rglob("*.py") if path.parent.name != "hooks"]
    assert [path.name for path in files if private.search(path.read_text(encoding="utf-8"))] == []


def test_dynamo_is_left_alone_until_something_is_compiled(torch):
    code = """
import sys, torch, ragged as rg
torch.optim.SGD([torch.nn.Parameter(torch.ones(1))])
rg.sum(rg.tensor([[1.0]]).to("torch") + 1)
print("torch._dynamo" in sys.modules, "ragged._protocols.hooks.compiling" in sys.modules)
torch.compile(print, backend="eager")
print("ragged._protocols.hooks.compiling" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.split() == ["True", "False", "True"]
