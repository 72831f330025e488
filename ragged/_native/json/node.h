// The values that some lines of JSON have at one place, such as under one key.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "access.h"

namespace ragged::json {

// What a value can be. `Kind` in _io/records/kinds.py has the same numbers, and explains them.
enum Kind : std::uint8_t {
  kNull,
  kList,
  kObject,
  kBool,
  kString,
  kFloat,
  kInteger,
  kNegative,
  kHuge,
  kInexact,
  kInexactNegative,
  kInexactHuge,
  kVast,
  kOutOfRange,
  kHalfSurrogate,
  kBroken,
  kKindCount
};

// How many records have a kind of value, and the first that does.
struct Tally {
  Index records = 0, first = 0;
};

class Node {
 public:
  Index size() const { return kinds.size(); }

  RAGGED_INLINE bool add(Kind kind, std::uint64_t item) {
    kinds.push_back(kind);
    items.push_back(item);
    kinds_in_line_ |= 1 << kind;
    return true;
  }

  Node* member(std::string_view its_key) const {
    const auto found = members_by_key_.find(its_key);
    return found == members_by_key_.end() ? nullptr : found->second;
  }

  void add_member(Node& member) {
    member.position = members.size();
    members.push_back(&member);
    members_by_key_.emplace(member.key, &member);
  }

  // What a line adds is kept or undone once the line has been read. False if it has already begun.
  bool begin_line() {
    if (is_in_line_) return false;
    size_before_ = size();
    return is_in_line_ = true;
  }

  void keep_line(Index record) {
    for (int kind = 0; kinds_in_line_; ++kind, kinds_in_line_ >>= 1) {
      if (kinds_in_line_ & 1 && tallies[kind].records++ == 0) tallies[kind].first = record;
    }
    is_in_line_ = false;
  }

  void undo_line() {
    kinds.resize(size_before_);
    items.resize(size_before_);
    if (Index(owners.size()) > size_before_) owners.resize(size_before_);
    while (!repeated.empty() && repeated.back() >= size_before_) repeated.pop_back();
    kinds_in_line_ = 0;
    is_in_line_ = false;
  }

  // Frees all but `kinds`, once the values have been copied.
  void release() {
    decltype(items)().swap(items);
    decltype(owners)().swap(owners);
  }

  std::vector<Kind> kinds;
  // The bits of a number, or where a list ends among `elements`. For what is kept as text, two
  // uint32: where it starts and ends in the scanner's copy.
  std::vector<std::uint64_t> items;
  std::array<Tally, kKindCount> tallies;

  // What the lists here hold, and what the objects here hold under each key.
  Node* elements = nullptr;
  std::vector<Node*> members;

  // For a member: its key, its place among the members, and which of the parent's values has each
  // of its own. A value is listed in `repeated` for each further time that its key was given.
  std::string key;
  std::string spelling;  // of the key and its colon, as first seen
  std::size_t position = 0;
  std::vector<Index> owners, repeated;

  // Whether all, some or none of what is here was asked for, or its text. `name` has the keys so
  // far, if anything depends on them.
  enum Wanted { kAll, kSome, kNone, kText } wanted = kAll;
  std::string name;

 private:
  std::unordered_map<std::string_view, Node*> members_by_key_;
  unsigned kinds_in_line_ = 0;
  bool is_in_line_ = false;
  Index size_before_ = 0;
};

}  // namespace ragged::json
