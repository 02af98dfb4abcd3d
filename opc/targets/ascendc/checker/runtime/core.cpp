#include "core.h"

#include <cfloat>

namespace checker {

constexpr const char* UNIT_HINT =
    "put the call under `if ASCEND_IS_AIC` or `if ASCEND_IS_AIV`, and declare the kernel's type";

template <class Visit>
void LocalMemory::track(int64_t address, int64_t bytes, bool is_write, Visit visit) {
  for (int64_t end = address + bytes; address < end;) {
    int64_t block = address / BLOCK, stop = std::min(end, (block + 1) * BLOCK);
    bool is_whole = stop - address == BLOCK;
    if (is_whole && !is_split_[block]) {
      visit(blocks_[block]);
    } else {
      if (!is_split_[block]) std::fill_n(bytes_ + block * BLOCK, BLOCK, blocks_[block]);
      for (int64_t at = address; at < stop; ++at) visit(bytes_[at]);
      is_split_[block] = !(is_whole && is_write);
      if (!is_split_[block]) blocks_[block] = bytes_[address];
    }
    address = stop;
  }
}

Bytes LocalMemory::read(const Tensor& tensor, int64_t offset, int64_t bytes) {
  require_inside(tensor, offset, bytes);
  Order& order = core->order;
  track(tensor.begin + offset, bytes, false, [&](Accesses& last) {
    order.require_after(last.write, READ_AFTER_WRITE, tensor.role);
    last.reads[order.pipe] = order.stamp;
  });
  return memory + (tensor.begin + offset);
}

Bytes LocalMemory::write(const Tensor& tensor, int64_t offset, int64_t bytes) {
  require_inside(tensor, offset, bytes);
  Order& order = core->order;
  track(tensor.begin + offset, bytes, true, [&](Accesses& last) {
    for (Stamp read : last.reads) order.require_after(read, WRITE_AFTER_READ, tensor.role);
    order.require_after(last.write, WRITE_AFTER_WRITE, tensor.role);
    last = {order.stamp, {}};
  });
  return memory + (tensor.begin + offset);
}

bool LocalMemory::was_written_by(Stamp stamp, int64_t address) const {
  return (is_split_[address / BLOCK] ? bytes_[address] : blocks_[address / BLOCK]).write == stamp;
}

void issue(Call call, Pipe pipe) {
  current_call = call;
  if (pipe >= MTE1 && !soc.is_910b) fault("unsupported", "the checker has the Cube unit of ascend910b only");
  if (on_cube() ? pipe == VECTOR : pipe >= MTE1)
    fault("unit", on_cube() ? "a Cube core has no vector unit" : "a vector core has no Cube unit", UNIT_HINT);
  core->order.issue(pipe);
  Counts& counts = core->counts;
  if (pipe == CUBE) return;
  ++(pipe == SCALAR ? counts.scalar_accesses : pipe == VECTOR ? counts.vector_instructions : counts.copies);
}

Memory memory_of(const Local& tensor) {
  int memory = UB;
  while (memory + 1 < MEMORIES && tensor.floor >= EXTENTS[memory + 1].begin) ++memory;
  return Memory(memory);
}

Tensor use(const Local& tensor, const char* role, int64_t alignment, Memory memory) {
  if (tensor.buffer == Local::UNSET || tensor.buffer >= int32_t(core->buffers.size()))
    fault("queue", text("%s has no memory", role), "take it from AllocTensor, DeQue or Get");
  if (tensor.buffer != Local::UNMANAGED) {
    const Buffer& buffer = core->buffers[tensor.buffer];
    if (buffer.state == Buffer::GONE || buffer.state == Buffer::FREE || buffer.lease != tensor.lease)
      fault("queue", text("%s is used after it was freed; its buffer was last touched by %s at %s", role,
                          buffer.last_change.name, place(buffer.last_change.site).c_str()));
  }
  if (Memory own = memory_of(tensor); own != memory)
    fault("unit", text("%s is in %s, and must be in %s", role, EXTENTS[own].name, EXTENTS[memory].name),
          on_cube() == (own == UB) ? UNIT_HINT : "");
  if (tensor.begin % alignment)
    fault("alignment", text("%s starts %ld bytes into %s, and must start on a multiple of %ld", role,
                            tensor.begin - (memory == UB ? tensor.floor : EXTENTS[memory].begin),
                            memory == UB ? "its buffer" : EXTENTS[memory].name, alignment));
  return {tensor, role};
}

void require_inside(const Tensor& tensor, int64_t offset, int64_t bytes) {
  int64_t from = tensor.begin + offset;
  if (bytes >= 0 && from >= tensor.floor && from <= tensor.end - bytes) return;
  const Memory memory = memory_of(tensor);
  // The vendor's own samples place tensors on the Cube that are short of their last fractals.
  const bool is_placed = memory != UB && tensor.buffer == Local::UNMANAGED;
  if (is_placed && bytes >= 0 && from >= tensor.floor && from <= EXTENTS[memory].end - bytes)
    return warn("declared-length",
                "goes past the length that a tensor was given, though it stays inside its memory");
  fault("bounds",
        text("%s needs bytes %ld to %ld of a buffer of %ld bytes in %s", tensor.role, from - tensor.floor,
             from - tensor.floor + bytes, tensor.end - tensor.floor, EXTENTS[memory].name));
}

void require_apart(const Tensor& a, int64_t a_bytes, const Tensor& b, int64_t b_bytes) {
  if (a_bytes && b_bytes && a.begin < b.begin + b_bytes && b.begin < a.begin + a_bytes)
    fault("overlap", text("%s must not overlap %s", a.role, b.role));
}

void require_type(Type type, Types on_910b, Types on_310p) {
  Types allowed = soc.is_910b ? on_910b : on_310p;
  if (allowed >> type & 1) return;
  if (!allowed) fault("unsupported", text("%s does not have this call", soc.name));
  std::string names;
  for (int other = 0; other < OTHER; ++other)
    if (allowed >> other & 1) names += text("%s%s", names.empty() ? "" : ", ", name_of(Type(other)));
  fault("unsupported", text("%s does not have this call for %s", soc.name, name_of(type)),
        "it takes " + names);
}

void require_range(const char* what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most)
    fault("count", text("%s is %ld, and must be %ld to %ld", what, value, least, most));
}

