// Kernels that only move rows, as bytes. Threads share the items, so a giant sequence is no
// trouble.
#pragma once

#include "run.h"

namespace ragged {
namespace {

inline Index row_bytes(const Array& array) { return array.cols * array.element_size; }

inline bool has_solid_rows(const Array& array) {
  return array.cols == 1 || array.col_stride == array.element_size;
}

inline bool is_solid(const Array& array) {
  return has_solid_rows(array) && array.row_stride == row_bytes(array);
}

// Copies a row that is as large as an integer.
template <class Word>
struct CopyWord {
  void operator()(char* to, const char* from) const { write(to, read<Word>(from)); }
};

// Calls f with the fastest copy(to, from) for one row of `source` into one of `out`.
template <class F>
void with_row_copier(const Array& source, const Array& out, F f) {
  const Index size = row_bytes(source);
  if (!has_solid_rows(source) || !has_solid_rows(out)) {
    return f([&](char* to, const char* from) {
      for (Index c = 0; c < source.cols; ++c) {
        std::memcpy(to + c * out.col_stride, from + c * source.col_stride, source.element_size);
      }
    });
  }
  if (size == 1) return f(CopyWord<std::uint8_t>());
  if (size == 2) return f(CopyWord<std::uint16_t>());
  if (size == 4) return f(CopyWord<std::uint32_t>());
  if (size == 8) return f(CopyWord<std::uint64_t>());
  f([size](char* to, const char* from) { std::memcpy(to, from, size); });
}

// Calls visit(sequence, from, to) for the items [from, to) that each sequence has in [begin, end).
template <class F>
RAGGED_INLINE void for_each_stretch(Segments sequences, Index begin, Index end, F visit) {
  for (Index s = sequence_holding(sequences, begin); begin < end; ++s) {
    const Index stop = std::min(sequences.offsets[s + 1], end);
    visit(s, begin, stop);
    begin = stop;
  }
}

// Repeats rows in whole vectors for as long as the overhang stays inside items [begin, end).
// `out` is the place of item `begin`. Returns the first item that is still to be done.
template <class Word>
Index repeat_loosely(CopyWord<Word>, const Array& rows, Segments sequences, Index begin, Index end,
                     char* out) {
  const Index safe_end = end - kEagerVectors<Word> * kLanes<Word>;
  if (safe_end <= begin || reinterpret_cast<std::uintptr_t>(out) % sizeof(Word)) return begin;
  const Index first = sequence_holding(sequences, begin);
  const Index last = sequence_holding(sequences, safe_end - 1);
  with_eager_vectors<Word>(safe_end - begin, last + 1 - first, [=, source = rows](auto eager) {
    Word* const items = reinterpret_cast<Word*>(out);
    Index from = begin;
    for (Index s = first; s <= last; ++s) {
      const Index to = s < last ? sequences.offsets[s + 1] : safe_end;
      fill_loosely<eager>(items + (from - begin), to - from, read<Word>(address_of(source, s)));
      from = to;
    }
  });
  return safe_end;
}

template <class Copy>
Index repeat_loosely(Copy, const Array&, Segments, Index begin, Index, char*) {
  return begin;
}

void repeat(const Array& rows, Segments sequences, Index first_item, const Array& out) {
  if (row_bytes(out) == 0) return;
  const Index bytes = out.rows * row_bytes(out) + std::min(sequences.count, out.rows) * 8;
  with_row_copier(rows, out, [&](auto copy) {
    run_parts(out.rows, bytes, [&](Index first_row, Index last_row) {
      Index begin = first_item + first_row;
      const Index end = first_item + last_row;
      if (is_solid(out)) {
        begin = repeat_loosely(copy, rows, sequences, begin, end, address_of(out, first_row));
      }
      for_each_stretch(sequences, begin, end, [=](Index s, Index from, Index to) {
        for (Index i = from; i < to; ++i)
          copy(address_of(out, i - first_item), address_of(rows, s));
      });
    });
  });
}

}  // namespace
}  // namespace ragged
