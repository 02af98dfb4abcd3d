#include "host.h"

#include <deque>
#include <map>
#include <vector>

#include "checker/template_keys.h"
#include "report.h"
#include "soc.h"

namespace checker {
namespace {

using optiling::TilingDef;

struct Registered {
  const ops::OpDef* definition;
  Site site;
};

struct KeyDeclaration {
  std::string op;
  KeyFields fields;
  List<KeyFields> selections;
};

std::vector<Registered> operators;
std::deque<KeyDeclaration> keys;
std::vector<std::pair<std::string, const TilingDef*>> tiling_structs;

template <class Items, class Show>
std::string json_list(const Items& items, Show show) {
  std::string list;
  for (const auto& item : items) list += (list.empty() ? "" : ",") + show(item);
  return "[" + list + "]";
}

std::string json_text(const char* value) { return value ? quoted(value) : "null"; }

std::string describe_tensor(const ops::OpParamDef* tensor) {
  return "{\"name\":" + quoted(tensor->name) + ",\"follows\":" + json_text(tensor->follows) +
         ",\"types\":" + json_list(tensor->types, [](int type) { return text("%d", type); }) +
         text(",\"takes_strides\":%d", tensor->takes_strides) +
         text(",\"followed\":%d,\"option\":%d,\"formats\":%zu,\"is_type_list\":%d}", int(tensor->followed),
              tensor->option, tensor->formats, tensor->is_type_list);
}

std::string describe_attribute(const ops::OpAttrDef* attribute) {
  std::string values = attribute->text ? "[" + quoted(attribute->text) + "]"
                       : attribute->reals.size()
                           ? json_list(attribute->reals, [](float value) { return text("\"%.9g\"", value); })
                           : json_list(attribute->integers, [](int64_t value) { return text("%ld", value); });
  return "{\"name\":" + quoted(attribute->name) + ",\"kind\":" + quoted(attribute->kind) +
         text(",\"is_required\":%d", attribute->is_required) + ",\"default\":" + (attribute->has_default ? values : "null") + "}";
}

const TilingDef& nested(const TilingDef& outer, const TilingDef::Field& field) {
  return *reinterpret_cast<const TilingDef*>(reinterpret_cast<const char*>(&outer) + field.offset);
}

std::string describe_struct(const TilingDef& data) {
  return "{\"name\":" + quoted(data.struct_name) + ",\"fields\":" +
         json_list(data.fields,
                   [&](const TilingDef::Field& field) {
                     return "{\"name\":" + quoted(field.name) +
                            text(",\"count\":%zu,\"type\":", field.count) +
                            (field.bytes ? quoted(field.type) : describe_struct(nested(data, field))) + "}";
                   }) +
         "}";
}

// The layout of the kernel's struct: each field aligned to its size, and each struct to 8. Returns its end.
size_t lay_out(const TilingDef& data, size_t at, char* buffer) {
  for (const TilingDef::Field& field : data.fields) {
    if (!field.bytes) {
      at = lay_out(nested(data, field), round_up(at, 8), buffer);
      continue;
    }
    size_t bytes = field.bytes * (field.count ?: 1);
    at = round_up(at, field.bytes);
    if (buffer) memcpy(buffer + at, reinterpret_cast<const char*>(&data) + field.offset, bytes);
    at += bytes;
  }
  return round_up(at, 8);
}

std::vector<uint64_t> values_of(const KeyField& field) {
  const List<uint64_t>& given = field.values;
  if (strcmp(field.kind, "uint") || given.size() < 2) return {given.begin(), given.end()};
  std::vector<uint64_t> values;
  size_t at = 1;
  for (uint64_t ranges = given[0] == ASCENDC_TPL_UI_LIST ? 0 : given[at++]; ranges-- && at + 1 < given.size();
       at += 2)
    for (uint64_t value = given[at]; value <= given[at + 1]; ++value) values.push_back(value);
  values.insert(values.end(), given.begin() + at, given.end());
  return values;
}

std::string describe_key(const KeyFields& fields) {
  return json_list(fields, [](const KeyField& field) {
    return "{\"name\":" + quoted(field.name) + ",\"kind\":" + quoted(field.kind) +
           text(",\"bits\":%d", field.bits) +
           ",\"values\":" + json_list(values_of(field), [](uint64_t value) { return text("%lu", value); }) +
           "}";
  });
}

template <class Part>
Part& named(List<Part*>& parts, const char* name) {
  for (Part* part : parts)
    if (!strcmp(part->name, name)) return *part;
  Part* part = new Part();
  part->name = kept(name);
  parts.push_back(part);
  return *part;
}

ops::OpAICoreConfig config_of(const ops::OpDef::Parts& parts) {
  for (const ops::OpAICoreConfig& config : parts.core.configs)
    if (!strcmp(config.soc, soc.name)) return config;
  return {};
}

void answer(Scratch scratch, uint32_t& most, uint32_t& least) { most = scratch.most, least = scratch.least; }

}  // namespace

const char* kept(const char* text) { return strdup(text); }

HostFunctions& host_functions(const char* op) {
  static std::map<std::string, HostFunctions> functions;
  return functions[op];
}

bool add_operator(ops::OpDef* definition, const char* file, int line) {
  ops::OpDef::Parts& parts = definition->parts;
  for (ops::OpParamDef* own : config_of(parts).tensors)
    for (auto* tensors : {&parts.inputs, &parts.outputs})
      for (ops::OpParamDef*& tensor : *tensors)
        if (!strcmp(tensor->name, own->name)) tensor = own;
  operators.push_back({definition, Site(file, line)});
  return true;
}

bool add_tiling(const char* op, const TilingDef* data) {
  tiling_structs.push_back({op, data});
  return true;
}

const KeyFields& declare_key(const char* op, const KeyFields& fields) {
  keys.push_back({op, fields, {}});
  return keys.back().fields;
}

bool select_keys(const KeyFields& declared, const List<KeyFields>& selections) {
  for (KeyDeclaration& key : keys)
    if (&key.fields == &declared) key.selections = selections;
  return true;
}

uint64_t encode_key(const KeyFields& declared, const List<uint64_t>& arguments) {
  uint64_t key = 0;
  for (size_t i = std::min(declared.size(), arguments.size()); i--;) {
    uint64_t code = arguments[i];
    if (!strcmp(declared[i].kind, "uint")) {
      std::vector<uint64_t> values = values_of(declared[i]);
      code = std::find(values.begin(), values.end(), code) - values.begin();
      if (code == values.size())
        fault("tiling-key", text("%lu is not a declared value of %s", arguments[i], declared[i].name));
    }
    key = key << declared[i].bits | code;
  }
  return key;
}

void describe_operators() {
  for (const KeyDeclaration& key : keys)
    report("{\"kind\":\"key\",\"op\":" + quoted(key.op) + ",\"fields\":" + describe_key(key.fields) +
           ",\"selections\":" + json_list(key.selections, describe_key) + "}");
  for (auto& [op, data] : tiling_structs)
    report("{\"kind\":\"tiling\",\"op\":" + quoted(op) + ",\"struct\":" + describe_struct(*data) + "}");
  for (auto [definition, site] : operators) {
    const ops::OpDef::Parts& parts = definition->parts;
    const HostFunctions& functions = *parts.core.functions;
    ops::OpAICoreConfig config = config_of(parts);
    report("{\"kind\":\"operator\",\"type\":" + quoted(parts.type) + ",\"file\":" + quoted(site.file) +
           ",\"inputs\":" + json_list(parts.inputs, describe_tensor) +
           ",\"outputs\":" + json_list(parts.outputs, describe_tensor) +
           ",\"attributes\":" + json_list(parts.attributes, describe_attribute) +
           ",\"socs\":" + json_list(parts.core.configs, [](auto& other) { return quoted(other.soc); }) +
           ",\"kernel_file\":" + json_text(config.file) + ",\"entry\":" + json_text(config.entry) +
           text(",\"line\":%d,\"has_tiling\":%d,\"infers_shapes\":%d}", site.line, !!functions.tiling,
                !!functions.infer_shape));
  }
}

const ops::OpDef::Parts& operator_named(const std::string& type) {
  for (auto [definition, site] : operators)
    if (type == definition->parts.type) return definition->parts;
  fault("operator", "there is no operator " + type);
}

void function_scratch(const char* name, int64_t count, uint32_t size, bool reuses, uint32_t& most,
                      uint32_t& least) {
  answer(scratch_of_function(name, count, size, reuses), most, least);
}

}  // namespace checker