void saturate(Type type, Bytes results, int64_t count) {
  if (!(soc.saturating >> type & 1)) return;
  const int size = size_of(type);
  for (int64_t at = 0; at < count * size; at += size) {
    double value = load(type, results.values + at);
    if (std::isfinite(value)) continue;
    value = std::isnan(value) ? 0 : std::copysign(type == F16 ? 65504 : FLT_MAX, value);
    store(type, &value, results.values + at, 1);
    if (!junk_in(results.junk + at, size))
      warn("saturation", text("a result is infinite or NaN, and %s gives the largest %s or 0 in its place",
                              soc.name, name_of(type)));
  }
}

void take_stack(int64_t bytes) {
  if (!core) return;
  const int64_t before = std::exchange(core->stack_bytes, core->stack_bytes + bytes);
  if (before <= soc.stack_bytes && core->stack_bytes > soc.stack_bytes)
    warn("stack", text("the tensors in scope take more than the %ld bytes of a core's stack; define "
                       "K_MAX_SHAPE_DIM as 0, and name fewer",
                       soc.stack_bytes));
}

bool is_nothing(const char* what, int64_t amount) {
  if (amount < 0) fault("count", text("%s is negative: %ld", what, amount));
  if (amount == 0 && !soc.is_910b)
    fault("count", text("%s is 0, which is not documented as harmless on %s", what, soc.name),
          "skip the call");
  return amount == 0;
}

void require_api_scratch() {
  if (core->tops[UB] > soc.ub_bytes - API_SCRATCH)
    fault("ub-overflow",
          text("the call works in the last 8 KiB of the Unified Buffer, so buffers may take %ld bytes, but "
               "they take %ld",
               soc.ub_bytes - API_SCRATCH, core->tops[UB]));
}

Tensor claim_scratch(const Local* tmp, Scratch need) {
  Tensor scratch = use(tmp ? *tmp : unallocated(current_call, U8), "tmp");
  int64_t bytes = scratch.end - scratch.begin;
  if (bytes < need.least)
    fault(tmp ? "bounds" : "ub-overflow",
          text("the call needs %ld bytes of scratch, and %s has %ld", need.least,
               tmp ? "tmp" : "the unallocated Unified Buffer", bytes));
  scratch.end = scratch.begin + std::min(bytes, need.most);
  return scratch;
}

void spoil_scratch(const Tensor& scratch, int64_t bytes) {
  if (bytes) core->ub->write(scratch, 0, bytes).spoil(junk_from("the scratch of the call"), bytes);
}

uint8_t* address_of(const Local& tensor) { return core->ub->memory.values + tensor.begin; }

void get_value(Call call, const Local& from, int64_t index, void* value, size_t bytes) {
  issue(call, SCALAR);
  Bytes element = core->ub->read(use(from, "the tensor", 1), index * bytes, bytes);
  if (Junk junk = junk_in(element.junk, bytes))
    fault("uninitialised",
          text("element %ld is uninitialised: it comes from %s", index, origin_of(junk).c_str()));
  memcpy(value, element.values, bytes);
}

void set_value(Call call, const Local& to, int64_t index, const void* value, size_t bytes) {
  issue(call, SCALAR);
  core->ub->write(use(to, "the tensor", 1), index * bytes, bytes).define(value, bytes);
}

void dump(Call call, const Local& from, uint32_t tag, int64_t count) {
  current_call = call;
  Tensor tensor = use(from, "the tensor", 1, memory_of(from));
  require_inside(tensor, 0, count * tensor.size());
  print("DumpTensor %u, block %ld:", tag, current_block);
  for (int64_t i = 0; i < count; ++i) {
    Bytes element = core->ub->memory + (tensor.begin + i * tensor.size());
    junk_in(element.junk, tensor.size()) ? print(" junk") : print(" %g", load(tensor.type, element.values));
  }
  print("\n");
}

}  // namespace checker
