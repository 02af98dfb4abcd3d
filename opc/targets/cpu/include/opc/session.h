// Calls whose outputs the library allocates, and sessions, which keep state from call to call.
#pragma once

#include "model.h"

namespace opc {

constexpr int max_rank = 33;

// It may be given the memory of the input `over`. If data decides its sizes, it `is_sized` by the call.
struct Output {
  int rank, itemsize, over;
  bool is_sized;
};

// It is stored with `axis` outermost. It starts as the `weight`, repeated to fill `shape`, unless that is -1.
struct State {
  int input, output, axis, weight;
  i64 weight_bytes;
  const i64* shape;
};

struct Interface {
  int input_count, output_count, state_count;
  const Output* outputs;
  const State* states;
  const char* (*infer)(const opc_tensor* inputs, opc_tensor* outputs);
  const char* (*execute)(void* model, const opc_tensor* inputs, opc_tensor* outputs, Journal* journal);
};

OPC_SUPPORT_NAMESPACE {

struct Session;

[[maybe_unused]] const char* call_allocating(const Interface&, void* model, const opc_tensor* inputs, opc_tensor* outputs, Journal*);
[[maybe_unused]] const char* create_session(const Interface&, void* model, const void* const* weights, Session** session);
[[maybe_unused]] void destroy_session(Session* session);
[[maybe_unused]] const char* set_state(Session* session, i64 input, const opc_tensor* value);
[[maybe_unused]] const char* get_state(const Session* session, i64 input, opc_tensor* value);
[[maybe_unused]] const char* call_in_session(Session* session, const opc_tensor* inputs, opc_tensor* outputs);

}
}  // namespace opc
