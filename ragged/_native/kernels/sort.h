// A stable sort within each sequence, column by column, with NaN last in both directions.
#pragma once

#include <array>
#include <vector>

#include "kernels/move.h"

namespace ragged {
namespace {

// The cost of sorting or finding an element, in bytes that could have been copied instead.
constexpr Index kWorkPerElement = 64;

template <class Stored>
using SortKey = std::conditional_t<sizeof(Stored) == 8, std::int64_t, std::int32_t>;

// An integer that sorts ascending as the value should.
template <class Key, class Stored>
RAGGED_INLINE Key sort_key(Stored stored, bool descending) {
  constexpr Key last = std::numeric_limits<Key>::max();
  const auto value = decode(stored);
  const Key direction = descending ? ~Key(0) : Key(0);
  if constexpr (kIsFloat<Stored>) {
    // Sign and magnitude as one number, in which the two zeros tie.
    const Key bits = bit_cast<Key>(value), magnitude = bits & last;
    return value != value ? last : (bits < 0 ? -magnitude : magnitude) ^ direction;
  } else if constexpr (std::is_same_v<Stored, Unsigned<Key>>) {
    return bit_cast<Key>(value) ^ ~last ^ direction;
  } else {
    return Key(value) ^ direction;
  }
}

template <class Key>
using KeyLoader = void (*)(const Array& values, const Block& column, bool descending, Key* keys);

// Only this is compiled for each dtype. The rest of a sort or a search needs just its size.
template <class Stored>
void load_keys(const Array& values, const Block& column, bool descending, SortKey<Stored>* keys) {
  for_each_element<Stored>(values, column, [=](const char* address, Index i) {
    keys[i] = sort_key<SortKey<Stored>>(read<Stored>(address), descending);
  });
}

template <class Key>
using KeyStorer = void (*)(const Key* sorted_keys, const Array& values, const Block& column,
                           bool descending, const Array& out, const Block& place);

// The inverse of `load_keys`, for as many as `place` has room for.
template <class Stored, class Key = SortKey<Stored>>
void store_keys(const Key* keys, const Array& values, const Block& column, bool descending,
                const Array& out, const Block& place) {
  using Value = decltype(decode(Stored()));
  constexpr Key last = std::numeric_limits<Key>::max();
  const Key direction = descending ? ~Key(0) : Key(0);
  for_each_element<Stored>(out, place, [=](char* address, Index i) {
    const Key key = keys[i] ^ direction;
    if constexpr (kIsFloat<Stored>) {
      write(address, encode<Stored>(bit_cast<Value>(key < 0 ? Key(~key + 1U) | ~last : key)));
    } else {
      write(address,
            encode<Stored>(Value(std::is_same_v<Stored, Unsigned<Key>> ? key ^ ~last : key)));
    }
  });
  if constexpr (kIsFloat<Stored>) {
    // A key does not say which zero or which NaN it was, so those are copied in their order.
    for (const Key tied : {direction, last}) {
      Index next = std::lower_bound(keys, keys + place.rows, tied) - keys;
      for (Index i = 0; i < column.rows && next < place.rows && keys[next] == tied; ++i) {
        const auto item = read<Stored>(address_of(values, column.row + i, column.col));
        if (sort_key<Key>(item, descending) != tied) continue;
        write(address_of(out, place.row + next++, place.col), item);
      }
    }
  }
}

template <class Key>
class Sorter {
 public:
  Sorter(KeyLoader<Key> loader, const std::atomic<bool>& stop) : load_keys_(loader), stop_(stop) {}

  // Whether NumPy's sort of the keys alone is quicker than `order`. Without AVX2 it is not, and it
  // cannot be stopped.
  static bool suits_numpy(Index size, Index kept) {
    return RAGGED_VECTOR_BYTES >= 32 && kRankLimit < size && size <= 32 * kept && size < 1 << 24;
  }

  Key* keys(const Array& values, const Block& column, bool descending) {
    if (column.rows > capacity_) {
      capacity_ = std::max(column.rows, kRankLimit);
      keys_.reset(new Key[capacity_ + kLanes<Key>]());
      order_.reset(new Index[capacity_]);
    }
    load_keys_(values, column, descending, keys_.get());
    return keys_.get();
  }

  // The positions of the first `kept` items of a column, in sorted order.
  const Index* order(const Array& values, const Block& column, Index kept, bool descending) {
    const Index size = column.rows;
    keys(values, column, descending);
    if (size <= kRankLimit) {
      by_ranks(Key(size));
    } else {
      by_entries(size, kept);
    }
    return order_.get();
  }

 private:
  static constexpr Index kRankLimit = std::max<Index>(12 * kLanes<Key>, 32);

  struct Entry {
    Unsigned<Key> key;
    Index position;
    bool operator<(const Entry& other) const {
      return key != other.key ? key < other.key : position < other.position;
    }
  };

