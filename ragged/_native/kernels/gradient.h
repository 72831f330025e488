// The gradients of attention pooling, fused. Made of other kernels, they take several passes.
#pragma once

#include "kernels/reduce.h"

namespace ragged {
namespace {

void softmax_gradient(const Array& upstream, const Array& softmax, Segments sequences,
                      const Array& out) {
  with_float_type(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each_run<T>(upstream, sequences, Order::any, [&](const Run<T>& run) {
      const T* const means = weighted_sums(run, softmax, 1);
      run.each([&](const Tile<T>& tile) {
        tile.emit(
            out, [](Vec<T> x, Vec<T> mean, Vec<T> y) { return (x - mean) * y; }, tile.values,
            tile.spread(means, kTerms), tile.view(softmax, tile.block, kFactors));
      });
    });
  });
}

// Writes upstream * weight to `out`, and returns the dot product of upstream and x.
template <class T>
RAGGED_INLINE T scale_and_dot(const T* upstream, const T* x, T weight, Index size, T* out) {
  Vec<T> dots{};
  Index i = 0;
  for (; i + kLanes<T> <= size; i += kLanes<T>) {
    prefetch(x + i, 2048);
    dots = multiply_add(load(upstream + i), load(x + i), dots);
    write<Vec<T>>(out + i, load(upstream + i) * weight);
  }
  T lanes[kLanes<T>];
  write(lanes, dots);
  for (Index half = kLanes<T> / 2; half > 0; half /= 2) {
    for (Index j = 0; j < half; ++j) lanes[j] += lanes[j + half];
  }
  for (; i < size; ++i) {
    lanes[0] += upstream[i] * x[i];
    out[i] = upstream[i] * weight;
  }
  return lanes[0];
}

template <class T>
void weighted_sum_gradients_in(const Tile<T>& tile, const T* upstream, const Array& weights,
                               const Array& for_values, const Array& for_weights) {
  const Index *const offsets = tile.sequences.offsets, heads = weights.cols;
  const Index span = tile.block.cols / heads;
  const Block place{tile.block.row, tile.block.rows, 0, heads};
  T* const factors = scratch<T>(kFactors);
  load_block(weights, place, factors);
  tile.produce(for_values, [&](T* out) {
    for (Index s = 0, i = 0; s < tile.sequences.count; ++s, upstream += heads * span) {
      for (Index row = offsets[s]; row < offsets[s + 1]; ++row) {
        for (Index head = 0; head < heads; ++head, ++i) {
          factors[i] = scale_and_dot(upstream + head * span, tile.values + i * span, factors[i],
                                     span, out + i * span);
        }
      }
    }
  });
  store_block(factors, for_weights, place);
}

void weighted_sum_gradients(const Array& upstream, const Array& values, const Array& weights,
                            Segments sequences, const Array& for_values, const Array& for_weights) {
  if (values.cols > kPanelCols) throw std::invalid_argument("the items are too wide for a tile");
  with_float_type(upstream.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each_run<T>(values, sequences, Order::any, [&](const Run<T>& run) {
      T* const rows = scratch<T>(kCenters);
      load_block(upstream, run.place, rows);
      run.each([&](const Tile<T>& tile) {
        weighted_sum_gradients_in(tile, rows, weights, for_values, for_weights);
      });
    });
  });
}

}  // namespace
}  // namespace ragged
