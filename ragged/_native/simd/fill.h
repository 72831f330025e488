// The converse of a fold: gives each item of a dense buffer the row of its sequence.
//
// The buffer may be written up to kSlackBytes past the end.
#pragma once

#include "simd/simd.h"

namespace ragged {
namespace {

template <int Eager, class T>
RAGGED_INLINE void fill_with_vector(T* out, Index size, Vec<T> values) {
  for (int k = 0; k < Eager; ++k) write(out + k * kLanes<T>, values);
  for (Index i = Eager * kLanes<T>; i < size; i += kLanes<T>) write(out + i, values);
}

template <int Eager, class T>
RAGGED_INLINE void fill_loosely(T* out, Index size, T value) {
  if constexpr (Eager == 1) {
    fill_with_vector<1>(out, size, splat(value));
  } else {  // a store that straddles two cache lines costs double, so the later ones are aligned
    const Index head = elements_to_boundary(out);
    write(out, splat(value));
    fill_with_vector<Eager - 1>(out + head, size - head, splat(value));
  }
}

// Fills a vector's worth of tiny sequences, each lane searching for the one that its item is in.
// Returns false, having done nothing, if they are too long for that to pay.
template <class T>
RAGGED_INLINE bool fill_tiny([[maybe_unused]] const char* rows,
                             [[maybe_unused]] const Index* offsets, [[maybe_unused]] T* out) {
#if RAGGED_VECTOR_BYTES >= 32
  constexpr Index lanes = kLanes<T>;
  if constexpr (lanes >= 8 && sizeof(T) >= 4) {
    using Places = Vec<Signed<T>>;
    const Index size = offsets[lanes] - offsets[0];
    if (size > lanes * lanes / 2) return false;
    const auto ends = bit_cast<Places>(narrowed<T>(offsets + 1) - Unsigned<T>(offsets[0]));
    for (Signed<T> first = 0; first < size; first += lanes) {
      const Places items = lane_numbers<Signed<T>>() + first;
      Places owners{};
      for (Signed<T> step = lanes / 2; step > 0; step /= 2) {
        owners = permuted(ends, owners + (step - 1)) <= items ? owners + step : owners;
      }
      write(out + first, permuted(read<Vec<T>>(rows), owners));
    }
    return true;
  }
#endif
  return false;
}

// For items that are single numbers. `out` starts at the first offset; `stride` is in bytes.
template <class T>
RAGGED_NOINLINE void fill_scalars(const char* rows, Index stride, Segments sequences, T* out) {
  const Index *const offsets = sequences.offsets, origin = offsets[0], count = sequences.count;
  with_eager_vectors<T>(offsets[count] - origin, count, [=](auto eager) {
    const auto fill = [=](Index first, Index last) {
#pragma GCC unroll 4
      for (Index s = first; s < last; ++s) {
        const T row = read<T>(rows + s * stride);
        fill_loosely<eager>(out + (offsets[s] - origin), offsets[s + 1] - offsets[s], row);
      }
    };
    Index s = 0;
    for (; eager == 1 && stride == sizeof(T) && s + kLanes<T> <= count; s += kLanes<T>) {
      T* const items = out + (offsets[s] - origin);
      if (!fill_tiny(rows + s * stride, offsets + s, items)) fill(s, s + kLanes<T>);
    }
    fill(s, count);
  });
}

// For items of several columns, whose rows may be read up to a vector past the end.
template <class T>
RAGGED_NOINLINE void fill_rows(const T* rows, Segments sequences, Index cols, T* out) {
  const Index* const offsets = sequences.offsets;
  for (Index s = 0; s < sequences.count; ++s, rows += cols) {
    T* const items = out + (offsets[s] - offsets[0]) * cols;
    const Index size = (offsets[s + 1] - offsets[s]) * cols;
    if (kLanes<T> % cols == 0) {
      fill_with_vector<kEagerVectors<T>>(items, size, cycled<T>(load(rows), cols));
      continue;
    }
    for (Index i = 0; i < size; i += cols) {
      for (Index c = 0; c < cols; c += kLanes<T>) write(items + i + c, load(rows + c));
    }
  }
}

}  // namespace
}  // namespace ragged