  // Counts the items that go before each. It is quadratic, but has no branch to mispredict.
  void by_ranks(Key size) {
    constexpr Key lanes = kLanes<Key>;
    const Key* const keys = keys_.get();
    for (Key first = 0; first < size; first += lanes) {
      const Key last = std::min<Key>(first + lanes, size);
      const Vec<Key> own = load(keys + first), places = lane_numbers<Key>() + first;
      Vec<Key> ranks{};
      for (Key j = 0; j < first; ++j) ranks = own >= keys[j] ? ranks + 1 : ranks;
      for (Key j = first; j < last; ++j) {
        ranks = ((own > keys[j]) | ((own == keys[j]) & (places > j))) ? ranks + 1 : ranks;
      }
      for (Key j = last; j < size; ++j) ranks = own > keys[j] ? ranks + 1 : ranks;
      Key rank_of[lanes];
      write(rank_of, ranks);
      for (Key j = first; j < last; ++j) order_[rank_of[j - first]] = j;
    }
  }

  RAGGED_NOINLINE void by_entries(Index size, Index kept) {
    constexpr auto sign = Unsigned<Key>(1) << (8 * sizeof(Key) - 1);
    entries_.resize(size);
    for (Index i = 0; i < size; ++i) entries_[i] = {Unsigned<Key>(keys_[i]) ^ sign, i};
    if (32 * kept < size) {
      std::partial_sort(entries_.begin(), entries_.begin() + kept, entries_.end());
    } else {
      radix_sort();
    }
    for (Index i = 0; i < kept; ++i) order_[i] = entries_[i].position;
  }

  void radix_sort() {
    spare_.resize(entries_.size());
    for (unsigned shift = 0; shift < 8 * sizeof(Key); shift += 8) {
      if (stop_) return;
      const auto digit = [shift](const Entry& entry) { return entry.key >> shift & 255; };
      std::size_t places[256] = {}, total = 0;
      for (const Entry& entry : entries_) ++places[digit(entry)];
      if (places[digit(entries_[0])] == entries_.size()) continue;
      for (std::size_t& place : places) total += std::exchange(place, total);
      for (const Entry& entry : entries_) spare_[places[digit(entry)]++] = entry;
      entries_.swap(spare_);
    }
  }

  const KeyLoader<Key> load_keys_;
  const std::atomic<bool>& stop_;
  Index capacity_ = 0;
  std::unique_ptr<Key[]> keys_;
  std::unique_ptr<Index[]> order_;
  std::vector<Entry> entries_, spare_;
};

template <std::size_t Size, class Key>
RAGGED_NOINLINE void sort_stretch(KeyLoader<Key> loader, KeyStorer<Key> storer,
                                  IntegerSort sort_keys, const Array& values, Segments sequences,
                                  Index first, Index last, bool descending, const Index* kept,
                                  const Array* sorted, const Array* positions,
                                  const std::atomic<bool>& stop) {
  Sorter<Key> sorter(loader, stop);
  for (Index s = first; s < last; ++s) {
    const Index begin = sequences.offsets[s], size = sequences.offsets[s + 1] - begin;
    const Index count = kept[s + 1] - kept[s];
    if (count > size) throw std::invalid_argument("a sort cannot keep more items than it has");
    for (Index col = 0; count > 0 && col < values.cols; ++col) {
      if (stop) return;
      const Block column = {begin, size, col, 1};
      if (sorted && !positions && sort_keys && sorter.suits_numpy(size, count)) {
        Key* const keys = sorter.keys(values, column, descending);
        if (sort_keys(keys, size, nullptr) < 0) throw std::bad_alloc();
        storer(keys, values, column, descending, *sorted, {kept[s], count, col, 1});
        continue;
      }
      const Index* order = sorter.order(values, column, count, descending);
      const auto emit = [&](const Array* out, auto value_at) {
        if (!out) return;
        char* const to = address_of(*out, kept[s], col);
        const Index stride = out->row_stride;
        for (Index i = 0; i < count; ++i) write(to + i * stride, value_at(order[i]));
      };
      emit(sorted, [from = address_of(values, begin, col), stride = values.row_stride](Index i) {
        return read<std::array<char, Size>>(from + i * stride);
      });
      emit(positions, [](Index i) { return i; });
    }
  }
}

void sort(const Array& values, Segments sequences, bool descending, Segments kept,
          const Array* sorted, const Array* positions, IntegerSort sort_keys,
          const std::atomic<bool>& stop) {
  with_stored_type(values.dtype, [&](auto stored) {
    share_sequences(sequences, values.cols * kWorkPerElement, [&](Index first, Index last) {
      sort_stretch<sizeof stored>(load_keys<decltype(stored)>, store_keys<decltype(stored)>,
                                  sort_keys, values, sequences, first, last, descending,
                                  kept.offsets, sorted, positions, stop);
    });
  });
}

}  // namespace
}  // namespace ragged
