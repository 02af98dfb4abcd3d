// Uninitialised data. Beside each byte of memory lies a Junk: 0 if the byte is defined, and otherwise the
// undefined bits in the low half and their origin in the high half.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>

#include "report.h"

namespace checker {

using Junk = uint16_t;
constexpr Junk ALL_BITS = 0xff;
// What junk looks like: a large negative number in each type.
constexpr uint8_t JUNK_BYTE = 0xdb;

// An undefined byte that `what`, at the current call, gives rise to.
Junk junk_from(const char* what);
std::string origin_of(Junk);

inline Junk junk_bits(Junk source, unsigned bits) { return bits ? (source & ~ALL_BITS) | bits : 0; }

// The junk of an element that depends on all of these bytes.
inline Junk junk_in(const Junk* junk, int64_t bytes) {
  for (int64_t i = 0; i < bytes; ++i)
    if (junk[i]) return junk[i] | ALL_BITS;
  return 0;
}

inline bool is_defined(const Junk* junk, int64_t bytes) {
  return bytes == 0 || (junk[0] == 0 && !memcmp(junk, junk + 1, (bytes - 1) * sizeof(Junk)));
}

// Bytes with their junk: a part of a memory, or a packed copy of some of it.
struct Bytes {
  uint8_t* values;
  Junk* junk;

  Bytes operator+(int64_t offset) const { return {values + offset, junk + offset}; }
  void copy(Bytes from, int64_t count) const {
    memmove(values, from.values, count);
    memmove(junk, from.junk, count * sizeof(Junk));
  }
  void define(const void* from, int64_t count) const {
    memcpy(values, from, count);
    memset(junk, 0, count * sizeof(Junk));
  }
  void spoil(Junk with, int64_t count) const {
    if (!count) return;
    memset(values, JUNK_BYTE, count);
    junk[0] = with;
    for (int64_t done = 1; done < count; done *= 2)
      memcpy(junk + done, junk, std::min(done, count - done) * sizeof(Junk));
  }
  // Repeats the first `period` bytes.
  void extend(int64_t period, int64_t count) const {
    for (int64_t done = period; done < count; done *= 2)
      (*this + done).copy(*this, std::min(done, count - done));
  }
};

template <int64_t capacity>
struct Storage {
  alignas(64) uint8_t values[capacity];
  Junk junk[capacity];
  Bytes operator+(int64_t offset) { return {values + offset, junk + offset}; }
};

}  // namespace checker
