"""Imports the CUDA back end, or says what is missing and how to get it."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ragged._errors import BackendError

if TYPE_CHECKING:
    from ragged._backend.cuda.backend import CudaBackend


@cache
def load_cuda() -> "CudaBackend":
    try:
        cupy = import_module("cupy")
    except ImportError as error:
        raise BackendError(
            "the GPU back end needs CuPy, which cannot be imported: install the cuda12 or cuda13 "
            "extra to match your driver, as in `pip install '.[cuda13]'` in the clone"
        ) from error
    _check_device(cupy.cuda.runtime)
    try:
        cupy.cuda.nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        raise BackendError(
            "CuPy cannot find NVRTC, which compiles the kernels: install it with "
            "`pip install 'cuda-toolkit[nvrtc,cudart]'`, of the same major version as CuPy's CUDA"
        ) from error
    from ragged._backend.cuda.backend import CudaBackend

    return CudaBackend()


def _check_device(runtime: Any) -> None:
    """Says why there is no GPU to use, if there is none."""
    # With no driver at all, CUDA's own message blames an old one.
    if runtime.driverGetVersion() == 0:
        raise BackendError(
            "no NVIDIA driver was found: install one, or give this container the GPU, "
            "or keep the tensor on the host"
        )
    try:
        cause = None if runtime.getDeviceCount() else "none is visible"
    except RuntimeError as error:
        cause = str(error)
    if cause:
        raise BackendError(
            f"no CUDA device can be used ({cause}): check nvidia-smi and CUDA_VISIBLE_DEVICES, "
            "and that the driver is new enough for CuPy's CUDA"
        )
