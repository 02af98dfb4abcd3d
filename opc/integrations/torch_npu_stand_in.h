// Stands for torch_npu's headers. The CPU is the device, and a launch goes to opc with each argument as a tensor.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

namespace opc_stand_in {

struct Launch {
  std::string op;
  c10::List<std::optional<at::Tensor>> arguments;
  c10::List<std::string> names;

  void add(const std::optional<at::Tensor>& tensor) { arguments.push_back(tensor && tensor->defined() ? tensor : std::nullopt); }
  void add(const at::Tensor& tensor) { arguments.push_back(tensor); }
  template <class T> void add(at::ArrayRef<T> list) { add(filled(list, {int64_t(list.size())})); }
  template <class T> requires std::is_arithmetic_v<T> void add(T number) { add(filled<T>(number, {})); }

  void run() const {
    torch::jit::Stack stack = {OPC_PROJECT, op, arguments, names};
    c10::Dispatcher::singleton().findSchemaOrThrow("opc_checker::launch", "").callBoxed(&stack);
  }

 private:
  template <class T> static at::Tensor filled(at::ArrayRef<T> values, at::IntArrayRef shape) {
    const at::Tensor tensor = at::empty(shape, c10::CppTypeToScalarType<T>::value);
    std::copy(values.begin(), values.end(), tensor.data_ptr<T>());
    return tensor;
  }
};

template <class... Arguments> void launch(const std::string& function, const Arguments&... arguments) {
  Launch launch;
  launch.op = function.substr(std::string("aclnn").size());
  (launch.add(arguments), ...);
  launch.run();
}

}  // namespace opc_stand_in

#define EXEC_NPU_CMD_EXT(function, ...) opc_stand_in::launch(#function, __VA_ARGS__)

namespace at_npu::native {

class OpCommand {
 public:
  OpCommand& Name(const std::string& op) { return launch_.op = op, *this; }
  OpCommand& Input() { return Attr("", std::optional<at::Tensor>()); }
  OpCommand& Input(const at::Tensor& tensor) { return Attr("", tensor); }
  OpCommand& Input(at::IntArrayRef list, at::ScalarType) { return Attr("", list); }
  OpCommand& Output(at::Tensor& tensor) { return outputs_.push_back(tensor), *this; }
  template <class T> OpCommand& Attr(const std::string& name, const T& value) {
    return launch_.names.push_back(name), launch_.add(value), *this;
  }
  void Run() {
    for (const at::Tensor& output : outputs_) launch_.add(output);
    launch_.run();
  }

 private:
  opc_stand_in::Launch launch_;
  std::vector<at::Tensor> outputs_;
};

}  // namespace at_npu::native

#define PrivateUse1 CPU
