// The graph engine's side: prototypes and nodes.
#include <stdio.h>

#include <algorithm>

#include "node.h"

namespace ge {
namespace {

Node& PrototypeOf(const char* type) {
  static std::map<std::string, Node> prototypes;
  Node& prototype = prototypes[type];
  prototype.type = type;
  return prototype;
}

Node::Port* Find(std::vector<Node::Port>& ports, const char* name) {
  const auto port = std::find_if(ports.begin(), ports.end(), [&](const auto& p) { return p.name == name; });
  return port == ports.end() ? nullptr : &*port;
}

TensorDesc DescOf(const Node::Port* port) { return port ? port->desc : TensorDesc(); }

graphStatus Update(Node::Port* port, const TensorDesc& desc) {
  if (port) port->desc = desc;
  return port ? GRAPH_SUCCESS : GRAPH_FAILED;
}

template <class T> graphStatus Read(const Node& node, const char* name, T& value) {
  const auto found = node.attributes.find(name);
  if (found == node.attributes.end() || !std::holds_alternative<T>(found->second)) return GRAPH_FAILED;
  value = std::get<T>(found->second);
  return GRAPH_SUCCESS;
}

template <class T> bool Contains(const std::vector<T>& items, const T& item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

graphStatus Refuse(const Node& node, const std::string& problem) {
  fprintf(stderr, "%s: %s\n", node.type.c_str(), problem.c_str());
  return GRAPH_FAILED;
}

}  // namespace

Declaration::Declaration(const char* type) : prototype_(&PrototypeOf(type)) {}

Declaration& Declaration::AddInput(const char* name, const TensorType& types, bool is_optional) {
  return prototype_->inputs.push_back({name, types.types, {}, {}, is_optional}), *this;
}

Declaration& Declaration::AddOutput(const char* name, const TensorType& types) {
  return prototype_->outputs.push_back({name, types.types, {}, {}}), *this;
}

Declaration& Declaration::AddAttribute(const char* name, OpInt value) { return prototype_->attributes[name] = value, *this; }
Declaration& Declaration::AddAttribute(const char* name, OpFloat value) { return prototype_->attributes[name] = value, *this; }
Declaration& Declaration::AddAttribute(const char* name, OpBool value) { return prototype_->attributes[name] = value, *this; }
Declaration& Declaration::AddAttribute(const char* name, OpListInt value) { return prototype_->attributes[name] = value, *this; }
Declaration& Declaration::AddAttribute(const char* name, OpListFloat value) { return prototype_->attributes[name] = value, *this; }
Declaration& Declaration::Require(const char* name) { return prototype_->required.push_back(name), *this; }
Declaration& Declaration::SetVerifier(graphStatus (*function)(Operator&)) { return prototype_->verify = function, *this; }
Declaration& Declaration::SetInfer(graphStatus (*function)(Operator&)) { return prototype_->infer = function, *this; }

Node& NodeOf(Operator& op) { return *op.node_; }

Operator::Operator(const char* type) : node_(std::make_shared<Node>(PrototypeOf(type))) {}

size_t Operator::GetInputsSize() const { return node_->inputs.size(); }
size_t Operator::GetOutputsSize() const { return node_->outputs.size(); }
TensorDesc Operator::GetInputDesc(uint32_t index) const { return DescOf(index < GetInputsSize() ? &node_->inputs[index] : nullptr); }
TensorDesc Operator::GetOutputDesc(uint32_t index) const { return DescOf(index < GetOutputsSize() ? &node_->outputs[index] : nullptr); }
TensorDesc Operator::GetInputDescByName(const char* name) const { return DescOf(Find(node_->inputs, name)); }
TensorDesc Operator::GetOutputDescByName(const char* name) const { return DescOf(Find(node_->outputs, name)); }
graphStatus Operator::UpdateInputDesc(const char* name, const TensorDesc& desc) { return Update(Find(node_->inputs, name), desc); }
graphStatus Operator::UpdateOutputDesc(const char* name, const TensorDesc& desc) { return Update(Find(node_->outputs, name), desc); }

graphStatus Operator::GetInputConstData(const char* name, Tensor& data) const {
  std::vector<std::string> depends;
  Read(*node_, "_op_infer_depends", depends);
  const Node::Port* port = Find(node_->inputs, name);
  if (!port || !port->constant.GetData() || !Contains(depends, port->name)) return GRAPH_FAILED;
  data = port->constant;
  return GRAPH_SUCCESS;
}

graphStatus Operator::GetAttr(const char* name, int64_t& value) const { return Read(*node_, name, value); }
graphStatus Operator::GetAttr(const char* name, float& value) const { return Read(*node_, name, value); }
graphStatus Operator::GetAttr(const char* name, bool& value) const { return Read(*node_, name, value); }
graphStatus Operator::GetAttr(const char* name, std::vector<int64_t>& value) const { return Read(*node_, name, value); }
graphStatus Operator::GetAttr(const char* name, std::vector<float>& value) const { return Read(*node_, name, value); }
Operator& Operator::SetAttr(const char* name, const std::vector<int64_t>& value) { return node_->attributes[name] = value, *this; }
Operator& Operator::SetAttr(const char* name, const std::vector<float>& value) { return node_->attributes[name] = value, *this; }
Operator& Operator::SetAttr(const char* name, int64_t value) { return node_->attributes[name] = value, *this; }
Operator& Operator::SetAttr(const char* name, float value) { return node_->attributes[name] = value, *this; }
Operator& Operator::SetAttr(const char* name, bool value) { return node_->attributes[name] = value, *this; }

Operator& Operator::SetAttr(const char* name, const std::vector<AscendString>& value) {
  std::vector<std::string> texts;
  for (const AscendString& text : value) texts.push_back(text.GetString());
  return node_->attributes[name] = texts, *this;
}

graphStatus Operator::VerifyAllAttr(bool disable_common_verifier) {
  if (node_->verify && node_->verify(*this) != GRAPH_SUCCESS) return GRAPH_FAILED;
  if (disable_common_verifier) return GRAPH_SUCCESS;
  for (const Node::Port& input : node_->inputs) {
    if (input.is_optional && input.desc.GetDataType() == DT_UNDEFINED) continue;
    if (!Contains(input.allowed, input.desc.GetDataType())) {
      return Refuse(*node_, "REG_OP does not list the type of input '" + input.name + "'");
    }
  }
  for (const std::string& name : node_->required) {
    if (!node_->attributes.count(name)) return Refuse(*node_, "the attribute '" + name + "' is required");
  }
  return GRAPH_SUCCESS;
}

graphStatus Operator::InferShapeAndType() {
  return node_->infer ? node_->infer(*this) : Refuse(*node_, "no infer function is registered with COMMON_INFER_FUNC_REG");
}

}  // namespace ge
