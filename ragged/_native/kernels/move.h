// Kernels that only move rows, as bytes. Threads divide the items, however long the sequences are.
#pragma once

#include <atomic>

#include "kernels/run.h"

namespace ragged {
namespace {

inline Index row_bytes(const Array& array) { return array.cols * array.element_size; }

// "Solid" memory has no gaps: within each row here, and from row to row as well below.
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
  // The first and the last sequence may lie partly outside.
  Word* const items = reinterpret_cast<Word*>(out);
  const auto fill_part = [&](Index s, Index from, Index to) {
    fill_loosely<1>(items + (from - begin), to - from, read<Word>(address_of(rows, s)));
  };
  const Index second = std::min(sequences.offsets[first + 1], safe_end);
  fill_part(first, begin, second);
  if (last > first) {
    const Segments whole{sequences.offsets + first + 1, last - first - 1};
    fill_scalars(address_of(rows, first + 1), rows.row_stride, whole, items + (second - begin));
    fill_part(last, sequences.offsets[last], safe_end);
  }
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

inline void check_row(const Array& array, Index row) {
  if (row < 0 || row >= array.rows) {
    throw std::out_of_range(
        "a row is out of range: were the values resized after the tensor was built?");
  }
}

// A short copy goes as one whole block, where both sides have room for the overhang. The processor
// can foresee that branch, as it cannot those inside memcpy.
constexpr Index kShortCopy = 64;

RAGGED_INLINE void copy_loosely(char* to, const char* from, Index bytes, Index room) {
  if (room >= kShortCopy && bytes <= kShortCopy) {
    std::memcpy(to, from, kShortCopy);
  } else {
    std::memcpy(to, from, bytes);
  }
}

void copy_ranges(const Array& values, const Index* from, Index step, Segments sequences,
                 const Index* to, const Array& out) {
  const Index size = row_bytes(out), items = sequences.offsets[sequences.count];
  if (size == 0) return;
  const bool in_one_piece = step == 1 && is_solid(values) && is_solid(out);
  // An overhang has to be written over afterwards, and pays only if most copies are short.
  const bool is_loose =
      in_one_piece && to == sequences.offsets && 2 * items * size <= kShortCopy * sequences.count;
  with_row_copier(values, out, [&](auto copy) {
    run_parts(items, 2 * items * size + 32 * sequences.count, [&](Index first, Index last) {
      for_each_stretch(sequences, first, last, [=](Index s, Index begin, Index end) {
        const Index skipped = begin - sequences.offsets[s], count = end - begin;
        if (count == 0) return;
        const Index source = from[s] + skipped * step, target = to[s] + skipped;
        check_row(values, source);
        check_row(values, source + (count - 1) * step);
        check_row(out, target);
        check_row(out, target + count - 1);
        if (s + 8 < sequences.count) prefetch(values.data, from[s + 8] * values.row_stride);
        const char* const input = address_of(values, source);
        char* const output = address_of(out, target);
        if (is_loose) {
          const Index room = std::min(std::min(last, out.rows) - target, values.rows - source);
          return copy_loosely(output, input, count * size, room * size);
        }
        if (in_one_piece) {
          std::memcpy(output, input, count * size);
          return;
        }
        const Index in_stride = step * values.row_stride, out_stride = out.row_stride;
        for (Index i = 0; i < count; ++i) copy(output + i * out_stride, input + i * in_stride);
      });
    });
  });
}

void count_ranges(const Index* starts, Index step, Segments sequences, Index* out) {
  constexpr Index kBlock = 16;  // written whole, so that short ranges all take the same branches
  const Index items = sequences.offsets[sequences.count];
  run_parts(items, 8 * items + 16 * sequences.count, [&](Index begin, Index end) {
    for_each_stretch(sequences, begin, end, [=](Index s, Index from, Index to) {
      // Unsigned, since the overhang may wrap around.
      const std::uint64_t stride = step, origin = starts[s] - stride * sequences.offsets[s];
      Index i = from;
      for (; i < to && i + kBlock <= end; i += kBlock) {
        const std::uint64_t first = origin + stride * i;
        for (Index k = 0; k < kBlock; ++k) out[i + k] = Index(first + stride * k);
      }
      for (; i < to; ++i) out[i] = Index(origin + stride * i);
    });
  });
}

void shift(const Array& values, Segments sequences, Index n, const Array& fill, const Array& out) {
  const Index size = row_bytes(out);
  if (size == 0) return;
  const Index rows_in_cache = 1 + 16384 / size;
  with_row_copier(fill, out, [&](auto copy) {
    // All the items move as one. Those that crossed into another sequence are then written over.
    const auto shift_block = [=](Index begin, Index end) {
      const Index first = std::max(begin, n), last = std::min(end, out.rows + n);
      if (first < last) {
        std::memcpy(address_of(out, first), address_of(values, first - n), (last - first) * size);
      }
      for_each_stretch(sequences, begin, end, [=](Index s, Index from, Index to) {
        if (n < 0) from = std::max(from, sequences.offsets[s + 1] + n);
        if (n >= 0) to = std::min(to, sequences.offsets[s] + n);
        for (Index i = from; i < to; ++i) copy(address_of(out, i), fill.data);
      });
    };
    run_parts(out.rows, 2 * out.rows * size + 8 * sequences.count, [&](Index begin, Index end) {
      for (Index i = begin; i < end; i += rows_in_cache) {
        shift_block(i, std::min(i + rows_in_cache, end));
      }
    });
  });
}

void take(const Array& values, const Index* indices, const Array& out) {
  if (row_bytes(out) == 0) return;
  with_row_copier(values, out, [&](auto copy) {
    run_parts(out.rows, out.rows * (2 * row_bytes(out) + 8), [&](Index begin, Index end) {
      const Array source = values, target = out;
      for (Index i = begin; i < end; ++i) {
        const Index row = indices[i];
        check_row(source, row);
        copy(address_of(target, i), address_of(source, row));
      }
    });
  });
}

bool take_within(const Array& values, Segments sequences, const Index* positions, Segments wanted,
                 const Array& out) {
  std::atomic<bool> in_range{true};
  with_row_copier(values, out, [&](auto copy) {
    run_parts(out.rows, out.rows * (2 * row_bytes(out) + 8), [&](Index begin, Index end) {
      for_each_stretch(wanted, begin, end, [=, &in_range](Index s, Index from, Index to) {
        const Index start = sequences.offsets[s], length = sequences.offsets[s + 1] - start;
        for (Index i = from; i < to; ++i) {
          const Index given = positions[i], position = given < 0 ? given + length : given;
          if (std::uint64_t(position) >= std::uint64_t(length)) {
            in_range = false;
            return;
          }
          copy(address_of(out, i), address_of(values, start + position));
        }
      });
    });
  });
  return in_range;
}

// How many bytes are not zero. A narrow count takes more of them to an instruction.
inline Index count_marks(const std::uint8_t* mask, Index size) {
  Index count = 0;
  for (Index first = 0; first < size; first += 192) {
    std::uint8_t some = 0;
    for (Index i = first, end = std::min(size, first + 192); i < end; ++i) some += mask[i] != 0;
    count += some;
  }
  return count;
}

// Fills rows [to, end) of `out` from the marked rows in [from, limit).
template <class Copy>
void compress_part(Copy copy, Array values, const std::uint8_t* mask, Index from, Index limit,
                   Array out, Index to, Index end) {
  // A small row is cheaper to copy and then overwrite than to branch on.
  const bool copy_all = row_bytes(out) <= 8;
  while (from < limit && to < end) {
    const Index stop = std::min(from + 8, limit);
    // Masks tend to have long runs, which go eight rows at a time.
    const std::uint64_t marks = stop - from == 8 ? read<std::uint64_t>(mask + from) : 1;
    if (marks == 0x0101010101010101 && end - to >= 8) {
      for (int i = 0; i < 8; ++i) copy(address_of(out, to++), address_of(values, from++));
    }
    if (marks == 0) from = stop;
    for (; from < stop && to < end; to += mask[from++] != 0) {
      if (copy_all || mask[from]) copy(address_of(out, to), address_of(values, from));
    }
  }
}

void compress(const Array& values, const std::uint8_t* mask, const Array& out) {
  if (row_bytes(out) == 0) return;
  const Index parts = task_count(values.rows + 2 * out.rows * row_bytes(out));
  const auto start_of = [&](Index part) {
    return std::min(part * (values.rows / parts + 1), values.rows);
  };
  const std::unique_ptr<Index[]> places(new Index[parts + 1]());
  run_tasks(parts, [&](Index part) {
    places[part + 1] = count_marks(mask + start_of(part), start_of(part + 1) - start_of(part));
  });
  for (Index part = 0; part < parts; ++part) places[part + 1] += places[part];
  if (places[parts] != out.rows) throw std::invalid_argument("the mask changed while in use");
  with_row_copier(values, out, [&](auto copy) {
    run_tasks(parts, [&](Index part) {
      compress_part(copy, values, mask, start_of(part), start_of(part + 1), out, places[part],
                    places[part + 1]);
    });
  });
}

}  // namespace
}  // namespace ragged
