# Sourced by the scripts beside it.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# The tests that reach native code.
kernel_tests=(tests/test_{determinism,expand,indexing,order,pad,rearrange,reduce,softmax}.py)
native_tests=("${kernel_tests[@]}" tests/test_{arrow,elementwise,jsonl,lod,safety,tensor,text,threads,validation}.py)

asan_libraries="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"

# Changes to a fresh copy of the tracked files, so that a special build disturbs no other.
enter_copy() {
  rm -rf "build/$1" && mkdir -p "build/$1"
  git ls-files -z | xargs -0 cp --parents -t "build/$1"
  cd "build/$1"
}
