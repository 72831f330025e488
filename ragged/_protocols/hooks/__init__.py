"""Every patch to torch and its trainers, and every use of a name that torch keeps private.

torch and its trainers look only for dense tensors, and offer no public way to change that.
`patching.py` fetches each name when the user imports the library that it is for, so importing this
does not import torch. If a hook fails and has no fallback, a warning names it. The tests break each
in turn.

- `_C._len_torch_dispatch_stack`, `_is_tracing`, `_dispatch_tls_is_dispatch_key_included`,
  `DispatchKey.PreDispatch`, `_are_functorch_transforms_active`; `forward_ad._current_level`: for
  detecting tracers and transforms quickly. Without it, public calls do it, a few microseconds
  slower.
- `_C._cuda_getCurrentRawStream`: for finding the stream quickly. Public calls do that too.
- `apply` of `Function.__base__`: for an `autograd.Function`'s `backward`. Without it,
  `Function.apply` is patched, as it must be from torch 2.15. An alias that was made earlier is
  renewed if it is a module's global, and otherwise refuses ragged tensors.
- `amp.autocast_mode._cast`: for `custom_fwd(cast_inputs=)`. Without it, `forward` gets a generator,
  and fails.
- `BackwardHook.setup_input_hook`, `setup_output_hook`; `Module._maybe_warn_non_full_backward_hook`:
  for refusing backward hooks, which would never be called. Without it, the module's `register_`
  methods add the refusal, which then stays. Global hooks are skipped.
- `utils._pytree`: for `torch.func` and `tree_map`. Without it, `torch.func` refuses a ragged
  tensor.
- DDP's `_find_tensors`: for `find_unused_parameters=True`. Without it, DDP raises.
- The package of `OptimizedModule`: for `ragged.transformers.forward` on a compiled model. Without
  it, that model is refused.
- A module's `_modules`, `_forward_hooks`, `_backward_hooks`, their `_pre_` kinds and the global
  ones: for leaving a batch padded for the user's hooks. Without it, an enabled model raises.
- `add_safe_globals`: for checkpoints from 0.2.0. Without it, `torch.load` refuses them.
- The tensor's `sq_item` slot: for `table[ids]`, where torch would take a sequence for a tuple.
  Being no sequence would break `np.concatenate(x)`. It is our own code, and names nothing of
  torch's.
- Lightning's `_extract_batch_size`: for the weights in `self.log`. Without it, ragged batches are
  refused.
- Lightning's `_apply_to_collection_slow`: for casting a batch to the model's precision. Without it,
  torch raises where the dtypes differ.
- accelerate's `gather_for_metrics`: for refusing containers of ragged tensors. It is public.

The compiler's hooks wait for the first call to it, which imports
`torch._dynamo.repro.after_dynamo`; on an untested version `torch.compile` is wrapped too.
`self_checks.py` then compiles three tiny functions, to see that they took.

- `trace_rules.add`: for keeping Dynamo out of our code. Without it, `torch.compile` is turned off,
  with a warning.
- `AutogradFunctionVariable.call_apply`, `exc.Unsupported`: for breaking the graph at a Function,
  whose `backward` Dynamo would skip. Without it, `torch.compile` is turned off too.
- `BuiltinVariable._handle_insert_op_in_graph`, `call_invert`: for `x += dense` and `x @ dense`,
  which Dynamo would swap; `~x`. Without it, each call on a ragged tensor breaks the graph, with a
  warning.
- `trace_rules.get_mod_inlinelist`, `get_torch_obj_rule_map`, `clear_lru_cache`,
  `_torchdynamo_inline`, `graph_break`: for the stand-ins, also once a process group starts. Without
  it, each call breaks the graph.
- `maybe_mark_dynamic`, `_C._DisableFuncTorch`, `_assert_async`: for offsets as inputs of the graph;
  keeping checks in it. Without it, each call breaks the graph.
- `_C._AutoDispatchBelowAutograd`: for the custom ops. Without it, each call breaks the graph, and
  other tracers raise.

The last four apply only to the versions in `versions.py`. On others, each call breaks the graph.
"""

from ragged._protocols.hooks.patching import after_import


def install() -> None:
    """Runs each hook now, or whenever the user imports the module that it is for."""
    after_import("torch", "containers:add_pytree")
    after_import("torch", "containers:allow_old_checkpoints")
    after_import("torch", "containers:keep_ids_whole")
    after_import("torch", "autograd_functions:patch_apply")
    after_import("torch", "autograd_functions:patch_custom_fwd")
    after_import("torch", "module_hooks:refuse_backward_hooks")
    after_import("torch", "trainers:patch_ddp")
    after_import("torch", "versions:await_first_compile")
    after_import("accelerate.accelerator", "trainers:patch_gather_for_metrics")
    # Lightning is published under two sets of names.
    for trainer in ("lightning.pytorch", "pytorch_lightning"):
        after_import(trainer, "trainers:patch_batch_size")
    for fabric in ("lightning.fabric", "lightning_fabric"):
        after_import(fabric, "trainers:patch_precision")
