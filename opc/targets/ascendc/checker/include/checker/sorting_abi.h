// What the calls of sorting.h ask of the runtime.
#pragma once

#include "abi.h"

namespace checker {

struct Merge {
  const Local* lists[4];
  const uint32_t* lengths;
  bool stops_when_exhausted;
  int64_t valid, repeats;
};

// Sorts each 32 records, or with `tmp` all of them.
void sort_groups(Call, const Local& dst, const Local& scores, const Local& indices, int64_t repeats, const Local* tmp);
void split_records(Call, const Local& scores, const Local& indices, const Local& src, int64_t repeats);
// `taken` gets the number of records that each list gave.
void merge_lists(Call, const Local& dst, const Merge&, uint16_t* taken);
void gather_blocks(Call, Operand dst, const Local& src, const Local& offsets, int64_t repeats);

}  // namespace checker