int ge::GetSizeByDataType(DataType type) {
  switch (type) {
    case DT_INT8:
    case DT_UINT8:
    case DT_BOOL: return 1;
    case DT_FLOAT16:
    case DT_BF16:
    case DT_INT16:
    case DT_UINT16: return 2;
    case DT_FLOAT:
    case DT_INT32:
    case DT_UINT32: return 4;
    case DT_DOUBLE:
    case DT_INT64:
    case DT_UINT64:
    case DT_COMPLEX64: return 8;
    default: return -1;
  }
}

int64_t gert::Shape::GetShapeSize() const {
  int64_t size = 1;
  for (size_t i = 0; i < rank_; ++i)
    if (__builtin_mul_overflow(size, dims_[i], &size)) return kInvalidDimValue;
  return size;
}

namespace ops {

OpDef::OpDef(const char* type) : parts() {
  parts.type = checker::kept(type);
  parts.core.functions = &checker::host_functions(type);
}

OpParamDef& OpDef::Input(const char* name) { return checker::named(parts.inputs, name); }
OpParamDef& OpDef::Output(const char* name) { return checker::named(parts.outputs, name); }
OpParamDef& OpAICoreConfig::Input(const char* name) { return checker::named(tensors, name); }
OpAttrDef& OpDef::Attr(const char* name) { return checker::named(parts.attributes, name); }

}  // namespace ops

