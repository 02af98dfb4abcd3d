// The attributes of an ONNX node, from the JSON text in which the vendor's parser hands them over:
// {"attribute": [{"name": "epsilon", "type": 1, "f": "1e-05"}, {"name": "axes", "type": 7, "ints": [0, 2]}]}
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include <map>
#include <string>
#include <vector>

namespace opc {

class OnnxAttributes {
 public:
  explicit OnnxAttributes(const std::string& text) {
    Fields fields;
    std::string key;
    int depth = 0, lists = 0;
    for (size_t at = 0; at < text.size(); ++at) {
      const char letter = text[at];
      if (letter == '{' && ++depth == 2) fields.clear(), key.clear(), lists = 0;
      if (letter == '}' && depth-- == 2 && !fields["name"].empty()) by_name_[fields["name"][0]] = fields;
      lists += (letter == '[') - (letter == ']');
      if (letter == ',' && depth == 2 && lists == 0) key.clear();
      if (std::string("{}[],: \t\r\n").find(letter) != std::string::npos) continue;
      const std::string word = read_word(text, at);
      if (depth == 2 && key.empty()) key = word;
      else if (depth == 2) fields[key].push_back(word);
    }
  }

  bool has(const char* name) const { return by_name_.count(name) > 0; }

  // A field that holds 0 may be left out.
  int64_t Int(const char* name) const { return first(ints(name, "i")); }
  bool Bool(const char* name) const { return Int(name) != 0; }
  float Float(const char* name) const { return first(floats(name, "f")); }
  std::vector<int64_t> ListInt(const char* name) const { return ints(name, "ints"); }
  std::vector<float> ListFloat(const char* name) const { return floats(name, "floats"); }

 private:
  using Fields = std::map<std::string, std::vector<std::string>>;

  // A string without its quotes, or a number. `at` ends on its last letter.
  static std::string read_word(const std::string& text, size_t& at) {
    const size_t start = at;
    if (text[start] != '"') {
      while (at + 1 < text.size() && std::string("}], \t\r\n").find(text[at + 1]) == std::string::npos) ++at;
      return text.substr(start, at + 1 - start);
    }
    for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
    return text.substr(start + 1, at - start - 1);
  }

  template <class T> static T first(const std::vector<T>& values) { return values.empty() ? T() : values[0]; }

  std::vector<std::string> words(const char* name, const char* key) const {
    const Fields& fields = by_name_.at(name);
    return fields.count(key) ? fields.at(key) : std::vector<std::string>();
  }

  std::vector<int64_t> ints(const char* name, const char* key) const {
    std::vector<int64_t> values;
    for (const std::string& word : words(name, key)) values.push_back(strtoll(word.c_str(), nullptr, 10));
    return values;
  }

  std::vector<float> floats(const char* name, const char* key) const {
    std::vector<float> values;
    for (const std::string& word : words(name, key)) values.push_back(strtof(word.c_str(), nullptr));
    return values;
  }

  std::map<std::string, Fields> by_name_;
};

}  // namespace opc
