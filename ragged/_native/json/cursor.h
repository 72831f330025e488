// Reads the tokens of JSON Lines. A function that returns false has met something else.
#pragma once

#include <cstdint>
#include <limits>
#include <string_view>

#include "json/strings.h"

namespace ragged::json {

struct Number {
  std::string_view text;
  bool is_integer, is_negative;
  // Of an integer. `overflows` if that does not fit.
  std::uint64_t magnitude;
  bool overflows;
};

// A place in some lines of JSON. Each method moves past what it is named for, or returns false.
// Only `end_of_line` moves on to the next line.
class Cursor {
 public:
  Cursor(const char* begin, const char* end) : at_(begin), end_(end) {}

  const char* at() const { return at_; }
  bool is_at_end() const { return at_ == end_; }

  // The next character that is not a space, or zero at the end.
  char peek() {
    for (const char* at = at_; at < end_; at_ = ++at) {
      if (*at != ' ' && *at != '\t') return *at;
    }
    return 0;
  }

  bool take(char wanted) { return peek() == wanted && advance(1); }

  bool take(std::string_view word) { return peek() == word[0] && take_here(word); }

  // As `take`, with no spaces before it.
  bool take_here(char wanted) { return at_ < end_ && *at_ == wanted && advance(1); }

  bool take_here(std::string_view word) {
    if (std::size_t(end_ - at_) < word.size()) return false;
    std::size_t i = 0;  // words are too short for memcmp to pay
    for (; i + 4 <= word.size(); i += 4) {
      if (read<std::uint32_t>(at_ + i) != read<std::uint32_t>(&word[i])) return false;
    }
    for (; i < word.size(); ++i) {
      if (at_[i] != word[i]) return false;
    }
    return advance(word.size());
  }

  bool end_of_line() { return take('\n') || take_here("\r\n") || take_here('\r') || is_at_end(); }

  // Up to the end of the line.
  void skip_the_rest() {
    while (at_ < end_ && *at_ != '\n' && *at_ != '\r') ++at_;
  }

  // Calls entry() for each of a list's or an object's entries, and takes the closing bracket.
  template <class F>
  bool entries(char closing, F entry) {
    if (take(closing)) return true;
    do {
      if (!entry()) return false;
    } while (take(','));
    return take(closing);
  }

  bool number(Number& out) {
    out.is_negative = take('-');
    const char* const digits = at_;
    std::uint64_t magnitude = 0;
    const char* at = digits;
    for (; at < end_ && is_digit(*at); ++at) magnitude = 10 * magnitude + (*at - '0');
    const std::string_view whole(digits, at - digits);
    if (whole.empty() || (whole[0] == '0' && whole.size() > 1)) return false;
    at_ = at;
    if (take_here('.') && !skip_digits()) return false;
    if (take_here('e') || take_here('E')) {
      if (!take_here('+')) take_here('-');
      if (!skip_digits()) return false;
    }
    out.text = std::string_view(digits - out.is_negative, at_ - digits + out.is_negative);
    out.is_integer = at_ == at;
    out.magnitude = magnitude;
    out.overflows = whole.size() > 20 || (whole.size() == 20 && whole > "18446744073709551615");
    return true;
  }

  // Not JSON, but what Python writes.
  bool non_finite(double& out) {
    using Limits = std::numeric_limits<double>;
    const char first = peek();
    if (is_digit(first)) return false;
    out = first == 'N'   ? Limits::quiet_NaN()
          : first == 'I' ? Limits::infinity()
                         : -Limits::infinity();
    return take("NaN") || take("Infinity") || take("-Infinity");
  }

  // Copies a string to `out`, and moves that on. Half of a surrogate pair clears `is_unicode`.
  RAGGED_INLINE bool string(char*& out, bool& is_unicode) {
    if (!take('"')) return false;
    StringCopier copier{at_, end_, out};
    if (!copier.copy()) return false;
    at_ = copier.at, out = copier.out, is_unicode = copier.is_unicode;
    return true;
  }

  // `room` is how many more lists and objects may be opened. Strings are copied to `scratch`.
  bool skip_value(int room, char* scratch) {
    const auto skip_inner = [&] { return skip_value(room - 1, scratch); };
    const auto skip_member = [&] { return skip_string(scratch) && take(':') && skip_inner(); };
    if (take('[')) return room > 0 && entries(']', skip_inner);
    if (take('{')) return room > 0 && entries('}', skip_member);
    if (peek() == '"') return skip_string(scratch);
    double special;
    Number other;
    return take("true") || take("false") || take("null") || non_finite(special) || number(other);
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }

  bool advance(std::size_t count) {
    at_ += count;
    return true;
  }

  bool skip_digits() {
    const char* const start = at_;
    while (at_ < end_ && is_digit(*at_)) ++at_;
    return at_ > start;
  }

  bool skip_string(char* scratch) {
    bool is_unicode;
    return string(scratch, is_unicode);
  }

  const char *at_, *end_;
};

}  // namespace ragged::json
