// XXH64, written from its specification. Users store its results, so they must never change.
#pragma once

#include <string_view>

#include "access.h"

namespace ragged::xxh64 {

using Word = std::uint64_t;

constexpr Word kPrime1 = 0x9E3779B185EBCA87, kPrime2 = 0xC2B2AE3D27D4EB4F,
               kPrime3 = 0x165667B19E3779F9, kPrime4 = 0x85EBCA77C2B2AE63,
               kPrime5 = 0x27D4EB2F165667C5;

RAGGED_INLINE Word rotated(Word x, int bits) { return x << bits | x >> (64 - bits); }

RAGGED_INLINE Word mixed(Word lane, Word input) {
  return rotated(lane + input * kPrime2, 31) * kPrime1;
}

// The state after all the whole words of a message of so many bytes. `word(i)` reads one.
template <class Read>
RAGGED_INLINE Word absorbed(const Read& word, Index bytes, Word seed) {
  const Index words = bytes / 8;
  Index i = 0;
  Word state = seed + kPrime5;
  if (words >= 4) {
    Word a = seed + kPrime1 + kPrime2, b = seed + kPrime2, c = seed, d = seed - kPrime1;
    for (; i + 4 <= words; i += 4) {
      a = mixed(a, word(i));
      b = mixed(b, word(i + 1));
      c = mixed(c, word(i + 2));
      d = mixed(d, word(i + 3));
    }
    state = rotated(a, 1) + rotated(b, 7) + rotated(c, 12) + rotated(d, 18);
    for (const Word lane : {a, b, c, d}) state = (state ^ mixed(0, lane)) * kPrime1 + kPrime4;
  }
  state += bytes;
  for (; i < words; ++i) state = rotated(state ^ mixed(0, word(i)), 27) * kPrime1 + kPrime4;
  return state;
}

RAGGED_INLINE Word finished(Word state) {
  state = (state ^ state >> 33) * kPrime2;
  state = (state ^ state >> 29) * kPrime3;
  return state ^ state >> 32;
}

// As if each were first widened to 64 bits, and stored little-endian.
template <class T>
RAGGED_INLINE Word of_integers(const T* integers, Index count, Word seed) {
  return finished(absorbed([=](Index i) { return Word(integers[i]); }, 8 * count, seed));
}

inline Word of_bytes(std::string_view text, Word seed) {
  const auto* const bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  const auto half_word = [=](Index at) {
    const std::uint8_t* const b = bytes + at;
    return Word(b[0]) | Word(b[1]) << 8 | Word(b[2]) << 16 | Word(b[3]) << 24;
  };
  const auto word = [=](Index i) { return half_word(8 * i) | half_word(8 * i + 4) << 32; };
  const Index size = text.size();
  Word state = absorbed(word, size, seed);
  Index at = size / 8 * 8;
  if (at + 4 <= size) {
    state = rotated(state ^ half_word(at) * kPrime1, 23) * kPrime2 + kPrime3;
    at += 4;
  }
  for (; at < size; ++at) state = rotated(state ^ bytes[at] * kPrime5, 11) * kPrime1;
  return finished(state);
}

}  // namespace ragged::xxh64
