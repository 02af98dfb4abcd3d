#include "global.h"

#include <sys/mman.h>

namespace checker {
namespace {

constexpr int64_t MOAT = 8 << 20, CACHE_LINE = 64;

struct Store {
  Call call;
  Stamp stamp;
  int32_t core, block, unit, epoch;
  Atomic atomic;
};

std::vector<Store> stores(1);
uintptr_t lowest_address = UINTPTR_MAX, highest_address = 0;

uint8_t* reserve(int64_t bytes, int protection) {
  void* memory = mmap(nullptr, bytes + 1, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) fault("memory", text("there is not enough memory for %ld bytes", bytes));
  return static_cast<uint8_t*>(memory);
}

Region* region_near(const uint8_t* pointer) {
  for (Region& region : regions)
    if (pointer >= region.values - MOAT && pointer < region.values + region.bytes + MOAT) return &region;
  return nullptr;
}

std::string element_at(const Region& region, int64_t offset) {
  return text("%s %ld of %s", region.element_bytes > 1 || region.kind <= Region::OUTPUT ? "element" : "byte",
              offset / region.element_bytes, region.name.c_str());
}

std::string author(const Store& store) {
  return text("%sblock %d (%s at %s)", store.unit == AIC ? "Cube " : "", store.block, store.call.name,
              place(store.call.site).c_str());
}

bool is_own(const Store& store) { return store.epoch == epoch && store.core == core->number; }

// Whether another core made the store, and no flag has told this one that it is over.
bool is_concurrent(const Store& store) {
  if (store.epoch != epoch || store.core == core->number) return false;
  return size_t(store.core) >= core->others.size() ||
         store.stamp > core->others[store.core][store.stamp % PIPES];
}

void blame(const Store& store) {
  current_call = store.call, current_block = store.block, current_unit = store.unit;
}

uint32_t current_store(Atomic atomic) {
  static uint64_t seen_progress = 0, idle_stores = 0;
  if (stores.back().stamp != core->order.stamp) {
    idle_stores = std::exchange(seen_progress, uint64_t(progress)) == progress ? idle_stores + 1 : 0;
    if (idle_stores > 1 << 22)
      fault("hang", "the kernel keeps storing to the same addresses, and does not finish");
    stores.push_back({current_call, core->order.stamp, int32_t(core->number), int32_t(current_block),
                      current_unit, int32_t(epoch), atomic});
  }
  return stores.size() - 1;
}

// Calls `visit(store, from, to)` for each run of bytes that one store wrote last.
template <class Visit>
void for_each_store(const Region& region, int64_t offset, int64_t bytes, Visit visit) {
  const uint32_t* last = region.stores;
  if (bytes &&
      (!region.was_written || !memcmp(last + offset, last + offset + 1, (bytes - 1) * sizeof(*last))))
    return visit(region.was_written ? last[offset] : 0, offset, offset + bytes);
  for (int64_t from = offset, to = offset, end = offset + bytes; from < end; from = to) {
    while (to < end && last[to] == last[from]) ++to;
    visit(last[from], from, to);
  }
}

[[noreturn]] void fault_shared_line(const Region& region, int64_t line, const Store& other) {
  fault("race",
        text("a scalar store writes back its whole 64-byte line, from %s on, and %s writes to that line too",
             element_at(region, line * CACHE_LINE).c_str(), author(other).c_str()),
        "give each core whole lines, or copy the values out of the Unified Buffer");
}

// A scalar store must have its line to itself, whichever of the two stores comes first here.
void check_lines(Region& region, int64_t offset, int64_t bytes, uint32_t index) {
  const int64_t first = offset / CACHE_LINE;
  for (int64_t line = first; !region.dirty_lines.empty() && line * CACHE_LINE < offset + bytes; ++line) {
    const auto dirtied = region.dirty_lines.find(line);
    if (dirtied == region.dirty_lines.end() || !is_concurrent(stores[dirtied->second])) continue;
    if (core->order.pipe == SCALAR) fault_shared_line(region, line, stores[dirtied->second]);
    blame(stores[dirtied->second]);
    fault_shared_line(region, line, stores[index]);
  }
  if (core->order.pipe != SCALAR) return;
  for_each_store(region, first * CACHE_LINE, std::min(CACHE_LINE, region.bytes - first * CACHE_LINE),
                 [&](uint32_t other, int64_t, int64_t) {
                   if (other && is_concurrent(stores[other])) fault_shared_line(region, first, stores[other]);
                 });
  region.dirty_lines[first] = index;
}

// `from` is null for a store through a pointer, whose value is not known yet.
void record_store(Address at, int64_t bytes, const Bytes* from, Atomic atomic) {
  Region& region = *at.region;
  if (region.kind == Region::INPUT || region.kind == Region::TILING)
    warn("input-written", "writes to " + region.name);
  core->counts.bytes_written[region.index] += bytes;
  for_each_store(region, at.offset, bytes, [&](uint32_t index, int64_t begin, int64_t end) {
    if (!index) return void(progress = progress + 1);
    const Store& earlier = stores[index];
    if (!(is_own(earlier) || is_concurrent(earlier)) || (atomic != Atomic::NONE && atomic == earlier.atomic))
      return;
    int64_t differs = begin;
    if (from && atomic == earlier.atomic)
      while (differs < end && region.values[differs] == from->values[differs - at.offset] &&
             !(region.has_junk && region.junk[differs]) == !from->junk[differs - at.offset])
        ++differs;
    if (differs == end) return;
    if (is_concurrent(earlier))
      fault("race",
            text("writes %s, where %s writes a different value", element_at(region, differs).c_str(),
                 author(earlier).c_str()),
            "a copy that is rounded up to 32 bytes may reach into another core's part");
    core->order.require_after(earlier.stamp, WRITE_AFTER_WRITE, region.name.c_str());
  });
  uint32_t index = current_store(atomic);
  std::fill_n(region.stores + at.offset, bytes, index);
  region.was_written = true;
  check_lines(region, at.offset, bytes, index);
}

void combine(Atomic atomic, Type type, Bytes into, Bytes from, int64_t bytes) {
  for (int64_t at = 0, size = size_of(type); at < bytes; at += size) {
    double a = load(type, into.values + at), b = load(type, from.values + at);
    double result = atomic == Atomic::ADD ? a + b : atomic == Atomic::MAX ? maximum(a, b) : minimum(a, b);
    int64_t wrapped = is_float(type) ? 0 : int64_t(result);
    is_float(type) ? store(type, &result, into.values + at, 1)
                   : void(memcpy(into.values + at, &wrapped, size));
    std::fill_n(into.junk + at, size, junk_in(into.junk + at, size) ?: junk_in(from.junk + at, size));
  }
}

void require_defined(Address at, const Junk* junk, int64_t bytes) {
  if (Junk found = junk_in(junk, bytes))
    fault("uninitialised",
          element_at(*at.region, at.offset) + " is uninitialised: it comes from " + origin_of(found));
}

void peek(Address at, int64_t bytes, Bytes into) {
  Region& region = *at.region;
  into.define(region.values + at.offset, bytes);
  if (region.has_junk) memcpy(into.junk, region.junk + at.offset, bytes * sizeof(Junk));
  for_each_store(region, at.offset, bytes, [&](uint32_t index, int64_t begin, int64_t end) {
    if (!index && !region.starts_defined)
      (into + (begin - at.offset))
          .spoil(junk_from("global memory that is read before it is written"), end - begin);
  });
}

// The kernel is built with a call before each load and store, so those through a raw pointer are checked too.
void on_raw_access(uint8_t* pointer, int64_t bytes, bool is_store) {
  Call call{is_store ? "a store through a pointer" : "a load through a pointer", Site()};
  if (uint64_t offset = pointer - core->ub->memory.values; offset < LARGEST_UB) {
    Local tensor = tensor_at(call, uint64_t(pointer), U8);
    std::vector<uint8_t> value(pointer, pointer + bytes);
    return is_store ? set_value(call, tensor, 0, value.data(), bytes)
                    : get_value(call, tensor, 0, value.data(), bytes);
  }
  if (uintptr_t(pointer) < lowest_address || uintptr_t(pointer) > highest_address || !region_near(pointer))
    return;
  issue(call, SCALAR);
  Address at = locate({pointer, pointer, nullptr, U8}, 0, bytes);
  if (is_store) {
    record_store(at, bytes, nullptr, Atomic::NONE);
    std::fill_n(at.region->junk + at.offset, bytes, 0);
    return;
  }
  std::vector<uint8_t> values(bytes);
  std::vector<Junk> junk(bytes);
  read_global(at, bytes, {values.data(), junk.data()});
  require_defined(at, junk.data(), bytes);
}

}  // namespace

Region& add_region(Region::Kind kind, const std::string& name, int64_t bytes, int element_bytes,
                   bool starts_defined) {
  uint8_t* values = reserve(bytes + 2 * MOAT, PROT_NONE) + MOAT;
  if (mprotect(values, bytes, PROT_READ | PROT_WRITE))
    fault("memory", text("there is not enough memory for %s", name.c_str()));
  lowest_address = std::min(lowest_address, uintptr_t(values - MOAT));
  highest_address = std::max(highest_address, uintptr_t(values + bytes + MOAT));
  auto* junk = reinterpret_cast<Junk*>(reserve(bytes * sizeof(Junk), PROT_READ | PROT_WRITE));
  auto* last_stores = reinterpret_cast<uint32_t*>(reserve(bytes * sizeof(uint32_t), PROT_READ | PROT_WRITE));
  regions.push_back(
      {kind, name, regions.size(), values, bytes, element_bytes, starts_defined, junk, last_stores});
  return regions.back();
}

Address locate(const Global& tensor, int64_t offset, int64_t bytes) {
  if (!tensor.origin) fault("bounds", "the global tensor has no memory", "call SetGlobalBuffer first");
  Region* region = region_near(tensor.origin);
  if (!region) fault("bounds", "the global tensor starts far outside every tensor of the operator");
  int64_t from = tensor.begin - region->values + offset;
  if (from < 0 || from > region->bytes - bytes)
    fault("bounds", text("needs bytes %ld to %ld of %s, which has %ld bytes in global memory", from,
                         from + bytes, region->name.c_str(), region->bytes));
  if (tensor.end && region->values + from + bytes > tensor.end)
    warn("declared-length",
         "goes past the length that SetGlobalBuffer gave, though it stays inside " + region->name);
  return {region, from};
}

void read_global(Address at, int64_t bytes, Bytes into) {
  Region& region = *at.region;
  core->counts.bytes_read[region.index] += bytes;
  if (at.offset > region.furthest_read) region.furthest_read = at.offset, progress = progress + 1;
  for_each_store(region, at.offset, bytes, [&](uint32_t index, int64_t begin, int64_t) {
    if (!index) return;
    const Store& earlier = stores[index];
    if (is_concurrent(earlier))
      fault("race",
            text("reads %s, which %s writes", element_at(region, begin).c_str(), author(earlier).c_str()),
            block_crew.cubes ? "put CrossCoreSetFlag and CrossCoreWaitFlag, or SyncAll, between them"
                             : "put SyncAll between them");
    if (is_own(earlier)) core->order.require_after(earlier.stamp, READ_AFTER_WRITE, region.name.c_str());
  });
  peek(at, bytes, into);
}

void write_global(Address at, int64_t bytes, Bytes from, Atomic atomic, Type type) {
  Region& region = *at.region;
  static Storage<LARGEST_UB> sum;
  if (atomic != Atomic::NONE) {
    peek(at, bytes, sum + 0);
    combine(atomic, type, sum + 0, from, bytes);
    from = sum + 0;
  }
  record_store(at, bytes, &from, atomic);
  memcpy(region.values + at.offset, from.values, bytes);
  region.has_junk = region.has_junk || !is_defined(from.junk, bytes);
  if (region.has_junk) memcpy(region.junk + at.offset, from.junk, bytes * sizeof(Junk));
}

void define_global(Address at, int64_t bytes) {
  Region& region = *at.region;
  if (region.has_junk) std::fill_n(region.junk + at.offset, bytes, 0);
  stores.push_back({current_call, 0, -1, -1, AIV, -1, Atomic::NONE});
  std::fill_n(region.stores + at.offset, bytes, stores.size() - 1);
  region.was_written = true;
}

void require_written(Address at, int64_t bytes, bool may_have_gaps) {
  const Region& region = *at.region;
  for_each_store(region, at.offset, bytes, [&](uint32_t index, int64_t begin, int64_t end) {
    if (!index && !region.starts_defined) {
      // The nearest store is the likeliest to have stopped short.
      const Store& nearest = stores[begin                ? region.stores[begin - 1]
                                    : end < region.bytes ? region.stores[end]
                                                         : 0];
      if (nearest.stamp) current_call = nearest.call;
      int64_t size = region.element_bytes;
      const std::string message =
          text("elements %ld to %ld of %s, which has %ld, are never written", begin / size, (end - 1) / size,
               region.name.c_str(), region.bytes / size);
      if (may_have_gaps) return warn("unwritten", message);
      fault("unwritten", message, nearest.stamp ? "the line shown writes the elements next to them" : "");
    }
    if (!region.has_junk || is_defined(region.junk + begin, end - begin)) return;
    while (!region.junk[begin]) ++begin;
    blame(stores[index]);
    fault("uninitialised", text("writes uninitialised data to %s: it comes from %s",
                                element_at(region, begin).c_str(), origin_of(region.junk[begin]).c_str()));
  });
}

void get_value(Call call, const Global& from, int64_t index, void* value, size_t bytes) {
  issue(call, SCALAR);
  Address at = locate(from, index * bytes, bytes);
  static Storage<LARGEST_UB> element;
  read_global(at, bytes, element + 0);
  require_defined(at, element.junk, bytes);
  memcpy(value, element.values, bytes);
}

void set_value(Call call, const Global& to, int64_t index, const void* value, size_t bytes) {
  issue(call, SCALAR);
  static Junk defined[LARGEST_UB];
  write_global(locate(to, index * bytes, bytes), bytes, {(uint8_t*)value, defined});
}

void dump(Call call, const Global& from, uint32_t tag, int64_t count) {
  current_call = call;
  print("DumpTensor %u, block %ld:", tag, current_block);
  Storage<8> element;
  for (int64_t i = 0, size = size_of(from.type); i < count; ++i) {
    peek(locate(from, i * size, size), size, element + 0);
    junk_in(element.junk, size) ? print(" junk") : print(" %g", load(from.type, element.values));
  }
  print("\n");
}

}  // namespace checker

#define CHECKER_HOOKS(suffix, bytes, ...)                                           \
  extern "C" void __asan_load##suffix##_noabort(uint8_t* pointer, ##__VA_ARGS__) {  \
    if (checker::core) checker::on_raw_access(pointer, bytes, false);               \
  }                                                                                 \
  extern "C" void __asan_store##suffix##_noabort(uint8_t* pointer, ##__VA_ARGS__) { \
    if (checker::core) checker::on_raw_access(pointer, bytes, true);                \
  }
CHECKER_HOOKS(1, 1)
CHECKER_HOOKS(2, 2)
CHECKER_HOOKS(4, 4)
CHECKER_HOOKS(8, 8)
CHECKER_HOOKS(16, 16)
CHECKER_HOOKS(N, bytes, size_t bytes)
extern "C" void __asan_handle_no_return() {}
extern "C" void __asan_before_dynamic_init(const char*) {}
extern "C" void __asan_after_dynamic_init() {}
