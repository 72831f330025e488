// Reads the tokens of one line of JSON. A function that returns false has met something else.
#pragma once

#include <charconv>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

namespace ragged::json {

struct Number {
  std::string_view text;
  bool is_integer, is_negative;
  // Of an integer. `overflows` if that does not fit.
  std::uint64_t magnitude;
  bool overflows;
};

// A place in one line of JSON. Each method moves past what it is named for, or returns false.
// The text is UTF-8, in which bytes that could not be decoded stand as surrogates.
class Cursor {
 public:
  Cursor(const char* begin, const char* end) : at_(begin), end_(end) {}

  // The next character that is not a space, or zero at the end.
  char peek() {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\t')) ++at_;
    return at_ < end_ ? *at_ : 0;
  }

  bool is_at_end() { return peek() == 0 && at_ == end_; }

  bool take(char wanted) { return peek() == wanted && advance(1); }

  bool take(std::string_view word) { return peek() == word[0] && take_here(word); }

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

  // Appends a string as UTF-8. Half of a surrogate pair clears `is_unicode`.
  bool string(std::string& out, bool& is_unicode) {
    if (!take('"')) return false;
    for (;;) {
      const char* at = at_;
      for (; at < end_ && is_plain(*at); ++at) out.push_back(*at);
      at_ = at;
      if (take_here('"')) return true;
      if (!(take_here('\\') ? escape(out, is_unicode) : below_surrogates(out))) return false;
    }
  }

  bool skip_value(int room = 200) {
    const auto skip_inner = [&] { return room > 0 && skip_value(room - 1); };
    if (take('[')) return entries(']', skip_inner);
    if (take('{')) return entries('}', [&] { return skip_string() && take(':') && skip_inner(); });
    if (peek() == '"') return skip_string();
    double special;
    Number other;
    return take("true") || take("false") || take("null") || non_finite(special) || number(other);
  }

 private:
  static bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static bool is_plain(unsigned char c) { return c >= ' ' && c != 0xed && c != '"' && c != '\\'; }

  bool advance(std::size_t count) {
    at_ += count;
    return true;
  }

  // As `take`, with no spaces before it.
  bool take_here(char wanted) { return at_ < end_ && *at_ == wanted && advance(1); }

  bool take_here(std::string_view word) {
    return std::string_view(at_, end_ - at_).substr(0, word.size()) == word && advance(word.size());
  }

  bool skip_digits() {
    const char* const start = at_;
    while (at_ < end_ && is_digit(*at_)) ++at_;
    return at_ > start;
  }

  bool skip_string() {
    thread_local std::string ignored;
    bool is_unicode;
    ignored.clear();
    return string(ignored, is_unicode);
  }

  bool hexadecimal(std::uint32_t& code) {
    return end_ - at_ >= 4 && std::from_chars(at_, at_ + 4, code, 16).ptr == at_ + 4 && advance(4);
  }

  bool escape(std::string& out, bool& is_unicode) {
    constexpr std::string_view letters = "\"\\/bfnrt", meanings = "\"\\/\b\f\n\r\t";
    if (at_ < end_ && letters.find(*at_) != letters.npos) {
      out.push_back(meanings[letters.find(*at_++)]);
      return true;
    }
    std::uint32_t code = 0, low = 0;
    if (!take_here('u') || !hexadecimal(code)) return false;
    Cursor ahead = *this;
    if (code >> 10 == 0x36 && ahead.take_here("\\u") && ahead.hexadecimal(low) &&
        low >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
      *this = ahead;
    }
    if (is_surrogate(code)) is_unicode = false;
    int following = continuation_bytes(code);
    out.push_back(char((following ? 0xff80 >> following : 0) | code >> 6 * following));
    while (following--) out.push_back(char(0x80 | (code >> 6 * following & 0x3f)));
    return true;
  }

  // Takes a character whose first byte is 0xed, unless it is a surrogate.
  bool below_surrogates(std::string& out) {
    if (end_ - at_ < 3 || at_[0] != '\xed' || static_cast<unsigned char>(at_[1]) >= 0xa0)
      return false;
    out.append(at_, 3);
    return advance(3);
  }

  static bool is_surrogate(std::uint32_t code) { return code >> 11 == 0x1b; }
  static int continuation_bytes(std::uint32_t code) {
    return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  }

  const char *at_, *end_;
};

}  // namespace ragged::json
