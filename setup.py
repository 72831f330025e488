"""Builds ragged._core: the Cython module, and the C++ kernels once per instruction set."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from glob import glob

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

GNU_FLAGS = [
    "-std=c++17",
    "-O3",
    "-g0",
    "-pthread",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",
    "-fno-math-errno",
    "-ffp-contract=off",  # the same bits, whatever the compiler inlines
]
MSVC_FLAGS = ["/std:c++17", "/O2", "/EHsc", "/bigobj"]

# The plainest target is linked first, so that its copy of any inline library function wins.
TARGETS: dict[str, list[str]] = {"portable": [], "baseline": []}
X86_TARGETS = {
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma"],
}


def builds_for_x86_only() -> bool:
    platform = os.environ.get("ARCHFLAGS") or sysconfig.get_platform()
    return ("x86_64" in platform or "amd64" in platform) and "arm64" not in platform


class BuildKernels(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Extension) -> None:
        is_gnu = self.compiler.compiler_type != "msvc"
        # These come last, unlike CXXFLAGS, so that a sanitizer's build can lower -O3.
        chosen = os.environ.get("RAGGED_FLAGS", "").split()
        flags = (GNU_FLAGS if is_gnu else MSVC_FLAGS) + chosen
        targets = dict(TARGETS)
        if is_gnu and builds_for_x86_only():
            targets |= X86_TARGETS
            extension.define_macros.append(("RAGGED_HAS_X86_TARGETS", None))

        def compile_target(name: str) -> str:
            (built,) = self.compiler.compile(
                [f"ragged/_native/kernels/target_{name}.cpp"],
                output_dir=self.build_temp,
                extra_postargs=flags + targets[name],
            )
            return str(built)

        # MSVC's wrapper sets itself up on first use, which is not safe from several threads.
        with ThreadPoolExecutor(os.cpu_count() if is_gnu else 1) as pool:
            extension.extra_objects = list(pool.map(compile_target, targets))
        extension.extra_compile_args = flags
        extension.extra_link_args = ["-pthread", *chosen] if is_gnu else []
        super().build_extension(extension)


core = Extension(
    "ragged._core",
    ["ragged/_core.pyx", "ragged/_native/dispatch.cpp", "ragged/_native/pool.cpp"],
    depends=sorted(glob("ragged/_native/**/*.*", recursive=True)),
    include_dirs=[numpy.get_include(), "ragged/_native"],
    define_macros=[
        ("NPY_NO_DEPRECATED_API", "NPY_2_0_API_VERSION"),
        ("NPY_TARGET_VERSION", "NPY_2_0_API_VERSION"),
    ],
    language="c++",
)

# C++ that was generated for another NumPy does not compile against this one.
setup(
    ext_modules=cythonize([core], build_dir="build", force=True),
    cmdclass={"build_ext": BuildKernels},
)
