// Device memory and launches, for a program with a `main` of its own.
#include "checker/direct.h"

#include "launch.h"

namespace checker {
namespace {

bool is_asking = false;
std::optional<Crew> told_crew;

Address on_device(const void* pointer, size_t bytes) {
  auto* at = static_cast<uint8_t*>(const_cast<void*>(pointer));
  return locate({at, at, nullptr, U8}, 0, bytes);
}

void require_room(size_t room, size_t bytes) {
  if (bytes > room)
    fault("bounds", text("the call writes %zu bytes, and says that there is room for %zu", bytes, room));
}

}  // namespace

void* allocate_device(Call call, size_t bytes) {
  current_call = call;
  require_range("the size", bytes, 1, int64_t(1) << 40);
  // The runtime rounds an allocation up to whole blocks, and adds one.
  const int64_t room = round_up(bytes, BLOCK) + BLOCK;
  return add_region(Region::WORKSPACE, "the memory from " + place(call.site), room, 1, false).values;
}

void free_device(Call call, void* pointer) {
  current_call = call;
  if (!pointer) return;
  const Address at = on_device(pointer, 0);
  if (at.offset || !at.region->bytes)
    fault("bounds", "the pointer is not from aclrtMalloc, or was freed before");
  at.region->bytes = 0;
  at.region->name += ", freed at " + place(call.site);
}

void copy_memory(Call call, void* to, size_t room, const void* from, size_t bytes, bool to_device,
                 bool from_device) {
  current_call = call;
  require_room(room, bytes);
  if (from_device) require_written(on_device(from, bytes), bytes, true);
  if (to_device) define_global(on_device(to, bytes), bytes);
  memmove(to, from, bytes);
}

void set_device_memory(Call call, void* to, size_t room, int value, size_t bytes) {
  current_call = call;
  require_room(room, bytes);
  const auto holds = [&](const Region& region) {
    return to >= region.values && to < region.values + region.bytes;
  };
  if (std::any_of(regions.begin(), regions.end(), holds)) define_global(on_device(to, bytes), bytes);
  memset(to, value, bytes);
}

bool tells_crew(Crew crew) {
  if (is_asking) told_crew = crew;
  return is_asking;
}

void launch_directly(Site site, int64_t blocks, void (*call)(void*), void* closure) {
  current_call = {"the launch", site};
  require_range("the number of blocks", blocks, 1, UINT16_MAX);
  is_asking = true, told_crew.reset();
  call(closure);
  is_asking = false;
  if (!told_crew) fault("project", "the function is not __global__");
  is_timed = true;
  run_blocks({[=] { call(closure); }, blocks,
              told_crew->cubes + told_crew->vectors ? *told_crew : declared_crew(-1), 0});
  is_timed = false;
}

}  // namespace checker