size_t optiling::TilingDef::GetDataSize() const { return checker::lay_out(*this, 0, nullptr); }

void optiling::TilingDef::SaveToBuffer(void* buffer, size_t capacity) const {
  if (GetDataSize() > capacity)
    checker::fault("tiling", checker::text("%s takes %zu bytes, and the buffer has %zu", struct_name,
                                           GetDataSize(), capacity));
  checker::lay_out(*this, 0, static_cast<char*>(buffer));
}

namespace platform_ascendc {

using checker::soc;

SocVersion PlatformAscendC::GetSocVersion() const {
  return soc.is_910b ? SocVersion::ASCEND910B : SocVersion::ASCEND310P;
}
uint32_t PlatformAscendC::GetCoreNumAiv() const { return soc.cores; }
uint32_t PlatformAscendC::GetCoreNumAic() const { return soc.is_910b ? soc.cores / 2 : soc.cores; }

uint32_t PlatformAscendC::GetLibApiWorkSpaceSize() const {
  checker::reserves_system_workspace = true;
  return soc.system_workspace;
}

void PlatformAscendC::GetCoreMemSize(CoreMemType memory, uint64_t& bytes) const {
  switch (memory) {
    case CoreMemType::UB: bytes = soc.usable_ub_bytes(); break;
    case CoreMemType::L1: bytes = soc.is_910b ? 512 << 10 : 1024 << 10; break;
    case CoreMemType::L0_C: bytes = soc.is_910b ? 128 << 10 : 256 << 10; break;
    case CoreMemType::L0_A:
    case CoreMemType::L0_B: bytes = 64 << 10; break;
    default: checker::fault("unsupported", "the checker does not know the sizes of L2 and of global memory");
  }
}

}  // namespace platform_ascendc

void AscendC::GetPowerMaxMinTmpSize(const ge::Shape& base, const ge::Shape& exponent, bool is_integer,
                                    uint32_t size, bool, uint32_t& most, uint32_t& least) {
  auto is_scalar = [](const ge::Shape& shape) { return shape.GetDimNum() == 1 && shape.GetDim(0) == 1; };
  int64_t count = std::max(base.GetShapeSize(), exponent.GetShapeSize());
  checker::answer(checker::scratch_of_power(count, size, is_integer, is_scalar(base) || is_scalar(exponent)),
                  most, least);
}

void AscendC::GetPadMaxMinTmpSize(const ge::Shape& shape, uint32_t size, uint32_t& most, uint32_t& least) {
  checker::answer(checker::scratch_of_padding(shape.GetDim(0), shape.GetDim(1), size, true), most, least);
}

void AscendC::GetUnPadMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& shape,
                                    uint32_t size, uint32_t& most, uint32_t& least) {
  checker::answer(checker::scratch_of_padding(shape.GetDim(0), shape.GetDim(1), size, false), most, least);
}

// For shapes that the call refuses, the query leaves both sizes as they were.
void AscendC::GetBroadCastMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape& src,
                                        const ge::Shape& dst, uint32_t size, bool, uint32_t& most,
                                        uint32_t& least) {
  size_t rank = dst.GetDimNum();
  if (rank < 1 || rank > 2 || src.GetDimNum() != rank || !size || src.GetShapeSize() <= 0) return;
  for (size_t i = 0; i < rank; ++i)
    if (src.GetDim(i) != 1 && src.GetDim(i) != dst.GetDim(i)) return;
  int64_t columns = rank == 2 ? dst.GetDim(1) : 1;
  checker::answer(
      checker::scratch_of_broadcast(src.GetShapeSize(), dst.GetDim(0), columns, src.GetDim(1) == 1, size),
      most, least);
}
