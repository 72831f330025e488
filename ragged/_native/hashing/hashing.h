// Hashes of sequences and strings, and the tables that find equal ones. All of it is threaded.
#pragma once

#include <cstddef>
#include <vector>

#include "kernels.h"

namespace ragged::hashing {

using Word = std::uint64_t;

struct Bytes {
  const char* data;
  std::size_t size;
};

// `count` strings of bytes, which `get` fetches from `source`. `size` is about that of them all.
struct Texts {
  Bytes (*get)(const void* source, Index index);
  const void* source;
  Index count, size;
};

// The arrays here hold integers or bools, and are contiguous and aligned.

void hash_sequences(Array integers, Segments sequences, Word seed, Word* out);

// `grams` has the runs of `n` rows that each sequence holds.
void hash_ngrams(Array integers, Segments sequences, Index n, Segments grams, Word seed, Word* out);

void hash_texts(Texts texts, Word seed, Word* out);

// For each text, the index of the first that has the same bytes.
void find_firsts(Texts texts, Index* out);

// A set of keys of `width` integers each, which numbers them in the order that they are added.
class KeyTable {
 public:
  void add(Array keys, Index* numbers);
  void contains(Array keys, bool* out) const;

  Index width = 1;

 private:
  template <class T>
  Word hash_of(const T* key) const;
  template <class T>
  std::size_t slot_for(const T* key, Word hash) const;
  void make_room(Index count);
  void enter(std::size_t slot, Word hash, Index number);

  std::vector<Word> keys_;
  // The number of each slot's key, or -1.
  std::vector<Index> slots_;
  // Eight bits for each slot, of which a key sets one. Most absent keys get no further.
  std::vector<std::uint8_t> filter_;
};

}  // namespace ragged::hashing
