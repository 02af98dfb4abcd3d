#include "walk.h"

namespace checker {

Walk::Walk(const Lanes& lanes, int widest, int64_t most_repeats)
    : width_(REPEAT / widest), is_count_form_(lanes.form == Lanes::COUNT), is_one_step_(is_count_form_) {
  if (is_count_form_) {
    if (is_nothing("the count", lanes.count)) return;
    if (lanes.count > soc.ub_bytes / widest)
      fault("bounds", text("the count is %ld, which is more than the Unified Buffer holds", lanes.count));
    total_ = lanes.count, steps_ = 1;
    // The call sets the mask for itself, and then resets it.
    core->mask[0] = core->mask[1] = ~0ull, core->mask_counts = false;
    return;
  }
  if (core->mask_counts) {
    if (lanes.form != Lanes::REGISTER) core->mask[0] = lanes.bits ? lanes.bits[0] : lanes.count;
    total_ = core->mask[0];
    if (!is_nothing("the mask's count", total_)) steps_ = ceil_div(total_, width_);
    return;
  }
  require_range("repeatTime", lanes.repeats, 0, most_repeats);
  if (lanes.form == Lanes::PREFIX) {
    require_range("the mask", lanes.count, 0, width_);
    set_mask_length(current_call, lanes.count);
  } else if (lanes.form == Lanes::BITS) {
    set_mask(current_call, width_ > 64 ? lanes.bits[1] : 0, lanes.bits[0]);
  }
  for (int64_t lane = 0; lane < std::min<int64_t>(width_, 128); ++lane) {
    if (!(core->mask[lane / 64] >> lane % 64 & 1)) continue;
    if (runs_.empty() || runs_.back().first + runs_.back().second != lane) runs_.push_back({lane, 0});
    ++runs_.back().second, ++active_;
  }
  if (!is_nothing("repeatTime", lanes.repeats) && !is_nothing("the mask", active_)) steps_ = lanes.repeats;
}

void Walk::by_repeats() {
  if (std::exchange(is_one_step_, false)) steps_ = ceil_div(total_, width_);
}

void Walk::count_each(int64_t repeats) {
  require_range("repeatTime", repeats, 0, 255);
  require_range("the mask's count", total_, 0, soc.ub_bytes / (REPEAT / width_));
  steps_ = total_ ? repeats : 0;
  activate(std::exchange(total_, 0));
}

Strided Walk::operand(const Operand& given, const char* role, int64_t widest_stride) const {
  Tensor tensor = use(*given.tensor, role);
  if (is_count_form_) return {tensor, 1, width_ * tensor.size() / BLOCK};
  require_range("a block stride", given.block_stride, 0, UINT16_MAX);
  require_range("a repeat stride", given.repeat_stride, 0, widest_stride);
  return {tensor, given.block_stride, given.repeat_stride};
}

bool Walk::next() {
  if (++step_ >= steps_) return false;
  if (total_) activate(is_one_step_ ? total_ : std::min(width_, total_ - step_ * width_));
  return true;
}

// Calls `visit(offset, bytes, packed offset)` for each stretch of the step that is contiguous in the tensor.
template <class Visit>
void Walk::for_each_piece(const Strided& tensor, Visit visit) const {
  int64_t start = step_ * tensor.repeat_stride * BLOCK, packed = 0, size = tensor.size();
  for (auto [first, count] : runs_)
    for (int64_t at = first * size, end = at + count * size, bytes; at < end; at += bytes, packed += bytes) {
      bytes = tensor.block_stride == 1 ? end - at : std::min(end - at, BLOCK - at % BLOCK);
      visit(start + at / BLOCK * tensor.block_stride * BLOCK + at % BLOCK, bytes, packed);
    }
}

void Walk::pack(const Strided& tensor, Bytes into, bool may_chain) const {
  for_each_piece(tensor, [&](int64_t offset, int64_t bytes, int64_t packed) {
    (into + packed).copy(core->ub->read(tensor, offset, bytes), bytes);
    if (step_ == 0 || may_chain) return;
    for (int64_t at = tensor.begin + offset, end = at + bytes; at < end; at += BLOCK - at % BLOCK)
      if (core->ub->was_written_by(core->order.stamp, at))
        fault("overlap",
              text("repeat %ld reads from %s what an earlier repeat wrote to dst", step_, tensor.role));
  });
}

void Walk::pack(const Operand& given, Type type, const char* role, Bytes into, bool may_chain) const {
  if (given.tensor) return pack(operand(given, role, UINT16_MAX), into, may_chain);
  into.define(given.scalar, size_of(type));
  into.extend(size_of(type), active_ * size_of(type));
}

void Walk::unpack(Bytes from, const Strided& tensor) const {
  for_each_piece(tensor, [&](int64_t offset, int64_t bytes, int64_t packed) {
    core->ub->write(tensor, offset, bytes).copy(from + packed, bytes);
  });
  const int64_t rest = tensor.begin + total_ * tensor.size();
  if (tensor.is_slot && is_one_step_ && rest < tensor.end)
    (core->ub->memory + rest).spoil(junk_from("a stale slot, of which less was written"), tensor.end - rest);
}

void Walk::require_same_or_apart(const Strided& dst, const Operand& given) const {
  if (!given.tensor || given.tensor->floor >= dst.end || dst.floor >= given.tensor->end) return;
  Strided src = operand(given, "src", UINT16_MAX);
  if (src.size() != dst.size()) return;
  for_each_piece(dst, [&](int64_t dst_offset, int64_t dst_bytes, int64_t dst_packed) {
    for_each_piece(src, [&](int64_t src_offset, int64_t src_bytes, int64_t src_packed) {
      int64_t written = dst.begin + dst_offset, read = src.begin + src_offset;
      if (written < read + src_bytes && read < written + dst_bytes &&
          written - dst_packed != read - src_packed)
        fault("overlap", "dst overlaps a source in part; they must be the same elements, or apart");
    });
  });
}

void spread_junk(Bytes result, int result_size, Bytes source, int source_size, int64_t count, bool keeps) {
  if (!keeps) memset(result.junk, 0, count * result_size * sizeof(Junk));
  constexpr int64_t STRETCH = 64;
  for (int64_t first = 0; first < count; first += STRETCH) {
    int64_t end = std::min(count, first + STRETCH);
    if (is_defined(source.junk + first * source_size, (end - first) * source_size)) continue;
    for (int64_t i = first; i < end; ++i)
      if (Junk junk = junk_in(source.junk + i * source_size, source_size))
        std::fill_n(result.junk + i * result_size, result_size, junk);
  }
}

void set_mask(Call, uint64_t high, uint64_t low) { core->mask[0] = low, core->mask[1] = high; }

void set_mask_length(Call call, int64_t count) {
  current_call = call;
  if (core->mask_counts) return set_mask(call, 0, count);
  require_range("the mask", count, 0, 128);
  auto ones = [](int64_t bits) { return bits <= 0 ? 0 : bits >= 64 ? ~0ull : (1ull << bits) - 1; };
  set_mask(call, ones(count - 64), ones(count));
}

void set_mask_counts(bool counts) { core->mask_counts = counts; }

}  // namespace checker
