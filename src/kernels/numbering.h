// Numbers distinct keys from zero, in order of first appearance: whole numbers, or texts.
#pragma once
#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "kernels.h"

namespace betahat {

inline std::uint64_t mix(std::uint64_t a, std::uint64_t b = 0) {
  a = (a ^ a >> 32) * 0x9E3779B97F4A7C15u + b;
  return (a ^ a >> 29) * 0xBF58476D1CE4E5B9u;
}

struct WholeKey {
  Size value;
  bool missing() const { return false; }
  std::uint64_t hash() const { return mix(value); }
  bool operator==(WholeKey other) const { return value == other.value; }
};

// The length and two words tell texts of up to sixteen bytes apart, so only longer ones are read again.
struct TextKey {
  std::uint64_t head, tail;
  std::string_view text;

  TextKey() = default;
  explicit TextKey(std::string_view text) : head(0), tail(0), text(text) {
    const std::size_t n = text.size();
    if (n >= 8) {
      head = word<std::uint64_t>(0), tail = word<std::uint64_t>(n - 8);
      for (std::size_t at = 8; at + 8 < n; at += 8) head = mix(head, word<std::uint64_t>(at));
    } else if (n >= 4) {
      head = word<std::uint32_t>(0), tail = word<std::uint32_t>(n - 4);
    } else if (n) {
      head = word<std::uint8_t>(0) | word<std::uint8_t>(n / 2) << 8, tail = word<std::uint8_t>(n - 1);
    }
  }

  bool missing() const { return !text.data(); }
  std::uint64_t hash() const { return mix(head + text.size(), tail); }
  bool operator==(const TextKey& other) const {
    return head == other.head && tail == other.tail && text.size() == other.text.size() && (text.size() <= 16 || text == other.text);
  }

 private:
  template <class T>
  T word(std::size_t at) const {
    T value;
    std::memcpy(&value, text.data() + at, sizeof value);
    return value;
  }
};

// Open addressing, at most a quarter full. With many keys a lookup misses the cache twice, in the table and
// in the list of keys, so a batch asks for all its places and then for all its keys before it compares any.
template <class Key>
class Numbering {
 public:
  std::vector<Key> distinct;

  // A missing key gets -1.
  template <class KeyAt>
  void number(Size count, KeyAt key_at, std::int32_t* codes) {
    constexpr Size BATCH = 64;
    Key keys[BATCH];
    std::size_t places[BATCH];
    for (Size start = 0; start < count; start += BATCH) {
      const Size size = std::min(BATCH, count - start);
      if (4 * (distinct.size() + BATCH) > table.size()) grow();
      for (Size r = 0; r < size; r++) {
        keys[r] = Key{key_at(start + r)}, places[r] = keys[r].hash() >> shift;
        __builtin_prefetch(&table[places[r]]);
      }
      for (Size r = 0; r < size && distinct.size() > 1024; r++) __builtin_prefetch(distinct.data() + std::max(table[places[r]], 0));
      for (Size r = 0; r < size; r++) {
        if (keys[r].missing()) {
          codes[start + r] = -1;
          continue;
        }
        std::int32_t& code = find(keys[r], places[r]);
        if (code < 0) code = std::int32_t(distinct.size()), distinct.push_back(keys[r]);
        codes[start + r] = code;
      }
    }
  }

 private:
  int shift = 64 - 11;
  std::vector<std::int32_t> table = std::vector<std::int32_t>(std::size_t(1) << 11, -1);

  std::int32_t& find(const Key& key, std::size_t place) {
    while (table[place] >= 0 && !(distinct[table[place]] == key)) place = (place + 1) & (table.size() - 1);
    return table[place];
  }

  void grow() {
    table.assign(2 * table.size(), -1), shift--;
    for (std::size_t code = 0; code < distinct.size(); code++) find(distinct[code], distinct[code].hash() >> shift) = std::int32_t(code);
  }
};

// Returns the key of each code. It stays in bounds even if another thread changes the keys meanwhile.
inline std::vector<WholeKey> factorise(const Size* keys, Size count, std::int32_t* codes) {
  Size lowest = count ? keys[0] : 0, highest = lowest;
  for (Size r = 0; r < count; r++) lowest = std::min(lowest, keys[r]), highest = std::max(highest, keys[r]);
  std::uint64_t span = std::uint64_t(highest) - std::uint64_t(lowest);
  if (span >= std::uint64_t(8 * count + 64)) {
    Numbering<WholeKey> numbering;
    numbering.number(count, [=](Size r) { return keys[r]; }, codes);
    return std::move(numbering.distinct);
  }
  std::vector<std::int32_t> table(span + 1, -1);  // close together: the key is its own address
  std::vector<WholeKey> distinct(std::min(Size(span) + 1, count) + 1);
  std::int32_t found = 0;
  for (Size r = 0; r < count; r++) {  // without a branch, since whether a key is new cannot be foreseen
    Size key = keys[r];
    std::int32_t &slot = table[std::min(std::uint64_t(key) - std::uint64_t(lowest), span)], is_new = slot >> 31;
    distinct[found] = {key};
    codes[r] = slot += is_new & (found + 1);
    found -= is_new;
  }
  distinct.resize(found), distinct.shrink_to_fit();
  return distinct;
}

}  // namespace betahat
