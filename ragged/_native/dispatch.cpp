// Finds out which builds of the kernels the processor can run. setup.py says which exist.
#include <array>

#include "kernels.h"

namespace ragged {

extern const Kernels portable_kernels, baseline_kernels, avx2_kernels, avx512_kernels;

const Kernels* const* runnable_kernels() {
  static const auto tables = [] {
    std::array<const Kernels*, 5> found{};
    auto next = found.begin();
#ifdef RAGGED_HAS_AVX512
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
      *next++ = &avx512_kernels;
    }
#endif
#ifdef RAGGED_HAS_AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) *next++ = &avx2_kernels;
#endif
#ifdef RAGGED_HAS_BASELINE
    *next++ = &baseline_kernels;
#endif
#ifdef RAGGED_HAS_PORTABLE
    *next++ = &portable_kernels;
#endif
    return found;
  }();
  return tables.data();
}

bool baseline_is_a_fallback() {
#ifdef RAGGED_HAS_FALLBACK
  return true;
#else
  return false;
#endif
}

}  // namespace ragged
