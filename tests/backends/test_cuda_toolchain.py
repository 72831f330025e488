"""The checks on the GPU path that need no GPU: its errors, NVRTC, and the emulator itself."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.support.emulator.compiler import KernelError, compile_kernels, sanitizer_environment

ROOT = Path(__file__).parents[2]


@pytest.fixture
def toolchain(request):
    """With --emulate, a tool that is missing fails the test."""
    if not request.config.getoption("emulate"):
        pytest.skip("needs --emulate, with g++, CuPy and NVRTC as in .ci/run")


def python(code, env=None):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT, env=env
    )


def asking_for_a_gpu(setup):
    code = f"{setup}\nimport ragged as rg\nprint(rg.sum([[1, 2]]))\nrg.tensor([[1]]).to('cupy')"
    result = python(code, os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert result.stdout == "[3]\n", result.stderr
    message = result.stderr.splitlines()[-1]
    assert message.startswith("ragged.BackendError")
    return message


def test_without_cupy():
    assert "cuda12 or cuda13" in asking_for_a_gpu("import sys; sys.modules['cupy'] = None")


def test_with_cupy_but_no_gpu(toolchain):
    message = asking_for_a_gpu("import cupy")
    assert "no NVIDIA driver" in message or "no CUDA device" in message


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("runtime.getDeviceCount = lambda: 0", "no CUDA device can be used"),
        ("runtime.getDeviceCount = lambda: 1; nvrtc.getVersion = missing", "cannot find NVRTC"),
    ],
)
def test_with_a_driver_but_something_else_missing(toolchain, patch, message):
    setup = (
        "from cupy.cuda import nvrtc, runtime\n"
        "from cuda.pathfinder import DynamicLibNotFoundError\n"
        "def missing(): raise DynamicLibNotFoundError\n"
        f"runtime.driverGetVersion = lambda: 13000; {patch}"
    )
    assert message in asking_for_a_gpu(setup)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_nvrtc_compiles_every_instantiation(toolchain, architecture):
    from cuda.bindings import nvrtc

    from ragged._backend.cuda.launch import OPTIONS, source_of
    from tests.support.emulator.instantiations import instantiations

    # What CuPy adds to the options that it is given.
    added = ["-ftz=true", f"-arch={architecture}", "--device-as-default-execution-space"]
    options = [option.encode() for option in (*OPTIONS, *added)]

    def build(file, names):
        _, program = nvrtc.nvrtcCreateProgram(source_of(file).encode(), file.encode(), 0, [], [])
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
        nvrtc.nvrtcGetProgramLog(program, log)
        assert (status, log.strip(b"\0 ")) == (nvrtc.nvrtcResult.NVRTC_SUCCESS, b""), log.decode()
        assert nvrtc.nvrtcGetCUBINSize(program)[1] > 0
        assert all(nvrtc.nvrtcGetLoweredName(program, name.encode())[1] for name in names)
        nvrtc.nvrtcDestroyProgram(program)

    shares = [(file, names[part::2]) for file, names in instantiations().items() for part in (0, 1)]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(build, *zip(*shares, strict=True)))


def plant(file, old, new):
    """Has the back end run its real source with one change, until the process ends."""
    from ragged._backend.cuda import launch

    source = launch.source_of(file)
    assert old in source
    changed = source.replace(old, new, 1)
    launch._kernel = lambda _, name, device: (
        lambda *arguments, stream: compile_kernels(changed, (name,))[name](*arguments)
    )


def with_planted(file, old, new, code, env=None):
    setup = (
        "from tests.support import emulator; emulator.install()\n"
        "import ragged as rg\n"
        "from tests.backends.test_cuda_toolchain import plant\n"
        f"plant({file!r}, {old!r}, {new!r})\n"
    )
    return python(setup + code, env)


def test_the_emulator_exposes_a_missing_barrier(toolchain):
    code = "print(rg.sum(rg.tensor([[1.0] * 3000]).to('cupy')).tolist())"
    barrier = "    __syncthreads();\n    value = fold_lanes"
    assert with_planted("compute.cu", barrier, barrier, code).stdout == "[3000.0]\n"
    assert with_planted("compute.cu", barrier, "value = fold_lanes", code).stdout == "[nan]\n"


def test_the_emulator_exposes_an_overrun(toolchain):
    code = "print(rg.sum(rg.tensor([[1.0] * 3000]).to('cupy')).tolist())"
    bound, env = "lane + k * Lanes < size) visit", sanitizer_environment()
    assert with_planted("compute.cu", bound, bound, code, env).stdout == "[3000.0]\n"
    overrun = with_planted("compute.cu", bound, bound.replace("<", "<="), code, env)
    assert "heap-buffer-overflow" in overrun.stderr


@pytest.mark.parametrize(
    ("body", "arguments", "message"),
    [
        ("if (threadIdx.x < 32) __syncthreads();", 1, "warps skipped a barrier"),
        ("if (threadIdx.x % 2) __shfl_xor_sync(~0u, x, 1);", 1, "lanes skipped"),
        ("", 2, "signature"),
    ],
)
def test_the_emulator_refuses(toolchain, body, arguments, message):
    kernel = compile_kernels(f"__global__ void f(long long x) {{ {body} }}", ("f",))["f"]
    with pytest.raises(KernelError, match=message):
        kernel((1,), (256,), [np.zeros(1, np.int64)] * arguments)
