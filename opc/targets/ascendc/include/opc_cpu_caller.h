// Launching an operator of the AI CPU. It has no aclnn function, so the toolkit finds it by its type.
#pragma once

#include "acl/acl_op_compiler.h"
#include "opc_caller.h"

namespace opc_caller {

class CpuAttributes {
 public:
  CpuAttributes& set(const char* name, bool value) { return done(aclopSetAttrBool(get(), name, value)); }
  CpuAttributes& set(const char* name, int64_t value) { return done(aclopSetAttrInt(get(), name, value)); }
  CpuAttributes& set(const char* name, float value) { return done(aclopSetAttrFloat(get(), name, value)); }
  CpuAttributes& set(const char* name, const std::vector<int64_t>& list) {
    return done(aclopSetAttrListInt(get(), name, int(list.size()), list.data()));
  }
  CpuAttributes& set(const char* name, const std::vector<float>& list) {
    return done(aclopSetAttrListFloat(get(), name, int(list.size()), list.data()));
  }
  aclopAttr* get() const { return attributes_.get(); }

 private:
  CpuAttributes& done(int status) { return check(status, "setting an attribute"), *this; }

  std::shared_ptr<aclopAttr> attributes_{aclopCreateAttr(), aclopDestroyAttr};
};

struct CpuTensors {
  std::vector<aclTensorDesc*> descriptions;
  std::vector<aclDataBuffer*> buffers;

  CpuTensors(std::initializer_list<const Tensor*> tensors) {
    for (const Tensor* x : tensors) {
      descriptions.push_back(aclCreateTensorDesc(aclDataType(x->type), int(x->dims.size()), x->dims.data(), ACL_FORMAT_ND));
      buffers.push_back(aclCreateDataBuffer(x->data(), x->bytes));
    }
  }
  CpuTensors() = default;
  CpuTensors(const CpuTensors&) = delete;

  ~CpuTensors() {
    for (aclTensorDesc* description : descriptions) aclDestroyTensorDesc(description);
    for (aclDataBuffer* buffer : buffers) aclDestroyDataBuffer(buffer);
  }
};

inline void launch_on_cpu(Device& device, const std::string& type, const CpuTensors& inputs, const CpuTensors& outputs,
                          const CpuAttributes& attributes) {
  check(aclopCompileAndExecute(type.c_str(), int(inputs.buffers.size()), inputs.descriptions.data(), inputs.buffers.data(),
                               int(outputs.buffers.size()), outputs.descriptions.data(), outputs.buffers.data(),
                               attributes.get(), ACL_ENGINE_SYS, ACL_COMPILE_SYS, nullptr, device.stream()),
        "the launch of " + type);
  device.wait();  // The descriptions must outlive the run.
}

}  // namespace opc_caller
