// Scans JSON Lines into a tree of nodes. It takes any JSON as it comes, and only notes the kind of
// each value: which kinds a field may hold is decided later, once all the records have had a say.
#pragma once

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "json/cursor.h"
#include "json/doubles.h"
#include "json/node.h"

namespace ragged::json {

class Scanner {
 public:
  Scanner() : nodes_(1) {}

  // The node of the records themselves. A line that is not one is kBroken, and kept as text.
  Node* root() { return &nodes_.front(); }

  // Skips whatever is neither one of these dotted names, nor within or on the way to one.
  void choose(const std::vector<std::string>& names) {
    root()->wanted = Node::kSome;
    for (const std::string& name : names) {
      chosen_.insert(name);
      longest_chosen_ = std::max(longest_chosen_, name.size());
      for (auto dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
        on_the_way_.insert(name.substr(0, dot));
      }
    }
  }

  // For what is kept as text. It needs room for all that is scanned, which is under 2^31 bytes,
  // and for `kSlack` more.
  void copy_text_to(char* copy) { copy_ = out_ = copy; }

  // Takes whole lines. It stops, without counting it, at one that leaves it full.
  void scan(const char* text, Index size);

  bool is_full() const { return nodes_.size() - 1 - skipped.size() > most_nodes; }

  int most_nesting = 0;
  std::size_t most_nodes = 0;
  // The dotted names of the values that are kept as strings of their own JSON.
  std::unordered_set<std::string> raw;
  // The line of each record. Every line that is not blank counts as one.
  std::vector<Index> lines;
  Index line_count = 0;
  std::vector<std::string> skipped;

 private:
  // A key that is skipped gets a node too, so that it is named once, and is quick to find again.
  static constexpr std::size_t kMostSkipped = 1000;

  void read_line(Cursor& cursor, const char* begin) {
    Node& records = enter(*root());
    char* const out = out_;
    if (cursor.peek() != '{' || !read_value(cursor, records, most_nesting) ||
        !cursor.end_of_line()) {
      for (Node* node : in_line_) node->undo_line();
      out_ = out;
      cursor.skip_the_rest();
      add_text(records, kBroken, std::string_view(begin, cursor.at() - begin));
      cursor.end_of_line();
    }
    for (Node* node : in_line_) node->keep_line(lines.size());
    in_line_.clear();
    lines.push_back(line_count);
  }

  Node& enter(Node& node) {
    if (node.begin_line()) in_line_.push_back(&node);
    return node;
  }

  // `room` is how many more lists and objects may be opened.
  RAGGED_INLINE bool read_value(Cursor& cursor, Node& node, int room) {
    switch (cursor.peek()) {
      case '[':
        return room > 0 && cursor.take('[') && read_list(cursor, node, room - 1);
      case '{':
        return room > 0 && cursor.take('{') && read_object(cursor, node, room - 1);
      case '"':
        return read_string(cursor, node);
      case 't':
        return cursor.take("true") && node.add(kBool, 1);
      case 'f':
        return cursor.take("false") && node.add(kBool, 0);
      case 'n':
        return cursor.take("null") && node.add(kNull, 0);
      default:
        return read_number(cursor, node);
    }
  }

  RAGGED_INLINE bool read_string(Cursor& cursor, Node& node) {
    const char* const start = out_;
    bool is_unicode;
    return cursor.string(out_, is_unicode) &&
           node.add(is_unicode ? kString : kHalfSurrogate, copied_since(start));
  }

  bool read_raw(Cursor& cursor, Node& node, int room) {
    cursor.peek();
    const char* const start = cursor.at();
    return cursor.skip_value(room, out_) &&
           add_text(node, kString, std::string_view(start, cursor.at() - start));
  }

  bool add_text(Node& node, Kind kind, std::string_view text) {
    out_ += text.copy(out_, text.size());
    return node.add(kind, copied_since(out_ - text.size()));
  }

  std::uint64_t copied_since(const char* start) const {
    const std::uint32_t bounds[] = {std::uint32_t(start - copy_), std::uint32_t(out_ - copy_)};
    return read<std::uint64_t>(bounds);
  }

