"""Makes a tensor at home in torch: in its functions, its containers and its compiler.

The back end computes on torch values. This package is for when torch is handed a whole tensor.
Importing it does not import torch.
"""

from ragged._torch.after_import import after_import


def introduce() -> None:
    """Has each part of torch learn of the tensor, now or whenever the user imports that part."""
    after_import("torch.utils._pytree", "ragged._torch.pytree")
    after_import("torch.utils.checkpoint", "ragged._torch.checkpointing")
    after_import("torch._dynamo", "ragged._torch.compiling")
