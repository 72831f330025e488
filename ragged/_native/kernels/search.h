// Binary search within each sorted sequence, column by column, in the order that sort.h gives.
#pragma once

#include "kernels/sort.h"

namespace ragged {
namespace {

// How many of the sorted `keys` go before `wanted`. Its one branch depends on `size` alone.
template <class Key>
RAGGED_INLINE Index count_before(const Key* keys, Index size, Key wanted, bool after_equals) {
  const auto is_before = [=](Key key) { return (key < wanted) | (after_equals & (key == wanted)); };
  Index first = 0;
  for (; size > 1; size -= size / 2) first += is_before(keys[first + size / 2 - 1]) * (size / 2);
  return first + (size == 1 && is_before(keys[first]));
}

template <class Key>
RAGGED_NOINLINE bool search_stretch(KeyLoader<Key> load_keys, const Array& sorted,
                                    Segments sequences, Index first, Index last,
                                    const Array& wanted, const Index* asked, bool after_equals,
                                    const Array& out) {
  constexpr Index kAtOnce = 256;
  Key wanted_keys[kAtOnce];
  std::vector<Key> keys;
  for (Index s = first; s < last; ++s) {
    const Index begin = sequences.offsets[s], size = sequences.offsets[s + 1] - begin;
    if (Index(keys.size()) < size) keys.resize(size);
    Key* const column = keys.data();
    for (Index col = 0; col < wanted.cols; ++col) {
      if (col < sorted.cols) {  // or else one column serves all of those that are wanted
        load_keys(sorted, {begin, size, col, 1}, false, column);
        if (!std::is_sorted(column, column + size)) return false;
      }
      for (Index row = asked[s]; row < asked[s + 1]; row += kAtOnce) {
        const Index count = std::min(kAtOnce, asked[s + 1] - row);
        load_keys(wanted, {row, count, col, 1}, false, wanted_keys);
        for (Index i = 0; i < count; ++i) {
          write(address_of(out, row + i, col),
                count_before(column, size, wanted_keys[i], after_equals));
        }
      }
    }
  }
  return true;
}

bool search(const Array& sorted, Segments sequences, const Array& wanted, Segments asked,
            bool after_equals, const Array& out) {
  std::atomic<bool> is_sorted{true};
  with_stored_type(sorted.dtype, [&](auto stored) {
    share_sequences(asked, wanted.cols * kWorkPerElement, [&](Index first, Index last) {
      if (!search_stretch(load_keys<decltype(stored)>, sorted, sequences, first, last, wanted,
                          asked.offsets, after_equals, out)) {
        is_sorted = false;
      }
    });
  });
  return is_sorted;
}

}  // namespace
}  // namespace ragged
