"""Builds ragged._core: the Cython module, and the C++ kernels once per instruction set."""

import copy
import hashlib
import os
import re
import subprocess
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

# Much quicker to compile than -O3. The Cython module mostly calls Python, and runs about as fast.
CYTHON_MODULE_FLAGS = ["-O1", "-finline-functions", "-ftree-vectorize"]
FALLBACK_FLAGS = ["-O1"]
MINGW_FLAGS = [
    # GCC spills wide vectors as if the stack were aligned for them, which on Windows it is not.
    "-Wa,-muse-unaligned-vector-move",
    "-DMS_WIN64=",  # which Python's headers define only for MSVC
]

TARGETS: dict[str, list[str]] = {"portable": [], "baseline": []}
X86_TARGETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"],
}


def chosen_targets(gnu_compiler: list[str] | None) -> dict[str, list[str]]:
    """The instruction sets to build, with their flags. By default, those that this machine runs."""
    platform = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    is_x86_only = ("x86_64" in platform or "amd64" in platform) and "arm64" not in platform
    targets = TARGETS | X86_TARGETS if gnu_compiler and is_x86_only else TARGETS
    asked = os.environ.get("RAGGED_TARGET")
    if asked == "all":
        return targets
    if asked and asked not in targets:
        sys.exit(f"RAGGED_TARGET must be one of {', '.join(targets)}, all, not {asked!r}")
    if asked:
        return {asked: targets[asked]}
    if gnu_compiler and is_x86_only and (best := best_x86_target(gnu_compiler)):
        # A build may be moved, as in a container, and nearly every processor has AVX2.
        return {"baseline": FALLBACK_FLAGS, "avx2": targets["avx2"], best: targets[best]}
    return {"baseline": []}


def best_x86_target(compiler: list[str]) -> str | None:
    """The widest that this machine runs. The compiler defines `__FMA__` if it can use `-mfma`."""
    command = [*compiler, "-march=native", "-dM", "-E", "-x", "c++", os.devnull]
    macros = subprocess.run(command, capture_output=True, text=True).stdout.split()
    for name, flags in reversed(X86_TARGETS.items()):
        if all(f"__{flag.removeprefix('-m').upper()}__" in macros for flag in flags):
            return name
    return None


def translated(pyx: Path) -> Path:
    """Cython's C++ for a module. What was made for another NumPy does not compile with this one."""
    module = Extension("ragged._core", [str(pyx)], language="c++")
    (in_cpp,) = cythonize([module], build_dir=f"build/numpy-{numpy.__version__}")
    return Path(in_cpp.sources[0])


def with_headers(source: Path) -> set[Path]:
    """A file, and all the headers of ours that it includes, directly or not."""
    names = re.findall(r'#include "(.+)"', source.read_text(encoding="utf-8"))
    headers = (NATIVE / name for name in names if (NATIVE / name).is_file())
    return {source}.union(*map(with_headers, headers))


class BuildKernels(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        kind = self.compiler.compiler_type
        is_gnu = kind != "msvc"
        targets = chosen_targets(self.compiler.compiler_so if is_gnu else None)
        fallback = ["fallback"] if targets.get("baseline") == FALLBACK_FLAGS else []
        jobs = {
            # The longest is started first, so that the cores finish together.
            **{NATIVE / f"kernels/target_{name}.cpp": targets[name] for name in reversed(targets)},
            Path(extension.sources[0]): NUMPY_FLAGS + (CYTHON_MODULE_FLAGS if is_gnu else []),
            NATIVE / "json/lines.cpp": [],
            NATIVE / "hashing/hashing.cpp": [],
            NATIVE / "pool.cpp": [],
            NATIVE / "scratch.cpp": [],
            NATIVE / "dispatch.cpp": [
                f"-DRAGGED_HAS_{name.upper()}" for name in (*targets, *fallback)
            ],
        }
        common = {"msvc": MSVC_FLAGS, "mingw32": GNU_FLAGS + MINGW_FLAGS}.get(kind, GNU_FLAGS)
        # These come last, unlike CXXFLAGS, so that a sanitizer's build can lower -O3.
        extra = os.environ.get("RAGGED_FLAGS", "").split()
        flags = [[f"-I{NATIVE}", *common, *own, *extra] for own in jobs.values()]
        # setuptools is left only to link the objects. It always does, since the set may differ.
        self.force = True
        linking = copy.copy(extension)
        linking.sources = []
        # Python does not look on the PATH for MinGW's own libraries.
        static = ["-static"] if kind == "mingw32" else []
        linking.extra_link_args = ["-pthread", *static, *extra] if is_gnu else []
        # MSVC's wrapper sets itself up on first use, which is not safe from several threads.
        with ThreadPoolExecutor(os.cpu_count() if is_gnu else 1) as pool:
            objects = list(pool.map(self.object_for, jobs, flags))
        # The widest target is linked last, so that no inline library function is taken from it.
        linking.extra_objects = objects[::-1]
        super().build_extension(linking)

    def object_for(self, source: Path, flags: list[str]) -> str:
        """Compiles a file, unless its text, its headers and the command are as they last were."""
        if source.suffix == ".pyx":
            source = translated(source)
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


setup(
    ext_modules=[Extension("ragged._core", ["ragged/_core.pyx"], language="c++")],
    cmdclass={"build_ext": BuildKernels},
)
