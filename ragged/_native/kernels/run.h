// The skeleton of every kernel that computes: it cuts the sequences into runs, and shares the runs
// among threads. tile.h defines runs, pieces, tiles and panels.
#pragma once

#include <memory>
#include <optional>

#include "kernels/tile.h"
#include "pool.h"

namespace ragged {
namespace {

// Folds the rows that leaf(i, row) gives for i in [begin, end). The tree splits at powers of two,
// so folding aligned groups of leaves first, as threads do, gives the same bits.
template <class Op, class R>
RAGGED_NOINLINE void fold_pairwise(Index begin, Index end, Index cols, R* out,
                                   Callback<Index, R*> leaf) {
  if (end - begin == 1) return leaf(begin, out);
  Index half = 1;
  while (2 * half < end - begin) half *= 2;
  R right[kPanelCols + kSlackBytes / sizeof(R)];
  fold_pairwise<Op>(begin, begin + half, cols, out, leaf);
  fold_pairwise<Op>(begin + half, end, cols, right, leaf);
  for (Index c = 0; c < cols; ++c) out[c] = Op::apply(out[c], right[c]);
}

template <class T>
class Run {
 public:
  // `place` is where the run's rows go in a result that has one for each sequence. If `shared`, the
  // pieces are divided among threads.
  Run(const Array& source, Segments all, Block place, Index readable_end, bool shared)
      : place(place),
        sequences{all.offsets + place.row, place.rows},
        source_(source),
        readable_end_(readable_end),
        shared_(shared) {
    const Index rows = sequences.offsets[sequences.count] - sequences.offsets[0];
    const Index capacity = tile_rows(place.cols);
    pieces_ = rows <= capacity ? 1 : (rows + capacity - 1) / capacity;
    if (pieces_ == 1) whole_.emplace(source, sequences, place.col, place.cols, readable_end);
  }

  // Its only tile, or null. What one pass leaves in that tile's buffers is still there in the next.
  const Tile<T>* whole() const { return whole_ ? &*whole_ : nullptr; }

  // Calls pass(tile) on each tile: in order, unless the run is shared among threads.
  RAGGED_NOINLINE void each(Callback<const Tile<T>&> pass) const {
    if (whole_) return pass(*whole_);
    for_each_group(group_size(), [&](Index, Index begin, Index end) {
      for (Index piece = begin; piece < end; ++piece) with_piece(piece, end, pass);
    });
  }

  // Calls pass(tile) on one tile after another, on this thread.
  RAGGED_NOINLINE void each_in_turn(bool backwards, Callback<const Tile<T>&> pass) const {
    if (whole_) return pass(*whole_);
    for (Index i = 0; i < pieces_; ++i) with_piece(backwards ? pieces_ - 1 - i : i, pieces_, pass);
  }

  // Calls pass(tile, rows) on each tile, and combines the rows of the same sequence into `out`.
  template <class Op, class R, class F>
  void combine(R* out, const F& pass) const {
    combine_tiles<Op, R>(out, pass);
  }

  template <class Op>
  void fold(T* out) const {
    combine<Op>(out,
                [](const Tile<T>& tile, T* rows) { tile.template fold<Op>(tile.values, rows); });
  }

  // The sum over each sequence of the terms of `Tile::terms`.
  template <class F, class Finish>
  void sum_terms(const T* centers, F term, Finish finish, T* sums,
                 const Array* out = nullptr) const {
    combine<Add>(sums, [&](const Tile<T>& tile, T* rows) {
      tile.template fold<Add>(tile.terms(centers, term, finish, whole_ ? out : nullptr), rows);
    });
  }

  const Block place;
  const Segments sequences;

 private:
  // How many pieces one task takes: a power of two, as `fold_pairwise` needs.
  Index group_size() const {
    const Index tasks = shared_ ? task_count(pieces_ * kScalarTileSize * Index(sizeof(T))) : 1;
    Index size = 1;
    while (size * tasks < pieces_) size *= 2;
    return size;
  }

  void for_each_group(Index size, Callback<Index, Index, Index> work) const {
    run_tasks((pieces_ + size - 1) / size, [&](Index group) {
      work(group, group * size, std::min(pieces_, (group + 1) * size));
    });
  }

  RAGGED_NOINLINE void with_piece(Index piece, Index group_end,
                                  Callback<const Tile<T>&> pass) const {
    const auto start_of = [&](Index i) {
      return std::min(sequences.offsets[0] + i * tile_rows(place.cols), sequences.offsets[1]);
    };
    const Index offsets[] = {start_of(piece), start_of(piece + 1)};
    const Index readable_end = group_end == pieces_ ? readable_end_ : start_of(group_end);
    pass(Tile<T>(source_, {offsets, 1}, place.col, place.cols, readable_end));
  }

