"""NumPy arrays: the `backend`, and the C++ `kernels` that it runs."""

from ragged._backend.cpu import kernels  # noqa: F401
from ragged._backend.cpu.backend import CPU as CPU
