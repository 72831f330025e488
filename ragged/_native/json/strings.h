// Copies the inside of a JSON string as UTF-8, with its escapes undone.
#pragma once

#include <charconv>
#include <cstdint>
#include <string_view>

#include "access.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace ragged::json {

// How many bytes past those that it keeps a `StringCopier` may write.
constexpr int kSlack = 16;

// It keeps no more than it reads. A function that returns false has met what no string may hold.
// All are inlined, since its pointers could not otherwise stay in registers.
struct StringCopier {
  const char *at, *end;
  char* out;
  // False once an escape has given half of a surrogate pair.
  bool is_unicode = true;

  // Up to and past the closing quote.
  RAGGED_INLINE bool copy() {
    for (;;) {
      copy_plain();
      if (at == end) return false;
      if (*at == '"') return ++at, true;
      if (!(*at == '\\' ? escape() : beyond_ascii())) return false;
    }
  }

 private:
  static bool is_plain(signed char c) { return c >= ' ' && c != '"' && c != '\\'; }

  RAGGED_INLINE void copy_plain() {
#ifdef __SSE2__
    while (end - at >= 16) {
      const auto bytes = read<__m128i>(at);
      write(out, bytes);
      const auto equal = [&](char c) { return _mm_cmpeq_epi8(bytes, _mm_set1_epi8(c)); };
      const __m128i low_or_high = _mm_cmplt_epi8(bytes, _mm_set1_epi8(' '));
      if (const int stops = _mm_movemask_epi8(equal('"') | equal('\\') | low_or_high)) {
        return advance(__builtin_ctz(stops));
      }
      advance(16);
    }
#else
    for (; end - at >= 8; advance(8)) {
      // Subtracting sets the top bit of a byte that was less.
      constexpr std::uint64_t kOnes = 0x0101010101010101;
      const auto bytes = read<std::uint64_t>(at);
      const auto equal = [&](char c) { return (bytes ^ c * kOnes) - kOnes; };
      if ((equal('"') | equal('\\') | (bytes - ' ' * kOnes) | bytes) & 0x80 * kOnes) break;
      write(out, bytes);
    }
#endif
    while (at < end && is_plain(*at)) *out++ = *at++;
  }

  RAGGED_INLINE void advance(int count) { at += count, out += count; }

  // A run of characters of two to four bytes, with any single spaces between them.
  RAGGED_INLINE bool beyond_ascii() {
    do {
      // The record has still to close, so four bytes are left even after a character of two.
      if (end - at < 4) return false;
      const int size = size_of_character(reinterpret_cast<const unsigned char*>(at));
      if (!size) return false;
      write(out, read<std::uint32_t>(at));
      advance(size);
      if (at < end && *at == ' ') *out++ = *at++;
    } while (at < end && *at & 0x80);
    return true;
  }

  // Zero unless it is the shortest form of a code point other than a surrogate.
  static int size_of_character(const unsigned char* bytes) {
    const auto follows = [&](int i) { return bytes[i] >> 6 == 2; };
    if (bytes[0] < 0xc2 || !follows(1)) return 0;
    if (bytes[0] < 0xe0) return 2;
    const int start = bytes[0] << 8 | bytes[1];
    if (bytes[0] < 0xf0) return follows(2) && start >= 0xe0a0 && start >> 5 != 0xeda0 >> 5 ? 3 : 0;
    return follows(2) && follows(3) && start >= 0xf090 && start < 0xf490 ? 4 : 0;
  }

  RAGGED_INLINE bool escape() {
    if (end - at < 2) return false;
    if (const char meant = meaning_of(at[1])) return *out++ = meant, at += 2, true;
    std::uint32_t code = 0, low = 0;
    if (!code_unit(at, end, code)) return false;
    at += 6;
    if (code >> 10 == 0x36 && code_unit(at, end, low) && low >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
      at += 6;
    }
    if (code >> 11 == 0x1b) is_unicode = false;
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = char((following ? 0xff80 >> following : 0) | code >> 6 * following);
    while (following--) *out++ = char(0x80 | (code >> 6 * following & 0x3f));
    return true;
  }

  static char meaning_of(char letter) {
    constexpr std::string_view letters = "n\"\\/tbfr", meanings = "\n\"\\/\t\b\f\r";
    for (std::size_t i = 0; i < letters.size(); ++i) {
      if (letters[i] == letter) return meanings[i];
    }
    return 0;
  }

  // Of an escape such as \u00e9.
  static bool code_unit(const char* from, const char* end, std::uint32_t& code) {
    return end - from >= 6 && from[0] == '\\' && from[1] == 'u' &&
           std::from_chars(from + 2, from + 6, code, 16).ptr == from + 6;
  }
};

}  // namespace ragged::json