  template <class Op, class R>
  RAGGED_NOINLINE void combine_tiles(R* out, Callback<const Tile<T>&, R*> pass) const {
    if (whole_) return pass(*whole_, out);
    const Index cols = place.cols, size = group_size(), groups = (pieces_ + size - 1) / size;
    const Index spacing = cols + kSlackBytes / sizeof(R);
    const std::unique_ptr<R[]> partials(new R[groups * spacing]);
    for_each_group(size, [&](Index group, Index begin, Index end) {
      fold_pairwise<Op, R>(begin, end, cols, &partials[group * spacing], [&](Index piece, R* row) {
        with_piece(piece, end, [&](const Tile<T>& tile) { pass(tile, row); });
      });
    });
    fold_pairwise<Op, R>(0, groups, cols, out, [&](Index group, R* row) {
      std::memcpy(row, &partials[group * spacing], cols * sizeof(R));
    });
  }

  const Array& source_;
  const Index readable_end_;
  const bool shared_;
  Index pieces_;
  std::optional<Tile<T>> whole_;
};

// The first i in [0, count] at which is_past(i) holds; once it holds, it must go on holding.
template <class F>
Index first_where(Index count, F is_past) {
  Index low = 0, high = count;
  while (low < high) {
    const Index middle = low + (high - low) / 2;
    if (is_past(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

inline Index sequence_holding(Segments sequences, Index item) {
  return first_where(sequences.count, [&](Index s) { return sequences.offsets[s + 1] > item; });
}

// Calls work(first, last) on stretches of sequences that cost about the same, in parallel.
RAGGED_NOINLINE void share_sequences(Segments all, Index bytes_per_item,
                                     Callback<Index, Index> work) {
  const auto cost_before = [&](Index s) { return all.offsets[s] + 4 * s; };
  const auto sequence_at = [&](Index cost) {
    return first_where(all.count, [&](Index s) { return cost_before(s) >= cost; });
  };
  const Index total = cost_before(all.count);
  run_parts(total, total * bytes_per_item, [&](Index begin, Index end) {
    work(begin == 0 ? 0 : sequence_at(begin), end == total ? all.count : sequence_at(end));
  });
}

// Where the run that starts with sequence `first` ends.
inline Index end_of_run(const Index* offsets, Index first, Index last, Index capacity) {
  last = std::min(last, first + capacity);
  const Index limit = offsets[first] + capacity;
  // Sixteen sequences at a time fill the vectors of a fold, and make this search short.
  Index end = first;
  while (end + 16 <= last && offsets[end + 16] <= limit) end += 16;
  if (end > first + 16 && end + 16 <= last) return end;
  while (end < last && offsets[end + 1] <= limit) ++end;
  return std::max(end, first + 1);
}

// Whether the pieces of a long sequence must be visited one after another.
enum class Order { any, sequential };

template <class T>
RAGGED_NOINLINE void for_each_run(const Array& source, Segments all, Order order,
                                  Callback<const Run<T>&> visit) {
  if (source.cols == 0) return;
  const Index* const offsets = all.offsets;
  const Index capacity = tile_rows(std::min(kPanelCols, source.cols));
  const Index row_bytes = source.cols * sizeof(T), tasks = task_count(source.rows * row_bytes);
  // A giant would keep one thread busy while the others idle, so they all work on it afterwards.
  const Index giant = tasks > 1 && order == Order::any
                          ? std::max(capacity, source.rows / (4 * thread_count()))
                          : source.rows;
  const auto is_giant = [&](Index s) { return offsets[s + 1] - offsets[s] > giant; };
  const auto visit_panels = [&](Index first, Index count, Index readable_end, bool shared) {
    for (Index col = 0; col < source.cols; col += kPanelCols) {
      const Block place{first, count, col, std::min(kPanelCols, source.cols - col)};
      visit(Run<T>(source, all, place, readable_end, shared));
    }
  };

  share_sequences(all, row_bytes, [&](Index first, Index last) {
    for (Index end; first < last; first = end) {
      end = end_of_run(offsets, first, last, capacity);
      if (!is_giant(first)) visit_panels(first, end - first, offsets[last], false);
    }
  });
  for (Index item = giant; item < source.rows;) {
    const Index s = sequence_holding(all, item);
    if (is_giant(s)) visit_panels(s, 1, offsets[s + 1], true);
    item = std::max(item + giant, offsets[s + 1]);
  }
}

}  // namespace
}  // namespace ragged
