"""Builds CUDA source against `cuda.h`, and launches its kernels."""

import ctypes
import hashlib
import itertools
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
BUILD = HERE.parents[2] / "build" / "emulator"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-shared", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-w"]
SANITIZERS = ["-fsanitize=address,alignment,bounds", "-fno-sanitize-recover=all"]

_turns = itertools.count()


class KernelError(RuntimeError):
    pass


def sanitizer_environment():
    """The environment in which Python can load kernels built with AddressSanitizer, and does."""
    found = (
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    )
    options = "detect_leaks=0:detect_stack_use_after_return=0:allocator_may_return_null=1"
    return os.environ | {"LD_PRELOAD": " ".join(found), "ASAN_OPTIONS": options}


def _build(source, names):
    entries = "".join(
        f'extern "C" const char* kernel_{number}(unsigned grid, unsigned turn, void** arguments,'
        f" size_t* sizes, size_t count) {{ return emulator::launch({name}, grid, turn,"
        " arguments, sizes, count); }\n"
        for number, name in enumerate(names)
    )
    text = f"{(HERE / 'cuda.h').read_text()}\nnamespace {{\n{source}\n}}\n{entries}"
    from ragged._backend.cuda.launch import OPTIONS

    flags = FLAGS + [option for option in OPTIONS if option.startswith("-D")]
    flags += SANITIZERS if "libasan" in os.environ.get("LD_PRELOAD", "") else []
    library = BUILD / f"{hashlib.sha256(repr((text, flags)).encode()).hexdigest()[:16]}.so"
    if not library.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            command = ["g++", *flags, "-x", "c++", "-", "-o", f"{folder}/built"]
            subprocess.run(
                command, input=text, text=True, check=True, env=os.environ | {"LD_PRELOAD": ""}
            )
            os.replace(f"{folder}/built", library)
    loaded = ctypes.CDLL(str(library))
    return {name: _launcher(loaded[f"kernel_{number}"]) for number, name in enumerate(names)}


def _launcher(entry):
    entry.restype = ctypes.c_char_p

    def launch(grid, block, arguments):
        if block != (256,) or len(grid) != 1 or not 0 < grid[0] < 2**31:
            raise KernelError(f"cannot launch a grid of {grid} with blocks of {block}")
        count = len(arguments)
        addresses = (ctypes.c_void_p * count)(*(a.ctypes.data for a in arguments))
        sizes = (ctypes.c_size_t * count)(*(a.nbytes for a in arguments))
        if failure := entry(grid[0], next(_turns), addresses, sizes, ctypes.c_size_t(count)):
            raise KernelError(failure.decode())

    return launch


@cache
def compile_kernels(source, names):
    """A function for each name, which takes a grid, a block and arguments as CuPy's kernels do."""
    shares = [names[start : start + 48] for start in range(0, len(names), 48)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        built = pool.map(lambda share: _build(source, share), shares)
        return {name: kernel for share in built for name, kernel in share.items()}
