// The runner. It reads a request from its standard input, in the folder that holds the tensors' files, and
// writes its answer to `report.jsonl`. runner.py describes the request.
#include <dlfcn.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdio>

#include "host.h"
#include "launch.h"

namespace checker {
namespace {

constexpr size_t TILING_CAPACITY = 64 << 10;

int64_t read_number() {
  long number;
  if (scanf("%ld", &number) != 1) fault("request", "the request is cut short");
  return number;
}

// A length, a space and the bytes.
std::string read_bytes() {
  std::string bytes(read_number(), 0);
  getchar();
  if (fread(bytes.data(), 1, bytes.size(), stdin) != bytes.size())
    fault("request", "the request is cut short");
  return bytes;
}

const char* read_path() { return kept(read_bytes().c_str()); }

std::vector<gert::Tensor> read_tensors(size_t count) {
  std::vector<gert::Tensor> tensors(count);
  for (gert::Tensor& tensor : tensors) {
    tensor.type = ge::DataType(read_number());
    int64_t rank = read_number();
    tensor.is_absent = rank < 0;
    while (rank-- > 0) tensor.storage.shape.AppendDim(read_number());
  }
  return tensors;
}

const void* read_attribute() {
  int64_t list_size = read_number();
  std::string bytes = read_bytes();
  void* data = memcpy(calloc(bytes.size() + 8, 1), bytes.data(), bytes.size());
  return list_size < 0 ? data : new gert::ContinuousVector{size_t(list_size), data};
}

// Whether the whole of `bytes` moved between memory and the file.
bool transfer(const std::string& file, void* memory, size_t bytes, bool writes) {
  FILE* stream = fopen(file.c_str(), writes ? "wb" : "rb");
  if (!stream) return false;
  bool is_whole = (writes ? fwrite(memory, 1, bytes, stream) : fread(memory, 1, bytes, stream)) == bytes;
  return fclose(stream) == 0 && is_whole;
}

class Invocation {
 public:
  Invocation() : op_(operator_named(read_bytes())) {
    inputs_ = read_tensors(op_.inputs.size());
    outputs_ = read_tensors(op_.outputs.size());
    for (size_t i = 0; i < op_.attributes.size(); ++i) attributes_.push_back(read_attribute());
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!op_.inputs[i]->is_value_dependent || inputs_[i].GetShapeSize() < 0) continue;
      void* data = malloc(inputs_[i].GetSize() + 1);
      if (data && transfer(text("input%zu", i), data, inputs_[i].GetSize(), false)) inputs_[i].data = data;
    }
  }

  void infer() {
    const HostFunctions& functions = *op_.core.functions;
    gert::InferDataTypeContext types{{node()}};
    gert::InferShapeContext shapes{{node()}};
    if (functions.infer_type) require_success(functions.infer_type(&types), "infer-type", "InferDataType");
    if (functions.infer_shape) require_success(functions.infer_shape(&shapes), "infer-shape", "InferShape");
    for (const gert::Tensor& output : outputs_) {
      const gert::Shape& shape = output.storage.shape;
      std::vector<int64_t> dims(&shape[0], &shape[0] + std::min(shape.GetDimNum(), shape.kMaxDimNum));
      report(text("{\"kind\":\"output\",\"type\":%d,\"shape\":", output.type) + json_numbers(dims) + "}");
    }
  }

  void report_key() { report(text("{\"kind\":\"plan\",\"key\":%lu}", tile().key)); }

  void run(const char* kernel_library) {
    gert::TilingContext::Plan plan = tile();
    auto is_empty = [](const gert::Tensor& tensor) { return tensor.GetShapeSize() == 0; };
    bool is_skipped = !op_.core.launches_empty && !outputs_.empty() &&
                      std::all_of(outputs_.begin(), outputs_.end(), is_empty);
    std::vector<uint8_t*> arguments = lay_out_memory(plan);
    if (!is_skipped) {
      current_call = {plan.file ? "SetBlockDim" : nullptr, Site(plan.file, plan.line)};
      if (plan.blocks < 1 || plan.blocks > 65535)
        fault("tiling",
              text("the tiling function asks for %u blocks, and a launch has 1 to 65535", plan.blocks));
      current_call = {nullptr, Site()};
      auto entry =
          reinterpret_cast<void (*)(uint8_t**)>(dlsym(load_library(kernel_library), "checker_launch"));
      run_blocks({[&] { entry(arguments.data()); }, plan.blocks, declared_crew(plan.key), plan.key});
      for (Region& region : regions)
        if (region.kind == Region::OUTPUT) require_written({&region, 0}, region.bytes);
    }
    for (size_t i = 0; i < outputs_.size(); ++i)
      if (!transfer(text("output%zu", i), arguments[inputs_.size() + i], outputs_[i].GetSize(), true))
        fault("file", "cannot write a result to the temporary folder");
    if (!transfer("tiling", plan.data.data, plan.data.size, true))
      fault("file", "cannot write the tiling data to the temporary folder");
    report(text("{\"kind\":\"plan\",\"key\":%lu,\"ub\":%ld}", plan.key, soc.ub_bytes));
  }

