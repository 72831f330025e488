// Scans JSON Lines into columns whose depth and kind of value are known beforehand. It only notes
// the lines that do not fit; `_io/jsonl/schema.py` learns from those, or says what is wrong.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "access.h"
#include "json/cursor.h"
#include "json/doubles.h"

namespace ragged::json {

// What a value can be, as `Trait` in schema.py has it.
enum Trait {
  kBool = 1,
  kString = 2,
  kObject = 4,
  kFloat = 8,
  kInteger = 16,
  kNegative = 32,
  kInexact = 64,  // an integer that a double would round
  kHuge = 128,    // an integer beyond int64
};

// The values of one field, over all the lines. `traits` has a bit for each kind that it may hold.
class Column {
 public:
  Column(std::string name, int depth, int traits)
      : name(std::move(name)), offsets(depth, {0}), traits_(traits) {}

  bool read(Cursor& cursor, bool nulls_are_empty, std::size_t level = 0) {
    if (level == offsets.size()) return read_item(cursor);
    Index end = offsets[level].back();
    const auto entry = [&] {
      ++end;
      return read(cursor, nulls_are_empty, level + 1);
    };
    const bool fits =
        cursor.take('[') ? cursor.entries(']', entry) : nulls_are_empty && cursor.take("null");
    offsets[level].push_back(end);
    return fits;
  }

  // Makes a record empty or zero, whatever part of it has been read.
  void blank_out(Index record) {
    Index kept = record;
    for (std::vector<Index>& level : offsets) {
      level.resize(kept + 1);
      kept = level.back();
    }
    items.resize(kept);
    if (traits_ & kString) text.resize(kept ? items.back() : 0);
    if (offsets.empty()) {
      items.push_back(text.size());
    } else {
      offsets[0].push_back(offsets[0].back());
    }
  }

  std::string name;
  std::vector<std::vector<Index>> offsets;
  // The bits of each number, or where each string ends in `text`.
  std::vector<std::uint64_t> items;
  std::string text;

 private:
  bool keep(std::uint64_t item) {
    items.push_back(item);
    return true;
  }

  bool keep_double(double value) { return keep(bit_cast<std::uint64_t>(value)); }

  bool read_item(Cursor& cursor) {
    if (traits_ & kString) {
      bool is_unicode = true;
      return cursor.string(text, is_unicode) && is_unicode && keep(text.size());
    }
    if (traits_ & kBool) return cursor.take("true") ? keep(1) : cursor.take("false") && keep(0);
    if (traits_ & kObject) return cursor.peek() == '{' && cursor.skip_value() && keep(0);
    double value;
    if (traits_ & kFloat && cursor.non_finite(value)) return keep_double(value);
    Number number;
    if (!cursor.number(number)) return false;
    if (number.is_integer) return keep_integer(number);
    return traits_ & kFloat && parse_double(number.text, value) && keep_double(value);
  }

  bool keep_integer(const Number& number) {
    constexpr std::uint64_t kSignBit = 1ull << 63;
    const std::uint64_t size = number.magnitude, lowest_bit = size & (0 - size);
    const bool is_negative = number.is_negative && size > 0;
    if (number.overflows || (is_negative && size > kSignBit)) return false;
    int traits = kInteger | (is_negative ? kNegative : size >= kSignBit ? kHuge : 0);
    if (size >> 53 && size / lowest_bit >> 53) traits |= kInexact;
    if (traits & ~traits_) return false;
    if (traits_ & kFloat) return keep_double(is_negative ? -double(size) : double(size));
    return keep(is_negative ? 0 - size : size);
  }

  int traits_;
};

// A line that does not fit the columns, and where its text is.
struct Doubt {
  Index line, begin, end;
};

class Scanner {
 public:
  void add_column(std::string name, int depth, int traits) {
    columns.emplace_back(std::move(name), depth, traits);
  }

  void scan(const char* text, Index size) {
    for (Index begin = 0, end; begin < size; begin = end + 1, ++line_count) {
      const void* newline = std::memchr(text + begin, '\n', size - begin);
      end = newline ? static_cast<const char*>(newline) - text : size;
      Cursor cursor(text + begin, text + end);
      if (cursor.is_at_end()) continue;
      if (!read_record(cursor)) doubts.push_back({line_count, begin, end});
      lines.push_back(line_count);
    }
  }

  bool ignores_other_fields = false, nulls_are_empty = false;
  std::vector<Column> columns;
  // Every line that is not blank is a record. Where it does not fit a column, it is blank there.
  std::vector<Index> lines;
  std::vector<Doubt> doubts;
  Index line_count = 0;

 private:
  enum State : char { kMissing, kRead, kSpoilt };

  bool read_record(Cursor& cursor) {
    states_.assign(columns.size(), kMissing);
    fits_ = true;
    const bool is_json = cursor.take('{') &&
                         cursor.entries('}', [&] { return read_field(cursor); }) &&
                         cursor.is_at_end();
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (is_json && states_[i] == kRead) continue;
      columns[i].blank_out(lines.size());
      fits_ = false;
    }
    return is_json && fits_;
  }

  bool read_field(Cursor& cursor) {
    bool is_unicode;
    key_.clear();
    if (!cursor.string(key_, is_unicode) || !cursor.take(':')) return false;
    const auto column = std::find_if(columns.begin(), columns.end(),
                                     [this](const Column& each) { return each.name == key_; });
    if (column == columns.end()) {
      fits_ &= ignores_other_fields;
      return cursor.skip_value();
    }
    State& state = states_[column - columns.begin()];
    Cursor ahead = cursor;
    state = state == kMissing && column->read(ahead, nulls_are_empty) ? kRead : kSpoilt;
    if (state == kSpoilt) return cursor.skip_value();
    cursor = ahead;
    return true;
  }

  std::vector<State> states_;
  std::string key_;
  bool fits_ = true;
};

}  // namespace ragged::json
