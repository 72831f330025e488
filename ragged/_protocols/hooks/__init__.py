"""Makes a tensor at home in torch: in its functions, its containers and its compiler.

The back end computes on torch values. This package is for when torch is handed a whole tensor.
Importing it does not import torch.
"""

from ragged._protocols.hooks.patching import after_import


def introduce() -> None:
    """Has each part of torch learn of the tensor, now or whenever the user imports that part."""
    after_import("torch.utils._pytree", "ragged._protocols.hooks.containers")
    after_import("torch", "ragged._protocols.hooks.autograd_functions")
    after_import("torch.nn", "ragged._protocols.hooks.module_hooks")
    after_import("torch.nn.parallel.distributed", "ragged._protocols.hooks.ddp")
    after_import("torch._dynamo", "ragged._protocols.hooks.compiling")
    after_import("accelerate.accelerator", "ragged._protocols.hooks.accelerate_metrics")
    # Lightning is published under two sets of names.
    for trainer in ("lightning.pytorch", "pytorch_lightning"):
        after_import(f"{trainer}.utilities.data", "ragged._protocols.hooks.lightning_batches")
    for fabric in ("lightning.fabric", "lightning_fabric"):
        after_import(fabric, "ragged._protocols.hooks.trainers")
