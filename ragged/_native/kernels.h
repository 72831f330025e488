// What Cython sees of the kernels: plain descriptions of arrays, and a table of functions.
#pragma once

#include <atomic>
#include <cstdint>

namespace ragged {

using Index = std::int64_t;

// The most columns that a kernel computes on at a time. Wider items are cut into such panels.
constexpr Index kPanelCols = 1024;

enum class Dtype {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  opaque,  // can be moved but not computed on
};

// An array with one row per item. Strides are in bytes, and nothing need be aligned.
struct Array {
  char* data;
  Index rows, cols;
  Index row_stride, col_stride;
  Index element_size;
  Dtype dtype;
};

// `count` sequences, cut by `count + 1` offsets that have been validated.
struct Segments {
  const Index* offsets;
  Index count;
};

enum class Reduction { sum, prod, mean, var, std, max, min, argmax, argmin, any, all, logsumexp };

// A running sum, max or min. Only a sum has a `decay` other than 1, or is `exclusive`.
struct Scan {
  Reduction reduction;
  bool reverse, exclusive;
  double decay;
};

// A row of q has `heads` heads, side by side, and one of k or v has `key_heads`. A query sees the
// keys from `left` before its position to `right` after it. Dropout needs a seed for each query and
// head.
struct Attention {
  Array q, k, v;
  Segments queries, keys;
  Index heads, key_heads;
  Index left, right;
  double scale, dropout;
  const Index* seeds;
};

struct AttentionGradients {
  Array q, k, v;
};

// NumPy's sort for int64, if the values have eight bytes, and otherwise for int32. It may be null.
using IntegerSort = int (*)(void* integers, std::intptr_t count, void* unused);

struct Kernels {
  const char* name;

  void (*softmax)(const Array& values, Segments, bool logarithm, const Array& out);

  // Only a sum takes `weights`. An empty sequence gives the identity, or garbage if there is none.
  void (*reduce)(Reduction, const Array& values, const Array* weights, Segments, double ddof,
                 const Array& out);

  void (*softmax_gradient)(const Array& upstream, const Array& softmax, Segments, const Array& out);

  // From the gradient of each sequence's weighted sum. Items have at most kPanelCols columns.
  void (*weighted_sum_gradients)(const Array& upstream, const Array& values, const Array& weights,
                                 Segments, const Array& for_values, const Array& for_weights);

  void (*attention)(const Attention&, const Array& out);
  void (*attention_gradients)(const Attention&, const Array& upstream, const AttentionGradients&);

  // Row i of `out` gets the row of the sequence that holds item `first_item + i`.
  void (*repeat)(const Array& rows, Segments, Index first_item, const Array& out);

  // Item k of sequence s goes from row `from[s] + k * step` to row `to[s] + k`. This and `take`
  // throw std::out_of_range rather than leave either array.
  void (*copy_ranges)(const Array& values, const Index* from, Index step, Segments, const Index* to,
                      const Array& out);

  // Item k of sequence s gets the number `starts[s] + k * step`.
  void (*count_ranges)(const Index* starts, Index step, Segments, Index* out);

  // Item i of each sequence goes to i + n, and the one row `fill` to the places that are left. The
  // arrays are contiguous, and n is at most the number of items either way.
  void (*shift)(const Array& values, Segments, Index n, const Array& fill, const Array& out);

  void (*take)(const Array& values, const Index* indices, const Array& out);

  // Item i of sequence s of `wanted` is the one at `positions[i]` in sequence s of `sequences`,
  // counted from the end if negative. Returns false if any is out of range.
  bool (*take_within)(const Array& values, Segments sequences, const Index* positions,
                      Segments wanted, const Array& out);

  // Copies the rows whose mask is not zero. `out` must have that many.
  void (*compress)(const Array& values, const std::uint8_t* mask, const Array& out);

  void (*scan)(const Array& values, Segments, Scan, const Array& out);

  // Gives as much of the start of each sorted sequence as `kept` says. Either result may be null.
  // Once `stop` is set it soon returns, with the results unfinished.
  void (*sort)(const Array& values, Segments, bool descending, Segments kept, const Array* sorted,
               const Array* positions, IntegerSort, const std::atomic<bool>& stop);

  // For each element of `wanted`, which `asked` cuts into a list for each sequence, how many items
  // of that sequence go before it. The two have one dtype. Returns false if any is not sorted.
  bool (*search)(const Array& sorted, Segments, const Array& wanted, Segments asked,
                 bool after_equals, const Array& out);

  // Copies contiguous int32 or int64 offsets, less the first. False if they are negative or go
  // back.
  bool (*rebase_offsets)(const Array& offsets, Index* out);
};

// The tables that this processor can run, fastest first, and then a null.
const Kernels* const* runnable_kernels();

// Whether the baseline kernels were optimised only lightly, to build faster.
bool baseline_is_a_fallback();

}  // namespace ragged