  RAGGED_NOINLINE bool read_list(Cursor& cursor, Node& node, int room) {
    if (!node.elements) {
      node.elements = &nodes_.emplace_back();
      node.elements->wanted = node.wanted;
      node.elements->name = node.name;
    }
    Node& elements = enter(*node.elements);
    return cursor.entries(']', [&] { return read_value(cursor, elements, room); }) &&
           node.add(kList, elements.size());
  }

  RAGGED_NOINLINE bool read_object(Cursor& cursor, Node& node, int room) {
    std::size_t next = 0;  // objects mostly have their keys in one order
    const auto read_member = [&] {
      Node* member = next < node.members.size() ? node.members[next] : nullptr;
      cursor.peek();
      if (!(member && cursor.take_here(member->spelling)) && !read_key(cursor, node, member)) {
        return false;
      }
      if (member) next = member->position + 1;
      if (!member || member->wanted == Node::kNone) return cursor.skip_value(room, out_);
      const Index owner = node.size();
      if (enter(*member).size() && member->owners.back() == owner) {
        member->repeated.push_back(member->size() - 1);
        return cursor.skip_value(room, out_);
      }
      member->owners.push_back(owner);
      return member->wanted == Node::kText ? read_raw(cursor, *member, room)
                                           : read_value(cursor, *member, room);
    };
    return cursor.entries('}', read_member) && node.add(kObject, 0);
  }

  // Takes a key and its colon, and finds its member.
  bool read_key(Cursor& cursor, Node& node, Node*& member) {
    const char* const start = cursor.at();
    char* key_end = out_;
    bool is_unicode;
    if (!cursor.string(key_end, is_unicode) || !cursor.take(':')) return false;
    const std::string_view key(out_, key_end - out_);
    member = node.member(key);
    if (!member && (member = new_member(node, key))) member->spelling.assign(start, cursor.at());
    return !is_full();
  }

  // Null if it is one skipped key too many.
  Node* new_member(Node& node, std::string_view key) {
    std::string name;
    if (node.wanted == Node::kSome || !raw.empty()) {
      name = (&node == root() ? "" : node.name + '.').append(key);
    }
    Node::Wanted wanted = node.wanted == Node::kAll ? Node::kAll : how_wanted(name);
    if (wanted == Node::kNone) {
      if (skipped.size() == kMostSkipped) return nullptr;
      skipped.push_back(name);
    } else if (raw.count(name)) {
      wanted = Node::kText;
    }
    Node& member = nodes_.emplace_back();
    member.key = key;
    member.name = name;
    member.wanted = wanted;
    node.add_member(member);
    return &member;
  }

  Node::Wanted how_wanted(const std::string& name) const {
    if (chosen_.count(name)) return Node::kAll;
    for (auto dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
      if (dot <= longest_chosen_ && chosen_.count(name.substr(0, dot))) return Node::kAll;
    }
    return on_the_way_.count(name) ? Node::kSome : Node::kNone;
  }

  bool read_number(Cursor& cursor, Node& node) {
    double value;
    if (cursor.non_finite(value)) return node.add(kFloat, bit_cast<std::uint64_t>(value));
    Number number;
    if (!cursor.number(number)) return false;
    constexpr std::uint64_t kSignBit = 1ull << 63;
    const std::uint64_t size = number.magnitude, lowest_bit = size & (0 - size);
    const bool is_negative = number.is_negative && size > 0;
    if (number.is_integer && !number.overflows && !(is_negative && size > kSignBit)) {
      const int range = is_negative ? kNegative : size >= kSignBit ? kHuge : kInteger;
      const bool is_inexact = size >> 53 && size / lowest_bit >> 53;
      const Kind kind = Kind(is_inexact ? range + kInexact - kInteger : range);
      return node.add(kind, is_negative ? 0 - size : size);
    }
    if (parse_double(number.text, value) &&
        (!number.is_integer || is_exactly(value, number.text))) {
      return node.add(number.is_integer ? kVast : kFloat, bit_cast<std::uint64_t>(value));
    }
    return add_text(node, kOutOfRange, number.text);
  }

  std::deque<Node> nodes_;  // unlike a vector, it never moves them
  std::vector<Node*> in_line_;
  std::unordered_set<std::string> chosen_, on_the_way_;
  std::size_t longest_chosen_ = 0;
  char *copy_ = nullptr, *out_ = nullptr;
};

}  // namespace ragged::json
