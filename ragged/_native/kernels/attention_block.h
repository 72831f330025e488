// The softmax of attention, for a block of the queries of one sequence and head.
//
//   block  up to kBlockQueries consecutive queries, with the keys that any of them can see
//   chunk  up to kChunkKeys of those keys, whose scores fit in the nearest cache
//
// Scores have a row for each key and a column for each query. So each query has a lane of a vector
// to itself, and its softmax never has to add across lanes.
#pragma once

#include <vector>

#include "simd/convert.h"
#include "simd/exp_log.h"
#include "simd/matmul.h"

namespace ragged {
namespace {

constexpr Index kBlockQueries = 64, kChunkKeys = 64;

inline Index length_of(Segments sequences, Index s) {
  return sequences.offsets[s + 1] - sequences.offsets[s];
}

// A head's rows lie too far apart for the processor to see what is coming, and a short sequence has
// little arithmetic to hide the wait.
RAGGED_INLINE void prefetch_next_head(const Array& array, const Block& block) {
  if (block.rows >= kBlockQueries || array.col_stride != array.element_size) return;
  const Index bytes = block.cols * array.element_size;
  for (Index row = block.row; row < block.row + block.rows; ++row) {
    for (Index at = 0; at < bytes; at += 64)
      prefetch(address_of(array, row, block.col), bytes + at);
  }
}

// Memory for one matrix at a time. It grows as needed, and then loses its contents.
template <class T>
class MatrixBuffer {
 public:
  // With rows that are whole vectors, as the result of a product or of `transpose` needs.
  Rows<T> padded(Index rows, Index cols) {
    return reserve(in_whole_vectors<T>(rows), in_whole_vectors<T>(cols));
  }

  Rows<T> zeros(Index rows, Index cols) {
    const Rows<T> matrix = padded(rows, cols);
    std::fill(matrix[0], matrix[rows], T(0));
    return matrix;
  }

  RAGGED_NOINLINE Rows<T> copy_of(const Array& array, const Block& block) {
    const Rows<T> matrix = reserve(block.rows, block.cols);
    if (block.size()) load_block(array, block, matrix.data);
    prefetch_next_head(array, block);
    return matrix;
  }

 private:
  struct alignas(64) Line {
    T elements[64 / sizeof(T)];
  };

  RAGGED_NOINLINE Rows<T> reserve(Index rows, Index step) {
    const std::size_t needed = rows * step * sizeof(T) / sizeof(Line) + 2;  // to read past the end
    if (lines_.size() < needed) lines_ = std::vector<Line>(needed);
    return {reinterpret_cast<T*>(lines_.data()), step};
  }

  std::vector<Line> lines_;
};

// Writes a matrix to an array, and spoils the matrix.
template <class T>
RAGGED_NOINLINE void store_matrix(Rows<T> matrix, const Array& array, const Block& block) {
  for (Index row = 1; matrix.step != block.cols && row < block.rows; ++row) {
    std::memmove(matrix.data + row * block.cols, matrix[row], block.cols * sizeof(T));
  }
  if (block.size()) store_block(matrix.data, array, block);
  prefetch_next_head(array, block);
}

// A number for each query of a block.
template <class T>
struct PerQuery {
  T at[kBlockQueries];

  explicit PerQuery(T value) { std::fill(at, at + kBlockQueries, value); }
};

// Keys are counted from the start of their sequence.
struct Chunk {
  Index first, size;
};

// Scatters the bits of a number. `_scrambled` in primitives/attending.py must do the same.
RAGGED_INLINE std::uint32_t scrambled(std::uint32_t x) {
  x = (x ^ x >> 16) * 0x21f0aaad;
  x = (x ^ x >> 15) * 0x735a2d97;
  return x ^ x >> 15;
}

template <class T>
class QueryBlock {
 public:
  // The block that starts with query `first` of sequence `s`.
  QueryBlock(const Attention& call, Index s, Index head, Index first)
      : call_(call), head_(head), row_(call.queries.offsets[s] + first) {
    const Index queries_left = length_of(call.queries, s) - first;
    const Index keys = length_of(call.keys, s);
    size_ = std::min(kBlockQueries, queries_left);
    position_ = keys - queries_left;
    first_key_ = std::max<Index>(position_ - call.left, 0);
    end_key_ = std::clamp<Index>(position_ + size_ + call.right, 0, keys);
    blind_ = keys == 0 ? size_ : std::clamp<Index>(-position_ - call.right, 0, size_);
  }

  Index size() const { return size_; }
  Index key_count() const { return end_key_ - first_key_; }

  // The block's part of an array that has a row for each query.
  Block within(const Array& array) const {
    const Index width = array.cols / call_.heads;
    return {row_, size_, head_ * width, width};
  }

  // A chunk's part of a matrix that has a row for each of the block's keys.
  Rows<T> part_of(Rows<T> matrix, Chunk chunk) const {
    return matrix.from(chunk.first - first_key_);
  }

