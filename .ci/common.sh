# Sourced by the scripts beside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The tests that reach native code.
kernel_tests=(tests/ops tests/native/test_determinism.py tests/tensor/test_indexing.py)
native_tests=(tests/{native,ops,tensor,text} tests/io/test_{arrow,jsonl,json_layouts,round_trip}.py)

asan_libraries="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"

# Changes to a fresh copy of the tracked files, so that a special build disturbs no other.
enter_copy() {
  rm -rf "build/$1" && mkdir -p "build/$1"
  git ls-files -z | xargs -0 cp --parents -t "build/$1"
  cd "build/$1"
}
