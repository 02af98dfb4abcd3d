// Enough of the vendor's plugin API to run an ONNX plugin's parser on the text in argv[1], and print what it sets.
#pragma once

#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

namespace ge {

constexpr int GRAPH_SUCCESS = 0;

struct AscendString {
  AscendString(const char* text = nullptr) : text(text) {}
  const char* GetString() const { return text; }
  const char* text;
};

struct Operator {
  int GetAttr(const char*, AscendString& value) const { return value = attributes, !*attributes; }
  template <class T> void SetAttr(const char* name, T value) { SetAttr(name, std::vector<T>{value}); }
  template <class T> void SetAttr(const char* name, std::vector<T> values) {
    std::cout << name << "\n";
    for (T value : values) std::cout << value << "\n";
  }
  const char* attributes = "";
};

}  // namespace ge

namespace domi {

using Status = int;
using Parser = Status (*)(const ge::Operator&, ge::Operator&);
constexpr Status SUCCESS = 0;
enum Framework { ONNX, TENSORFLOW };
enum class ImplyType { TVM, AI_CPU };
inline Status AutoMappingByOpFn(const ge::Operator&, ge::Operator&) { return SUCCESS; }
inline std::vector<Parser> parsers;

struct Registration {
  Registration& FrameworkType(Framework) { return *this; }
  Registration& OriginOpType(std::vector<ge::AscendString>) { return *this; }
  Registration& OriginOpType(const char*) { return *this; }
  Registration& ParseParamsByOperatorFn(Parser parser) { return parsers.push_back(parser), *this; }
  Registration& ImplyType(domi::ImplyType) { return *this; }
};

}  // namespace domi

#define JOINED(a, b) a##b
#define NUMBERED(number) JOINED(registration, number)
#define REGISTER_CUSTOM_OP(type) static Registration NUMBERED(__COUNTER__) = Registration()

int main(int, char** arguments) {
  ge::Operator op;
  for (domi::Parser parser : domi::parsers) parser({arguments[1]}, op);
}
