// Describing one call of a kernel.
#pragma once

#include "cpu_kernel_register.h"
#include "status.h"

namespace aicpu {

class NodeDefBuilder {
 public:
  struct InputOutputNode {
    std::string node;
    DataType d_type;
    std::vector<int64_t> dims;
    void* data;
    Format format;
  };

  static std::shared_ptr<NodeDef> CreateNodeDef();
  NodeDefBuilder(NodeDef* node, std::string name, std::string type);
  NodeDefBuilder& Input(const InputOutputNode& input);
  NodeDefBuilder& Output(const InputOutputNode& output);
  NodeDefBuilder& Attr(std::string name, int64_t value);
  NodeDefBuilder& Attr(std::string name, int32_t value) { return Attr(name, int64_t{value}); }
  NodeDefBuilder& Attr(std::string name, float value);
  NodeDefBuilder& Attr(std::string name, bool value);
  NodeDefBuilder& Attr(std::string name, const std::vector<int64_t>& value);
  NodeDefBuilder& Attr(std::string name, const std::vector<float>& value);

 private:
  NodeDef* node_;
};

}  // namespace aicpu
