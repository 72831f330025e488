// Vectors of the target's width. Without vector extensions a vector is a single value, on which
// the same operators, `?:` included, mean the same thing.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "access.h"

#if RAGGED_VECTOR_BYTES >= 32
#include <immintrin.h>
#endif

namespace ragged {
namespace {

template <class T>
struct VectorOf {
#if RAGGED_VECTOR_BYTES
  typedef T type __attribute__((vector_size(RAGGED_VECTOR_BYTES)));
#else
  using type = T;
#endif
};

template <class T>
using Vec = typename VectorOf<T>::type;

template <class T>
constexpr Index kLanes = sizeof(Vec<T>) / sizeof(T);

// The integers that are as wide as T, which has four or eight bytes.
template <class T>
using Signed = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
template <class T>
using Unsigned = std::make_unsigned_t<Signed<T>>;

template <class T>
RAGGED_INLINE Vec<T> load(const T* address) {
  return read<Vec<T>>(address);
}

template <class T>
RAGGED_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // adding zero instead would turn -0.0 into 0.0
}

// Stands in for a pointer to a buffer that is filled with one value.
template <class T>
struct Constant {
  T value;
  Constant operator+(Index) const { return *this; }
};

template <class T>
RAGGED_INLINE Vec<T> load(Constant<T> buffer) {
  return splat(buffer.value);
}

template <class T, std::size_t... Lane>
RAGGED_INLINE Vec<T> lane_numbers(std::index_sequence<Lane...>) {
  return Vec<T>{T(Lane)...};
}

// 0, 1, 2 ...
template <class T>
RAGGED_INLINE Vec<T> lane_numbers() {
  return lane_numbers<T>(std::make_index_sequence<kLanes<T>>());
}

constexpr bool kHasFusedMultiplyAdd = RAGGED_VECTOR_BYTES >= 32;

// a * b + c. The build forbids the compiler to fuse on its own, which would make the rounding
// depend on what it happened to inline.
template <class V>
RAGGED_INLINE V multiply_add(V a, V b, V c) {
#if RAGGED_VECTOR_BYTES == 64
  if constexpr (sizeof(a[0]) == 4) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof(a[0]) == 8) return _mm512_fmadd_pd(a, b, c);
#elif RAGGED_VECTOR_BYTES == 32
  if constexpr (sizeof(a[0]) == 4) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(a[0]) == 8) return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

#if RAGGED_VECTOR_BYTES
// Cuts a and b into blocks of `Block` lanes and alternates their even blocks, or their odd ones.
template <int Block, bool Odd, class V, std::size_t... Lane>
RAGGED_INLINE V alternate_blocks(V a, V b, std::index_sequence<Lane...>) {
  constexpr int lanes = sizeof...(Lane), shift = Odd ? Block : 0;
#ifdef __clang__
  return __builtin_shufflevector(a, b, ((Lane & Block ? lanes + Lane - Block : Lane) + shift)...);
#else
  using Mask = decltype(a < b);
  return __builtin_shuffle(a, b, Mask{((Lane & Block ? lanes + Lane - Block : Lane) + shift)...});
#endif
}
#endif

// The first `period` lanes over and over. The period is a power of two.
template <class T, int Block = 1>
RAGGED_INLINE Vec<T> cycled(Vec<T> v, [[maybe_unused]] Index period) {
#if RAGGED_VECTOR_BYTES
  if constexpr (Block < kLanes<T>) {
    constexpr auto lanes = std::make_index_sequence<kLanes<T>>();
    return cycled<T, 2 * Block>(Block < period ? v : alternate_blocks<Block, false>(v, v, lanes),
                                period);
  }
#endif
  return v;
}

#if RAGGED_VECTOR_BYTES >= 32
// A vector's worth of offsets, cut to the width of T. They wrap around, but their differences do
// not.
template <class T>
RAGGED_INLINE Vec<Unsigned<T>> narrowed(const Index* offsets) {
  typedef Index Wide __attribute__((vector_size(kLanes<T> * sizeof(Index))));
  Wide wide;
  std::memcpy(&wide, offsets, sizeof wide);
  return __builtin_convertvector(wide, Vec<Unsigned<T>>);
}

