#include "hashing/hashing.h"

#include <algorithm>
#include <chrono>

#include "hashing/xxh64.h"
#include "pool.h"

namespace ragged::hashing {
namespace {

// For the tables, so that no file can be prepared to crowd one slot. No result depends on it.
const Word kTableSeed =
    xxh64::finished(std::chrono::steady_clock::now().time_since_epoch().count());

// How many bytes could be copied in the time of one hash or one look into a table.
constexpr Index kBytesPerHash = 64;

// Calls `work` with a pointer of the array's own type.
template <class Work>
void with_integers(Array array, const Work& work) {
  const auto as = [&](auto type) { work(reinterpret_cast<const decltype(type)*>(array.data)); };
  switch (array.dtype) {
    case Dtype::int8:
      return as(std::int8_t());
    case Dtype::int16:
      return as(std::int16_t());
    case Dtype::int32:
      return as(std::int32_t());
    case Dtype::boolean:
    case Dtype::uint8:
      return as(std::uint8_t());
    case Dtype::uint16:
      return as(std::uint16_t());
    case Dtype::uint32:
      return as(std::uint32_t());
    default:
      return as(Word());
  }
}

std::string_view text_at(const Texts& texts, Index index) {
  const Bytes bytes = texts.get(texts.source, index);
  return {bytes.data, bytes.size};
}

// A power of two, at least twice the count.
std::size_t slots_for(Index count) {
  std::size_t slots = 16;
  while (slots < 2 * std::size_t(count)) slots *= 2;
  return slots;
}

}  // namespace

void hash_sequences(Array integers, Segments sequences, Word seed, Word* out) {
  const Index cols = integers.cols, *const offsets = sequences.offsets;
  const Index cost = 8 * integers.rows * cols + kBytesPerHash * sequences.count;
  with_integers(integers, [&](auto* data) {
    run_parts(sequences.count, cost, [&](Index begin, Index end) {
      for (Index s = begin; s < end; ++s) {
        const Index count = (offsets[s + 1] - offsets[s]) * cols;
        out[s] = xxh64::of_integers(data + offsets[s] * cols, count, seed);
      }
    });
  });
}

void hash_ngrams(Array integers, Segments sequences, Index n, Segments grams, Word seed,
                 Word* out) {
  const Index total = grams.offsets[grams.count];
  with_integers(integers, [&](auto* data) {
    run_parts(total, kBytesPerHash * total, [=](Index gram, Index end) {
      const Index cols = integers.cols, *const offsets = grams.offsets;
      Index s = std::upper_bound(offsets, offsets + grams.count, gram) - offsets - 1;
      for (; gram < end; ++s) {
        const Index shift = sequences.offsets[s] - offsets[s], stop = std::min(end, offsets[s + 1]);
        for (; gram < stop; ++gram) {
          out[gram] = xxh64::of_integers(data + (gram + shift) * cols, n * cols, seed);
        }
      }
    });
  });
}

void hash_texts(Texts texts, Word seed, Word* out) {
  run_parts(texts.count, texts.size + kBytesPerHash * texts.count, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) out[i] = xxh64::of_bytes(text_at(texts, i), seed);
  });
}

void find_firsts(Texts texts, Index* out) {
  std::vector<Word> hashes(texts.count);
  hash_texts(texts, kTableSeed, hashes.data());
  // Each thread has a table of its own, for a share of the hashes.
  const Index shares = std::min<Index>(task_count(kBytesPerHash * texts.count), thread_count());
  run_tasks(shares, [&](Index share) {
    std::vector<Index> own(texts.count + 1);
    Index count = 0;
    for (Index i = 0; i < texts.count; ++i) {
      own[count] = i;
      count += Index((hashes[i] >> 32) * shares >> 32) == share;
    }
    std::vector<Index> slots(slots_for(count), -1);
    const std::size_t last = slots.size() - 1;
    for (Index turn = 0; turn < count; ++turn) {
      const Index i = own[turn];
      const auto is_equal = [&](Index other) {
        return hashes[other] == hashes[i] && text_at(texts, other) == text_at(texts, i);
      };
      std::size_t slot = hashes[i] & last;
      while (slots[slot] >= 0 && !is_equal(slots[slot])) slot = (slot + 1) & last;
      if (slots[slot] < 0) slots[slot] = i;
      out[i] = slots[slot];
    }
  });
}

template <class T>
Word KeyTable::hash_of(const T* key) const {
  Word hash = xxh64::finished(kTableSeed + Word(key[0]));
  for (Index i = 1; i < width; ++i) hash = xxh64::finished(hash + Word(key[i]));
  return hash;
}

// The one that has the key, or else the free one where it would go.
template <class T>
std::size_t KeyTable::slot_for(const T* key, Word hash) const {
  const auto is_key = [&](Index number) {
    const auto are_equal = [](T given, Word stored) { return Word(given) == stored; };
    return std::equal(key, key + width, &keys_[number * width], are_equal);
  };
  const std::size_t last = slots_.size() - 1;
  std::size_t slot = hash & last;
  while (slots_[slot] >= 0 && !is_key(slots_[slot])) slot = (slot + 1) & last;
  return slot;
}

void KeyTable::enter(std::size_t slot, Word hash, Index number) {
  slots_[slot] = number;
  filter_[hash & (slots_.size() - 1)] |= 1 << (hash >> 61);
}

void KeyTable::make_room(Index count) {
  const Index known = keys_.size() / width;
  const std::size_t size = slots_for(known + count);
  if (size <= slots_.size()) return;
  slots_ = std::vector<Index>();  // first, so that the old and the new are not both held
  filter_.assign(size, 0);
  slots_.assign(size, -1);
  for (Index number = 0; number < known; ++number) {
    const Word *const key = &keys_[number * width], hash = hash_of(key);
    enter(slot_for(key, hash), hash, number);
  }
}

void KeyTable::add(Array keys, Index* numbers) {
  make_room(keys.rows);
  with_integers(keys, [&](auto* key) {
    for (Index i = 0; i < keys.rows; ++i, key += width) {
      const Word hash = hash_of(key);
      const std::size_t slot = slot_for(key, hash);
      if (slots_[slot] < 0) {
        keys_.insert(keys_.end(), key, key + width);
        enter(slot, hash, keys_.size() / width - 1);
      }
      numbers[i] = slots_[slot];
    }
  });
}

void KeyTable::contains(Array keys, bool* out) const {
  if (slots_.empty()) return void(std::fill_n(out, keys.rows, false));
  with_integers(keys, [&](auto* data) {
    run_parts(keys.rows, kBytesPerHash * keys.rows, [=](Index begin, Index end) {
      const std::uint8_t* const filter = filter_.data();
      const std::size_t last = slots_.size() - 1;
      for (Index i = begin; i < end; ++i) {
        const auto* const key = data + i * width;
        const Word hash = hash_of(key);
        out[i] = (filter[hash & last] >> (hash >> 61) & 1) && slots_[slot_for(key, hash)] >= 0;
      }
    });
  });
}

}  // namespace ragged::hashing
