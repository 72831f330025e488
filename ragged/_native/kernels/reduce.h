// The reductions. Each is a recipe of a few passes over a run, which returns a row per sequence.
#pragma once

#include <cmath>

#include "kernels/move.h"
#include "kernels/softmax.h"

namespace ragged {
namespace {

template <class Op, class T>
T* folded(const Run<T>& run, Buffer into = kResults) {
  T* const rows = scratch<T>(into);
  run.template fold<Op>(rows);
  return rows;
}

// In order, as NumPy's are. Otherwise some lanes could overflow while others reach zero.
template <class T>
T* products(const Run<T>& run) {
  T* const rows = scratch<T>(kResults);
  std::fill_n(rows, run.place.size(), T(1));
  run.each([=](const Tile<T>& tile) {
    const Index *const offsets = tile.sequences.offsets, cols = tile.block.cols;
    const T* x = tile.values;
    for (Index s = 0; s < tile.sequences.count; ++s) {
      const T* const end = x + (offsets[s + 1] - offsets[s]) * cols;
      if (cols == 1) {
        T product = rows[s];
        while (x < end) product *= *x++;
        rows[s] = product;
      }
      for (; x < end; x += cols) {
        for (Index c = 0; c < cols; ++c) rows[s * cols + c] *= x[c];
      }
    }
  });
  return rows;
}

// Divides each row by the length of its sequence less `ddof`, or by zero if that is negative.
template <class T>
T* divided_by_length(const Run<T>& run, T* rows, double ddof = 0) {
  const Index *const offsets = run.sequences.offsets, cols = run.place.cols;
  const auto divisor = [=](Index s) {
    return std::max(T(double(offsets[s + 1] - offsets[s]) - ddof), T(0));
  };
  if (cols == 1) {
    for (Index s = 0; s < run.sequences.count; ++s) rows[s] /= divisor(s);
    return rows;
  }
  for (Index s = 0; s < run.sequences.count; ++s) {
    const T length = divisor(s);
    for (Index c = 0; c < cols; ++c) rows[s * cols + c] /= length;
  }
  return rows;
}

// A weight for each element of the tile, given that `span` columns in a row share one.
template <class T>
const T* element_weights(const Tile<T>& tile, const Array& weights, Index span) {
  const Block& block = tile.block;
  if (span == 1) return tile.view(weights, block, kFactors);
  const Index first = block.col / span, count = (block.col + block.cols - 1) / span + 1 - first;
  const T* weight = tile.view(weights, {block.row, block.rows, first, count}, kTerms);
  T* const expanded = scratch<T>(kFactors);
  for (Index row = 0; row < block.rows; ++row) {
    for (Index i = first; i < first + count; ++i) {
      const Index begin = std::max<Index>(i * span - block.col, 0);
      const Index end = std::min((i + 1) * span - block.col, block.cols);
      fill_loosely<1>(expanded + row * block.cols + begin, end - begin, *weight++);
    }
  }
  return expanded;
}

template <class T>
T* weighted_sums(const Run<T>& run, const Array& weights, Index span) {
  T* const sums = scratch<T>(kResults);
  run.template combine<Add>(sums, [&](const Tile<T>& tile, T* rows) {
    const Block& block = tile.block;
    if (weights.cols == 1 && block.cols > 1) {
      const T* per_row = tile.view(weights, {block.row, block.rows, 0, 1}, kFactors);
      return fold_rows<Add, true>(tile.values, tile.sequences, block.cols, rows, per_row);
    }
    T* const products = scratch<T>(kTerms);
    map(
        products, block.size(), [](Vec<T> x, Vec<T> weight) { return x * weight; }, tile.values,
        element_weights(tile, weights, span));
    tile.template fold<Add>(products, rows);
  });
  return sums;
}

// Two passes, because the mean of squares less the squared mean cancels catastrophically.
template <class T>
T* variances(const Run<T>& run, double ddof) {
  const T* const means = divided_by_length(run, folded<Add>(run, kCenters));
  T* const sums = scratch<T>(kResults);
  run.sum_terms(
      means, [](Vec<T> x, Vec<T> mean, Index) { return (x - mean) * (x - mean); }, Unchanged(),
      sums);
  return divided_by_length(run, sums, ddof);
}

template <class T>
T* deviations(const Run<T>& run, double ddof) {
  T* const rows = variances(run, ddof);
  for (Index i = 0, size = run.place.size(); i < size; ++i) rows[i] = std::sqrt(rows[i]);
  return rows;
}

template <class T>
T* log_sum_exps(const Run<T>& run) {
  const T* const peaks = folded<Max>(run, kCenters);
  T* const sums = scratch<T>(kResults);
  run.sum_terms(peaks, Centered(), Exp<T>(), sums);
  const auto finish = [](Vec<T> peak, Vec<T> sum) {
    const Vec<T> if_finite = peak + log_at_least_one<T>(sum);
    return peak - peak == 0 ? if_finite : peak;
  };
  map(sums, run.place.size(), finish, peaks, sums);
  return sums;
}

// Where each sequence first has its extreme value, which is NaN if it has any.
template <class Op, class T>
Index* extreme_positions(const Run<T>& run) {
  static constexpr T missing = Min::identity<T>;
  const T* const extremes = folded<Op>(run, kCenters);
  Index* const positions = scratch<Index>(kResults);
  run.template combine<Min>(positions, [&](const Tile<T>& tile, Index* rows) {
    // Elements are numbered within the tile, where even a float counts exactly.
    const auto number_if_extreme = [](Vec<T> x, Vec<T> extreme, Index first) {
      const Vec<T> number = lane_numbers<T>() + T(first);
      const Vec<T> if_nan = x != x ? number : splat(missing);
      return x == extreme ? number : if_nan;
    };
    T* const numbers = scratch<T>(kFactors);
    tile.template fold<Min>(tile.terms(extremes, number_if_extreme), numbers);

    const Index *const starts = run.sequences.offsets, count = run.sequences.count;
    const Index origin = tile.block.row;
    const auto position = [=](Index s, T number, std::int32_t cols) {
      const Index row = std::int32_t(std::min(number, T(kTileSize))) / cols;
      return number == missing ? Min::identity<Index> : origin + row - starts[s];
    };
    if (const auto cols = std::int32_t(tile.block.cols); cols == 1) {
      for (Index s = 0; s < count; ++s) rows[s] = position(s, numbers[s], 1);
    } else {
      for (Index s = 0, i = 0; s < count; ++s) {
        for (Index c = 0; c < cols; ++c, ++i) rows[i] = position(s, numbers[i], cols);
      }
    }
  });
  return positions;
}

// Whether every sequence's first item has this truth, in which case the others need not be read.
template <class T>
bool all_start_with(const Tile<T>& tile, bool truth) {
  const Index* const offsets = tile.sequences.offsets;
  for (Index s = 0; s < tile.sequences.count; ++s) {
    const bool is_empty = offsets[s] == offsets[s + 1];
    if (is_empty || (tile.values[offsets[s] - offsets[0]] != 0) != truth) return false;
  }
  return true;
}

// The largest or smallest of "is not zero", as 1 or 0.
template <class Op, class T>
T* truths(const Run<T>& run) {
  const Vec<T> no = splat(T(0)), yes = splat(T(1));
  T* const result = scratch<T>(kResults);
  run.template combine<Op>(result, [=](const Tile<T>& tile, T* rows) {
    constexpr bool decisive = std::is_same_v<Op, Max>;
    if (tile.block.cols == 1 && all_start_with(tile, decisive)) {
      std::fill_n(rows, tile.sequences.count, T(decisive));
      return;
    }
    T* const items = scratch<T>(kTerms);
    map(items, tile.block.size(), [=](Vec<T> x) { return x != no ? yes : no; }, tile.values);
    tile.template fold<Op>(items, rows);
  });
  map(result, run.place.size(), [=](Vec<T> x) { return x > no ? yes : no; }, result);
  return result;
}

// Whether it is quicker to count the marks as they are than to widen each to the result's dtype.
inline bool are_long_masks(const Array& values, Segments sequences, const Array& out) {
  const bool is_flat = values.cols == 1 && values.row_stride == 1;
  const bool counts = values.dtype == Dtype::boolean && out.dtype == Dtype::int64;
  return is_flat && counts && values.rows >= 32 * sequences.count;
}

inline void count(const Array& mask, Segments sequences, const Array& out) {
  const auto* const marks = reinterpret_cast<const std::uint8_t*>(mask.data);
  share_sequences(sequences, 1, [&](Index first, Index last) {
    for (Index s = first; s < last; ++s) {
      const Index begin = sequences.offsets[s];
      write(address_of(out, s), count_marks(marks + begin, sequences.offsets[s + 1] - begin));
    }
  });
}

void reduce(Reduction reduction, const Array& values, const Array* weights, Segments sequences,
            double ddof, const Array& out) {
  const Order order = reduction == Reduction::prod ? Order::sequential : Order::any;
  const auto following = [&](auto recipe) {
    return [&, recipe](auto zero) {
      using T = decltype(zero);
      for_each_run<T>(values, sequences, order,
                      [&](const Run<T>& run) { store_block(recipe(run), out, run.place); });
    };
  };
  const auto accumulate = [&](auto recipe) { with_accumulator_type(out.dtype, following(recipe)); };
  const auto measure = [&](auto recipe) { with_float_type(out.dtype, following(recipe)); };
  const auto compare = [&](auto recipe) { with_exact_type(values.dtype, following(recipe)); };

  switch (reduction) {
    case Reduction::sum:
      if (!weights && are_long_masks(values, sequences, out)) return count(values, sequences, out);
      if (!weights) return accumulate([](auto& run) { return folded<Add>(run); });
      return accumulate(
          [&](auto& run) { return weighted_sums(run, *weights, values.cols / weights->cols); });
    case Reduction::prod:
      return accumulate([](auto& run) { return products(run); });
    case Reduction::mean:
      return measure([](auto& run) { return divided_by_length(run, folded<Add>(run)); });
    case Reduction::var:
      return measure([=](auto& run) { return variances(run, ddof); });
    case Reduction::std:
      return measure([=](auto& run) { return deviations(run, ddof); });
    case Reduction::logsumexp:
      return measure([](auto& run) { return log_sum_exps(run); });
    case Reduction::max:
      return compare([](auto& run) { return folded<Max>(run); });
    case Reduction::min:
      return compare([](auto& run) { return folded<Min>(run); });
    case Reduction::argmax:
      return compare([](auto& run) { return extreme_positions<Max>(run); });
    case Reduction::argmin:
      return compare([](auto& run) { return extreme_positions<Min>(run); });
    case Reduction::any:
      return compare([](auto& run) { return truths<Max>(run); });
    case Reduction::all:
      return compare([](auto& run) { return truths<Min>(run); });
  }
}

}  // namespace
}  // namespace ragged
