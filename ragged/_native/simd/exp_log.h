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
template <class T, int Degree, double (*coefficient)(int), int Power = 0, class V>
RAGGED_INLINE V polynomial(V x) {
  constexpr T constant = T(coefficient(Power));
  if constexpr (Power == Degree) {
    return each([](Vec<T>) { return splat(constant); }, x);
  } else {
    const auto step = [](Vec<T> rest, Vec<T> x) { return multiply_add(rest, x, splat(constant)); };
    return each(step, polynomial<T, Degree, coefficient, Power + 1>(x), x);
  }
}

constexpr double exp_series(int power) { return power == 0 ? 1 : exp_series(power - 1) / power; }
// Of the quintics that are 1 at 0, the one nearest to exp(r) for |r| <= ln 2 / 2: within 1e-7.
constexpr double exp_fit(int power) {
  constexpr double coefficients[] = {1,           0.999999702,  0.499991506,
                                     0.166676372, 0.0418979749, 0.00829030667};
  return coefficients[power];
}
constexpr double atanh_series(int power) { return 1.0 / (2 * power + 1); }

// Below this, exp(x) is subnormal.
template <class T>
constexpr T kUnderflow = T((1 - Format<T>::bias) * kLn2);

// Where `scaled_exp` gives zero. Just above that, and anywhere below, it gives nonsense.
template <class T, int Scale>
constexpr T kExpIsZero = T(-(Format<T>::bias + Scale) * kLn2);

// exp(x) * 2^Scale, where that is a normal number or x is NaN.
template <class T, int Scale, class Vectors>
RAGGED_INLINE Vectors scaled_exp(Vectors x) {
  using F = Format<T>;
  using V = Vec<T>;
  // ln 2 in two parts, the first so short that its multiples are exact.
  static constexpr T ln2_head = T(355.0 / 512), ln2_tail = T(-2.12194440054690582768e-4);
  static constexpr T rounder = F::rounder + F::bias + Scale;

  // x = n ln 2 + r. The lowest bits of `rounded` are the exponent field of 2^n.
  const auto round = [](V x) { return multiply_add(x, splat(T(1 / kLn2)), splat(rounder)); };
  const auto remainder = [](V x, V rounded) {
    const V n = rounded - rounder;
    // ln 2 is within 2e-9 of a float, so that one part will do if the product is not rounded.
    if (F::is_single && kHasFusedMultiplyAdd) return multiply_add(n, splat(T(-kLn2)), x);
    return multiply_add(n, splat(-ln2_tail), multiply_add(n, splat(-ln2_head), x));
  };
  const auto scale = [](V rounded, V exp_r) {
    return exp_r * bit_cast<V>(bit_cast<Vec<Unsigned<T>>>(rounded) << F::fraction_bits);
  };
  const Vectors rounded = each(round, x), r = each(remainder, x, rounded);
  constexpr auto coefficient = F::is_single ? exp_fit : exp_series;
  return each(scale, rounded, polynomial<T, (F::is_single ? 5 : 13), coefficient>(r));
}

// exp(x) for x <= 0 or NaN. What would be subnormal is zero.
template <class T, class Vectors>
RAGGED_INLINE Vectors exp_nonpositive(Vectors x) {
  using V = Vec<T>;
  const auto flushed = [](V x, V exp) { return x < kUnderflow<T> ? V{} : exp; };
  return each(flushed, x, scaled_exp<T, 0>(x));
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
