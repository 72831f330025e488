// Finds out which builds of the kernels the processor can run.
#include <array>

#include "kernels.h"

namespace ragged {

extern const Kernels portable_kernels, baseline_kernels, avx2_kernels, avx512_kernels;

const Kernels* const* runnable_kernels() {
  static const auto tables = [] {
    std::array<const Kernels*, 5> found{};
    auto next = found.begin();
#ifdef RAGGED_HAS_X86_TARGETS
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (avx2 && avx512) *next++ = &avx512_kernels;
    if (avx2) *next++ = &avx2_kernels;
#endif
    *next++ = &baseline_kernels;
    *next++ = &portable_kernels;
    return found;
  }();
  return tables.data();
}

}  // namespace ragged
