// Takes in offsets that somebody else owns.
#pragma once

#include <atomic>

#include "pool.h"
#include "simd/simd.h"

namespace ragged {
namespace {

template <class Offset>
bool rebase(const char* offsets, Index size, Index* out) {
  const auto at = [=](Index i) {
    return std::uint64_t(read<Offset>(offsets + i * sizeof(Offset)));
  };
  std::atomic<std::uint64_t> signs{at(0)};
  out[0] = 0;
  run_parts(size - 1, 2 * size * sizeof(Index), [&](Index begin, Index end) {
    const auto own_at = at;  // or each store might have changed it
    Index* const own_out = out;
    const std::uint64_t first = own_at(0);
    std::uint64_t found = 0;
    for (Index i = begin; i < end; ++i) {
      const std::uint64_t offset = own_at(i + 1);
      found |= offset | (offset - own_at(i));
      own_out[i + 1] = offset - first;
    }
    signs |= found;
  });
  return signs >> 63 == 0;
}

bool rebase_offsets(const Array& offsets, Index* out) {
  return offsets.dtype == Dtype::int32 ? rebase<std::int32_t>(offsets.data, offsets.rows, out)
                                       : rebase<std::int64_t>(offsets.data, offsets.rows, out);
}

}  // namespace
}  // namespace ragged
