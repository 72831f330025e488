// How the kernels that compute divide their input. An array has a row for each item.
//
//   panel  up to kPanelCols columns of the array
//   run    within a panel: as many whole sequences as fit in cache, or else one longer sequence
//   piece  a part of such a longer sequence that does fit
//   tile   what one pass works on: a short run or a piece, as a dense buffer of one number type
#pragma once

#include "scratch.h"
#include "simd/convert.h"
#include "simd/fill.h"
#include "simd/fold.h"

namespace ragged {
namespace {

// The elements in a tile, for items of one column and for wider ones.
constexpr Index kScalarTileSize = 4096, kTileSize = 16384;

constexpr Index tile_rows(Index cols) { return cols == 1 ? kScalarTileSize : kTileSize / cols; }

// Each thread has one of each, as large as a tile.
//
// Owned by the thread's current tile, and good until it takes the next:
//   kStaged   the tile's values, if they had to be converted; only its constructor writes here
//   kTerms    what a pass computes for each element; `terms` and `produce` overwrite it
//   kFactors  a second operand, such as weights; written only where a kernel names it
// Owned by the thread that started the run, with a row for each sequence. Threads that help with
// its pieces are handed pointers to them:
//   kCenters  the result of a first pass, such as peaks or means, for a second to use
//   kResults  the result of the last pass
enum Buffer { kStaged, kTerms, kFactors, kCenters, kResults, kBufferCount };

template <class T>
T* scratch(Buffer which) {
  constexpr Index size = kTileSize * sizeof(double) + 2 * kSlackBytes;
  static_assert(size % alignof(Scratch) == 0 && kBufferCount * size <= sizeof(Scratch));
  return reinterpret_cast<T*>(thread_scratch().bytes + which * size);
}

struct Unchanged {
  template <class V>
  RAGGED_INLINE V operator()(V v) const {
    return v;
  }
};

// The loop of `Tile::terms`, which also fetches the same elements of the arrays `next` and
// `result`.
template <class T, class Centers, class F, class Finish>
void compute_terms(T* terms, const T* x, Centers centers, Index begin, Index end, F term,
                   Finish finish, const void* next, const void* result) {
  constexpr Index lanes = kLanes<T>, step = kTogether * lanes, size = sizeof(T);
  const auto term_at = [=](Index i) { return term(load(x + i), load(centers + i), i); };
  Index i = begin;
  for (; i + step <= end; i += step) {
    for (Index line = 0; line < step * size; line += 64) {
      prefetch(next, i * size + line);
      prefetch(result, i * size + line);
    }
    Several<T> found;
    for (int k = 0; k < kTogether; ++k) found.at[k] = term_at(i + k * lanes);
    found = finish(found);
    for (int k = 0; k < kTogether; ++k) write(terms + i + k * lanes, found.at[k]);
  }
  for (; i < end; i += lanes) write<Vec<T>>(terms + i, finish(term_at(i)));
}

template <class T>
class Tile {
 public:
  // Rows from `readable_end` on may not exist, or may be being written by another thread.
  Tile(const Array& source, Segments sequences, Index col, Index cols, Index readable_end)
      : sequences(sequences),
        block{sequences.offsets[0], sequences.offsets[sequences.count] - sequences.offsets[0], col,
              cols},
        readable_end_(readable_end),
        values(view(source, block, kStaged)) {}

  // Some columns of the tile's rows of `array`, as a dense buffer with slack after it.
  RAGGED_NOINLINE const T* view(const Array& array, const Block& part, Buffer fallback) const {
    const Index bytes_after = (readable_end_ - part.row - part.rows) * part.cols * Index(sizeof(T));
    if (const T* direct = as_buffer<T>(array, part); direct && bytes_after >= kSlackBytes) {
      return direct;
    }
    T* const buffer = scratch<T>(fallback);
    load_block(array, part, buffer);
    return buffer;
  }

  // From a row per item to a row per sequence.
  template <class Op>
  void fold(const T* items, T* rows) const {
    if (block.cols == 1) return fold_scalars<Op>(items, sequences, rows);
    if (kLanes<T> % block.cols == 0)
      return fold_narrow_rows<Op>(items, sequences, block.cols, rows);
    fold_rows<Op>(items, sequences, block.cols, rows);
  }

  // From a row per sequence to a row per item.
  T* spread(const T* rows, Buffer into) const {
    T* const items = scratch<T>(into);
    if (block.cols == 1) {
      fill_scalars(reinterpret_cast<const char*>(rows), sizeof(T), sequences, items);
    } else {
      fill_rows(rows, sequences, block.cols, items);
    }
    return items;
  }

  // As `spread`, but spares long sequences the copying. Calls visit(begin, end, items) on stretches
  // of elements, in order. load(items + i) then gives the row of the sequence that has element i.
  template <class F>
  RAGGED_INLINE void with_rows(const T* rows, Buffer fallback, F visit) const {
    if (block.cols > 1 || block.rows < 256 * sequences.count) {
      return visit(0, block.size(), static_cast<const T*>(spread(rows, fallback)));
    }
    for (Index s = 0; s < sequences.count; ++s) {
      const Index* const offsets = sequences.offsets + s;
      visit(offsets[0] - block.row, offsets[1] - block.row, Constant<T>{rows[s]});
    }
  }

  // Fills kTerms with finish(term(x, center, i)), for the vector x that starts at element i and the
  // centers of its sequences. `finish` takes several vectors too. If the tile is to be written to
  // `out` next, that memory is fetched meanwhile.
  template <class F, class Finish = Unchanged>
  T* terms(const T* centers, F term, Finish finish = {}, const Array* out = nullptr) const {
    with_rows(centers, kTerms, [&](Index begin, Index end, auto center) {
      some_terms(center, begin, end, term, finish, out);
    });
    return scratch<T>(kTerms);
  }

  // The same with no centers: finish(x).
  template <class Finish>
  T* terms(Finish finish, const Array* out) const {
    const auto itself = [](Vec<T> x, Vec<T>, Index) { return x; };
    some_terms(Constant<T>{}, 0, block.size(), itself, finish, out);
    return scratch<T>(kTerms);
  }

  // Calls fill(buffer) to write the tile's part of `out`: directly, or else by way of kTerms.
  template <class F>
  void produce(const Array& out, F fill) const {
    T* const direct = as_buffer<T>(out, block);
    T* const target = direct ? direct : scratch<T>(kTerms);
    fill(target);
    if (!direct) store_block(target, out, block);
  }

  // Produces f(inputs...) for each element.
  template <class F, class... Inputs>
  void emit(const Array& out, F f, const Inputs*... inputs) const {
    produce(out, [&](T* target) { map(target, block.size(), f, inputs...); });
  }

  const Segments sequences;
  const Block block;

 private:
  template <class Centers, class F, class Finish>
  void some_terms(Centers centers, Index begin, Index end, F term, Finish finish,
                  const Array* out) const {
    // This pass computes on what is in cache, so memory is free to fetch what comes next.
    const T* const next = values + block.size();
    const void* const result = out ? static_cast<const void*>(address_of(*out, block.row)) : next;
    compute_terms(scratch<T>(kTerms), values, centers, begin, end, term, finish, next, result);
  }

  const Index readable_end_;

 public:
  const T* const values;
};

}  // namespace
}  // namespace ragged