  template <class F>
  void for_each_chunk(F visit) const {
    for (Index first = first_key_; first < end_key_; first += kChunkKeys) {
      visit(Chunk{first, std::min(kChunkKeys, end_key_ - first)});
    }
  }

  // Fills in `scores`, with -inf where a key is hidden, and returns each query's highest.
  RAGGED_NOINLINE PerQuery<T> score(Rows<T> keys, Rows<T> query_columns, Rows<T> scores) const {
    PerQuery<T> peaks(kHidden);
    for_each_chunk([&](Chunk chunk) {
      const Rows<T> rows = part_of(scores, chunk);
      multiply<T>({as_is(keys.from(chunk.first)), query_columns, chunk.size, keys.step, size_},
                  Store::replace, rows);
      hide(chunk, rows);
      for (Index i = 0; i < size_; i += kLanes<T>) {
        Vec<T> peak = load(peaks.at + i);
        for (Index j = 0; j < chunk.size; ++j) {
          const Vec<T> next = load(rows[j] + i);
          peak = next > peak ? next : peak;
        }
        write(peaks.at + i, peak);
      }
    });
    std::fill(peaks.at, peaks.at + blind_, T(0));  // so that their weights are 0, and not NaN
    return peaks;
  }

  // Turns a chunk's scores into weights that are not yet normalised, and adds those to `sums`.
  RAGGED_NOINLINE void exponentiate(Chunk chunk, Rows<T> rows, const PerQuery<T>& peaks,
                                    PerQuery<T>& sums) const {
    for (Index i = 0; i < size_; i += kLanes<T>) {
      const Vec<T> peak = load(peaks.at + i);
      Vec<T> sum{};
      Index j = 0;
      for (; j + kTogether <= chunk.size; j += kTogether) {
        Several<T> shifted;
        for (int k = 0; k < kTogether; ++k) shifted.at[k] = load(rows[j + k] + i) - peak;
        const Several<T> weights = exp_nonpositive<T>(shifted);
        for (int k = 0; k < kTogether; ++k) {
          write(rows[j + k] + i, weights.at[k]);
          sum += weights.at[k];
        }
      }
      for (; j < chunk.size; ++j) {
        const Vec<T> weight = exp_nonpositive<T>(load(rows[j] + i) - peak);
        write(rows[j] + i, weight);
        sum += weight;
      }
      write<Vec<T>>(sums.at + i, load(sums.at + i) + sum);
    }
  }

  // What normalises each query's weights. A sum is at least 1, unless the query sees no key.
  static PerQuery<T> reciprocals(PerQuery<T> sums) {
    for (T& sum : sums.at) sum = 1 / (sum < 1 ? 1 : sum);
    return sums;
  }

  // Dropout. Which elements it zeroes depends only on the query's seed and the key's position, so
  // the backward pass can find them again.
  RAGGED_NOINLINE void drop(Chunk chunk, Rows<T> rows) const {
    if (call_.dropout == 0) return;
    const T boost = call_.dropout < 1 ? T(1 / (1 - call_.dropout)) : 0;
    const auto threshold = std::uint32_t(call_.dropout * 0xffffffff);
    PerQuery<std::uint32_t> seeds(0);
    for (Index i = 0; i < size_; ++i) {
      seeds.at[i] = std::uint32_t(call_.seeds[(row_ + i) * call_.heads + head_]);
    }
    for (Index j = 0; j < chunk.size; ++j) {
      const std::uint32_t key = scrambled(std::uint32_t(chunk.first + j));
      T* const row = rows[j];
      for (Index i = 0; i < rows.step; ++i) {
        row[i] *= scrambled(seeds.at[i] ^ key) < threshold ? 0 : boost;
      }
    }
  }

 private:
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  void hide(Chunk chunk, Rows<T> rows) const {
    const bool first_sees_last = chunk.first + chunk.size - 1 <= position_ + call_.right;
    const bool last_sees_first = chunk.first >= position_ + size_ - 1 - call_.left;
    if (first_sees_last && last_sees_first) return;
    for (Index j = 0; j < chunk.size; ++j) {
      const Index level_with = chunk.first + j - position_;  // the query that stands at this key
      const Index first_to_see = std::clamp<Index>(level_with - call_.right, 0, size_);
      const Index first_past = std::clamp<Index>(level_with + call_.left + 1, 0, size_);
      std::fill(rows[j], rows[j] + first_to_see, kHidden);
      std::fill(rows[j] + first_past, rows[j] + size_, kHidden);
    }
  }

  const Attention& call_;
  const Index head_, row_;
  Index size_;
  Index position_;  // of the first query, among the keys
  Index first_key_, end_key_;
  Index blind_;  // how many queries, from the first, stand too early to see any key
};

}  // namespace
}  // namespace ragged
