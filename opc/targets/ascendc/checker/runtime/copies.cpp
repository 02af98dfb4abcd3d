// DataCopy and DataCopyPad.
#include "cube.h"

namespace checker {
namespace {

bool is_padded(const Bursts& bursts) { return bursts.form >= Bursts::PADDED; }

// Checks the parameters, and returns whether anything moves.
bool moves(const Bursts& bursts, Type type) {
  constexpr Types COPIED = BYTES | WORDS | types({I64, U64, F64});
  require_type(type == BOOL ? U8 : type, COPIED | types({BF16}), is_padded(bursts) ? 0 : COPIED);
  require_range("blockCount", bursts.count, 0, 4095);
  if (is_nothing("blockCount", bursts.count) || is_nothing("the length", bursts.length)) return false;
  if (bursts.form == Bursts::COUNT && bursts.length % BLOCK)
    fault("copy-length",
          text("%ld elements are %ld bytes, which the device rounds down to %ld",
               bursts.length / size_of(type), bursts.length, bursts.length / BLOCK * BLOCK),
          soc.is_910b ? "copy a multiple of 32 bytes, or use DataCopyPad" : "copy a multiple of 32 bytes");
  if (bursts.form == Bursts::BLOCKS) require_range("blockLen", bursts.length / BLOCK, 1, UINT16_MAX);
  if (is_padded(bursts))
    require_range("blockLen", bursts.length, 1, bursts.form == Bursts::PADDED ? 2097151 : UINT16_MAX);
  if (bursts.length % size_of(type))
    fault("copy-length",
          text("blockLen is %ld bytes, which is not a whole number of %s", bursts.length, name_of(type)));
  int64_t widest_gap = bursts.form == Bursts::PADDED ? UINT32_MAX : UINT16_MAX;
  require_range("srcStride", bursts.src_gap, 0, widest_gap);
  require_range("dstStride", bursts.dst_gap, 0, widest_gap);
  return true;
}

// The tensor at the core's end of a copy to or from global memory.
Tensor use_near(const Local& tensor, const char* role, const Bursts& bursts) {
  if (on_cube() && is_padded(bursts)) fault("unsupported", "a Cube core does not have this call");
  return use(tensor, role, BLOCK, on_cube() ? L1 : UB);
}

Address locate_burst(const Global& tensor, const Bursts& bursts, int64_t gap, int64_t index) {
  Address at = locate(tensor, index * (bursts.length + gap * (is_padded(bursts) ? 1 : BLOCK)), bursts.length);
  if (!is_padded(bursts) && at.offset % size_of(tensor.type))
    fault("alignment", text("byte %ld of %s is not the start of a %s", at.offset, at.region->name.c_str(),
                            name_of(tensor.type)));
  return at;
}

// Fills a burst of `bytes` around its data, which is at `left`.
void pad(Bytes burst, int64_t left, int64_t length, int64_t bytes, const Padding& padding, int size) {
  const void* value = padding.has_value ? padding.value : core->pad_value ? &*core->pad_value : nullptr;
  for (auto [from, to] : {std::pair{int64_t(0), left}, {left + length, bytes}}) {
    if (from == to) continue;
    Bytes gap = burst + from;
    if (!padding.left && !padding.right)
      gap.copy(burst, size);
    else if (value)
      gap.define(value, size);
    else
      gap.spoil(junk_from("the padding of DataCopyPad"), size);
    gap.extend(size, to - from);
  }
}

}  // namespace

void copy(Call call, const Local& to, const Global& src, Bursts bursts, const Padding* padding) {
  issue(call, MTE2);
  if (!moves(bursts, to.type)) return;
  Tensor dst = use_near(to, "dst", bursts);
  int64_t size = dst.size(), left = padding ? padding->left * size : 0,
          right = padding ? padding->right * size : 0;
  require_range("leftPadding, in bytes,", left, 0, BLOCK);
  require_range("rightPadding, in bytes,", right, 0, BLOCK);
  if (padding && padding->has_value && size == 8 && read_as<uint64_t>(padding->value))
    fault("unsupported", "a 64-bit type can be padded with 0 only");
  int64_t bytes = round_up(left + bursts.length + right, BLOCK);
  for (int64_t i = 0; i < bursts.count; ++i) {
    Bytes burst = core->ub->write(dst, i * (bytes + bursts.dst_gap * BLOCK), bytes);
    read_global(locate_burst(src, bursts, bursts.src_gap, i), bursts.length, burst + left);
    if (padding) pad(burst, left, bursts.length, bytes, *padding, size);
  }
}

void copy(Call call, const Global& dst, const Local& from, Bursts bursts) {
  issue(call, MTE3);
  if (!moves(bursts, from.type)) return;
  Tensor src = use_near(from, "src", bursts);
  require_atomic_type(src.type);
  int64_t pitch = round_up(bursts.length, BLOCK) + bursts.src_gap * BLOCK;
  for (int64_t i = 0; i < bursts.count; ++i) {
    Bytes burst = core->ub->read(src, i * pitch, bursts.length);
    write_global(locate_burst(dst, bursts, bursts.dst_gap, i), bursts.length, burst, core->atomic, src.type);
  }
}

void copy(Call call, const Local& to, const Local& from, Bursts bursts) {
  if (memory_of(to) == BIAS_TABLE) return load_bias(call, to, from, bursts);
  issue(call, VECTOR);
  if (!moves(bursts, from.type)) return;
  Tensor dst = use(to, "dst"), src = use(from, "src");
  for (int64_t i = 0; i < bursts.count; ++i) {
    Bytes burst = core->ub->read(src, i * (bursts.length + bursts.src_gap * BLOCK), bursts.length);
    core->ub->write(dst, i * (bursts.length + bursts.dst_gap * BLOCK), bursts.length)
        .copy(burst, bursts.length);
  }
}

void fill(Call call, const Global& dst, int64_t count, const void* value) {
  issue(call, MTE3);
  require_type(dst.type, WORDS, WORDS);
  Storage<4096> chunk;
  int64_t size = size_of(dst.type), bytes = count * size;
  (chunk + 0).define(value, size);
  (chunk + 0).extend(size, sizeof(chunk.values));
  for (int64_t done = 0, step; done < bytes; done += step) {
    step = std::min<int64_t>(bytes - done, sizeof(chunk.values));
    write_global(locate(dst, done, step), step, chunk + 0);
  }
  // The call waits for its own copies.
  core->order.wait(SCALAR, core->order.signal(MTE3));
}

void set_atomic(Call call, Atomic atomic, Type type) {
  current_call = call;
  constexpr Types ON_BOTH = FLOATS | types({I16});
  if (atomic != Atomic::NONE)
    require_type(type, ON_BOTH | types({I8, I32, BF16}), atomic == Atomic::ADD ? ON_BOTH : 0);
  core->atomic = atomic;
  core->atomic_type = type;
}

void require_atomic_type(Type type) {
  if (core->atomic != Atomic::NONE && core->atomic_type != type)
    fault("unsupported", text("the atomic operation is set for %s, and the copy is of %s",
                              name_of(core->atomic_type), name_of(type)));
}

void set_pad_value(Call call, const void* value, size_t bytes) {
  current_call = call;
  require_type(U8, BYTES, 0);
  memcpy(&core->pad_value.emplace(0), value, std::min<size_t>(bytes, 8));
}

}  // namespace checker
