// Running sums within each sequence, added in order as NumPy's are.
#pragma once

#include "kernels/run.h"

namespace ragged {
namespace {

// `carry` holds the sums so far of the tile's first sequence, and is left with those of its last.
template <class T>
void cumsum_tile(const Tile<T>& tile, T* carry, T* out) {
  const Index *const offsets = tile.sequences.offsets, cols = tile.block.cols;
  const T* const x = tile.values;
  for (Index s = 0; s < tile.sequences.count; ++s) {
    const Index begin = offsets[s] - offsets[0], end = offsets[s + 1] - offsets[0];
    if (cols == 1) {
      T sum = s == 0 ? *carry : T(-0.0);
      for (Index i = begin; i < end; ++i) out[i] = sum += x[i];
      *carry = sum;
      continue;
    }
    if (s > 0) std::fill_n(carry, cols, T(-0.0));
    for (Index row = begin; row < end; ++row) {
      for (Index c = 0; c < cols; ++c) out[row * cols + c] = carry[c] += x[row * cols + c];
    }
  }
}

void cumsum(const Array& values, Segments sequences, const Array& out) {
  with_accumulator_type(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each_run<T>(values, sequences, Order::sequential, [&](const Run<T>& run) {
      T* const carry = scratch<T>(kCenters);
      std::fill_n(carry, run.place.cols, T(-0.0));  // which adds to -0.0 without changing it
      run.each([&](const Tile<T>& tile) {
        tile.produce(out, [&](T* sums) { cumsum_tile(tile, carry, sums); });
      });
    });
  });
}

}  // namespace
}  // namespace ragged
