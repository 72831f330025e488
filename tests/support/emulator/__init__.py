"""Runs the CUDA back end with no GPU: its real launch code, and its real kernels, on the CPU.

`fake_cupy` stands in for CuPy, `cuda.h` for the device, and `compiler` for NVRTC. They check
indexing, barriers, shuffles and arguments. They do not model memory ordering, streams, the
device's rounding, or CuPy's own functions.
"""

import sys


def install():
    from tests.support.emulator import fake_cupy

    sys.modules["cupy"] = fake_cupy
