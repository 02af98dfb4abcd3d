// What a kernel needs to run on several threads.
#pragma once

#include "api.h"
#include "sizes.h"
#include "support.h"

namespace opc {

// A message whose status is the byte before it.
#define OPC_FAILURE(status, text) (&(OPC_TAG_##status text)[1])
#define OPC_TAG_BAD_ARGUMENT "\001"
#define OPC_TAG_BAD_WEIGHTS "\002"
#define OPC_TAG_BAD_INDEX "\003"
#define OPC_TAG_BAD_SIZE "\004"
#define OPC_TAG_ASSERTION_FAILED "\005"
#define OPC_TAG_OUT_OF_MEMORY "\006"
#define OPC_TAG_INTERRUPTED "\007"

constexpr const char* out_of_memory = OPC_FAILURE(OUT_OF_MEMORY, "there is not enough memory");
constexpr const char* interrupted = OPC_FAILURE(INTERRUPTED, "the call was interrupted");

// What a session's state held where a call has overwritten it.
struct Journal {
  bool (*note)(Journal* journal, void* place, i64 bytes);
};

// What the kernels of one call share.
struct Call {
  opc_executor executor;
  int (*poll)();
  Journal* journal = nullptr;
  const char* error = nullptr;
  i64 unpolled_work = 0, steps = 0, next_poll = 0;

  void fail(const char* message) { __atomic_store_n(&error, message, __ATOMIC_SEQ_CST); }
  bool has_failed() const { return __atomic_load_n(&error, __ATOMIC_RELAXED); }

  bool may_overwrite(void* place, i64 bytes) {
    if (!journal || journal->note(journal, place, bytes)) return true;
    return fail(out_of_memory), false;
  }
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
