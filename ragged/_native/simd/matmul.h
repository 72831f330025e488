// Products of matrices that are small enough to stay in cache.
#pragma once

#include "simd/simd.h"

namespace ragged {
namespace {

template <class T>
constexpr Index in_whole_vectors(Index size) {
  return (size + kLanes<T> - 1) / kLanes<T> * kLanes<T>;
}

// Rows that are `step` elements apart. Each is read and written to a whole vector.
template <class T>
struct Rows {
  T* data;
  Index step;

  T* operator[](Index row) const { return data + row * step; }
  Rows from(Index row) const { return {data + row * step, step}; }
};

// A matrix that is read an element at a time, so that transposing it is free.
template <class T>
struct Elements {
  const T* data;
  Index row_step, col_step;
};

template <class T>
Elements<T> as_is(Rows<T> rows) {
  return {rows.data, rows.step, 1};
}

template <class T>
Elements<T> transposed(Rows<T> rows) {
  return {rows.data, 1, rows.step};
}

// `a` has `rows` by `depth` elements, and `b` has `depth` by `cols`.
template <class T>
struct Product {
  Elements<T> a;
  Rows<T> b;
  Index rows, depth, cols;
};

enum class Store { replace, add };

// A patch is the part of a product whose sums are kept in registers, nearly all that there are.
constexpr int kPatchRows = 6, kPatchVectors = RAGGED_VECTOR_BYTES == 64 ? 4 : 2;

template <class T, int Height, int Vectors>
RAGGED_NOINLINE void multiply_patch(const Product<T>& product, Index row, Index col, Store store,
                                    Rows<T> out) {
  const Index row_step = product.a.row_step, col_step = product.a.col_step;
  const T *a = product.a.data + row * row_step, *b = product.b.data + col;
  Vec<T> sums[Height][Vectors] = {};
  for (Index k = 0; k < product.depth; ++k, a += col_step, b += product.b.step) {
#pragma GCC unroll 8
    for (int r = 0; r < Height; ++r) {
      const Vec<T> factor = splat(a[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = multiply_add(factor, load(b + v * kLanes<T>), sums[r][v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int r = 0; r < Height; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      T* const place = out[row + r] + col + v * kLanes<T>;
      write<Vec<T>>(place, store == Store::add ? load(place) + sums[r][v] : sums[r][v]);
    }
  }
}

// Calls f with `number` as a constant, or with `Most` if that is less.
template <int Most, class F>
RAGGED_INLINE void with_constant(Index number, F f) {
  if constexpr (Most > 1) {
    if (number < Most) return with_constant<Most - 1>(number, f);
  }
  f(std::integral_constant<int, Most>());
}

// Each element is summed in order of depth, so its bits do not depend on the patch that it is in.
template <class T>
RAGGED_NOINLINE void multiply(const Product<T>& product, Store store, Rows<T> out) {
  for (Index row = 0, height; row < product.rows; row += height) {
    // A low patch has too few sums to keep the processor busy, so the last two share their rows.
    const Index rest = product.rows - row;
    height = rest <= kPatchRows ? rest : std::min<Index>(kPatchRows, (rest + 1) / 2);
    for (Index col = 0; col < product.cols; col += kPatchVectors * kLanes<T>) {
      with_constant<kPatchRows>(height, [&](auto rows) {
        const Index vectors_left = in_whole_vectors<T>(product.cols - col) / kLanes<T>;
        with_constant<kPatchVectors>(vectors_left, [&](auto vectors) {
          multiply_patch<T, decltype(rows)::value, decltype(vectors)::value>(product, row, col,
                                                                             store, out);
        });
      });
    }
  }
}

// Transposes as many vectors as each has lanes, by exchanging ever larger blocks.
template <class T, int Size = 1>
RAGGED_INLINE void transpose_square([[maybe_unused]] Vec<T>* square) {
#if RAGGED_VECTOR_BYTES
  if constexpr (Size < kLanes<T>) {
    constexpr auto lanes = std::make_index_sequence<kLanes<T>>();
#pragma GCC unroll 16
    for (int i = 0; i < kLanes<T>; ++i) {
      if (i & Size) continue;
      const Vec<T> upper = square[i], lower = square[i + Size];
      square[i] = alternate_blocks<Size, false>(upper, lower, lanes);
      square[i + Size] = alternate_blocks<Size, true>(upper, lower, lanes);
    }
    transpose_square<T, 2 * Size>(square);
  }
#endif
}

// out[c][r] = factor * in[r][c]. Both sizes are rounded up to whole vectors, the rows with zeros.
template <class T>
RAGGED_NOINLINE void transpose(Rows<T> in, Index rows, Index cols, T factor, Rows<T> out) {
  for (Index row = 0; row < rows; row += kLanes<T>) {
    for (Index col = 0; col < cols; col += kLanes<T>) {
      Vec<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) {
        square[i] = row + i < rows ? load(in[row + i] + col) * factor : Vec<T>{};
      }
      transpose_square<T>(square);
#pragma GCC unroll 16
      for (int i = 0; i < kLanes<T>; ++i) write(out[col + i] + row, square[i]);
    }
  }
}

}  // namespace
}  // namespace ragged
