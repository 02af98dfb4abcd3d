// `runner REQUEST REPLY` calls one operator as the framework would: verifier, infer function, then kernel.
//
// Version 1 of the files, in 64-bit words. A text is its length and bytes; a tensor is type, rank, dims and data.
//   request: version, op type, count of attributes, each as name, kind and value or list, count of inputs, the inputs
//   reply:   count of outputs, the outputs
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef __linux__
#include <signal.h>
#include <sys/prctl.h>
#endif

#include "node.h"
#include "node_def_builder.h"

namespace {

enum Exit { failed = 1, verifier_refuses = 10, infer_refuses, kernel_refuses, no_memory };
enum Kind { int_kind, float_kind, bool_kind, ints_kind, floats_kind };
constexpr int64_t version = 1;
constexpr char unwritten = '\xA5';

[[noreturn]] void Stop(Exit status, const std::string& problem = "") {
  fprintf(stderr, "%s\n", problem.c_str());
  exit(status);
}

// Its end touches a page that cannot be accessed, and the bytes before its start are watched.
struct Buffer {
  Buffer(int64_t type, std::vector<int64_t> shape) : type(type), dims(shape) {
    aicpu::Tensor tensor;
    tensor.SetDataType(aicpu::DataType(type));
    tensor.GetTensorShape()->SetDimSizes(dims);
    if ((bytes = tensor.CalcDataSizeByShape()) < 0) Stop(infer_refuses, "an output has no type, or no usable shape");
    const int64_t page = sysconf(_SC_PAGESIZE);
    span = (bytes / page + 1) * page;
    start = static_cast<char*>(mmap(nullptr, span + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (start == MAP_FAILED) Stop(no_memory, "there is no memory for a tensor of " + std::to_string(bytes) + " bytes");
    mprotect(start + span, page, PROT_NONE);
    memset(start, unwritten, span);
    data = start + span - bytes;
  }

  bool IsWrittenBeforeStart() const { return std::string(start, data).find_first_not_of(unwritten) != std::string::npos; }
  aicpu::NodeDefBuilder::InputOutputNode Node(const std::string& name) const {
    return {name, aicpu::DataType(type), dims, data, aicpu::FORMAT_ND};
  }

  int64_t type, bytes, span;
  std::vector<int64_t> dims;
  char *start, *data;
};

struct File {
  File(const char* path, const char* mode) : file(fopen(path, mode)) { Check(file); }
  ~File() { Check(fclose(file) == 0); }
  static void Check(bool is_done) {
    if (!is_done) Stop(failed, "cannot read the request, or write the reply");
  }
  void Read(void* data, size_t bytes) { Check(!bytes || fread(data, bytes, 1, file) == 1); }
  void Write(const void* data, size_t bytes) { Check(!bytes || fwrite(data, bytes, 1, file) == 1); }
  void Write(int64_t word) { Write(&word, sizeof word); }
  template <class T = int64_t> T Word() {
    T word;
    return Read(&word, sizeof word), word;
  }
  template <class T> std::vector<T> List() {
    std::vector<T> list(Word());
    return Read(list.data(), list.size() * sizeof(T)), list;
  }
  std::string Text() {
    std::string text(Word(), '\0');
    return Read(text.data(), text.size()), text;
  }

  FILE* file;
};

void ReadAttributes(File& request, ge::Operator& op) {
  for (int64_t left = request.Word(); left > 0; --left) {
    const std::string name = request.Text();
    const int64_t kind = request.Word();
    if (kind == float_kind) op.SetAttr(name.c_str(), static_cast<float>(request.Word<double>()));
    else if (kind == bool_kind) op.SetAttr(name.c_str(), request.Word() != 0);
    else if (kind == ints_kind) op.SetAttr(name.c_str(), request.List<int64_t>());
    else if (kind == floats_kind) op.SetAttr(name.c_str(), request.List<float>());
    else op.SetAttr(name.c_str(), request.Word());
  }
}

void ReadInputs(File& request, ge::Node& node, aicpu::NodeDefBuilder& call) {
  if (request.Word() != int64_t(node.inputs.size()) || node.outputs.empty()) {
    Stop(failed, "REG_OP(" + node.type + ") is missing, or has other inputs than the model");
  }
  for (ge::Node::Port& port : node.inputs) {
    const int64_t type = request.Word();
    const std::vector<int64_t> dims = request.List<int64_t>();
    if (type == ge::DT_UNDEFINED) {
      call.Input({port.name, aicpu::DT_UNDEFINED, {}, nullptr, aicpu::FORMAT_ND});
      continue;
    }
    const Buffer input(type, dims);
    request.Read(input.data, input.bytes);
    mprotect(input.start, input.span, PROT_READ);
    port.desc = ge::TensorDesc(ge::Shape(dims), ge::FORMAT_ND, ge::DataType(type));
    port.desc.SetOriginShape(ge::Shape(dims));
    port.constant = ge::Tensor(input.data, input.bytes);
    call.Input(input.Node(port.name));
  }
}

}  // namespace

int main(int count, char** paths) {
#ifdef __linux__
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // However opc ends, this process ends with it.
#endif
  setvbuf(stdout, nullptr, _IONBF, 0);  // What a kernel prints before it crashes is not lost.
  File::Check(count == 3);
  File request(paths[1], "rb");
  File::Check(request.Word() == version);
  ge::Operator op(request.Text().c_str());
  ge::Node& node = ge::NodeOf(op);
  const auto definition = aicpu::NodeDefBuilder::CreateNodeDef();
  aicpu::NodeDefBuilder call(definition.get(), node.type, node.type);
  ReadAttributes(request, op);
  ReadInputs(request, node, call);

  if (op.VerifyAllAttr() != ge::GRAPH_SUCCESS) Stop(verifier_refuses);
  if (op.InferShapeAndType() != ge::GRAPH_SUCCESS) Stop(infer_refuses);

  std::vector<Buffer> outputs;
  for (const ge::Node::Port& port : node.outputs) {
    call.Output(outputs.emplace_back(port.desc.GetDataType(), port.desc.GetShape().GetDims()).Node(port.name));
  }
  for (const auto& [name, value] : node.attributes) {
    if (const auto* number = std::get_if<int64_t>(&value)) call.Attr(name, *number);
    if (const auto* number = std::get_if<float>(&value)) call.Attr(name, *number);
    if (const auto* flag = std::get_if<bool>(&value)) call.Attr(name, *flag);
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) call.Attr(name, *list);
    if (const auto* list = std::get_if<std::vector<float>>(&value)) call.Attr(name, *list);
  }
  aicpu::CpuKernelContext ctx(aicpu::DEVICE);
  ctx.Init(definition.get());
  if (const uint32_t status = aicpu::CpuKernelRegister::Instance().RunCpuKernel(ctx)) {
    Stop(kernel_refuses, "status " + std::to_string(status));
  }

  File reply(paths[2], "wb");
  reply.Write(outputs.size());
  for (const Buffer& output : outputs) {
    if (output.IsWrittenBeforeStart()) Stop(failed, "the kernel wrote before the start of an output");
    reply.Write(output.type);
    reply.Write(output.dims.size());
    reply.Write(output.dims.data(), output.dims.size() * sizeof(int64_t));
    reply.Write(output.data, output.bytes);
  }
}
