// Softmax and log-softmax. A NaN, or an infinity less itself, reaches the sum and so every item.
#pragma once

#include "kernels/run.h"
#include "simd/exp_log.h"

namespace ragged {
namespace {

struct Centered {
  template <class V>
  RAGGED_INLINE V operator()(V x, V center, Index) const {
    return x - center;
  }
};

template <class T>
struct Exp {
  template <class Vectors>
  RAGGED_INLINE Vectors operator()(Vectors x) const {
    return exp_nonpositive<T>(x);
  }
};

template <class T>
void softmax_run(const Run<T>& run, bool logarithm, const Array& out) {
  using V = Vec<T>;
  T *const peaks = scratch<T>(kCenters), *const sums = scratch<T>(kResults);
  run.template fold<QuickMax>(peaks);
  run.sum_terms(peaks, Centered(), Exp<T>(), sums, &out);

  if (logarithm) {
    map(sums, run.place.size(), [](V sum) { return log_at_least_one<T>(sum); }, sums);
    run.each([&](const Tile<T>& tile) {
      // Adding the logarithm to a large peak first would round it away.
      tile.emit(
          out, [](V x, V peak, V log_sum) { return (x - peak) - log_sum; }, tile.values,
          tile.spread(peaks, kTerms), tile.spread(sums, kFactors));
    });
  } else {
    map(sums, run.place.size(), [](V sum) { return T(1) / sum; }, sums);
    run.each([&](const Tile<T>& tile) {
      const T* exps =
          run.is_one_tile() ? scratch<T>(kTerms) : tile.terms(peaks, Centered(), Exp<T>(), &out);
      tile.produce(out, [&](T* target) {
        tile.with_rows(sums, kFactors, [=](Index begin, Index end, auto scales) {
          const auto scaled = [](V exp, V scale) { return exp * scale; };
          map(target + begin, end - begin, scaled, exps + begin, scales + begin);
        });
      });
    });
  }
}

void softmax(const Array& values, Segments sequences, bool logarithm, const Array& out) {
  with_float_type(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each_run<T>(values, sequences, Order::any,
                    [&](const Run<T>& run) { softmax_run(run, logarithm, out); });
  });
}

}  // namespace
}  // namespace ragged
