// What the caller is made of: tensors on the device, the plan of their memory, and launches. Errors are exceptions.
#pragma once

#include <list>
#include <memory>

#include "acl/acl_rt.h"
#include "aclnn/acl_meta.h"
#include "aclnn/aclnn_base.h"
#include "opc_npy.h"

namespace opc_caller {

inline void check(int status, const std::string& what) {
  if (status != 0) throw std::runtime_error(what + " failed with status " + std::to_string(status));
}

inline void check_rule(const char* problem) {
  if (problem) throw std::runtime_error(problem);
}

inline std::shared_ptr<void> allocate(size_t bytes) {
  void* memory = nullptr;
  check(aclrtMalloc(&memory, bytes > 0 ? bytes : 1, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
  return {memory, aclrtFree};
}

class Tensor {
 public:
  const int type;
  const opc::Dims dims;
  const size_t bytes = byte_count(type, dims);

  // It has no memory until it is placed.
  Tensor(int type, const opc::Dims& dims) : type(type), dims(dims) {}

  explicit Tensor(const Array& array) : Tensor(array.type, array.dims) {
    if (array.bytes.size() != bytes) throw std::runtime_error("an array has the wrong number of bytes for its shape");
    place((own_ = allocate(bytes)).get());
    if (bytes) check(aclrtMemcpy(data_, bytes, array.bytes.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
  }

  void place(void* data) {
    tensor_.reset(aclCreateTensor(dims.data(), dims.size(), aclDataType(type), nullptr, 0, ACL_FORMAT_ND, dims.data(),
                                  dims.size(), data_ = data),
                  aclDestroyTensor);
    check(!tensor_, "aclCreateTensor");
  }

  aclTensor* get() const { return tensor_.get(); }
  void* data() const { return data_; }

 private:
  void* data_ = nullptr;
  std::shared_ptr<void> own_;
  std::shared_ptr<aclTensor> tensor_;
};

inline std::shared_ptr<aclIntArray> list(const std::vector<int64_t>& values) {
  return {aclCreateIntArray(values.data(), values.size()), aclDestroyIntArray};
}

inline std::shared_ptr<aclFloatArray> list(const std::vector<float>& values) {
  return {aclCreateFloatArray(values.data(), values.size()), aclDestroyFloatArray};
}

// aclnn takes an input whose elements give sizes as a list.
inline std::shared_ptr<aclIntArray> list(const opc::Operand& input) {
  return {aclCreateIntArray(static_cast<const int64_t*>(input.data), opc::element_count(input.dims)), aclDestroyIntArray};
}

// Launches go to one stream, and the host waits only for results. Its two areas of memory grow to what a call
// needs, and serve all later ones.
class Device {
 public:
  explicit Device(int32_t id) : id_(id) {
    check(aclnnInit(nullptr), "aclnnInit");
    check(aclrtSetDevice(id), "aclrtSetDevice");
    check(aclrtCreateStream(&stream_), "aclrtCreateStream");
  }
  Device(const Device&) = delete;

  ~Device() {
    aclrtSynchronizeStream(stream_);
    tensors_ = workspace_ = {};
    aclrtDestroyStream(stream_);
    aclrtResetDevice(id_);
    aclnnFinalize();
  }

  aclrtStream stream() const { return stream_; }
  void wait() { check(aclrtSynchronizeStream(stream_), "an operator"); }
  char* room_for_tensors(size_t bytes) { return grown(tensors_, bytes); }

  template <class Prepare, class Run, class... Arguments>
  void launch(const std::string& name, Prepare prepare, Run run, Arguments... arguments) {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    check(prepare(arguments..., &size, &executor), "the tiling of " + name);
    check(run(size > 0 ? grown(workspace_, size) : nullptr, size, executor, stream_), "the launch of " + name);
  }

  Array download(const Tensor& tensor) {
    wait();
    Array array = {tensor.type, tensor.dims, std::string(tensor.bytes, '\0')};
    if (tensor.bytes) {
      check(aclrtMemcpy(&array.bytes[0], tensor.bytes, tensor.data(), tensor.bytes, ACL_MEMCPY_DEVICE_TO_HOST), "aclrtMemcpy");
    }
    return array;
  }

 private:
  struct Area {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  char* grown(Area& area, size_t bytes) {
    if (!area.memory || area.bytes < bytes) {
      wait();
      area = {};
      area = {allocate(bytes), bytes};
    }
    return static_cast<char*>(area.memory.get());
  }

  int32_t id_;
  aclrtStream stream_ = nullptr;
  Area tensors_, workspace_;
};

// The tensors that a call computes. Those that are never needed at the same time share their memory.
class MemoryPlan {
 public:
  // It is needed from the launch `first` to the launch `last`, and takes the lowest place that is free so long.
  Tensor& tensor(int type, const opc::Dims& dims, int first, int last) {
    Tensor made(type, dims);
    const size_t size = (made.bytes + alignment - 1) / alignment * alignment;
    size_t offset = 0;
    auto next = entries_.begin();
    for (; next != entries_.end() && next->offset < offset + size; ++next) {
      if (next->first <= last && first <= next->last && next->end > offset) offset = next->end;
    }
    while (next != entries_.begin() && std::prev(next)->offset > offset) --next;
    if (offset + size > bytes_) bytes_ = offset + size;
    return entries_.insert(next, {made, first, last, offset, offset + size})->tensor;
  }

  void place(Device& device) {
    char* memory = device.room_for_tensors(bytes_);
    for (Entry& entry : entries_) entry.tensor.place(memory + entry.offset);
  }

 private:
  static constexpr size_t alignment = 512;
  struct Entry {
    Tensor tensor;
    int first, last;
    size_t offset, end;
  };

  std::list<Entry> entries_;  // By their offsets.
  size_t bytes_ = 0;
};

}  // namespace opc_caller
