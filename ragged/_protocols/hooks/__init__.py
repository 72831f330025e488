"""Every patch to torch and its trainers, and every use of a name that torch keeps private.

Each is listed in the contributing guide, with what happens without it. Importing this does not
import torch.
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
