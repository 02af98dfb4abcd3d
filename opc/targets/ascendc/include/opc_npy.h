// Arrays on the host, their .npy files, and the caller's options. Errors are exceptions.
#pragma once

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>
#include <type_traits>

#include "opc/shape_rule.h"

namespace opc_caller {

// NumPy's name for each of Ascend's type codes. It saves bf16 as two bytes of no type.
constexpr struct {
  int code;
  const char* name;
} numpy_types[] = {{0, "f4"}, {1, "f2"}, {2, "i1"},  {3, "i4"},  {4, "u1"},  {6, "i2"}, {7, "u2"},
                   {8, "u4"}, {9, "i8"}, {10, "u8"}, {11, "f8"}, {12, "b1"}, {27, "V2"}};
constexpr int absent = -1;

struct Array {
  int type;
  opc::Dims dims;
  std::string bytes;
};

inline size_t byte_count(int type, const opc::Dims& dims) {
  const opc::i64 count = opc::element_count(dims);
  if (count < 0 || count > opc::max_size) throw std::runtime_error("a tensor is too large");
  return size_t(count) * size_t(opc::size_of_type(type));
}

inline std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  for (char part[1 << 16]; file.read(part, sizeof(part)) || file.gcount();) bytes.append(part, size_t(file.gcount()));
  if (!file.eof()) throw std::runtime_error("cannot read " + path);
  return bytes;
}

inline Array read_npy(const std::string& path) {
  const std::string file = read_file(path);
  const std::runtime_error malformed(path + " is not a little-endian .npy file in C order");
  if (file.size() < 10 || file.compare(0, 7, "\x93NUMPY\x01") != 0) throw malformed;
  const size_t start = 10 + uint8_t(file[8]) + 256 * size_t(uint8_t(file[9]));
  const std::string header = file.substr(10, start - 10);
  char name[3];
  int at = 0;
  sscanf(header.c_str(), "{'descr': '%*1[<|]%2s', 'fortran_order': False, 'shape': (%n", name, &at);
  if (start > file.size() || at == 0) throw malformed;
  Array array = {absent, {}, file.substr(start)};
  for (const auto& type : numpy_types) array.type = strcmp(type.name, name) == 0 ? type.code : array.type;
  long long size;
  for (int length = 0; sscanf(&header[at], " %18lld%*1[,)]%n", &size, &length) == 1 && length; at += length, length = 0) {
    array.dims.push_back(size);
  }
  if (array.type == absent || array.bytes.size() != byte_count(array.type, array.dims)) throw malformed;
  return array;
}

inline void write_npy(const std::string& path, const Array& array) {
  std::string header = "{'descr': '<";
  for (const auto& type : numpy_types) header += type.code == array.type ? type.name : "";
  header += "', 'fortran_order': False, 'shape': (";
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
  const char* text = &argument[name.size() + 1];
  char* end = nullptr;
  errno = 0;
  if constexpr (std::is_floating_point_v<T>) value = T(strtod(text, &end));
  else value = T(strtoll(text, &end, 10));
  if (end == text || *end || (errno && std::is_integral_v<T>)) throw std::runtime_error("cannot read the number in " + argument);
  return true;
}

// A list is written with commas.
template <class T>
bool read_option(const std::string& argument, const std::string& name, std::vector<T>& list) {
  if (argument.rfind(name + "=", 0) != 0) return false;
  list.clear();
  for (size_t from = name.size() + 1, to; from < argument.size(); from = to + 1) {
    to = (argument + ",").find(',', from);
    read_option(name + "=" + argument.substr(from, to - from), name, list.emplace_back());
  }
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

}  // namespace opc_caller
