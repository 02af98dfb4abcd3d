// The AI CPU's side: nodes, the table of kernels, and threads.
#include <stdio.h>
#include <stdlib.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "cpu_kernel_utils.h"
#include "node_def_builder.h"

namespace aicpu {

struct NodeDef {
  std::string type;
  std::vector<Tensor> inputs, outputs;
  std::map<std::string, AttrValue> attributes;
};

namespace {

constexpr int64_t max_threads = 256;

std::map<std::string, CpuKernel* (*)()>& Kernels() {
  static std::map<std::string, CpuKernel* (*)()> kernels;
  return kernels;
}

Tensor TensorOf(const NodeDefBuilder::InputOutputNode& node) {
  Tensor tensor;
  tensor.GetTensorShape()->SetDimSizes(node.dims);
  tensor.SetDataType(node.d_type);
  tensor.SetData(node.data);
  tensor.SetDataSize(std::max<int64_t>(tensor.CalcDataSizeByShape(), 0));
  return tensor;
}

}  // namespace

int GetSizeByDataType(DataType type) {
  switch (type) {
    case DT_BOOL: case DT_INT8: case DT_UINT8: return 1;
    case DT_FLOAT16: case DT_BFLOAT16: case DT_INT16: case DT_UINT16: return 2;
    case DT_FLOAT: case DT_INT32: case DT_UINT32: return 4;
    case DT_DOUBLE: case DT_INT64: case DT_UINT64: return 8;
    default: return -1;
  }
}

int64_t TensorShape::NumElements() const {
  int64_t count = std::count(dims_.begin(), dims_.end(), 0) == 0;
  for (int64_t size : dims_) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count)) return -1;
  }
  return count;
}

Tensor::Tensor() : shape_(std::make_shared<TensorShape>()) {}

int64_t Tensor::CalcDataSizeByShape() const {
  int64_t count = NumElements(), size = GetSizeByDataType(type_), bytes;
  return count < 0 || size < 0 || __builtin_mul_overflow(count, size, &bytes) ? -1 : bytes;
}

uint32_t CpuKernelContext::Init(NodeDef* node) { return (node_ = node) ? KERNEL_STATUS_OK : KERNEL_STATUS_PARAM_INVALID; }
std::string CpuKernelContext::GetOpType() const { return node_->type; }
uint32_t CpuKernelContext::GetInputsSize() const { return node_->inputs.size(); }
uint32_t CpuKernelContext::GetOutputsSize() const { return node_->outputs.size(); }
Tensor* CpuKernelContext::Input(uint32_t index) const { return index < GetInputsSize() ? &node_->inputs[index] : nullptr; }
Tensor* CpuKernelContext::Output(uint32_t index) const { return index < GetOutputsSize() ? &node_->outputs[index] : nullptr; }

AttrValue* CpuKernelContext::GetAttr(std::string name) const {
  const auto found = node_->attributes.find(name);
  return found == node_->attributes.end() ? nullptr : &found->second;
}

std::shared_ptr<NodeDef> NodeDefBuilder::CreateNodeDef() { return std::make_shared<NodeDef>(); }
NodeDefBuilder::NodeDefBuilder(NodeDef* node, std::string, std::string type) : node_(node) { node->type = type; }
NodeDefBuilder& NodeDefBuilder::Input(const InputOutputNode& input) { return node_->inputs.push_back(TensorOf(input)), *this; }
NodeDefBuilder& NodeDefBuilder::Output(const InputOutputNode& output) { return node_->outputs.push_back(TensorOf(output)), *this; }
NodeDefBuilder& NodeDefBuilder::Attr(std::string name, int64_t value) { return node_->attributes[name].SetInt(value), *this; }
NodeDefBuilder& NodeDefBuilder::Attr(std::string name, float value) { return node_->attributes[name].SetFloat(value), *this; }
NodeDefBuilder& NodeDefBuilder::Attr(std::string name, const std::vector<int64_t>& value) { return node_->attributes[name].SetListInt(value), *this; }
NodeDefBuilder& NodeDefBuilder::Attr(std::string name, const std::vector<float>& value) { return node_->attributes[name].SetListFloat(value), *this; }
NodeDefBuilder& NodeDefBuilder::Attr(std::string name, bool value) { return node_->attributes[name].SetBool(value), *this; }

bool AddKernel(const char* type, CpuKernel* (*create)()) { return Kernels().emplace(type, create).second; }

CpuKernelRegister& CpuKernelRegister::Instance() {
  static CpuKernelRegister instance;
  return instance;
}

uint32_t CpuKernelRegister::RunCpuKernel(CpuKernelContext& ctx) {
  const auto found = Kernels().find(ctx.GetOpType());
  if (found != Kernels().end()) return std::unique_ptr<CpuKernel>(found->second())->Compute(ctx);
  fprintf(stderr, "%s: no kernel is registered with REGISTER_CPU_KERNEL\n", ctx.GetOpType().c_str());
  return KERNEL_STATUS_INNER_ERROR;
}

uint32_t CpuKernelUtils::GetCPUNum(const CpuKernelContext&) {
  const char* text = getenv("OPC_NUM_THREADS");
  const int64_t given = text ? strtoll(text, nullptr, 10) : 0;
  return std::clamp<int64_t>(given > 0 ? given : std::thread::hardware_concurrency(), 1, max_threads);
}

uint32_t CpuKernelUtils::ParallelFor(const CpuKernelContext& ctx, int64_t total, int64_t per_unit_size,
                                     const std::function<void(int64_t, int64_t)>& work) {
  if (total <= 0) return KERNEL_STATUS_OK;
  const int64_t unit = std::clamp<int64_t>(per_unit_size, 1, total), pieces = (total - 1) / unit + 1;
  // The last piece goes first, so that a kernel which relies on an order fails on one core too.
  std::atomic<int64_t> left(pieces);
  const auto serve = [&] {
    for (int64_t piece; (piece = --left) >= 0;) work(piece * unit, std::min(piece * unit + unit, total));
  };
  std::vector<std::thread> helpers;
  while (int64_t(helpers.size()) + 1 < std::min<int64_t>(pieces, GetCPUNum(ctx))) helpers.emplace_back(serve);
  serve();
  for (std::thread& helper : helpers) helper.join();
  return KERNEL_STATUS_OK;
}

}  // namespace aicpu
