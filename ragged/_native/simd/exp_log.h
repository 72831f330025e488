// exp and log on vectors, over just the ranges that a softmax needs.
#pragma once

#include "simd/simd.h"

namespace ragged {
namespace {

template <class T>
struct Format {
  static constexpr bool is_single = sizeof(T) == 4;
  static constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;
  static constexpr int bias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this to a small number rounds it to an integer, left in the lowest bits.
  static constexpr T rounder = T(3) * T(Unsigned<T>(1) << (fraction_bits - 1));
};

constexpr double kLn2 = 0.693147180559945309417;

// coefficient(Power) + coefficient(Power + 1) * x + ... up to coefficient(Degree).
template <class T, int Degree, double (*coefficient)(int), int Power = 0>
RAGGED_INLINE Vec<T> polynomial([[maybe_unused]] Vec<T> x) {
  constexpr T constant = T(coefficient(Power));
  if constexpr (Power == Degree) {
    return splat(constant);
  } else {
    return multiply_add(polynomial<T, Degree, coefficient, Power + 1>(x), x, splat(constant));
  }
}

constexpr double exp_series(int power) { return power == 0 ? 1 : exp_series(power - 1) / power; }
constexpr double atanh_series(int power) { return 1.0 / (2 * power + 1); }

// exp(x) for x <= 0 or NaN. What would be subnormal is zero.
template <class T>
RAGGED_INLINE Vec<T> exp_nonpositive(Vec<T> x) {
  using F = Format<T>;
  // ln 2 in two parts, the first so short that its multiples are exact.
  constexpr T ln2_head = T(355.0 / 512), ln2_tail = T(-2.12194440054690582768e-4);
  constexpr T underflow = T((1 - F::bias) * kLn2);

  // x = n ln 2 + r
  const Vec<T> rounded = multiply_add(x, splat(T(1 / kLn2)), splat(F::rounder));
  const Vec<T> n = rounded - F::rounder;
  const Vec<T> r = multiply_add(n, splat(-ln2_tail), multiply_add(n, splat(-ln2_head), x));
  const auto two_to_n = (bit_cast<Vec<Unsigned<T>>>(rounded) + F::bias) << F::fraction_bits;
  const Vec<T> result =
      polynomial<T, (F::is_single ? 7 : 13), exp_series>(r) * bit_cast<Vec<T>>(two_to_n);
  return x < underflow ? Vec<T>{} : result;
}

// log(x) for finite x >= 1 or NaN.
template <class T>
RAGGED_INLINE Vec<T> log_at_least_one(Vec<T> x) {
  using F = Format<T>;
  using Bits = Unsigned<T>;

  // x = 2^n m, with m between sqrt(1/2) and sqrt(2)
  const auto bits = bit_cast<Vec<Bits>>(x);
  const auto exponent = (bits - bit_cast<Bits>(T(0.70710678118654752))) >> F::fraction_bits;
  const Vec<T> m = bit_cast<Vec<T>>(bits - (exponent << F::fraction_bits));
  const Vec<T> n = bit_cast<Vec<T>>(exponent + bit_cast<Bits>(F::rounder)) - F::rounder;
  const Vec<T> s = (m - T(1)) / (m + T(1));
  const Vec<T> log_m = (s + s) * polynomial<T, (F::is_single ? 4 : 10), atanh_series>(s * s);
  return x != x ? x : multiply_add(n, splat(T(kLn2)), log_m);
}

}  // namespace
}  // namespace ragged
