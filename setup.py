"""Builds ragged._core: the Cython module, and the C++ kernels once per instruction set."""

import copy
import hashlib
import os
import re
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("ragged/_native")
# What is built is kept here, even under pip, whose own build folder is new each time.
BUILD = Path("build", f"native-{sysconfig.get_platform()}-{sys.implementation.cache_tag}")

GNU_FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    # Otherwise a kernel's speed shifts by a tenth with the size of whatever is linked before it.
    "-falign-functions=64",
    "-falign-loops=32",
    "-ffp-contract=off",  # the same bits, whatever the compiler inlines
]
MSVC_FLAGS = ["/std:c++17", "/O2", "/EHsc", "/bigobj"]
NUMPY_FLAGS = [
    f"-I{numpy.get_include()}",
    "-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION",
    "-DNPY_TARGET_VERSION=NPY_2_0_API_VERSION",
]

# The plainest target is linked first, so that its copy of any inline library function wins.
TARGETS: dict[str, list[str]] = {"portable": [], "baseline": []}
X86_TARGETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"],
}


def chosen_targets(is_gnu: bool) -> dict[str, list[str]]:
    """The instruction sets to build, with their flags: all that apply, or just `RAGGED_TARGET`."""
    platform = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    is_x86_only = ("x86_64" in platform or "amd64" in platform) and "arm64" not in platform
    targets = TARGETS | X86_TARGETS if is_gnu and is_x86_only else TARGETS
    only = os.environ.get("RAGGED_TARGET")
    if only and only not in targets:
        sys.exit(f"RAGGED_TARGET must be one of {', '.join(targets)}, not {only!r}")
    return {only: targets[only]} if only else targets


def with_headers(source: Path) -> set[Path]:
    """A file, and all the headers of ours that it includes, directly or not."""
    names = re.findall(r'#include "(.+)"', source.read_text(encoding="utf-8"))
    headers = (NATIVE / name for name in names if (NATIVE / name).is_file())
    return {source}.union(*map(with_headers, headers))


class BuildKernels(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        is_gnu = self.compiler.compiler_type != "msvc"
        # These come last, unlike CXXFLAGS, so that a sanitizer's build can lower -O3.
        extra_flags = os.environ.get("RAGGED_FLAGS", "").split()
        flags = [f"-I{NATIVE}", *(GNU_FLAGS if is_gnu else MSVC_FLAGS), *extra_flags]
        targets = chosen_targets(is_gnu)
        jobs = {
            Path(extension.sources[0]): flags + NUMPY_FLAGS,
            NATIVE / "dispatch.cpp": flags + [f"-DRAGGED_HAS_{name.upper()}" for name in targets],
            NATIVE / "pool.cpp": flags,
            NATIVE / "scratch.cpp": flags,
            **{NATIVE / f"kernels/target_{name}.cpp": flags + targets[name] for name in targets},
        }
        # setuptools is left only to link the objects. It always does, since the set may differ.
        self.force = True
        linking = copy.copy(extension)
        linking.sources = []
        linking.extra_link_args = ["-pthread", *extra_flags] if is_gnu else []
        # MSVC's wrapper sets itself up on first use, which is not safe from several threads.
        with ThreadPoolExecutor(os.cpu_count() if is_gnu else 1) as pool:
            linking.extra_objects = list(pool.map(self.object_for, jobs, jobs.values()))
        super().build_extension(linking)

    def object_for(self, source: Path, flags: list[str]) -> str:
        """Compiles a file, unless its text, its headers and the command are as they last were."""
        (built,) = self.compiler.object_filenames([str(source)], output_dir=str(BUILD))
        command = [
            getattr(self.compiler, name, None) for name in ("compiler_so", "compiler_so_cxx")
        ]
        texts = [file.read_bytes() for file in sorted(with_headers(source))]
        fingerprint = hashlib.sha256(repr((command, flags, texts)).encode()).hexdigest()
        stamp = Path(built).with_suffix(".sha256")
        if not (os.path.exists(built) and stamp.exists() and stamp.read_text() == fingerprint):
            stamp.unlink(missing_ok=True)
            self.compiler.compile([str(source)], output_dir=str(BUILD), extra_postargs=flags)
            stamp.write_text(fingerprint)
        return str(built)


core = Extension("ragged._core", ["ragged/_core.pyx"], language="c++")
setup(
    # C++ that was generated for another NumPy does not compile against this one.
    ext_modules=cythonize([core], build_dir=f"build/numpy-{numpy.__version__}"),
    cmdclass={"build_ext": BuildKernels},
)
