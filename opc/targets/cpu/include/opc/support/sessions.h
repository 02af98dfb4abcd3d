// A session's state grows where it lies, and is put back as it was if a call fails.
#pragma once

#include "../session.h"

namespace opc {
OPC_SUPPORT_NAMESPACE {

inline i64 byte_count(const i64* shape, i64 rank, i64 itemsize) {
  for (i64 axis = 0; axis < rank; ++axis) itemsize = checked_multiply(itemsize, shape[axis]);
  return itemsize;
}

const char* call_allocating(const Interface& model, void* loaded, const opc_tensor* inputs, opc_tensor* outputs, Journal* journal) {
  const char* error = model.infer(inputs, outputs);
  bool* const is_ours = error ? nullptr : static_cast<bool*>(calloc(model.output_count + 1, 1));
  if (!is_ours) return error ? error : out_of_memory;
  for (int k = 0; k < model.output_count && !error; ++k) {
    const Output& output = model.outputs[k];
    is_ours[k] = output.is_sized || !outputs[k].data;
    if (is_ours[k]) outputs[k].data = output.is_sized ? nullptr : allocate(byte_count(outputs[k].shape, output.rank, output.itemsize));
    if (!output.is_sized && !outputs[k].data) error = out_of_memory;
  }
  if (!error) error = model.execute(loaded, inputs, outputs, journal);
  for (int k = 0; k < model.output_count && error; ++k) {
    if (is_ours[k]) release(static_cast<char*>(outputs[k].data)), outputs[k].data = nullptr;
  }
  free(is_ours);
  return error;
}

// One state. `spare` receives a value that cannot be written over the old one.
struct Kept {
  Heap memory, spare;
  i64 bytes, shape[max_rank], next_shape[max_rank];
  bool is_set;
};

// The old bytes follow it.
struct Undo {
  Undo* earlier;
  void* place;
  i64 bytes;
};

struct Session : Journal {
  const Interface* model;
  void* loaded;
  Kept* kept;
  opc_tensor* tensors;
  Undo* latest;

  const Output& output(int k) const { return model->outputs[model->states[k].output]; }

  int state_at(i64 input) const {
    for (int k = 0; k < model->state_count; ++k) {
      if (model->states[k].input == input) return k;
    }
    return -1;
  }

  bool remember(void* place, i64 bytes) {
    bool is_state = false;
    for (int k = 0; k < model->state_count; ++k) is_state |= uintptr_t(place) - uintptr_t(kept[k].memory.data) < u64(kept[k].bytes);
    if (!is_state) return true;
    Undo* const undo = static_cast<Undo*>(malloc(sizeof(Undo) + bytes));
    if (!undo) return false;
    *undo = {latest, place, bytes};
    __builtin_memcpy(undo + 1, place, bytes);
    return latest = undo, true;
  }

  void close_journal(bool undoes) {
    while (Undo* const undo = latest) {
      if (undoes) __builtin_memcpy(undo->place, undo + 1, undo->bytes);
      latest = undo->earlier;
      free(undo);
    }
  }
};

constexpr const char* not_state = OPC_FAILURE(BAD_ARGUMENT, "that input is no state, or the tensor does not have its rank");
constexpr const char* unset_state = OPC_FAILURE(BAD_ARGUMENT, "a state has not been set");

// Copies between the model's order of axes, which `shape` has, and the stored one.
inline void reorder(char* to, const char* from, const i64* shape, int rank, int axis, i64 itemsize, bool stores) {
  const i64 outer = byte_count(shape, axis, 1), length = rank ? shape[axis] : 1;
  const i64 run = rank ? byte_count(shape + axis + 1, rank - axis - 1, itemsize) : itemsize;
  for (i64 i = 0; i < outer && run; ++i) {
    for (i64 j = 0; j < length; ++j) {
      const i64 plain = (i * length + j) * run, stored = (j * outer + i) * run;
      __builtin_memcpy(to + (stores ? stored : plain), from + (stores ? plain : stored), run);
    }
  }
}

inline int stored_place(int axis, int first) { return axis == first ? 0 : axis + (axis < first); }

const char* set_state(Session* session, i64 input, const opc_tensor* value) {
  const int k = session->state_at(input);
  if (k < 0 || !is_valid(*value, session->output(k).rank) || !has_data(*value)) return not_state;
  const int rank = session->output(k).rank, first = session->model->states[k].axis, itemsize = session->output(k).itemsize;
  Kept& kept = session->kept[k];
  const i64 bytes = byte_count(value->shape, rank, itemsize);
  if (!kept.memory.grow(0, bytes)) return out_of_memory;
  reorder(kept.memory.data, static_cast<const char*>(value->data), value->shape, rank, first, itemsize, true);
  for (int axis = 0; axis < rank; ++axis) kept.shape[stored_place(axis, first)] = value->shape[axis];
  kept.bytes = bytes, kept.is_set = true;
  return nullptr;
}

const char* get_state(const Session* session, i64 input, opc_tensor* value) {
  const int k = session->state_at(input);
  if (k < 0 || value->rank != session->output(k).rank || (value->rank && !value->shape)) return not_state;
  const int rank = session->output(k).rank, first = session->model->states[k].axis;
  const Kept& kept = session->kept[k];
  if (!kept.is_set) return unset_state;
  for (int axis = 0; axis < rank; ++axis) value->shape[axis] = kept.shape[stored_place(axis, first)];
  if (value->data) reorder(static_cast<char*>(value->data), kept.memory.data, value->shape, rank, first, session->output(k).itemsize, false);
  return nullptr;
}

void destroy_session(Session* session) {
  if (!session) return;
  for (int k = 0; session->kept && k < session->model->state_count; ++k) session->kept[k].~Kept();
  free(session->kept), free(session->tensors), free(session);
}

const char* create_session(const Interface& model, void* loaded, const void* const* weights, Session** result) {
  Session* const session = *result = static_cast<Session*>(calloc(1, sizeof(Session)));
  if (!session) return out_of_memory;
  session->note = [](Journal* self, void* place, i64 bytes) { return static_cast<Session*>(self)->remember(place, bytes); };
  session->model = &model, session->loaded = loaded;
  session->kept = static_cast<Kept*>(calloc(model.state_count + 1, sizeof(Kept)));
  session->tensors = static_cast<opc_tensor*>(calloc(model.input_count + model.output_count + 1, sizeof(opc_tensor)));
  const char* error = session->kept && session->tensors ? nullptr : out_of_memory;
  for (const State* state = model.states; !error && state < model.states + model.state_count; ++state) {
    if (state->weight < 0) continue;
    const Output& output = model.outputs[state->output];
    const i64 bytes = byte_count(state->shape, output.rank, output.itemsize);
    Heap filled;
    if (!filled.reserve(bytes)) error = out_of_memory;
    for (i64 at = 0; !error && at < bytes; at += state->weight_bytes) __builtin_memcpy(filled.data + at, weights[state->weight], state->weight_bytes);
    const opc_tensor value{filled.data, output.rank, const_cast<i64*>(state->shape)};
    if (!error) error = set_state(session, state->input, &value);
  }
  if (error) destroy_session(session), *result = nullptr;
  return error;
}

const char* call_in_session(Session* session, const opc_tensor* inputs, opc_tensor* outputs) {
  const Interface& model = *session->model;
  opc_tensor *const in = session->tensors, *const out = in + model.input_count;
  for (int k = 0; k < model.input_count; ++k) in[k] = inputs[k];
  for (int k = 0; k < model.output_count; ++k) out[k] = outputs[k];
  for (int k = 0; k < model.state_count; ++k) {
    Kept& kept = session->kept[k];
    if (!kept.is_set) return unset_state;
    in[model.states[k].input] = {kept.memory.data, session->output(k).rank, kept.shape};
    out[model.states[k].output] = {nullptr, session->output(k).rank, kept.next_shape};
  }
  if (const char* error = model.infer(in, out)) return error;
  for (int k = 0; k < model.state_count; ++k) {
    const Output& output = session->output(k);
    if (output.is_sized) continue;
    Kept& kept = session->kept[k];
    const bool is_in_place = output.over == model.states[k].input;
    Heap& target = is_in_place ? kept.memory : kept.spare;
    if (!target.grow(is_in_place ? kept.bytes : 0, byte_count(kept.next_shape, output.rank, output.itemsize))) return out_of_memory;
    in[model.states[k].input].data = kept.memory.data, out[model.states[k].output].data = target.data;
  }
  const char* const error = call_allocating(model, session->loaded, in, out, session);
  session->close_journal(error);
  if (error) return error;
  for (int k = 0; k < model.state_count; ++k) {
    Kept& kept = session->kept[k];
    opc_tensor& next = out[model.states[k].output];
    if (session->output(k).is_sized) release(kept.spare.data), kept.spare.data = static_cast<char*>(next.data);
    if (next.data != kept.memory.data) kept.memory.swap(kept.spare);
    for (int axis = 0; axis < next.rank; ++axis) kept.shape[axis] = next.shape[axis];
    kept.bytes = byte_count(kept.shape, next.rank, session->output(k).itemsize);
    next = outputs[model.states[k].output];
  }
  for (int k = 0; k < model.output_count; ++k) outputs[k] = out[k];
  return nullptr;
}

}
}  // namespace opc
