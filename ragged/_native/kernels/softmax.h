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
void log_softmax_run(const Run<T>& run, const Array& out) {
  using V = Vec<T>;
  T *const peaks = scratch<T>(kCenters), *const sums = scratch<T>(kResults);
  run.template fold<QuickMax>(peaks);
  run.sum_terms(peaks, Centered(), Exp<T>(), sums, &out);
  map(sums, run.place.size(), [](V sum) { return log_at_least_one<T>(sum); }, sums);
  run.each([&](const Tile<T>& tile) {
    // Adding the logarithm to a large peak first would round it away.
    tile.emit(
        out, [](V x, V peak, V log_sum) { return (x - peak) - log_sum; }, tile.values,
        tile.spread(peaks, kTerms), tile.spread(sums, kFactors));
  });
}

// A softmax subtracts a sequence's peak only if that is further than this from zero. So where all
// the items of a tile are nearer, no peak need be found, and yet the results have the same bits.
constexpr int kModerate = 30;
// The exponentials are then multiplied by 2 to this power, to make up for the lowest such peak.
constexpr int kScale = 44;

template <class T>
struct ScaledExp {
  template <class Vectors>
  RAGGED_INLINE Vectors operator()(Vectors x) const {
    return scaled_exp<T, kScale>(x);
  }
};

template <class T>
struct CenteredIfExtreme {
  RAGGED_INLINE Vec<T> operator()(Vec<T> x, Vec<T> peak, Index) const {
    const Vec<T> centered = x - peak, size = QuickMax::apply(peak, -peak);
    const Vec<T> exponent = size <= T(kModerate) ? x : centered;
    return centered < kUnderflow<T> ? splat(kExpIsZero<T, kScale>) : exponent;
  }
};

// It overlooks a NaN.
template <class T>
bool are_moderate(const T* x, Index size) {
  constexpr Index lanes = kLanes<T>;
  Several<T> sizes{};
  const auto include = [](Vec<T>& so_far, Vec<T> items) {
    so_far = QuickMax::apply(QuickMax::apply(items, -items), so_far);
  };
  Index i = 0;
  for (; i + kTogether * lanes <= size; i += kTogether * lanes) {
    for (int k = 0; k < kTogether; ++k) include(sizes.at[k], load(x + i + k * lanes));
  }
  for (; i < size; i += lanes) include(sizes.at[0], fold_masked<Add>(Vec<T>{}, x, i, size));
  for (int k = 1; k < kTogether; ++k) include(sizes.at[0], sizes.at[k]);
  T largest[lanes];
  write(largest, sizes.at[0]);
  return *std::max_element(largest, largest + lanes) <= kModerate;
}

template <class T>
void softmax_run(const Run<T>& run, const Array& out) {
  using V = Vec<T>;
  T *const peaks = scratch<T>(kCenters), *const sums = scratch<T>(kResults);
  const Tile<T>* const whole = run.whole();
  if (whole && are_moderate(whole->values, whole->block.size())) {
    whole->template fold<Add>(whole->terms(ScaledExp<T>(), &out), sums);
  } else {
    run.template fold<QuickMax>(peaks);
    run.sum_terms(peaks, CenteredIfExtreme<T>(), ScaledExp<T>(), sums, &out);
  }
  run.each([&](const Tile<T>& tile) {
    const T* exps = whole ? scratch<T>(kTerms)
                          : tile.terms(peaks, CenteredIfExtreme<T>(), ScaledExp<T>(), &out);
    tile.produce(out, [&](T* target) {
      tile.with_rows(sums, kFactors, [=](Index begin, Index end, auto divisors) {
        // With a reciprocal, an item on its own might not give 1.
        const auto divided = [](V exp, V sum) { return exp / sum; };
        map(target + begin, end - begin, divided, exps + begin, divisors + begin);
      });
    });
  });
}

void softmax(const Array& values, Segments sequences, bool logarithm, const Array& out) {
  with_float_type(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    for_each_run<T>(values, sequences, Order::any, [&](const Run<T>& run) {
      logarithm ? log_softmax_run(run, out) : softmax_run(run, out);
    });
  });
}

}  // namespace
}  // namespace ragged
