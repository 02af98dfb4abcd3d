// Global memory: the operator's tensors, its workspace and its tiling data, with the last store to each byte.
#pragma once

#include <unordered_map>

#include "core.h"

namespace checker {

struct Region {
  enum Kind { INPUT, OUTPUT, WORKSPACE, TILING } kind;
  std::string name;
  size_t index;
  uint8_t* values;
  int64_t bytes;
  int element_bytes;
  bool starts_defined;
  // For each byte. Pages that nothing touches cost nothing.
  Junk* junk;
  uint32_t* stores;
  bool was_written = false, has_junk = false;
  int64_t furthest_read = 0;
  // The scalar store that last dirtied each 64-byte line.
  std::unordered_map<int64_t, uint32_t> dirty_lines{};
};

inline std::deque<Region> regions;
// How many launches are over.
inline int64_t epoch = 0;

// Unreadable memory surrounds each region, so that a stray pointer names the tensor that it left.
Region& add_region(Region::Kind, const std::string& name, int64_t bytes, int element_bytes,
                   bool starts_defined);

// A checked place in a region.
struct Address {
  Region* region;
  int64_t offset;
};

Address locate(const Global&, int64_t offset, int64_t bytes);
void read_global(Address, int64_t bytes, Bytes into);
void write_global(Address, int64_t bytes, Bytes from, Atomic = Atomic::NONE, Type = OTHER);
void require_atomic_type(Type);
// The host has written these bytes, or is about to read them. A program may copy more than it looks at.
void define_global(Address, int64_t bytes);
void require_written(Address, int64_t bytes, bool may_have_gaps = false);

}  // namespace checker
