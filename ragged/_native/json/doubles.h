// Turns the text of a JSON number into the nearest double, in any locale.
#pragma once

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "access.h"

namespace ragged::json {

// The number after 'e' or 'E', or 0 if there is none.
inline long long exponent_of(std::string_view text) {
  constexpr long long kBeyondAnyText = 1ll << 40;
  const std::size_t mark = text.find_first_of("eE");
  if (mark == text.npos) return 0;
  const long long exponent = std::strtoll(std::string(text.substr(mark + 1)).c_str(), nullptr, 10);
  return std::clamp(exponent, -kBeyondAnyText, kBeyondAnyText);
}

// The slow way, for any number. With no decimal point, strtod reads it alike in every locale.
inline bool parse_with_strtod(std::string_view text, double& value) {
  std::string plain(text.substr(0, text.find_first_of("eE")));
  long long exponent = exponent_of(text);
  if (const std::size_t point = plain.find('.'); point != plain.npos) {
    plain.erase(point, 1);
    exponent -= plain.size() - point;
  }
  value = std::strtod((plain + 'e' + std::to_string(exponent)).c_str(), nullptr);
  return std::isfinite(value);
}

#ifdef __cpp_lib_to_chars

// False if the number is too large for a double. from_chars also refuses one that rounds to zero.
inline bool parse_double(std::string_view text, double& value) {
  return std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc() ||
         parse_with_strtod(text, value);
}

#else  // libc++, whose from_chars takes only integers

constexpr int kMostDigits = 19, kMostPlaces = 27;  // 10^19 and 5^27 fit in 64 bits

constexpr auto kPowersOfFive = [] {
  std::array<std::uint64_t, kMostPlaces + 1> powers{1};
  for (int i = 1; i <= kMostPlaces; ++i) powers[i] = 5 * powers[i - 1];
  return powers;
}();

// digits / 10^places, rounded once. The quotient has ten bits to spare, of which the last records
// whether anything was left over.
inline double divided(std::uint64_t digits, int places) {
  const std::uint64_t divisor = kPowersOfFive[places];
  const int shift = 63 + __builtin_clzll(digits) - __builtin_clzll(divisor);
  const __uint128_t dividend = __uint128_t(digits) << shift;
  const std::uint64_t quotient = dividend / divisor;
  const bool has_remainder = __uint128_t(quotient) * divisor != dividend;
  const double scale = bit_cast<double>(std::uint64_t(1023 - shift - places) << 52);
  return double(quotient | has_remainder) * scale;
}

inline bool parse_double(std::string_view text, double& value) {
  const bool is_negative = text[0] == '-';
  std::uint64_t digits = 0;
  std::size_t end = is_negative, point = 0;
  long long significant = 0;
  for (; end < text.size() && text[end] <= '9'; ++end) {  // up to any 'e' or 'E'
    if (text[end] == '.') {
      point = end;
    } else if (significant || text[end] != '0') {
      digits = 10 * digits + (text[end] - '0');
      ++significant;
    }
  }
  const long long places =
      static_cast<long long>(point ? end - point - 1 : 0) - exponent_of(text.substr(end));
  if (significant && (significant > kMostDigits || places < 0 || places > kMostPlaces)) {
    return parse_with_strtod(text, value);
  }
  value = significant ? divided(digits, int(places)) : 0;
  if (is_negative) value = -value;
  return true;
}

#endif

// Whether `value` is just the integer that `text` spells out.
inline bool is_exactly(double value, std::string_view text) {
  char digits[320];  // the largest double has 309
  std::snprintf(digits, sizeof digits, "%.0f", value);
  return text == digits;
}

}  // namespace ragged::json
