// Enough of ACL to run a caller with no device. New memory holds bytes of 1, and operators print their operands.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

using aclrtStream = void*;
enum aclDataType : int {};
enum { ACL_MEM_MALLOC_HUGE_FIRST, ACL_FORMAT_ND, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST };
struct aclOpExecutor;
struct aclTensor {
  std::vector<int64_t> dims;
  int type;
  void* data;
};

struct aclIntArray : std::vector<int64_t> {};
struct aclFloatArray : std::vector<float> {};
inline aclIntArray* aclCreateIntArray(const int64_t* at, uint64_t count) { return new aclIntArray{{at, at + count}}; }
inline aclFloatArray* aclCreateFloatArray(const float* at, uint64_t count) { return new aclFloatArray{{at, at + count}}; }
inline int aclDestroyIntArray(const aclIntArray* list) { return delete list, 0; }
inline int aclDestroyFloatArray(const aclFloatArray* list) { return delete list, 0; }

inline int aclnnInit(const char*) { return 0; }
inline int aclnnFinalize() { return 0; }
inline int aclrtSetDevice(int) { return 0; }
inline int aclrtResetDevice(int) { return 0; }
inline int aclrtCreateStream(aclrtStream*) { return 0; }
inline int aclrtDestroyStream(aclrtStream) { return 0; }
inline int aclrtSynchronizeStream(aclrtStream) { return 0; }
inline int aclrtMalloc(void** memory, size_t bytes, int) { return !(*memory = memset(malloc(bytes), 1, bytes)); }
inline int aclrtFree(void* memory) { return free(memory), 0; }
inline int aclrtMemcpy(void* to, size_t, const void* from, size_t bytes, int) { return !memcpy(to, from, bytes); }
inline int aclDestroyTensor(const aclTensor* tensor) { return delete tensor, 0; }
inline aclTensor* aclCreateTensor(const int64_t* dims, uint64_t rank, aclDataType type, const int64_t*, int64_t, int,
                                  const int64_t*, uint64_t, void* data) {
  return new aclTensor{{dims, dims + rank}, type, data};
}

inline void show(const aclTensor* tensor) {
  if (!tensor) return void(printf(" -"));
  printf(" %d:", tensor->type);
  for (int64_t size : tensor->dims) printf("%ld,", size);
}
inline void show(const aclIntArray* list) {
  printf(" list:");
  for (int64_t entry : *list) printf("%ld,", entry);
}
inline void show(double attribute) { printf(" %g", attribute); }
inline void show(uint64_t*) {}
inline void show(aclOpExecutor**) { puts(""); }

#define FAKE_OPERATOR(Name)                                                                    \
  const auto aclnn##Name##GetWorkspaceSize = [](auto... x) { return printf(#Name), (show(x), ...), 0; }; \
  inline int aclnn##Name(void*, uint64_t, aclOpExecutor*, aclrtStream) { return 0; }
