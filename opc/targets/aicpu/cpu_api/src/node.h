// What stands behind a ge::Operator. A prototype is the node that new ones are copied from.
#pragma once

#include <map>
#include <string>
#include <variant>

#include "graph/operator_reg.h"

namespace ge {

struct Node {
  struct Port {
    std::string name;
    std::vector<DataType> allowed;
    TensorDesc desc;
    Tensor constant;
    bool is_optional = false;
  };
  using Value = std::variant<int64_t, float, bool, std::vector<std::string>, std::vector<int64_t>, std::vector<float>>;

  std::string type;
  std::vector<Port> inputs, outputs;
  std::map<std::string, Value> attributes;
  std::vector<std::string> required;
  graphStatus (*verify)(Operator&) = nullptr;
  graphStatus (*infer)(Operator&) = nullptr;
};

Node& NodeOf(Operator& op);

}  // namespace ge
