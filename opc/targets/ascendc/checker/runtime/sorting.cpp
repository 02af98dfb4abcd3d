// Sorting and Gatherb, for ascend910b. A record is a score, and in its last 4 bytes an index.
#include "checker/sorting_abi.h"
#include "core.h"

namespace checker {
namespace {

constexpr int64_t RECORD = 8, SORTED_GROUP = 32;

// Junk would decide where every other record goes, and the vendor gives no order for NaN.
double score_at(Bytes bytes, Type type) {
  if (Junk junk = junk_in(bytes.junk, size_of(type)))
    fault("uninitialised", "a score is uninitialised: it comes from " + origin_of(junk), "pad with -infinity");
  double score = load(type, bytes.values);
  if (score != score) warn("nan", "a score is NaN, whose place in the order is not documented");
  return score == score ? score : INFINITY;
}

}  // namespace

void sort_groups(Call call, const Local& to, const Local& given_scores, const Local& given_indices, int64_t repeats,
                 const Local* tmp) {
  issue(call, VECTOR);
  Tensor dst = use(to, "dst"), scores = use(given_scores, "src0"), indices = use(given_indices, "src1");
  require_type(scores.type, FLOATS, 0);
  require_range("repeatTime", repeats, 0, 255);
  int64_t size = scores.size(), count = repeats * SORTED_GROUP;
  require_apart(dst, count * RECORD, scores, count * size);
  require_apart(dst, count * RECORD, indices, count * 4);
  Bytes keys = core->ub->read(scores, 0, count * size), places = core->ub->read(indices, 0, count * 4);
  Bytes records = core->ub->write(dst, 0, count * RECORD);
  if (tmp) core->ub->write(use(*tmp, "tmp"), 0, count * RECORD).spoil(junk_from("a call's scratch"), count * RECORD);
  std::vector<std::pair<double, int64_t>> order;
  for (int64_t k = 0; k < count; ++k) order.emplace_back(-score_at(keys + k * size, scores.type), k);
  for (int64_t first = 0, group = tmp ? count : SORTED_GROUP; first < count; first += group)
    std::sort(order.begin() + first, order.begin() + first + group);
  for (int64_t k = 0; k < count; ++k) {
    Bytes record = records + k * RECORD;
    record.define("\0\0\0", 4);
    record.copy(keys + order[k].second * size, size);
    (record + 4).copy(places + order[k].second * 4, 4);
  }
}

void split_records(Call call, const Local& to_scores, const Local& to_indices, const Local& from, int64_t repeats) {
  issue(call, VECTOR);
  Tensor scores = use(to_scores, "dstValue"), indices = use(to_indices, "dstIndex"), src = use(from, "sorted");
  require_type(src.type, FLOATS, 0);
  require_range("repeatTime", repeats, 0, 255);
  int64_t size = src.size(), count = repeats * SORTED_GROUP;
  Bytes records = core->ub->read(src, 0, count * RECORD);
  Bytes keys = core->ub->write(scores, 0, count * size), places = core->ub->write(indices, 0, count * 4);
  for (int64_t k = 0; k < count; ++k) {
    (keys + k * size).copy(records + k * RECORD, size);
    (places + k * 4).copy(records + k * RECORD + 4, 4);
  }
}

void merge_lists(Call call, const Local& to, const Merge& merge, uint16_t* taken) {
  static const char* const roles[] = {"src1", "src2", "src3", "src4"};
  issue(call, VECTOR);
  Tensor dst = use(to, "dst");
  require_type(dst.type, FLOATS, 0);
  require_range("repeatTimes", merge.repeats, 0, 255);
  if (merge.valid != 3 && merge.valid != 7 && merge.valid != 15)
    fault("count", text("validBit is %ld, and must be 3, 7 or 15", merge.valid));
  std::vector<Tensor> lists;
  int64_t total = 0;
  bool can_repeat = merge.valid == 15 && !merge.stops_when_exhausted;
  for (int k = 0; merge.valid >> k; total += merge.lengths[k++]) {
    require_range("an entry of elementLengths", merge.lengths[k], 0, 4095);
    lists.push_back(use(*merge.lists[k], roles[k], RECORD));
    can_repeat = can_repeat && merge.lengths[k] == merge.lengths[0] && lists[k].begin == lists[0].begin + total * RECORD;
  }
  if (merge.repeats > 1 && !can_repeat)
    fault("count", "repeatTimes needs four adjacent lists of one length, and no ifExhaustedSuspension");
  for (int64_t start = 0; start < merge.repeats * total * RECORD; start += total * RECORD) {
    Bytes heads[4];
    for (size_t k = 0; k < lists.size(); ++k) {
      require_apart(dst, merge.repeats * total * RECORD, lists[k], start + merge.lengths[k] * RECORD);
      heads[k] = core->ub->read(lists[k], start, merge.lengths[k] * RECORD);
    }
    std::fill_n(taken, 4, 0);
    for (int64_t done = 0; done < total; ++done) {
      int best = -1;
      for (int k = 0; k < int(lists.size()); ++k) {
        if (taken[k] < merge.lengths[k] && (best < 0 || score_at(heads[k], dst.type) > score_at(heads[best], dst.type))) best = k;
      }
      core->ub->write(dst, start + done * RECORD, RECORD).copy(heads[best], RECORD);
      heads[best] = heads[best] + RECORD;
      if (++taken[best] == merge.lengths[best] && merge.stops_when_exhausted) break;
    }
  }
}

void gather_blocks(Call call, Operand to, const Local& from, const Local& given_offsets, int64_t repeats) {
  issue(call, VECTOR);
  Tensor dst = use(*to.tensor, "dst"), src = use(from, "src"), offsets = use(given_offsets, "offset");
  require_type(dst.type, WORDS | types({BF16}), 0);
  require_range("repeatTime", repeats, 0, 255);
  Bytes given = core->ub->read(offsets, 0, 8 * repeats * 4);
  for (int64_t k = 0; k < 8 * repeats; ++k) {
    if (Junk junk = junk_in(given.junk + 4 * k, 4))
      fault("uninitialised", text("offset %ld is uninitialised: it comes from %s", k, origin_of(junk).c_str()));
    int64_t offset = read_as<uint32_t>(given.values + 4 * k);
    if (offset % BLOCK) fault("alignment", text("offset %ld is %ld bytes, which is not the start of a block", k, offset));
    Bytes block = core->ub->read(src, offset, BLOCK);
    core->ub->write(dst, (k / 8 * to.repeat_stride + k % 8 * (to.block_stride ?: 1)) * BLOCK, BLOCK).copy(block, BLOCK);
  }
}

}  // namespace checker
