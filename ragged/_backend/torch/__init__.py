"""torch tensors. Importing this imports torch, and defines our custom ops in it."""

from ragged._backend.torch import attention, custom_ops, traced_kernels  # noqa: F401
from ragged._backend.torch.backend import TORCH as TORCH
from ragged._backend.torch.backend import TorchBackend as TorchBackend

custom_ops.register(TORCH)