// v[indices], for eight lanes or sixteen.
template <class V, class Indices>
RAGGED_INLINE V permuted(V v, Indices indices) {
#if RAGGED_VECTOR_BYTES == 64
  const auto at = bit_cast<__m512i>(indices), from = bit_cast<__m512i>(v);
  // With two sources, unlike with one, GCC 12 does not warn about its own header.
  return bit_cast<V>(sizeof(v[0]) == 4 ? _mm512_permutex2var_epi32(from, at, from)
                                       : _mm512_permutex2var_epi64(from, at, from));
#else
  return bit_cast<V>(_mm256_permutevar8x32_epi32(bit_cast<__m256i>(v), bit_cast<__m256i>(indices)));
#endif
}
#endif

#if RAGGED_VECTOR_BYTES == 64
// table[indices], for a table of three vectors. An index beyond it gives an arbitrary value.
template <class T>
RAGGED_INLINE Vec<T> look_up(const T* table, Vec<Signed<T>> indices) {
  constexpr Signed<T> lanes = kLanes<T>;
  const auto at = bit_cast<__m512i>(indices);
  const auto a = read<__m512i>(table), b = read<__m512i>(table + lanes);
  const auto first_two = bit_cast<Vec<T>>(sizeof(T) == 4 ? _mm512_permutex2var_epi32(a, at, b)
                                                         : _mm512_permutex2var_epi64(a, at, b));
  const Vec<T> third = permuted(load(table + 2 * lanes), indices);
  return indices < 2 * lanes ? first_two : third;
}
#endif

#if RAGGED_VECTOR_BYTES >= 32
// Whether a comparison held in any lane.
template <class Mask>
RAGGED_INLINE bool any_lane(Mask mask) {
#if RAGGED_VECTOR_BYTES == 64
  return _mm512_movepi8_mask(bit_cast<__m512i>(mask)) != 0;
#else
  return _mm256_movemask_epi8(bit_cast<__m256i>(mask)) != 0;
#endif
}
#endif

// Vectors that go through each step of a long calculation together. One by itself would leave the
// processor waiting for every step, since it cannot look far enough ahead to start on the next.
constexpr int kTogether = RAGGED_VECTOR_BYTES == 64 ? 2 : 4;

template <class T>
struct Several {
  Vec<T> at[kTogether];
};

// f of single vectors, or of each of several.
template <class F, class... Vectors>
RAGGED_INLINE auto each(F f, Vectors... v) {
  return f(v...);
}

template <class F, class T, class... Rest>
RAGGED_INLINE Several<T> each(F f, Several<T> first, Rest... rest) {
  Several<T> result;
  for (int k = 0; k < kTogether; ++k) result.at[k] = f(first.at[k], rest.at[k]...);
  return result;
}

// How far it is to the next address after this one at which a vector would be aligned.
template <class T>
RAGGED_INLINE Index elements_to_boundary(const T* address) {
  return kLanes<T> - Index(reinterpret_cast<std::uintptr_t>(address) / sizeof(T) % kLanes<T>);
}

// out[i] = f(inputs[i]...) for i < size, a vector at a time. Inputs are read to a whole vector.
template <class T, class F, class... Inputs>
RAGGED_INLINE void map(T* out, Index size, F f, Inputs... inputs) {
  Index i = 0;
  if (size > 16 * kLanes<T>) {  // then it pays to align the stores
    const Vec<T> first = f(load(inputs)...);
    i = elements_to_boundary(out);
    const Vec<T> second = f(load(inputs + i)...);  // before `first` can overwrite an input
    write(out, first);
    write(out + i, second);
    i += kLanes<T>;
  }
#pragma GCC unroll 4
  for (; i + kLanes<T> <= size; i += kLanes<T>) write<Vec<T>>(out + i, f(load(inputs + i)...));
  if (i < size) {
    const Vec<T> last = f(load(inputs + i)...);
    std::memcpy(out + i, &last, (size - i) * sizeof(T));
  }
}

// A sequence's first few vectors are handled whatever its length, because a loop whose length
// changes every time costs a mispredicted branch. This many suit sentences; one suits words.
template <class T>
constexpr int kEagerVectors = std::clamp<Index>(48 / kLanes<T>, 1, 6);

// Calls f with the number of eager vectors, as a constant, for `count` sequences of `items` in all.
template <class T, class F>
RAGGED_INLINE void with_eager_vectors(Index items, Index count, F f) {
  if (2 * items <= count * kLanes<T>) return f(std::integral_constant<int, 1>());
  f(std::integral_constant<int, kEagerVectors<T>>());
}

// How far past the end of a sequence the eager vectors can reach, in bytes.
constexpr Index kSlackBytes = 6 * 64;

}  // namespace
}  // namespace ragged
