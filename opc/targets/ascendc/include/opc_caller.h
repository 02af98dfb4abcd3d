// What the aclnn caller is made of: .npy files, tensors on the device, and launches. Errors are exceptions.
#pragma once

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <string>

#include "acl/acl_rt.h"
#include "aclnn/acl_meta.h"
#include "aclnn/aclnn_base.h"
#include "opc/shape_rule.h"

namespace opc_caller {

inline void check(int status, const std::string& what) {
  if (status != 0) throw std::runtime_error(what + " failed with status " + std::to_string(status));
}

inline void check_rule(const char* problem) {
  if (problem) throw std::runtime_error(problem);
}

// NumPy's name for each of Ascend's type codes. It saves bf16 as two bytes of no type.
inline const std::map<int, std::string> numpy_names = {
    {0, "f4"}, {1, "f2"}, {2, "i1"},  {3, "i4"},  {4, "u1"},  {6, "i2"},  {7, "u2"},
    {8, "u4"}, {9, "i8"}, {10, "u8"}, {11, "f8"}, {12, "b1"}, {27, "V2"},
};

struct Array {
  int type;
  opc::Dims dims;
  std::string bytes;

  size_t byte_count() const {
    const opc::i64 count = opc::element_count(dims);
    if (count < 0 || count > opc::max_size) throw std::runtime_error("a tensor is too large");
    return size_t(count) * size_t(numpy_names.at(type)[1] - '0');
  }
};

inline std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline Array read_npy(const std::string& path) {
  const std::string file = read_file(path);
  const std::runtime_error malformed(path + " is not a little-endian .npy file in C order");
  if (file.size() < 10 || file.compare(0, 7, "\x93NUMPY\x01") != 0) throw malformed;
  const size_t start = 10 + uint8_t(file[8]) + 256 * size_t(uint8_t(file[9]));
  const std::string header = file.substr(10, start - 10);
  const std::regex fields(R"('descr': '[<|](\w\d)', 'fortran_order': False, 'shape': \(([\d, ]*)\))");
  std::smatch match;
  if (start > file.size() || !std::regex_search(header, match, fields)) throw malformed;
  Array array = {-1, {}, file.substr(start)};
  for (const auto& [code, name] : numpy_names) array.type = name == match[1] ? code : array.type;
  std::istringstream sizes(match[2]);
  for (opc::i64 size; sizes >> size; sizes.ignore()) array.dims.push_back(size);
  if (array.type < 0 || array.bytes.size() != array.byte_count()) throw malformed;
  return array;
}

inline void write_npy(const std::string& path, const Array& array) {
  std::string header = "{'descr': '<" + numpy_names.at(array.type) + "', 'fortran_order': False, 'shape': (";
  for (opc::i64 size : array.dims) header += std::to_string(size) + ", ";
  header += "), }";
  header += std::string(63 - (10 + header.size()) % 64, ' ') + "\n";
  std::ofstream file(path, std::ios::binary);
  file << "\x93NUMPY\x01" << '\0' << char(header.size() % 256) << char(header.size() / 256) << header << array.bytes;
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

// Sets `value` if `argument` is NAME=VALUE.
template <class T>
bool read_option(const std::string& argument, const std::string& name, T& value) {
  if (argument.rfind(name + "=", 0) != 0) return false;
  std::istringstream text(argument.substr(name.size() + 1));
  if (!(text >> value) || !text.eof()) throw std::runtime_error("cannot read the number in " + argument);
  return true;
}

// A list is written with commas.
template <class T>
bool read_option(const std::string& argument, const std::string& name, std::vector<T>& list) {
  if (argument.rfind(name + "=", 0) != 0) return false;
  std::istringstream text(argument.substr(name.size() + 1));
  list.clear();
  for (std::string entry; std::getline(text, entry, ',');) read_option(name + "=" + entry, name, list.emplace_back());
  return true;
}

// An f64 attribute travels as its rounding and its bits.
inline bool read_option(const std::string& argument, const std::string& name, float& rounded, int64_t& bits) {
  double whole = 0;
  if (!read_option(argument, name, whole)) return false;
  rounded = static_cast<float>(whole);
  memcpy(&bits, &whole, sizeof(bits));
  return true;
}

inline std::shared_ptr<void> allocate(size_t bytes) {
  void* memory = nullptr;
  check(aclrtMalloc(&memory, bytes > 0 ? bytes : 1, ACL_MEM_MALLOC_HUGE_FIRST), "aclrtMalloc");
  return {memory, aclrtFree};
}

class Tensor {
 public:
  Tensor(int type, const opc::Dims& dims) : shape_{type, dims, {}}, memory_(allocate(shape_.byte_count())) {
    tensor_.reset(aclCreateTensor(dims.data(), dims.size(), aclDataType(type), nullptr, 0, ACL_FORMAT_ND, dims.data(),
                                  dims.size(), memory_.get()),
                  aclDestroyTensor);
    check(!tensor_, "aclCreateTensor");
  }

  Tensor(int type, const opc::Dims& dims, const std::string& bytes) : Tensor(type, dims) {
    const size_t size = shape_.byte_count();
    if (bytes.size() != size) throw std::runtime_error("a file has the wrong size for its tensor");
    if (size) check(aclrtMemcpy(memory_.get(), size, bytes.data(), size, ACL_MEMCPY_HOST_TO_DEVICE), "aclrtMemcpy");
  }

  aclTensor* get() const { return tensor_.get(); }

  void release() { tensor_.reset(), memory_.reset(); }

  Array download() const {
    const size_t size = shape_.byte_count();
    Array array = {shape_.type, shape_.dims, std::string(size, '\0')};
    if (size) check(aclrtMemcpy(&array.bytes[0], size, memory_.get(), size, ACL_MEMCPY_DEVICE_TO_HOST), "aclrtMemcpy");
    return array;
  }

 private:
  Array shape_;
  std::shared_ptr<void> memory_;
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

class Device {
 public:
  explicit Device(int32_t id) : id_(id) {
    check(aclnnInit(nullptr), "aclnnInit");
    check(aclrtSetDevice(id), "aclrtSetDevice");
    check(aclrtCreateStream(&stream_), "aclrtCreateStream");
  }
  Device(const Device&) = delete;

  ~Device() {
    aclrtDestroyStream(stream_);
    aclrtResetDevice(id_);
    aclnnFinalize();
  }

  template <class Prepare, class Run, class... Arguments>
  void launch(const std::string& name, Prepare prepare, Run run, Arguments... arguments) {
    uint64_t size = 0;
    aclOpExecutor* executor = nullptr;
    check(prepare(arguments..., &size, &executor), "the tiling of " + name);
    const std::shared_ptr<void> workspace = size > 0 ? allocate(size) : nullptr;
    check(run(workspace.get(), size, executor, stream_), "the launch of " + name);
    check(aclrtSynchronizeStream(stream_), name);
  }

 private:
  int32_t id_;
  aclrtStream stream_ = nullptr;
};

}  // namespace opc_caller