 private:
  gert::Node node() {
    return {op_.type,       inputs_.size(),  outputs_.size(),
            inputs_.data(), outputs_.data(), {attributes_.size(), attributes_.data()}};
  }

  static void require_success(ge::graphStatus status, const char* code, const char* function) {
    if (status != ge::GRAPH_SUCCESS) fault(code, text("%s reports a failure", function));
  }

  gert::TilingContext::Plan tile() {
    static uint64_t data[TILING_CAPACITY / 8];
    gert::TilingContext context{{node()}, {}};
    context.plan.data = {TILING_CAPACITY, 0, reinterpret_cast<uint8_t*>(data)};
    require_success(op_.core.functions->tiling(&context), "tiling", "the tiling function");
    if (context.plan.data.size > TILING_CAPACITY)
      fault("tiling", "the tiling data is larger than its buffer");
    return context.plan;
  }

  // One region for each parameter of the kernel, in order.
  std::vector<uint8_t*> lay_out_memory(const gert::TilingContext::Plan& plan) {
    std::vector<uint8_t*> arguments;
    auto add = [&](Region::Kind kind, const ops::OpParamDef* declared, const gert::Tensor& tensor) {
      int64_t bytes = tensor.is_absent ? 0 : tensor.GetSize();
      std::string name = text("the %s %s", kind == Region::INPUT ? "input" : "output", declared->name);
      Region& region = add_region(kind, name, bytes, ge::GetSizeByDataType(tensor.type),
                                  kind == Region::INPUT || declared->is_zeroed);
      arguments.push_back(tensor.is_absent ? nullptr : region.values);
      if (kind == Region::INPUT && bytes &&
          !transfer(text("input%zu", region.index), region.values, bytes, false))
        fault("file", "cannot read an input from the temporary folder");
    };
    for (size_t i = 0; i < inputs_.size(); ++i) add(Region::INPUT, op_.inputs[i], inputs_[i]);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      add(Region::OUTPUT, op_.outputs[i], outputs_[i]);
      // An output with an input's name is that input, changed in place.
      for (size_t input = 0; input < inputs_.size(); ++input) {
        if (strcmp(op_.inputs[input]->name, op_.outputs[i]->name)) continue;
        if (regions[input].bytes != regions.back().bytes)
          fault("output", regions.back().name + " must be as large as the input of its name");
        regions[input].kind = Region::OUTPUT, regions.back().bytes = 0;
        arguments.back() = regions[input].values;
      }
    }
    int64_t workspace = plan.workspaces[0];
    if (workspace < 0 || workspace > int64_t(1) << 40)
      fault("tiling", text("the workspace size is %zu bytes", plan.workspaces[0]));
    if (reserves_system_workspace && workspace >= soc.system_workspace) workspace -= soc.system_workspace;
    arguments.push_back(add_region(Region::WORKSPACE, "the workspace", workspace, 1, false).values);
    arguments.push_back(
        add_region(Region::TILING, "the tiling data", round_up(plan.data.size, 8), 1, true).values);
    memcpy(arguments.back(), plan.data.data, plan.data.size);
    return arguments;
  }

  const ops::OpDef::Parts& op_;
  std::vector<gert::Tensor> inputs_, outputs_;
  std::vector<const void*> attributes_;
};

// A program with launches of its own. It reads and writes its files in `folder`.
void run_program(void* library, const char* folder) {
  auto entry = reinterpret_cast<int (*)(int, const char**)>(dlsym(library, "main"));
  if (!entry) fault("project", "the file has no function main");
  if (chdir(folder)) fault("file", text("cannot run in the folder %s", folder));
  const char* arguments[] = {"main", nullptr};
  is_timed = false;
  const int status = entry(1, arguments);
  fflush(nullptr);
  current_call = {nullptr, Site()};
  if (status) fault("assert", text("main returns %d", status));
}

}  // namespace
}  // namespace checker

int main() {
  using namespace checker;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // However opc ends, this process ends with it.
  open_report("report.jsonl");
  std::string task = read_bytes();
  watch(read_number());
  soc = read_bytes() == ASCEND310P.name ? ASCEND310P : ASCEND910B;
  sync_mode = Sync(read_number());
  if (read_number()) soc.saturating |= types({F32});
  void* library = load_library(read_path());
  if (task == "main") run_program(library, read_path());
  if (task == "describe") describe_operators();
  if (task == "infer") Invocation().infer();
  if (task == "tile") Invocation().report_key();
  if (task == "run") {
    Invocation invocation;
    invocation.run(read_path());
  }
  finish();
}
