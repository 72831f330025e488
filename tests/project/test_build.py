"""What setup.py compiles, and when. A stand-in for the compiler notes each file that it gets."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMPILER = """#!/bin/sh
case "$*" in *-march=native*) echo "$MACROS" && exit ;; esac
while [ $# -gt 0 ]; do
  [ "$1" = -c ] && basename "$2" .cpp >>compiled
  [ "$1" = -o ] && touch "$2"
  shift
done
"""
COMMON = {"_core", "dispatch", "hashing", "lines", "pool", "scratch"}


@pytest.fixture
def build(tmp_path, optional):
    if os.name != "posix":
        pytest.skip("needs a POSIX shell")
    optional("Cython")
    shutil.copytree(ROOT / "ragged", tmp_path / "ragged", ignore=shutil.ignore_patterns("*.so"))
    for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    compiler = tmp_path / "compiler"
    compiler.write_text(COMPILER)
    compiler.chmod(0o755)

    def build(edited=None, **variables):
        if edited:
            with open(tmp_path / "ragged/_native" / edited, "a") as file:
                file.write("\nEDITED = 1\n")
        (tmp_path / "compiled").write_text("")
        env = {name: value for name, value in os.environ.items() if not name.startswith("RAGGED")}
        env |= {"CC": str(compiler), "CXX": str(compiler), "ARCHFLAGS": "x86_64"} | variables
        command = [sys.executable, "setup.py", "build_ext", "--inplace"]
        subprocess.run(command, cwd=tmp_path, env=env, check=True, capture_output=True)
        return set((tmp_path / "compiled").read_text().split())

    return build


def test_only_what_has_changed_is_compiled(build):
    build_all = partial(build, RAGGED_TARGET="all")
    others = {"target_portable", "target_baseline", "target_avx512"}
    assert build(RAGGED_TARGET="avx2") == {*COMMON, "target_avx2"}
    assert build_all() == {"dispatch", *others}
    assert build_all() == set()
    assert build_all("text/packing.pxi") == {"_core"}
    assert build_all("json/cursor.h") == {"_core", "lines"}
    assert build_all("simd/fold.h") == {"target_avx2", *others}
    assert build_all(RAGGED_FLAGS="-O1") == {*COMMON, "target_avx2", *others}
    with pytest.raises(subprocess.CalledProcessError) as caught:
        build(RAGGED_TARGET="sse9")
    assert b"RAGGED_TARGET must be one of portable, baseline, avx2" in caught.value.stderr


def test_a_plain_build_has_every_set_that_this_machine_runs(build):
    avx2 = "__AVX2__ __FMA__"
    avx512 = f"{avx2} __AVX512F__ __AVX512BW__ __AVX512DQ__ __AVX512VL__"
    assert build(MACROS=f"{avx2} __AVX512F__") == {*COMMON, "target_avx2", "target_baseline"}
    assert build(MACROS=avx512) == {"dispatch", "target_avx512"}
    assert build("simd/fold.h", MACROS=avx512) == {
        "target_avx512",
        "target_avx2",
        "target_baseline",
    }
    # No longer a mere fallback, so it is optimised fully.
    assert build(MACROS="__SSE2__") == {"dispatch", "target_baseline"}
    assert build(MACROS=avx512, ARCHFLAGS="-arch arm64") == set()
