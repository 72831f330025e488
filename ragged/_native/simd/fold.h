// Folds each sequence of a dense buffer into one row.
//
// The order of the arithmetic depends on a sequence's length and width alone. The buffer may be
// read, and the result written, up to kSlackBytes past the end.
#pragma once

#include "simd/simd.h"

namespace ragged {
namespace {

struct Add {
  static constexpr bool rounds = true;
  template <class T>
  static constexpr T identity = 0;
  template <class V>
  static RAGGED_INLINE V apply(V a, V b) {
    return a + b;
  }
};

struct Min {
  static constexpr bool rounds = false;
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  template <class V>
  static RAGGED_INLINE V apply(V a, V b) {
    return a != a ? a : a < b ? a : b;
  }
};

// A maximum that may or may not notice a NaN, for callers that will come across it anyway.
struct QuickMax {
  static constexpr bool rounds = false;
  template <class T>
  static constexpr T identity =
      std::is_floating_point_v<T> ? T(0) - Min::identity<T> : std::numeric_limits<T>::min();
  template <class V>
  static RAGGED_INLINE V apply(V a, V b) {
    return a > b ? a : b;
  }
};

struct Max : QuickMax {
  template <class V>
  static RAGGED_INLINE V apply(V a, V b) {
    return a != a ? a : QuickMax::apply(a, b);
  }
};

// No accumulator that rounds takes more terms than this in a row. Longer sums go pairwise.
constexpr Index kChain = 16;

// Folds x[begin, min(size, begin + lanes)) into the first lanes of `partial`.
template <class Op, class T>
RAGGED_INLINE Vec<T> fold_masked(Vec<T> partial, const T* x, Index begin, Index size) {
  const auto items = lane_numbers<Signed<T>>() + Signed<T>(begin);
  const Vec<T> identity = splat(Op::template identity<T>), loaded = load(x + begin);
  return Op::apply(partial, items < Signed<T>(size) ? loaded : identity);
}

template <class Op, class T>
RAGGED_NOINLINE Vec<T> fold_long_to_vector(const T* x, Index size) {
  constexpr Index lanes = kLanes<T>, step = 4 * lanes;
  if (Op::rounds && size > kChain * step) {
    const Index half = size / (2 * step) * step;
    const Vec<T> left = fold_long_to_vector<Op>(x, half);
    return Op::apply(left, fold_long_to_vector<Op>(x + half, size - half));
  }
  Vec<T> a = splat(Op::template identity<T>), b = a, c = a, d = a;
  Index i = 0;
  for (; i + step <= size; i += step) {
    a = Op::apply(a, load(x + i));
    b = Op::apply(b, load(x + i + lanes));
    c = Op::apply(c, load(x + i + 2 * lanes));
    d = Op::apply(d, load(x + i + 3 * lanes));
  }
  a = fold_masked<Op>(a, x, i, size);
  b = fold_masked<Op>(b, x, i + lanes, size);
  c = fold_masked<Op>(c, x, i + 2 * lanes, size);
  d = fold_masked<Op>(d, x, i + 3 * lanes, size);
  return Op::apply(Op::apply(a, b), Op::apply(c, d));
}

// Masked lanes hold the identity, so `Eager` changes the speed but not the result.
template <class Op, int Eager, class T>
RAGGED_INLINE Vec<T> fold_to_vector(const T* x, Index size) {
  constexpr Index lanes = kLanes<T>;
  Vec<T> partial = splat(Op::template identity<T>);
  for (int k = 0; k < Eager; ++k) partial = fold_masked<Op>(partial, x, k * lanes, size);
  if (size <= Eager * lanes) return partial;
  if (size > kChain * lanes) return fold_long_to_vector<Op>(x, size);
  for (Index i = Eager * lanes; i < size; i += lanes)
    partial = fold_masked<Op>(partial, x, i, size);
  return partial;
}

// Lane j of the result is the fold of all the lanes of partials[j]. Folding the vectors together
// takes three instructions each, where folding one by itself takes eight.
template <class Op, class T, int Block = 1>
RAGGED_INLINE Vec<T> fold_across_lanes(const Vec<T>* partials) {
#if RAGGED_VECTOR_BYTES
  if constexpr (Block < kLanes<T>) {
    constexpr auto lanes = std::make_index_sequence<kLanes<T>>();
    const Vec<T> a = fold_across_lanes<Op, T, 2 * Block>(partials);
    const Vec<T> b = fold_across_lanes<Op, T, 2 * Block>(partials + Block);
    return Op::apply(alternate_blocks<Block, false>(a, b, lanes),
                     alternate_blocks<Block, true>(a, b, lanes));
  }
#endif
  return *partials;
}

#if RAGGED_VECTOR_BYTES == 32
// Lane j of items[i] is x[offsets[j] + i], for four items of 32 bits.
template <class T>
RAGGED_INLINE void load_transposed(const T* x, const Index* offsets, Vec<T>* items) {
  const auto at = [=](int j) { return reinterpret_cast<const float*>(x + offsets[j]); };
  __m256 rows[4];
  for (int j = 0; j < 4; ++j) rows[j] = _mm256_loadu2_m128(at(j + 4), at(j));
  const __m256 pairs[] = {
      _mm256_unpacklo_ps(rows[0], rows[1]), _mm256_unpacklo_ps(rows[2], rows[3]),
      _mm256_unpackhi_ps(rows[0], rows[1]), _mm256_unpackhi_ps(rows[2], rows[3])};
  for (int i = 0; i < 4; i += 2) {
    items[i] = bit_cast<Vec<T>>(_mm256_shuffle_ps(pairs[i], pairs[i + 1], 0x44));
    items[i + 1] = bit_cast<Vec<T>>(_mm256_shuffle_ps(pairs[i], pairs[i + 1], 0xee));
  }
}
#endif

// Folds a vector's worth of tiny sequences, one in each lane and in the same order as above.
// Returns false, having done nothing, if they are not all tiny. `x` starts at the first of them.
template <class Op, class T>
RAGGED_INLINE bool fold_tiny([[maybe_unused]] const T* x, [[maybe_unused]] const Index* offsets,
                             [[maybe_unused]] T* out) {
#if RAGGED_VECTOR_BYTES >= 32
  if constexpr (kLanes<T> >= 8) {
    const auto starts = narrowed<T>(offsets);
    const auto sizes = bit_cast<Vec<Signed<T>>>(narrowed<T>(offsets + 1) - starts);
    if (any_lane(sizes > 8)) return false;
    Vec<T> items[8];
    const Vec<T> identity = splat(Op::template identity<T>);
#if RAGGED_VECTOR_BYTES == 64
    if (offsets[kLanes<T>] - offsets[0] > 3 * kLanes<T>) return false;
    const auto places = bit_cast<Vec<Signed<T>>>(starts - Unsigned<T>(offsets[0]));
    for (int i = 0; i < 8; ++i) items[i] = look_up(x, places + i);
#else
    for (int i = 0; i < 8; i += 4) load_transposed(x - offsets[0] + i, offsets, items + i);
#endif
    for (int i = 0; i < 8; ++i) items[i] = sizes > i ? items[i] : identity;
    for (int half = 4; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) items[i] = Op::apply(items[i], items[i + half]);
    }
    write(out, Op::apply(identity, items[0]));
    return true;
  }
#endif
  return false;
}

// For items that are single numbers. `x` starts at the first offset.
template <class Op, class T>
RAGGED_NOINLINE void fold_scalars(const T* x, Segments sequences, T* out) {
  constexpr Index lanes = kLanes<T>;
  const Index origin = sequences.offsets[0], end = sequences.offsets[sequences.count];
  with_eager_vectors<T>(end - origin, sequences.count, [=](auto eager) {
    Index padded[lanes + 1];
    for (Index first = 0; first < sequences.count; first += lanes) {
      const Index* offsets = sequences.offsets + first;
      // The next run's offsets and items are likely to be about as far on as this one is long.
      for (Index j = 0; j < lanes; j += 8)
        prefetch(offsets + j, (sequences.count + 64) * sizeof(Index));
      if (eager == 1) prefetch(x + (offsets[0] - origin), (end - origin) * sizeof(T));
      if (const Index left = sequences.count - first; left < lanes) {
        for (Index j = 0; j <= lanes; ++j) padded[j] = offsets[std::min(j, left)];
        offsets = padded;
      }
      if (eager == 1 && fold_tiny<Op>(x + (offsets[0] - origin), offsets, out + first)) continue;
      Vec<T> partials[lanes];
      for (Index j = 0; j < lanes; ++j) {
        const T* const items = x + (offsets[j] - origin);
        // Softmax reads memory in bursts, too short for the processor to fetch ahead by itself.
        if (std::is_same_v<Op, QuickMax> && eager > 1) prefetch(items, 2048);
        partials[j] = fold_to_vector<Op, eager>(items, offsets[j + 1] - offsets[j]);
      }
      write(out + first, fold_across_lanes<Op, T>(partials));
    }
  });
}

// Folds `Width` vectors of columns down rows [begin, end), each scaled by its weight if weighted.
template <class Op, int Width, bool Weighted, class T>
RAGGED_NOINLINE void fold_strip(const T* x, const T* weights, Index cols, Index begin, Index end,
                                T* out) {
  constexpr Index lanes = kLanes<T>;
  Vec<T> partial[Width];
  if (end - begin > 2 * kChain) {
    const Index middle = begin + (end - begin) / 2;
    T left[Width * lanes], right[Width * lanes];
    fold_strip<Op, Width, Weighted>(x, weights, cols, begin, middle, left);
    fold_strip<Op, Width, Weighted>(x, weights, cols, middle, end, right);
    for (int k = 0; k < Width; ++k) {
      partial[k] = Op::apply(load(left + k * lanes), load(right + k * lanes));
    }
  } else {
    for (Vec<T>& each : partial) each = splat(Op::template identity<T>);
    // Going down strips is not a pattern that the processor foresees.
    const Index ahead = std::max<Index>(2048, cols * sizeof(T));
    for (Index row = begin; row < end; ++row) {
      for (int k = 0; k < Width; ++k) {
        if (Width > 1) prefetch(x + row * cols + k * lanes, ahead);
        Vec<T> term = load(x + row * cols + k * lanes);
        if constexpr (Weighted) term *= weights[row];
        partial[k] = Op::apply(partial[k], term);
      }
    }
  }
  for (int k = 0; k < Width; ++k) write(out + k * lanes, partial[k]);
}

// As `fold_strip`, for whole rows that the registers cannot hold. Memory is read in order, which
// going down one strip after another would not do.
template <class Op, bool Weighted, class T>
RAGGED_NOINLINE void fold_wide(const T* x, const T* weights, Index cols, Index begin, Index end,
                               T* out) {
  constexpr Index lanes = kLanes<T>;
  if (end - begin > 2 * kChain) {
    const Index middle = begin + (end - begin) / 2;
    T right[kPanelCols + lanes];
    fold_wide<Op, Weighted>(x, weights, cols, begin, middle, out);
    fold_wide<Op, Weighted>(x, weights, cols, middle, end, right);
    for (Index c = 0; c < cols; c += lanes)
      write(out + c, Op::apply(load(out + c), load(right + c)));
    return;
  }
  for (Index c = 0; c < cols; c += lanes) write(out + c, splat(Op::template identity<T>));
  for (Index row = begin; row < end; ++row) {
    const T* const items = x + row * cols;
    const T weight = Weighted ? weights[row] : 1;
#pragma GCC unroll 4
    for (Index c = 0; c < cols; c += lanes) {
      prefetch(items + c, 2048);  // by itself, the processor stops at the end of each page
      Vec<T> term = load(items + c);
      if constexpr (Weighted) term *= weight;
      write(out + c, Op::apply(load(out + c), term));
    }
  }
}

// Folds together the lanes that are a multiple of `period` apart.
template <class Op, class T, int Block = kLanes<T> / 2>
RAGGED_INLINE Vec<T> fold_periods(Vec<T> v, [[maybe_unused]] Index period) {
#if RAGGED_VECTOR_BYTES
  if constexpr (Block > 1) {
    constexpr auto lanes = std::make_index_sequence<kLanes<T>>();
    if (Block < period) return v;
    return fold_periods<Op, T, Block / 2>(Op::apply(v, alternate_blocks<Block, true>(v, v, lanes)),
                                          period);
  }
#endif
  return v;
}

// For items so narrow that a vector holds several: each lane then keeps to one column.
template <class Op, class T>
RAGGED_NOINLINE void fold_narrow_rows(const T* x, Segments sequences, Index cols, T* out) {
  const Index* const offsets = sequences.offsets;
  with_eager_vectors<T>(
      (offsets[sequences.count] - offsets[0]) * cols, sequences.count, [=](auto eager) {
        for (Index s = 0; s < sequences.count; ++s) {
          const T* const items = x + (offsets[s] - offsets[0]) * cols;
          const Vec<T> partial =
              fold_to_vector<Op, eager>(items, (offsets[s + 1] - offsets[s]) * cols);
          write(out + s * cols, fold_periods<Op, T>(partial, cols));
        }
      });
}

// For items of several columns. A strip that overhangs its row is overwritten by the next row.
template <class Op, bool Weighted = false, class T>
RAGGED_NOINLINE void fold_rows(const T* x, Segments sequences, Index cols, T* out,
                               const T* weights = nullptr) {
  constexpr Index lanes = kLanes<T>;
  const Index* const offsets = sequences.offsets;
  for (Index s = 0; s < sequences.count; ++s, out += cols) {
    const Index begin = offsets[s] - offsets[0], end = offsets[s + 1] - offsets[0];
    Index col = 0;
    if (cols > 8 * lanes) {
      fold_wide<Op, Weighted>(x, weights, cols, begin, end, out);
      continue;
    }
    if (cols == 8 * lanes) {
      fold_strip<Op, 8, Weighted>(x, weights, cols, begin, end, out);
      continue;
    }
    if (col + 4 * lanes <= cols) {
      fold_strip<Op, 4, Weighted>(x + col, weights, cols, begin, end, out + col);
      col += 4 * lanes;
    }
    for (; col < cols; col += lanes) {
      fold_strip<Op, 1, Weighted>(x + col, weights, cols, begin, end, out + col);
    }
  }
}

}  // namespace
}  // namespace ragged
