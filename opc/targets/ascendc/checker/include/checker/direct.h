// What a program needs to launch its own kernels: the runtime's memory calls, and `<<<...>>>`. Each call is
// over when it returns, so streams order nothing.
#pragma once

#include "abi.h"

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind {
  ACL_MEMCPY_HOST_TO_HOST,
  ACL_MEMCPY_HOST_TO_DEVICE,
  ACL_MEMCPY_DEVICE_TO_HOST,
  ACL_MEMCPY_DEVICE_TO_DEVICE
};

namespace checker {

void* allocate_device(Call, size_t bytes);
void free_device(Call, void*);
void copy_memory(Call, void* to, size_t room, const void* from, size_t bytes, bool to_device,
                 bool from_device);
void set_device_memory(Call, void* to, size_t room, int value, size_t bytes);

// The build starts each kernel with this call. A launch first calls the kernel just to hear its answer.
bool tells_crew(Crew);
void launch_directly(Site, int64_t blocks, void (*call)(void*), void* closure);

// The build turns `kernel<<<blocks, ...>>>(arguments)` into `kernel << Grid(blocks, ...)(arguments)`.
template <class Apply>
struct Bound {
  int64_t blocks;
  Site site;
  Apply apply;
};

struct Grid {
  int64_t blocks;
  Site site;
  template <class Reserved = int>
  Grid(int64_t blocks, Reserved = 0, aclrtStream = nullptr, Site site = here())
      : blocks(blocks), site(site) {}

  template <class... Arguments>
  auto operator()(Arguments... arguments) const {
    auto apply = [=](auto kernel) { kernel(arguments...); };
    return Bound<decltype(apply)>{blocks, site, apply};
  }
};

template <class... Parameters, class Apply>
void operator<<(void (*kernel)(Parameters...), const Bound<Apply>& bound) {
  auto call = [&] { bound.apply(kernel); };
  launch_directly(bound.site, bound.blocks, [](void* own) { (*static_cast<decltype(call)*>(own))(); }, &call);
}

}  // namespace checker

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtCreateContext(aclrtContext* context, int32_t) { return *context = context, ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream* stream) { return *stream = stream, ACL_SUCCESS; }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
inline aclError aclrtMallocHost(void** pointer, size_t bytes) {
  return !(*pointer = __builtin_calloc(bytes + 1, 1));
}
inline aclError aclrtFreeHost(void* pointer) { return __builtin_free(pointer), ACL_SUCCESS; }

inline aclError aclrtMalloc(void** pointer, size_t bytes, aclrtMemMallocPolicy,
                            checker::Site site = checker::here()) {
  *pointer = checker::allocate_device({__func__, site}, bytes);
  return ACL_SUCCESS;
}
inline aclError aclrtFree(void* pointer, checker::Site site = checker::here()) {
  checker::free_device({__func__, site}, pointer);
  return ACL_SUCCESS;
}
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t bytes, aclrtMemcpyKind kind,
                            checker::Site site = checker::here()) {
  checker::copy_memory({__func__, site}, to, room, from, bytes, kind & 1, kind & 2);
  return ACL_SUCCESS;
}
inline aclError aclrtMemset(void* to, size_t room, int32_t value, size_t bytes,
                            checker::Site site = checker::here()) {
  checker::set_device_memory({__func__, site}, to, room, value, bytes);
  return ACL_SUCCESS;
}
