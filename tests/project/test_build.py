"""What setup.py compiles, and when. A stand-in for the compiler notes each file that it gets."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMPILER = """#!/bin/sh
while [ $# -gt 0 ]; do
  [ "$1" = -c ] && basename "$2" .cpp >>compiled
  [ "$1" = -o ] && touch "$2"
  shift
done
"""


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
    others = {"target_portable", "target_baseline", "target_avx512"}
    assert build(RAGGED_TARGET="avx2") == {"_core", "dispatch", "pool", "scratch", "target_avx2"}
    assert build() == {"dispatch", *others}
    assert build() == set()
    assert build("packing.pxi") == {"_core"}
    assert build("json/cursor.h") == {"_core"}
    assert build("simd/fold.h") == {"target_avx2", *others}
    assert build(RAGGED_FLAGS="-O1") == {
        "_core",
        "dispatch",
        "pool",
        "scratch",
        "target_avx2",
        *others,
    }
    with pytest.raises(subprocess.CalledProcessError) as caught:
        build(RAGGED_TARGET="sse9")
    assert b"RAGGED_TARGET must be one of portable, baseline, avx2" in caught.value.stderr
