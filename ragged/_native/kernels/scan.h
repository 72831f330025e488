// Running sums and extremes within each sequence, taken in order as NumPy's are.
#pragma once

#include "kernels/run.h"

namespace ragged {
namespace {

// A rule has a `Carry`, the result so far, and says how the next item changes that.
template <class T>
struct RunningSum {
  using Carry = T;
  T operator()(T carry, T item) const { return carry + item; }
};

// It carries a double, since in float32 a decay of 0.9999 would be out in its fourth digit.
struct DecayingSum {
  using Carry = double;
  double decay;
  double operator()(double carry, double item) const { return decay * carry + item; }
};

template <class T, class Op>
struct RunningExtreme {
  using Carry = T;
  T operator()(T carry, T item) const { return item != item ? item : Op::apply(carry, item); }
};

// If `resumes`, the tile goes on with the sequence of the one before, whose last row is in `carry`.
template <bool kOneColumn, class T, class Rule>
void scan_tile(const Tile<T>& tile, Scan how, Rule rule, bool resumes, typename Rule::Carry* carry,
               T* out) {
  const Index *const offsets = tile.sequences.offsets, cols = kOneColumn ? 1 : tile.block.cols;
  const Index step = how.reverse ? -cols : cols;
  const T* const x = tile.values;
  for (Index s = 0; s < tile.sequences.count; ++s) {
    Index rows = offsets[s + 1] - offsets[s];
    Index i = ((how.reverse ? offsets[s + 1] - 1 : offsets[s]) - offsets[0]) * cols;
    if (rows == 0) continue;
    // A single carry is kept apart, so that it stays in a register.
    auto single = *carry;
    auto* const so_far = kOneColumn ? &single : carry;
    if (!resumes) {
      for (Index c = 0; c < cols; ++c) {
        so_far[c] = x[i + c];
        out[i + c] = how.exclusive ? T(0) : x[i + c];
      }
      --rows, i += step;
    }
    for (; rows > 0; --rows, i += step) {
      for (Index c = 0; c < cols; ++c) {
        const auto before = so_far[c];
        so_far[c] = rule(before, x[i + c]);
        out[i + c] = T(how.exclusive ? before : so_far[c]);
      }
    }
    if (kOneColumn) *carry = single;
  }
}

template <class T, class Rule>
void scan_by(Rule rule, const Array& values, Segments sequences, Scan how, const Array& out) {
  for_each_run<T>(values, sequences, Order::sequential, [&](const Run<T>& run) {
    auto* const carry = scratch<typename Rule::Carry>(kCenters);
    bool resumes = false;
    run.each_in_turn(how.reverse, [&](const Tile<T>& tile) {
      const auto pass = tile.block.cols == 1 ? scan_tile<true, T, Rule> : scan_tile<false, T, Rule>;
      tile.produce(out, [&](T* results) { pass(tile, how, rule, resumes, carry, results); });
      resumes = true;
    });
  });
}

void scan(const Array& values, Segments sequences, Scan how, const Array& out) {
  if (how.reduction != Reduction::sum) {
    return with_exact_type(out.dtype, [&](auto zero) {
      using T = decltype(zero);
      if (how.reduction == Reduction::max) {
        scan_by<T>(RunningExtreme<T, Max>(), values, sequences, how, out);
      } else {
        scan_by<T>(RunningExtreme<T, Min>(), values, sequences, how, out);
      }
    });
  }
  if (how.decay != 1) {
    return with_float_type(out.dtype, [&](auto zero) {
      scan_by<decltype(zero)>(DecayingSum{how.decay}, values, sequences, how, out);
    });
  }
  with_accumulator_type(out.dtype, [&](auto zero) {
    using T = decltype(zero);
    scan_by<T>(RunningSum<T>(), values, sequences, how, out);
  });
}

}  // namespace
}  // namespace ragged
