// What a kernel needs to run on several threads.
#pragma once

#include "api.h"
#include "sizes.h"
#include "support.h"

namespace opc {

// What the kernels of one call share.
struct Call {
  opc_executor executor;
  int (*poll)();
  const char* error = nullptr;
  i64 unpolled_work = 0;

  void fail(const char* message) { __atomic_store_n(&error, message, __ATOMIC_SEQ_CST); }
  bool has_failed() const { return __atomic_load_n(&error, __ATOMIC_RELAXED); }
};

struct Loop {
  i64 extent, step;
};

constexpr int max_depth = 80;
using Box = void (*)(const void* body, const i64* begin, const i64* end);

OPC_SUPPORT_NAMESPACE {
[[maybe_unused]] void share_out(Call* call, i64 work, const Loop* loops, int depth, Box box, const void* body);
}

// Calls `body(begin, end)` on boxes that cover the nest. Their borders are multiples of each loop's step,
// so every element is computed by the same instructions however many threads there are.
template <int Depth, class Body> OPC_INLINE void parallel(Call* call, i64 work, const Loop (&loops)[Depth], const Body& body) {
  static_assert(Depth <= max_depth);
  const Box box = [](const void* context, const i64* begins, const i64* ends) {
    // No store can alias a local copy, so these stay in registers.
    const Body local = *static_cast<const Body*>(context);
    i64 begin[Depth], end[Depth];
    _Pragma("GCC unroll 8") for (int d = 0; d < Depth; ++d) begin[d] = begins[d], end[d] = ends[d];
    local(begin, end);
  };
  share_out(call, work, loops, Depth, box, &body);
}

}  // namespace opc

#ifndef OPC_LINKS_SUPPORT
#include "support/nests.h"
#endif
